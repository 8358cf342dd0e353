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
from slopewise.io.files.reading import MISSING, Reading, hint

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
    is_missing = cells.is_in([*MISSING, *reading.na_values])
    return cells.set(is_missing, None) if is_missing.any() else cells


class Converter(NamedTuple):
    """Converts the columns of one batch.

    Attributes:
        signs: The currency or percent sign of each column so far.
    """

    file: File
    place: Callable[[int], str]
    reading: Reading
    arbiter: Arbiter
    signs: dict[str, str]

    def convert(self, cells: pl.Series, kind: str, may_be_text: bool) -> pl.Series:
        """Return tidied text, or values of another type, as values of `kind`."""
        if kind == "number" and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            return self._without_codes(
                cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
            )
        if kind_of(cells.dtype) == kind:
            return cells
        if cells.dtype.is_float():  # The level 3 is "3", however it was stored.
            cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        cells = cells.cast(pl.String)
        if kind == "text":
            return cells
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
        values = dates.uniform_dates(cells, order)
        return dates.written_dates(cells, order()) if values is None else values

    def _stray_error(self, cells: pl.Series, row: int, kind: str, may_be_text: bool) -> InputError:
        cell, name = cells[row], cells.name
        remedies = [f"count it as missing with {hint('na_values', cell)}"] if len(cell) < 40 else []
        convention = {"number": DECIMAL, "date": DATE_ORDER}.get(kind)
        if convention and is_value(cell) and (shown := convention.shown_in(cells.slice(row, 1))):
            remedies.insert(0, f"read the whole file its way with {hint(convention.option, shown)}")
        quantity = re.match(numbers.QUANTITY, cell) if kind == "number" else None
        if quantity and 2 * cells.str.ends_with(quantity[1]).sum() > cells.count():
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
