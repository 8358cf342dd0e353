"""Tell the header from the titles above it and the data below it."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile

from slopewise.io.files.column_kinds import is_value
from slopewise.io.files.reading import MISSING, name_key
from slopewise.io.files.records import Record, character, commonest_width

_MOST_DETAILS = 30
_MOST_ROWS_OF_UNITS = 2


def split_heading(
    records: list[Record], known: Collection[str]
) -> tuple[list[Record], list[Record]]:
    """Return the rows of the header, if there is one, and the rows of data.

    Args:
        records: The first records of a file that are not blank.
        known: Names that its columns may have.
    """
    judge = _Judge(records)
    names = set(map(name_key, known))
    for index, record in enumerate(records):
        # Lower down, numbers that are also names are just data.
        may_name = index == 0 or not all(map(is_value, record.filled))
        if may_name and judge.is_wide(record) and names >= set(map(name_key, record.filled)):
            return judge.heading_from(index)
    if not judge.value_columns:
        first = next((index for index, record in enumerate(records) if judge.is_wide(record)), 0)
        if all(map(is_value, records[first].filled)):
            return [], records
        return judge.heading_from(first)
    start = judge.start_of_data()
    labels = [n for n in range(start) if judge.is_labels(records[n]) and judge.is_wide(records[n])]
    if labels:
        first = labels[-1]
        while first - 1 in labels and not _follows_gap(records, first):
            first -= 1
        return judge.heading_from(first)
    if judge.has_numbers_as_names(start):
        return records[start : start + 1], records[start + 1 :]
    return [], records[len(list(takewhile(_is_title, records[:start]))) :]


def _follows_gap(records: Sequence[Record], index: int) -> bool:
    return records[index].line > records[index - 1].last_line + 1


def _is_title(record: Record) -> bool:
    return not any(is_value(cell) or cell in MISSING for cell in record.filled)


class _Judge:
    """Judges rows by the columns that hold values lower down: numbers, dates, true and false."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        width = commonest_width(records)
        even = [record.fields for record in records if len(record.fields) == width]
        columns = zip(*even[len(even) // 2 :][:20], strict=True)
        self._lower = [[cell for cell in column if cell not in MISSING] for column in columns]
        self._columns_in_use = sum(map(bool, self._lower))
        self.value_columns = {
            index
            for index, cells in enumerate(self._lower)
            if 2 * sum(map(is_value, cells)) > len(cells)
        }

    def _where_values_belong(self, record: Record) -> list[str]:
        return [cell for index, cell in enumerate(record.fields) if index in self.value_columns]

    def _values_and_words(self, record: Record) -> tuple[int, int]:
        cells = self._where_values_belong(record)
        values = sum(map(is_value, cells))
        return values, sum(cell not in MISSING for cell in cells) - values

    def is_wide(self, record: Record) -> bool:
        """Tell whether a row spans the table, as a title does not."""
        spanned = len(record.filled) + (record.fields[0] == "")  # Row numbers go unnamed.
        return 2 * spanned >= self._columns_in_use and spanned >= min(2, self._columns_in_use)

    def is_labels(self, record: Record) -> bool:
        values, words = self._values_and_words(record)
        return words > values

    def _is_data(self, record: Record) -> bool:
        values, words = self._values_and_words(record)
        return values >= max(words, 1) and self.is_wide(record)

    def start_of_data(self) -> int:
        """Find the first row of data, past any block of details such as "Rows,120"."""
        records, after = self._records, 0
        details = list(takewhile(lambda record: len(record.filled) <= 2, records[:_MOST_DETAILS]))
        for index in range(1, min(len(details) + 1, len(records) - 1)):
            record = records[index]
            is_new = all(record.fields != earlier.fields for earlier in records[:index])
            is_header = self._values_and_words(record) == (0, len(self.value_columns))
            if _follows_gap(records, index) and is_new and is_header and self.is_wide(record):
                after = index
        data = (index for index in range(after, len(records)) if self._is_data(records[index]))
        return next(data, len(records) - 1)

    def heading_from(self, first: int) -> tuple[list[Record], list[Record]]:
        """Split off the header that starts at `first`, with any rows of units under it."""
        more = len(list(takewhile(self._continues_header, self._records[first + 1 : -1])))
        end = first + 1 + (more if more <= _MOST_ROWS_OF_UNITS else 0)
        return self._records[first:end], self._records[end:]

    def _continues_header(self, record: Record) -> bool:
        values, words = self._values_and_words(record)
        texts = [
            (cell, lower)
            for index, (cell, lower) in enumerate(zip(record.fields, self._lower, strict=False))
            if cell and index not in self.value_columns
        ]
        if values or not words:
            return False
        if words == 1:  # It may be one stray word in a row of data, which must not go unseen.
            return not texts and self._columns_in_use > 2
        return not any(cell in lower for cell, lower in texts)

    def has_numbers_as_names(self, index: int) -> bool:
        """Tell a header such as "900,902,octane", "2019,2020" or "0,1,2" from a row of data."""
        record, below = self._records[index], self._records[index + 1 :]
        if self._values_and_words(record)[1]:
            return True
        names = [name for name in self._where_values_belong(record) if name]
        if len(names) < 2 or not all(name.isdecimal() and len(name) < 7 for name in names):
            return False
        first = int(names[0])
        if names != [str(first + step) for step in range(len(names))]:
            return False
        whole_below = all(cell.isdecimal() for row in below for cell in row.fields)
        return 1900 <= first <= 2100 or (first == 0 and not whole_below)


def header_cells(
    heading: Sequence[Record], body: Sequence[Record], separator: str
) -> tuple[Record, list[str]]:
    """Return the row of the heading that names the columns, and a cell for each column."""
    main = max(heading, key=lambda record: len(set(record.filled)))
    cells = list(main.fields)
    for below in heading[heading.index(main) + 1 :]:
        for index, cell in enumerate(below.fields[: len(cells)]):
            cells[index] = cells[index] or cell
    width = commonest_width(body) if body else len(cells)
    rows = [record.fields for record in body if len(record.fields) == width]
    if not any(cell for row in [cells, *rows] for cell in row[min(width, len(cells)) :]):
        return main, (cells + [""] * width)[:width]  # Trailing separators.
    # R's write.table gives the rows' names no cell in the header.
    has_row_names = character(separator) in " \t" and len({row[0] for row in rows}) == len(rows)
    return main, ["", *cells] if has_row_names and width == len(cells) + 1 else cells


def literal(name: str) -> str:
    """Add a space to a name that Polars would take for a pattern. Names match without it."""
    return name + " " * (name == "*" or (name.startswith("^") and name.endswith("$")))


def column_names(header: Sequence[str]) -> list[str]:
    """Name the columns as pandas does: "Unnamed: 0" for a blank, "Model.1" for a repeat."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for index, cell in enumerate(header):
        name = base = literal(unicodedata.normalize("NFC", cell)) or f"Unnamed: {index}"
        while name in names:
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    return list(names)


def numbered_names(width: int, known: Sequence[str]) -> list[str]:
    """Name the columns of a file with no header: as `known`, if those are as many."""
    return list(known) if len(known) == width else [f"column_{k}" for k in range(1, width + 1)]
