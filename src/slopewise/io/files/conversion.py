"""Turn one column's cells into values of one kind, or say which cell will not turn."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import polars as pl

from slopewise.core.errors import InputError
from slopewise.io.files import dates, numbers
from slopewise.io.files.column_kinds import is_value
from slopewise.io.files.conventions import DATE_ORDER, DECIMAL, Arbiter, Convention
from slopewise.io.files.file import File
from slopewise.io.files.reading import Reading, hint
from slopewise.io.files.zones import Zones, without_zone

_MULTIPLES = ("k", "K", "M", "B", "mn", "bn")
_DESCRIPTIONS = {"number": "a number", "date": "a date", "boolean": "true or false"}


def kind_of(dtype: pl.DataType) -> str | None:
    """Return the kind of value that a type of Polars holds, or None if it is no usable one."""
    if dtype.is_numeric():
        return "number"
    if dtype.is_temporal():
        return "date"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    return "boolean" if dtype == pl.Boolean else None


def tidied(cells: pl.Series, reading: Reading) -> pl.Series:
    """Take off spaces, give accents and spaces one spelling, and turn missing values into nulls."""
    cells = cells.str.strip_chars()
    if cells.str.len_bytes().sum() > cells.str.len_chars().sum():  # Plain ASCII has one already.
        cells = cells.str.normalize("NFC").str.replace_all("\u00a0", " ")
    is_missing = cells.is_in(list(reading.missing))
    return cells.set(is_missing, None) if is_missing.any() else cells


def dates_in_zone(
    cells: pl.Series, order: Callable[[], str], zones: Zones, place: Callable[[int], str]
) -> pl.Series:
    """Read text as UTC. A time that states no zone is in the model's, if that has one."""
    values, name = dates.read_dates(cells, order), cells.name
    if not (zones.is_zoned(name) or dates.zones_of(cells.drop_nulls().head(1)).count()):
        return values
    stated = dates.zones_of(cells)
    zones.note(name, stated.drop_nulls().unique())
    if not zones.is_zoned(name):
        return values
    clock = values.clone().scatter(stated.is_not_null().arg_true(), None)
    return zones.as_utc(name, clock, place).fill_null(values)


class Converter(NamedTuple):
    """Converts the columns of one batch.

    Attributes:
        signs: The currency or percent sign of each column so far.
        units: The unit of each column so far. It is empty for plain numbers.
    """

    file: File
    place: Callable[[int], str]
    reading: Reading
    arbiter: Arbiter
    signs: dict[str, str]
    units: dict[str, set[str]]
    zones: Zones

    def convert(self, cells: pl.Series, kind: str, may_be_text: bool) -> pl.Series:
        """Return tidied text, or values of another type, as values of `kind`."""
        if kind == "number" and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            return self._without_codes(
                cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
            )
        if kind_of(cells.dtype) == kind:
            return self._as_utc(cells) if cells.dtype in (pl.Datetime, pl.Date) else cells
        if cells.dtype.is_float():  # The level 3 is "3", however it was stored.
            cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        cells = cells.cast(pl.String)
        if kind == "text":
            return cells
        if kind == "date" and cells.name in self.file.typed:
            cells = tidied(cells, self.reading)
        readers = {"number": self._numbers, "date": self._dates, "boolean": _booleans}
        values = readers[kind](cells)
        if values.null_count() > cells.null_count():
            row = (values.is_null() & cells.is_not_null()).arg_true()[0]
            raise self._stray_error(cells, row, kind, may_be_text)
        return self._without_codes(values) if kind == "number" else values

    def _without_codes(self, values: pl.Series) -> pl.Series:
        """Take -999.0 as missing where na_values says -999."""
        if not self.reading.na_values:
            return values
        codes = pl.Series(self.reading.na_values).cast(pl.Float64, strict=False).drop_nulls()
        return values.set(values.is_in(codes.to_list()).fill_null(False), None)

    def _settle(self, convention: Convention, cells: pl.Series) -> str:
        return self.arbiter.settle(convention, self.file, cells, self.place)

    def _numbers(self, cells: pl.Series) -> pl.Series:
        if self.reading.units:
            self._check_units(cells)
        cells = numbers.without_units(cells, self.reading.units)
        decimal = self._settle(DECIMAL, cells)
        values = numbers.plain_numbers(cells, decimal)
        if values.null_count() == cells.null_count():
            return values
        if (truths := _booleans(cells)).null_count() == cells.null_count():
            return truths.cast(pl.Float64)
        values = numbers.written_numbers(cells, decimal)
        if values.null_count() == cells.null_count():
            self._check_signs(cells, values)
        return values

    def _check_units(self, cells: pl.Series) -> None:
        """Refuse 1.5M among 500K, or 900 among them: without their units they share no scale."""
        units = numbers.units_of(cells, self.reading.units)
        is_plain = cells.str.contains(numbers.NUMBER_PATTERN) & cells.str.contains("[1-9]")
        units = units.set((is_plain & units.is_null()).fill_null(False), "")
        seen = self.units.setdefault(cells.name, set())
        for unit in units.drop_nulls().unique(maintain_order=True):
            seen.add(unit)
            if len(seen if seen.intersection(_MULTIPLES) else seen - {""}) > 1:
                row = (units == unit).arg_true()[0]
                raise self._two_units_error(cells, row, seen)

    def _two_units_error(self, cells: pl.Series, row: int, units: set[str]) -> InputError:
        first, second, *_ = (unit or "none" for unit in sorted(units, reverse=True))
        return InputError(
            f"Column {cells.name!r} has two units, both {first} and {second}, as {cells[row]!r} at "
            f"{self.place(row)} shows. Give the column one unit, or leave it out with "
            f"{hint('drop', cells.name)}."
        )

    def _check_signs(self, cells: pl.Series, values: pl.Series) -> None:
        """Refuse dollars among euros, and 0.25 among percentages."""
        signs = numbers.signs(cells)
        if not signs.count():
            return
        sign = self.signs.setdefault(cells.name, signs.drop_nulls()[0])
        differs = signs.ne_missing(sign) & (values != 0) if sign == "%" else signs != sign
        if differs.any():
            row = differs.arg_true()[0]
            raise InputError(
                f"{cells[row]!r} in column {cells.name!r}, {self.place(row)}, stands among numbers "
                f"in {sign}, so it may be in another unit. Give the column one unit, or leave it "
                f"out with {hint('drop', cells.name)}."
            )

    def _dates(self, cells: pl.Series) -> pl.Series:
        order = partial(self._settle, DATE_ORDER, cells)
        return dates_in_zone(cells, order, self.zones, self.place)

    def _as_utc(self, times: pl.Series) -> pl.Series:
        """Files may differ in their zones, and their rows must still join."""
        if zone := getattr(times.dtype, "time_zone", None):
            self.zones.note(times.name, [self.file.zones.get(times.name, zone)])
            return without_zone(times)
        if self.zones.is_zoned(times.name):
            return self.zones.as_utc(times.name, times.cast(dates.DATETIME), self.place)
        return times

    def _stray_error(self, cells: pl.Series, row: int, kind: str, may_be_text: bool) -> InputError:
        cell, name = cells[row], cells.name
        remedies = [f"count it as missing with {hint('na_values', cell)}"] if len(cell) < 40 else []
        convention = {"number": DECIMAL, "date": DATE_ORDER}.get(kind)
        if convention and is_value(cell) and (shown := convention.shown_in(cells.slice(row, 1))):
            remedies.insert(0, f"read the whole file its way with {hint(convention.option, shown)}")
        quantity = re.match(numbers.QUANTITY, cell) if kind == "number" else None
        if quantity:
            found = cells.str.extract(numbers.QUANTITY)
            if len(units := {*found.drop_nulls(), *self.units.get(name, ())} - {""}) > 1:
                return self._two_units_error(cells, row, units)
            if quantity[1] in _MULTIPLES and found.count() < cells.count():
                remedies = []  # It is a large number, and not a missing one.
            elif 2 * found.count() > cells.count():
                remedies = [f"take the unit off with {hint('units', quantity[1])}"]
        if may_be_text:
            remedies.append(f"if it is a feature, read it as text with {hint('categorical', name)}")
        return InputError(
            f"{cell!r:.60} in column {name!r}, {self.place(row)}, is not {_DESCRIPTIONS[kind]}"
            f"{' as the others are written' * is_value(cell)}. "
            f"{', or '.join(['Mend the cell', *remedies])}."
        )


def _booleans(cells: pl.Series) -> pl.Series:
    meanings = {"true": True, "false": False, "1": True, "0": False}
    return cells.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Boolean)
