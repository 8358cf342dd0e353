"""Find the separator and the header from the first lines of a file."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import dropwhile
from typing import NamedTuple

from slopewise.core.errors import InputError
from slopewise.io.files.column_kinds import is_value
from slopewise.io.files.header import header_cells, split_heading
from slopewise.io.files.reading import GAPS, MAX_COLUMNS, MISSING, SPACES, Reading
from slopewise.io.files.records import (
    ALIGNED,
    Record,
    character,
    commonest_width,
    split_records,
    squeezed,
)

ONE_COLUMN = "\x1f"  # Stands as the separator of a file that has none.
_SEPARATORS = (",", "\t", ";", "|", " ", SPACES, GAPS)  # The earlier wins a tie.
_DECLARATION = re.compile('"?sep=([ -~\t])"?')  # A first line that tells Excel the separator.
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 20_000


class Dialect(NamedTuple):
    """How a file is laid out.

    Attributes:
        header: The header's cells, one for each field of a row, or None without a header.
        body_line: The first line after the titles and the header.
        passed_over: The lines before `body_line` that hold something other than the header.
        sample: The first rows.
        header_line: The line that names the columns, or 0.
    """

    separator: str
    width: int
    header: list[str] | None
    body_line: int
    passed_over: list[int]
    sample: list[list[str]]
    header_line: int


def find_dialect(text: str, name: str, reading: Reading, known: Collection[str] = ()) -> Dialect:
    """Find the layout of the file that starts with `text`. It may have the `known` columns."""
    lines = text.split("\n", _SAMPLE_ROWS * 10 + (reading.header or 0))[:-1]
    _check_width(lines, name)
    declared = _DECLARATION.fullmatch(lines[0]) if lines else None
    start = reading.header or (2 if declared else _last_opening_comment(lines))
    if reading.header == 0 and not declared:
        start = _first_after_comments(lines)
    separator = reading.separator or (declared[1] if declared else _find_separator(lines, start))
    records = _sample(lines, separator, start)
    if not records or (reading.header and records[0].line != reading.header):
        raise InputError(f"Line {start} of {name} is empty." if start > 1 else f"{name} is empty.")
    if reading.header is None:
        heading, body = split_heading(records, known)
    else:
        heading, body = (records[:1], records[1:]) if reading.header else ([], records)
    if heading:
        main, header = header_cells(heading, body, separator)
        width, body_line = len(header), heading[-1].last_line + 1
        before = [*range(1, main.line), *range(main.last_line + 1, body_line)]
    else:
        header, width, body_line = None, commonest_width(body), body[0].line
        before = list(range(1, body_line))
    passed_over = [number for number in before if re.search(r"\w", lines[number - 1])]
    sample = [record.fields for record in body if len(record.fields) == width]
    return Dialect(
        separator, width, header, body_line, passed_over, sample, main.line if heading else 0
    )


def _check_width(lines: Sequence[str], name: str) -> None:
    for number, line in enumerate(lines, 1):
        if len(line) < MAX_COLUMNS:
            continue
        gaps = max(map(line.count, ",\t;|")) or len(line.split(maxsplit=MAX_COLUMNS)) - 1
        if gaps >= MAX_COLUMNS:
            raise InputError(
                f"Line {number} of {name} has more columns than the limit of {MAX_COLUMNS:,}."
            )


def _last_opening_comment(lines: Sequence[str]) -> int:
    """Pass over the comments that open a file, except the last, which may be the header."""
    comments = next((n for n, line in enumerate(lines) if not re.match("#([# ]|$)", line)), 0)
    return max(comments, 1)


def _first_after_comments(lines: Sequence[str]) -> int:
    """With no header, all the opening comments go. Rows of data may start as #N/A or #ff0000 do."""
    marks_data = any(re.match("#[^#\\s]", line) for line in dropwhile(_has_hash, lines))
    is_spaced = marks_data or all(map(_has_hash, lines))
    comment = r"#([#\s]|$)" if is_spaced else "#(?!N/A)"
    return next((n for n, line in enumerate(lines, 1) if line and not re.match(comment, line)), 1)


def _has_hash(line: str) -> bool:
    return line.startswith("#")


def _sample(lines: Sequence[str], separator: str, start: int) -> list[Record]:
    lines = [*(line.removeprefix("# ") for line in lines[start - 1 : start]), *lines[start:]]
    if separator in ALIGNED:
        lines = squeezed("\n".join([*lines, ""]), separator).split("\n")[:-1]
    records: list[Record] = []
    cells = 0
    for record in split_records(lines, separator, start):
        if record.filled:
            records.append(record._replace(fields=[field.strip() for field in record.fields]))
            cells += len(record.fields)
        if len(records) == _SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(records) >= 8):
            break
    return records


def _find_separator(lines: Sequence[str], start: int) -> str:
    """Choose the separator that gives the most even rows and the most cells that are values."""
    scores = {}
    lines = lines[: start + 2 * _SAMPLE_ROWS]
    text = "".join(lines[start - 1 :])
    for separator in _SEPARATORS:
        needed = " \t" if separator in ALIGNED else separator
        if any(c in text for c in needed) and (records := _sample(lines, separator, start)):
            scores[separator] = _score(records, separator)
    return max(filter(scores.get, scores), key=scores.__getitem__, default=ONE_COLUMN)


def _score(records: Sequence[Record], separator: str) -> float:
    """Rate a separator by the records that it gives. Zero rules it out."""
    width = commonest_width(records)
    even = [record for record in records if len(record.fields) == width]
    cells = [cell for row in even[1:20] for cell in row.fields[:100] if cell or separator == " "]
    values = sum(map(_merit, cells)) / max(len(cells), 1)
    # Spaces also stand inside names and dates, so they need more to show for themselves.
    is_blank = separator in (" ", *ALIGNED)
    if width == 1 or (len(records[0].fields) == 1 and is_blank and values <= 0):
        return 0
    whole = [character(separator).join(record.fields) for record in records[1:]]
    if len(records[0].fields) == 1 and all(_merit(cell) > 0 for cell in whole):
        return 0  # It only cuts up the cells of one column, such as 1,5.
    return 2 + len(even) / len(records) + values - 0.4 * is_blank


def _merit(cell: str) -> int:
    """Count a value for the separator that gave it, and numbers that ran together against."""
    if is_value(cell) or cell in MISSING[1:]:
        return 1
    return -1 if re.fullmatch(r"[-0-9.,]+(?:[ \t;|]+[-0-9.,]+)+", cell) else 0
