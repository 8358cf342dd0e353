"""Columns as NumPy arrays, whichever library held them, and the parts of a table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, TypeAlias

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.io.whole_levels import WholeLevels
from slopewise.sources.factorizing import factorize, in_rising_order
from slopewise.sources.statistics import LARGEST_VALUE

NUMBER, BOOLEAN, DATE, CATEGORY = "number", "boolean", "date", "category"
EMPTY = "empty"  # No value so far, so it could still turn out to be any kind.
IDENTIFIER = "identifier"  # Text with too many distinct values to keep track of.

Place: TypeAlias = Callable[[int], str]


class Values(NamedTuple):
    """Numbers, truth values, or dates as days. NaN marks a missing one.

    Dates that came with a `zone` are counted in UTC.
    """

    array: Numbers
    kind: str = NUMBER
    zone: str | None = None


class Labels(NamedTuple):
    """A category: `codes` are positions in `levels`, whose last item, None, means missing.

    `is_text` is false where the levels came as numbers, and so have no spelling of their own.
    """

    codes: Integers
    levels: Sequence[str | None]
    has_declared_order: bool = False
    kind: str = CATEGORY
    is_text: bool = True

    @classmethod
    def of(cls, codes: Integers, levels: list[object], has_declared_order: bool = False) -> Labels:
        """Wrap codes in which -1 means missing, and levels of any type."""
        if codes.min(initial=0) < 0:
            codes = np.where(codes < 0, np.intp(len(levels)), codes)
        is_text = not levels or isinstance(levels[0], str)
        return cls(codes, [*map(level_name, levels), None], has_declared_order, is_text=is_text)


Column: TypeAlias = Values | Labels


def level_name(value: object) -> str:
    """Spell a level, so that 3 and 3.0 are the same one."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)


def as_days(times: Numbers, zone: object = None) -> Values:
    """Count dates from the start of 1970, and durations, in fractional days."""
    origin = np.datetime64(0, "D") if times.dtype.kind == "M" else np.timedelta64(0, "D")
    return Values(
        (times - origin) / np.timedelta64(1, "D"), DATE, None if zone is None else str(zone)
    )


def whole_labels(
    values: Numbers, gaps: Numbers | None = None, is_like_text: bool = False
) -> Labels:
    """Treat whole numbers as levels, apart from the rows in `gaps`. No level is spelled yet."""
    if gaps is None or not gaps.any():
        codes, numbers = in_rising_order(values)
        return Labels(codes, WholeLevels(numbers, False, is_like_text), is_text=False)
    present, numbers = in_rising_order(values[~gaps])
    codes = np.full(len(values), len(numbers))
    codes[~gaps] = present
    return Labels(codes, WholeLevels(numbers, True, is_like_text), is_text=False)


def _whole_numbers(values: Numbers) -> tuple[Integers, Numbers | None] | None:
    """Return values as integers, with the marks of any NaN, if that loses nothing."""
    if values.dtype.kind != "f":
        return (values, None) if values.dtype.kind in "iu" else None
    with np.errstate(invalid="ignore"):
        whole, gaps = values.astype(np.int64), np.isnan(values)
    return (whole, gaps) if (gaps | ((whole == values) & (np.abs(values) < 2**53))).all() else None


def as_labels(column: Column) -> Labels:
    """Treat each distinct value as a level."""
    if isinstance(column, Labels):
        return column
    if column.kind == NUMBER and len(column.array) and (whole := _whole_numbers(column.array)):
        return whole_labels(*whole)
    codes, distinct = factorize(column.array)
    distinct = distinct[distinct == distinct]  # NaN sorts last, so its code is that of None.
    if column.kind == DATE:
        times = np.round(distinct * 86_400_000).astype("datetime64[ms]")
        return Labels.of(codes, np.datetime_as_string(times, "auto").tolist())
    return Labels.of(codes, list(distinct.astype(bool) if column.kind == BOOLEAN else distinct))


def place_in_memory(row: int) -> str:
    return f"row {row} (counting from 0)"


def refuse_nan(values: Numbers, name: str) -> None:
    """A plain array has no missing values, so NaN in one is a mistake."""
    if np.isnan(values.min(initial=0)):
        row, column = np.argwhere(np.isnan(values))[0]
        where = f"column {column} of {name}" if values.shape[1] > 1 else name
        raise InputError(
            f"There is a NaN in {where}, at {place_in_memory(row)}. Remove that row or fill the "
            "value in."
        )


@dataclass
class Part:
    """Some consecutive rows of a table. Each column is converted on first use.

    Attributes:
        rows: How many there are.
        read: Returns a column as the table holds it.
        native: Returns a column untouched, in its own library's type.
        place: Names a row for a message.
        fraction: The share of the table that has been read.
        kinds: The kind that some columns must have. `NUMBER` also admits truth values.
        columns: The columns converted so far, and any that were given beside the table.
        known_gaps: The results of `gaps` so far.
        offsets: What a fitted model's absorbed effects add to each row, for each target.
    """

    rows: int
    read: Callable[[str], Column]
    native: Callable[[str], object]
    place: Place = place_in_memory
    fraction: float = 1.0
    kinds: Mapping[str, str] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)
    known_gaps: dict[str, Numbers | None] = field(default_factory=dict)
    offsets: Floats | None = None

    def __getitem__(self, name: str) -> Column:
        if name not in self.columns:
            self.columns[name] = self._conformed(name, self.read(name))
        return self.columns[name]

    def numbers(self, name: str) -> Numbers:
        """Return a column that must not be text."""
        column = self[name]
        if isinstance(column, Labels):
            self.columns[name] = column = self._parsed(name, column, NUMBER)
            self.known_gaps.pop(name, None)
        return column.array

    def gaps(self, name: str) -> Numbers | None:
        """Mark the missing values, if there are any. An infinity is an error."""
        if name not in self.known_gaps:
            self.known_gaps[name] = self._find_gaps(name)
        return self.known_gaps[name]

    def count_gaps(self, name: str) -> int:
        gaps = self.gaps(name)
        return 0 if gaps is None else int(np.count_nonzero(gaps))

    def refuse(self, name: str, bad: Numbers, complaint: str) -> InputError:
        """Make the error for the first of the `bad` rows of a numeric column."""
        row = int(bad.argmax())
        value = float(self.numbers(name)[row])
        return InputError(f"Column {name!r} is {value:g} at {self.place(row)}, {complaint}")

    def _find_gaps(self, name: str) -> Numbers | None:
        column = self[name]
        if isinstance(column, Labels):
            if isinstance(column.levels, WholeLevels) and not column.levels.has_gaps:
                return None
            gaps = column.codes == len(column.levels) - 1
            return gaps if gaps.any() else None
        values = column.array
        limit = LARGEST_VALUE / 4
        if values.dtype.kind != "f" or float(np.vdot(values, values)) < limit**2:
            return None
        too_large = np.abs(values) >= np.float64(limit)
        if too_large.any():
            finite = np.isfinite(values[too_large.argmax()])
            complaint = (
                f"too large to square: the limit is {limit:g}. Use larger units."
                if finite
                else "and an infinity cannot be used. Remove that row or mark the value as missing."
            )
            raise self.refuse(name, too_large, complaint)
        gaps = np.isnan(values)
        return gaps if gaps.any() else None

    def _conformed(self, name: str, column: Column) -> Column:
        kind = self.kinds.get(name, column.kind)
        if kind == CATEGORY:
            return as_labels(column)
        if isinstance(column, Labels):
            return self._parsed(name, column, kind)
        if (kind == DATE) != (column.kind == DATE) and not np.isnan(column.array).all():
            raise InputError(
                f"Column {name!r} holds {column.kind}s, but the model was fitted on {kind}s there."
            )
        return column

    def _parsed(self, name: str, column: Labels, kind: str) -> Values:
        """Read numbers that a frame holds as text."""
        values: Floats = np.full(len(column.levels), np.nan)
        first_rows = np.sort(np.unique(column.codes, return_index=True)[1])
        for row, code in zip(first_rows.tolist(), column.codes[first_rows], strict=True):
            if (text := column.levels[code]) is not None:
                try:
                    values[code] = parse_level(text)
                except ValueError:
                    raise InputError(
                        f"Column {name!r} must hold {kind}s, but it has {text!r:.60} at "
                        f"{self.place(row)}."
                    ) from None
        return Values(values[column.codes], kind)


def parse_level(text: str) -> float:
    """Return the number that a level spells, or raise `ValueError`."""
    return float({"true": "1", "false": "0"}.get(text.lower(), text))


def level_value(level: str | None) -> float | None:
    """Return the number that a level spells, unless it is too long for a float to hold."""
    try:
        number = parse_level(level or "")
    except ValueError:
        return None
    return number if abs(number) < 2**53 else None


def level_meaning(text: str) -> float | str:
    """Return the number that a level spells, or its time as `as_labels` spells that, or itself."""
    if (number := level_value(text)) is not None:
        return number
    if text[4:8:3] != "--" or text[10:11] not in ("T", " "):
        return text
    try:
        time = datetime.fromisoformat(text)
        time = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return text
    return str(np.datetime_as_string(np.datetime64(time, "us"), "auto"))


def taken(column: Column, rows: Integers | slice) -> Column:
    """Return some rows of a column."""
    if isinstance(column, Labels):
        return column._replace(codes=column.codes[rows])
    return column._replace(array=column.array[rows])
