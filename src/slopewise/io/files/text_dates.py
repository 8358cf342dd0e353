"""Dates that a frame holds as text, read by the same rules as those in a file."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.io.columns import DATE, Column, Labels, Values, as_days, place_in_memory
from slopewise.io.files.reading import check_reading, hint
from slopewise.io.files.zones import Zones
from slopewise.io.forking import require_polars_threads

# Every spelling of a date has this, and little other text does. It spares loading Polars.
_LIKE_A_DATE = re.compile(
    r"(?i)\d[-/.]\d+[-/.]\d|\d:\d\d|\d{4}[-/]\d\d|\d\d[-/]\d{4}|\d{8}T|\d{4}[-/ ][a-z]{3}"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .,]*\d\d?\b"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ .,]*\d{4}"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")
_SAMPLE = 32


def may_hold_dates(texts: Any) -> bool:
    """Tell whether dates could prevail among some texts, from a few that are spread over them."""
    sample = texts[:: len(texts) // _SAMPLE + 1]
    return any(text and _LIKE_A_DATE.search(text[:64]) for text in sample)


def dates_note(names: Sequence[str]) -> list[str]:
    """Return the sentence that says which text was read as dates, if any was."""
    listed = ", ".join(f"{name!r:.60}" for name in names[:12]) + " and more" * (len(names) > 12)
    return [f"Read the text in {listed} as dates, counted in days."] if names else []


class FrameDates:
    """Reads a frame's dates, as a model with these `formats` did.

    Attributes:
        order: That of day and month, once it is given or the frame has shown it.
        names: The columns whose text was read as dates.
    """

    def __init__(self, formats: Mapping[str, Any], order: str | None = None) -> None:
        self.zones, self._fitted = Zones(formats), formats
        self.order = self._given_order = order and check_reading({"date_order": order}).date_order
        self.names: dict[str, None] = {}

    def read(self, name: str, column: Column, kind: str | None, is_declared: bool) -> Column:
        """Return a column with any dates as UTC. `kind` is the one that it must have, if any."""
        if isinstance(column, Values):
            return self._in_zone(name, column) if column.kind == DATE else column
        if kind == DATE or (
            kind is None and not is_declared and _holds_dates(name, column, self._fitted)
        ):
            self.names[name] = None
            return self._parsed(name, column, may_be_text=kind is None)
        return column

    def _in_zone(self, name: str, column: Values) -> Values:
        if column.zone is not None:
            self.zones.note(name, [column.zone])
        if column.zone is not None or not self.zones.is_zoned(name):
            return column
        import polars as pl

        require_polars_threads()
        ticks = pl.Series(np.round(column.array * 86_400e6), nan_to_null=True).cast(pl.Int64)
        clock = ticks.cast(pl.Datetime("us"))
        return as_days(self.zones.as_utc(name, clock, place_in_memory).to_numpy())

    def _parsed(self, name: str, column: Labels, may_be_text: bool) -> Values:
        if _is_iso(column.levels):
            with suppress(ValueError):  # The full reader names the cell.
                days = as_days(np.array(column.levels, "datetime64[us]")).array
                return self._in_zone(name, Values(days[column.codes], DATE))
        from slopewise.io.files.conversion import dates_in_zone

        cells = _cells(column).alias(name)
        dates = dates_in_zone(cells, lambda: self._settle(cells), self.zones, place_in_memory)
        if (strays := dates.is_null() & cells.is_not_null()).any():
            row = strays.arg_true()[0]
            remedy = f", or read the column as text with {hint('categorical', name)}"
            raise InputError(
                f"Column {name!r} must hold dates, but it has {cells[row]!r:.60} at "
                f"{place_in_memory(row)}. Correct that value{remedy * may_be_text}."
            )
        return as_days(dates.to_numpy())

    def _settle(self, cells: Any) -> str:
        from slopewise.io.files.conventions import DATE_ORDER, customary

        distinct = cells.unique()
        self.order = self._given_order or DATE_ORDER.shown_in(distinct) or self.order
        if self.order or not DATE_ORDER.is_ambiguous(distinct).any():
            return self.order or "dmy"
        if self._fitted.get("date_order") in ("dmy", "mdy"):
            return self._fitted["date_order"]
        rows = DATE_ORDER.is_ambiguous(cells).arg_true()
        if order := customary(DATE_ORDER, cells.gather(rows), None):
            return order
        raise DATE_ORDER.error(cells[rows[0]], cells.name, place_in_memory(rows[0]), "column")


def _is_iso(levels: Sequence[str | None]) -> bool:
    """NumPy reads these alone, which keeps a single row quick, and safe after a fork."""
    return all(level is None or _ISO.fullmatch(level) for level in levels)


def _cells(column: Labels) -> Any:
    import polars as pl

    from slopewise.io.files.conversion import tidied

    require_polars_threads()
    return tidied(pl.Series(column.levels, dtype=pl.String), check_reading({})).gather(column.codes)


def _holds_dates(name: str, column: Labels, formats: Mapping[str, Any]) -> bool:
    if not (column.is_text and may_hold_dates(column.levels)):
        return False
    if _is_iso(column.levels):
        return True
    from slopewise.io.files.column_kinds import Tally

    tally = Tally(name, formats)
    tally.add(_cells(column), is_typed=True)
    return tally.verdict() == "date"


def are_dated_months(levels: Sequence[str], cells: int) -> bool:
    """Tell whether the levels that partitions gave are, taken together, months that are dates."""
    if not may_hold_dates(levels):
        return False
    from slopewise.io.files.column_kinds import are_distinct_months

    return are_distinct_months(levels, cells)
