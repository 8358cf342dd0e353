"""Judge what a column of text holds, by all its cells and whatever their order."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from slopewise.io.files.dates import DATE, LIKE_A_MONTH, MONTH_ALONE
from slopewise.io.files.numbers import FLAGGED, NUMBER_PATTERN, QUANTITY

_PATTERNS = {"number": NUMBER_PATTERN, "date": DATE, "boolean": "(?i)^(?:true|false)$"}
# These two settle most cells, without the milliseconds that compiling the full patterns takes.
_SIGN_OF_VALUE = re.compile("(?i)[0-9]|inf|true|false")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")

_DISTINCT_KEPT = 100
_MANY_CODES = 20
_MANY_QUANTITIES = 12
_FEW_UNITS = 3


def is_value(cell: str) -> bool:
    """Tell whether a cell holds a number, a date, or true or false."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    return bool(_SIGN_OF_VALUE.search(cell)) and any(
        re.match(pattern, cell) for pattern in _PATTERNS.values()
    )


def kinds_of(cells: pl.Series) -> pl.Series:
    """Name each cell's kind: "number", "date", "boolean" or "text"."""
    cell = pl.first()
    matches = (pl.when(cell.str.contains(p)).then(pl.lit(kind)) for kind, p in _PATTERNS.items())
    kind = pl.when(cell.is_not_null()).then(pl.coalesce(*matches, pl.lit("text")))
    return cells.to_frame().select(kind).to_series()


def are_distinct_months(levels: Collection[str], cells: int) -> bool:
    """Tell whether these are months that rarely repeat. Those of a panel are levels instead."""
    return 2 * len(levels) > cells and all(re.match(MONTH_ALONE, text.strip()) for text in levels)


class Tally:
    """How many cells of each kind a column has had, with some of the distinct ones.

    Args:
        name: The column.
        formats: Where these rows are only a partition, its "months" lists the columns whose months
            are dates, as all the rows have shown.
    """

    def __init__(self, name: str, formats: Mapping[str, Any]) -> None:
        monthly = formats.get("months")
        self._months_are_dates = name in monthly if isinstance(monthly, list) else None
        self.cells: Counter[str] = Counter()
        self._distinct: defaultdict[str, set[str]] = defaultdict(set)
        self._months: set[str] | None = set()  # The distinct dates, while all are months alone.
        self._is_typed = False

    @property
    def only_months(self) -> bool:
        """Whether every date is a month alone, so that its kind depends on how they repeat."""
        return bool(self._months)

    def add(self, cells: pl.Series, is_typed: bool = False) -> None:
        """Count cells of text. Where their type says that they are text, only dates are not."""
        counts = cells.drop_nulls().alias("cell").value_counts()
        kinds = kinds_of(counts["cell"])
        if is_typed:
            kinds, self._is_typed = kinds.replace(["number", "boolean"], "text"), True
        for group in counts.with_columns(kind=kinds).partition_by("kind"):
            kind = group["kind"][0]
            if kind == "date" and self._months is not None:
                are_months = group["cell"].str.contains(MONTH_ALONE).all()
                self._months = self._months.union(group["cell"]) if are_months else None
            self.cells[kind] += int(group["count"].sum())
            if room := _DISTINCT_KEPT - len(self._distinct[kind]):
                self._distinct[kind].update(group["cell"].sort().head(room))

    def add_typed(self, kind: str, values: pl.Series) -> None:
        """Count cells that are already known to be of one kind."""
        if present := len(values) - values.null_count():
            self.cells[kind] += present
            if kind == "date":
                self._months = None

    def verdict(self) -> str | None:
        """Return the column's kind, or None while it is empty.

        Numbers with a few stray words, or with a unit, are still numbers. Reading them as such
        then fails at the first stray cell, which is better than a category for each number.
        """
        if not self.cells:
            return None
        kind = self._prevailing_kind()
        if kind != "date" or not self._months:
            return kind
        if (are_dates := self._months_are_dates) is None:
            are_dates = are_distinct_months(self._months, self.cells["date"])
        return "date" if are_dates else "text"

    def _prevailing_kind(self) -> str:
        if len(self.cells) == 1 and "text" not in self.cells:
            return next(iter(self.cells))
        if not self._is_typed and self._holds_quantities():
            return "number"
        return next((kind for kind in ("number", "date") if self._prevails(kind)), "text")

    def remark_on_text(self) -> str | None:
        """Say what deserves a look in a column that is read as text, if anything does."""
        if self._is_typed:
            return None
        if (share := self.cells["number"] / self.cells.total()) >= 0.1:
            return f"is read as text, though {share:.0%} of its cells are numbers"
        return None

    def _prevails(self, kind: str) -> bool:
        total, own = self.cells.total(), self._distinct[kind]
        others = set().union(*(cells for key, cells in self._distinct.items() if key != kind))
        # Whole numbers among many words are codes, as on tickets: 113803, PC 17599, A/5 21171.
        codes = sum(cell[0].isalpha() for cell in others) >= _MANY_CODES
        if codes and self.cells[kind] < 0.9 * total and all(cell.isdigit() for cell in own):
            return False
        if kind == "date" and others and all(re.fullmatch(LIKE_A_MONTH, cell) for cell in others):
            return False
        words = [cell for cell in others if not re.match(FLAGGED, cell)]
        return self.cells[kind] > total / 2 or len(own) > 2 * len(words)

    def _holds_quantities(self) -> bool:
        """Tell 74 bhp and 2.5 kg from levels such as 4WD, 1.5Fin and 36 months."""
        words = self._distinct["text"]
        matches = [match for word in words if (match := re.match(QUANTITY, word))]
        if len(matches) <= 0.8 * len(words) or len({match[1] for match in matches}) > _FEW_UNITS:
            return False
        is_measured = any(re.search("[0-9][.,][0-9]", match[0]) for match in matches)
        rarely_repeats = 2 * len(matches) > self.cells.total()
        return (is_measured and rarely_repeats) or len(matches) > _MANY_QUANTITIES
