"""Split lines into records one by one, which is slow but forgiving and knows each one's line."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slopewise.data.files.chunks import MAX_LINE_BYTES
from slopewise.data.files.reading import SPACES


class Record(NamedTuple):
    """The fields of a record, and the lines that it covers."""

    fields: list[str]
    line: int
    last_line: int

    @property
    def filled(self) -> list[str]:
        """The fields that are not blank."""
        return [field for field in self.fields if field.strip()]


def character(separator: str) -> str:
    """Return the character that stands between fields once aligned spaces are squeezed."""
    return " " if separator == SPACES else separator


def split_records(lines: Sequence[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """Split lines into records, forgiving a quote inside a field and spaces before one."""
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


def commonest_width(records: Sequence[Record]) -> int:
    """Wider lines count for more, so that a few rows outweigh the titles above them."""
    counts = Counter(len(record.fields) for record in records)
    return max(counts, key=lambda width: (counts[width] * min(width, 3), -width))
