"""Find the separator and the header from the first lines of a file."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from slopewise.data.files.chunks import MAX_LINE_BYTES
from slopewise.data.files.kinds import MISSING, is_value
from slopewise.data.files.reading import SPACES, Reading
from slopewise.errors import InputError

MAX_COLUMNS = 100_000
ONE_COLUMN = "\x1f"  # Stands as the separator of a file that has none.
_SEPARATORS = (",", "\t", ";", "|", " ", SPACES)  # The earlier wins a tie.
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 20_000


class Record(NamedTuple):
    """The fields of a record, and the lines that it covers."""

    fields: list[str]
    line: int
    last_line: int


class Layout(NamedTuple):
    """How a file is laid out.

    Attributes:
        header: The header's cells, one for each field of a row, or None without a header.
        body_line: The first line after the titles and the header.
        passed_over: The lines before `body_line` that hold something other than the header.
        sample: The first rows.
    """

    separator: str
    width: int
    header: list[str] | None
    body_line: int
    passed_over: list[int]
    sample: list[list[str]]


def character(separator: str) -> str:
    """Return the character that stands between fields once aligned spaces are squeezed."""
    return " " if separator == SPACES else separator


def split_records(lines: Sequence[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """Split lines into records, forgiving stray quotes and spaces before a quote."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=character(separator),
        skipinitialspace=separator != " ",
    )
    line = first_line
    for fields in reader:
        yield Record(fields, line, first_line + reader.line_num - 1)
        line = first_line + reader.line_num


def find_layout(text: str, name: str, reading: Reading, known: Collection[str] = ()) -> Layout:
    """Find the layout of the file that starts with `text`. It may have the `known` columns."""
    lines = text.split("\n", _SAMPLE_ROWS * 10 + (reading.header or 0))[:-1]
    _check_width(lines, name)
    start = reading.header or _first_line_of_table(lines)
    declared = re.fullmatch('"?sep=(.)"?', lines[0]) if lines else None
    separator = reading.separator or (declared and declared[1]) or _find_separator(lines, start)
    records = _sample(lines, separator, start)
    if not records or (reading.header and records[0].line != reading.header):
        raise InputError(f"Line {start} of {name} is empty." if start > 1 else f"{name} is empty.")
    width = _commonest_width(records)
    if reading.header is None:
        heading, body = _split_heading(records, width, {column.casefold() for column in known})
    else:
        heading, body = (records[:1], records[1:]) if reading.header else ([], records)
    main = max(heading, key=lambda record: len(set(_filled(record))), default=None)
    header = main and _header_cells(main, heading[heading.index(main) + 1 :])
    if header:
        header = _fit_header(header, body, separator)
        width = len(header)
    body_line = heading[-1].last_line + 1 if heading else body[0].line
    own = range(main.line, main.last_line + 1) if main else range(0)
    passed = [n for n in range(1, body_line) if n not in own and re.search(r"\w", lines[n - 1])]
    sample = [record.fields for record in body if len(record.fields) == width]
    return Layout(separator, width, header, body_line, passed, sample)


def column_names(header: Sequence[str]) -> list[str]:
    """Name the columns as pandas does: "Unnamed: 0" for a blank, "Model.1" for a repeat."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for index, cell in enumerate(header):
        name = base = unicodedata.normalize("NFC", cell) or f"Unnamed: {index}"
        while name in names:
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    return list(names)


def _check_width(lines: Sequence[str], name: str) -> None:
    for number, line in enumerate(lines, 1):
        if len(line) < MAX_COLUMNS:
            continue
        gaps = max(map(line.count, ",\t;|")) or len(line.split(maxsplit=MAX_COLUMNS)) - 1
        if gaps >= MAX_COLUMNS:
            raise InputError(
                f"Line {number} of {name} has more columns than the limit of {MAX_COLUMNS:,}."
            )


def _first_line_of_table(lines: Sequence[str]) -> int:
    """Pass over Excel's "sep=;", and all comments but the last, which may be the header."""
    if lines and re.fullmatch('"?sep=."?', lines[0]):
        return 2
    comments = next((n for n, line in enumerate(lines) if not re.match(r"#([# ]|$)", line)), 0)
    return max(comments, 1)


def _sample(lines: Sequence[str], separator: str, start: int) -> list[Record]:
    lines = [line.removeprefix("# ") for line in lines[start - 1 : start]] + list(lines[start:])
    if separator == SPACES:
        lines = [" ".join(line.split()) for line in lines]
    records: list[Record] = []
    cells = 0
    for record in split_records(lines, separator, start):
        if fields := [field.strip() for field in record.fields] if _filled(record) else []:
            records.append(record._replace(fields=fields))
            cells += len(fields)
        if len(records) == _SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(records) >= 8):
            break
    return records


def _filled(record: Record) -> list[str]:
    return [field for field in record.fields if field.strip()]


def _commonest_width(records: Sequence[Record]) -> int:
    """Wider lines count for more, so a few rows outweigh the titles above them."""
    counts = Counter(len(record.fields) for record in records)
    return max(counts, key=lambda width: (counts[width] * min(width, 3), -width))


def _find_separator(lines: Sequence[str], start: int) -> str:
    """Choose the separator that gives the most even rows and the most cells that are values."""
    scores = {}
    text = "".join(lines[start - 1 : start + _SAMPLE_ROWS])
    for separator in _SEPARATORS:
        if character(separator) not in text or not (records := _sample(lines, separator, start)):
            continue
        width = _commonest_width(records)
        even = [record for record in records if len(record.fields) == width]
        cells = [cell for record in islice(even, 1, 20) for cell in record.fields[:100]]
        values = sum(is_value(cell) or cell in MISSING[1:] for cell in cells) / max(len(cells), 1)
        # Spaces also stand inside names and dates, so they need more to show for themselves.
        handicap = 0.4 if character(separator) == " " else 0
        if width > 1 and not _is_one_column(records, separator, values):
            scores[separator] = len(even) / len(records) + values - handicap
    return max(scores, key=scores.__getitem__, default=ONE_COLUMN)


def _is_one_column(records: Sequence[Record], separator: str, values: float) -> bool:
    """Tell whether a separator only cuts up single cells, such as 1,5 or New York."""
    if len(records[0].fields) > 1:
        return False
    whole = [character(separator).join(record.fields) for record in records[1:]]
    is_prose = character(separator) == " " and values == 0
    return is_prose or all(is_value(cell) or cell in MISSING for cell in whole)


def _split_heading(
    records: list[Record], width: int, known: Collection[str]
) -> tuple[list[Record], list[Record]]:
    """Return the rows of the header, if there is one, and the rows of data."""
    rows = _Rows(records, width)
    for index, record in enumerate(records):
        names = {field.casefold() for field in _filled(record)}
        if rows.is_wide(record) and names <= set(known) and not any(map(is_value, names)):
            return rows.heading_from(index)
    if not rows.value_columns:
        return rows.heading_from(next((n for n, r in enumerate(records) if rows.is_wide(r)), 0))
    start = rows.first_of_data()
    labels = [n for n in range(start) if rows.is_labels(records[n]) and rows.is_wide(records[n])]
    if labels:
        first = labels[-1]
        while first - 1 in labels and records[first - 1].last_line + 1 == records[first].line:
            first -= 1
        return rows.heading_from(first)
    if rows.has_numbers_as_names(start):
        return records[start : start + 1], records[start + 1 :]
    titles = next(n for n, record in enumerate(records) if n == start or not rows.is_title(record))
    return [], records[titles:]


class _Rows:
    """Tells rows of data from rows of labels, by the columns that hold values lower down."""

    def __init__(self, records: list[Record], width: int) -> None:
        self.records, self.width = records, width
        even = [record.fields for record in records if len(record.fields) == width]
        self.lower = list(zip(*even[len(even) // 2 :][:20], strict=True))
        present = [[cell for cell in column if cell not in MISSING] for column in self.lower]
        self.used = sum(map(bool, present))
        self.value_columns = [
            index
            for index, cells in enumerate(present)
            if 2 * sum(map(is_value, cells)) > len(cells)
        ]

    def values_and_words(self, record: Record) -> tuple[int, int]:
        cells = [record.fields[n] for n in self.value_columns if n < len(record.fields)]
        values = sum(map(is_value, cells))
        return values, sum(cell not in MISSING for cell in cells) - values

    def is_wide(self, record: Record) -> bool:
        filled = len(_filled(record))
        return 2 * filled > self.used or (
            len(record.fields) == self.width > 1
            and filled == 1 == self.used - 1
            and not record.fields[0]
        )

    def is_labels(self, record: Record) -> bool:
        values, words = self.values_and_words(record)
        return words > values

    def is_title(self, record: Record) -> bool:
        return self.is_labels(record) or (
            self.width > 1
            and len(_filled(record)) == 1
            and not is_value(_filled(record)[0])
            and record.fields[0] not in MISSING
        )

    def first_of_data(self) -> int:
        """Find the first row of data, past any block of details such as "Rows,120"."""
        records = self.records
        found = (n for n, r in enumerate(records) if self.is_data(r))
        start = next(found, len(records) - 1)
        if any(self.is_labels(r) and self.is_wide(r) for r in records[:start]) and self.width > 3:
            return start
        for index in range(start + 1, min(len(records) - 1, 12)):
            record = records[index]
            after_gap = record.line > records[index - 1].last_line + 1
            is_new = all(record.fields != earlier.fields for earlier in records[:index])
            if (
                after_gap
                and is_new
                and self.values_and_words(record) == (0, len(self.value_columns))
                and len(_filled(record)) >= max(self.used, 2)
            ):
                return index + 1
        return start

    def is_data(self, record: Record) -> bool:
        values, words = self.values_and_words(record)
        return values > 0 and values >= words and self.is_wide(record)

    def heading_from(self, first: int) -> tuple[list[Record], list[Record]]:
        """Split off the header that starts at `first`, with any rows of units under it."""
        end = first + 1
        while end < len(self.records) - 1 and self._continues_header(self.records[end]):
            end += 1
        return self.records[first:end], self.records[end:]

    def _continues_header(self, record: Record) -> bool:
        values, words = self.values_and_words(record)
        if values or not words:
            return False
        texts = [
            (cell, self.lower[n])
            for n, cell in enumerate(record.fields[: self.width])
            if cell and n not in self.value_columns
        ]
        if words == 1:  # One stray word in a row of data is an error, not a unit.
            return self.width > 1 and not texts and len(_filled(record)) == 1 and self.used > 2
        return not any(cell in column for cell, column in texts)

    def has_numbers_as_names(self, index: int) -> bool:
        """Tell a header such as "0,1,2", "2019,2020" or "900,902,octane" from a row of data."""
        record, below = self.records[index], self.records[index + 1 :]
        if self.values_and_words(record)[1]:
            return True
        names = [record.fields[n] for n in self.value_columns if n < len(record.fields)]
        numbers = [
            int(name) for name in names if name.isascii() and name.isdigit() and len(name) < 7
        ]
        if len(numbers) < max(2, len(names) - (record.fields[0] == "")):
            return False
        counts_up = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
        whole_below = all(cell.isdigit() for row in below for cell in row.fields)
        return counts_up and (1900 <= numbers[0] <= 2100 or (numbers[0] == 0 and not whole_below))


def _header_cells(main: Record, below: Sequence[Record]) -> list[str]:
    """Return the header's cells, with blanks filled from the rows of units under it."""
    cells = list(main.fields)
    for record in below:
        for index, cell in enumerate(record.fields[: len(cells)]):
            cells[index] = cells[index] or cell
    return cells


def _fit_header(header: list[str], body: Sequence[Record], separator: str) -> list[str]:
    """Allow for separators that end only the header or only the rows, and for R's row names."""
    width = _commonest_width(body) if body else len(header)
    rows = [record.fields for record in body if len(record.fields) == width]
    if not any(cell for row in [header, *rows] for cell in row[min(width, len(header)) :]):
        return (header + [""] * width)[:width]
    has_row_names = separator in ("\t", " ", SPACES) and len({row[0] for row in rows}) == len(rows)
    return ["", *header] if width == len(header) + 1 and has_row_names else header
