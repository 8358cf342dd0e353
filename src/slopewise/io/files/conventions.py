"""Settle a file's decimal mark and order of day and month, from evidence and never by a guess."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from slopewise.core.errors import InputError
from slopewise.io.files import dates, numbers
from slopewise.io.files.file import File
from slopewise.io.files.reading import Reading, hint


class Convention(NamedTuple):
    """A choice between two ways to read the same cell.

    Attributes:
        option: The reading option that settles it.
        meanings: What each choice means. The first serves where the choice makes no difference.
        shown: Counts the cells that allow only one choice.
        is_ambiguous: Finds the cells that allow both, and differ.
    """

    option: str
    meanings: Mapping[str, str]
    shown: Callable[[pl.Series], dict[str, int]]
    is_ambiguous: Callable[[pl.Series], pl.Series]

    def shown_in(self, cells: pl.Series) -> str | None:
        """Return the choice that most cells show, if any does."""
        counts = self.shown(cells)
        return max(counts, key=counts.__getitem__) if any(counts.values()) else None

    def error(self, cell: str, name: str, place: str, whole: str) -> InputError:
        """Make the error for a cell that nothing in the `whole` file or table settles."""
        choices = (f"{hint(self.option, key)} if {means}" for key, means in self.meanings.items())
        return InputError(
            f"{cell!r} in column {name!r}, {place}, can be read in two ways, and nothing else in "
            f"the {whole} shows which. Say {', or '.join(choices)}."
        )


DECIMAL = Convention(
    "decimal",
    {".": "the decimal mark is a point", ",": "it is a comma"},
    numbers.marks_shown,
    numbers.is_ambiguous,
)
DATE_ORDER = Convention(
    "date_order",
    {"dmy": "the day comes first", "mdy": "the month does"},
    dates.orders_shown,
    dates.is_ambiguous,
)


def first_impressions(
    rows: Sequence[Sequence[str]], separator: str, reading: Reading
) -> dict[str, str]:
    """Return the conventions that the options give or the first rows show."""
    cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    decimal = reading.decimal or DECIMAL.shown_in(cells)
    if decimal is None:
        doubtful = cells.filter(numbers.is_ambiguous(cells))
        decimal = customary(DECIMAL, doubtful, separator) if len(doubtful) else None
    settled = {"decimal": decimal, "date_order": reading.date_order}
    return {option: choice for option, choice in settled.items() if choice}


def customary(convention: Convention, doubtful: pl.Series, separator: str | None) -> str | None:
    """Return the choice that is all but certain without evidence.

    1.234 is a thousand only where the comma is the decimal mark, and such files have semicolons.
    Nobody writes 03.04.2021 with the month first.
    """
    if convention is DECIMAL:
        return None if separator == ";" or doubtful.str.contains(",").any() else "."
    return "dmy" if doubtful.str.contains(r"^[0-9]+\.[0-9]+\.").all() else None


class Arbiter:
    """Finds each file's conventions, looking further only when a cell depends on them."""

    def __init__(self, files: Sequence[File], formats: Mapping[str, Any]) -> None:
        self._files, self._formats = files, formats
        self._found: dict[tuple[File, str], str | None] = {}

    def settle(
        self, convention: Convention, file: File, cells: pl.Series, place: Callable[[int], str]
    ) -> str:
        """Return the choice by which to read `cells`, a column of `file`."""
        option = convention.option
        if choice := file.conventions.get(option) or convention.shown_in(cells):
            return file.conventions.setdefault(option, choice)
        is_ambiguous = convention.is_ambiguous(cells).fill_null(False)
        if not is_ambiguous.any():
            return next(iter(convention.meanings))
        if choice := self._look_around(convention, file):
            return file.conventions.setdefault(option, choice)
        if choice := customary(convention, cells.filter(is_ambiguous), file.separator):
            return choice
        row = is_ambiguous.arg_true()[0]
        raise convention.error(cells[row], cells.name, place(row), "file")

    def _look_around(self, convention: Convention, file: File) -> str | None:
        """Ask the whole file, then the files saved like it, then those that made the model."""
        if choice := self._search(convention, file):
            return choice
        for other in self._files:
            if other.separator == file.separator and (choice := self._search(convention, other)):
                return choice
        separator = self._formats.get("separator")
        is_typed = convention is DATE_ORDER and None in (separator, file.separator)
        is_alike = is_typed or separator == file.separator
        fitted = self._formats.get(convention.option) if is_alike else None
        return next((choice for choice in convention.meanings if choice == fitted), None)

    def _search(self, convention: Convention, file: File) -> str | None:
        key = file, convention.option
        if key not in self._found:
            batches = (cells.frame for cells in file.cells(file.names, file.names))
            texts = (column for frame in batches for column in frame if column.dtype == pl.String)
            shown = (convention.shown_in(column.str.strip_chars()) for column in texts)
            settled = file.conventions.get(convention.option)
            self._found[key] = settled or next(filter(None, shown), None)
        return self._found[key]
