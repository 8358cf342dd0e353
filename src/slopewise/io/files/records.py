"""Split lines into records one by one, which is slow but forgiving and knows each one's line."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from slopewise.io.files.chunks import MAX_LINE_BYTES
from slopewise.io.files.reading import GAPS, SPACES

ALIGNED = {SPACES: " ", GAPS: "\t"}  # The character that each run of blanks is squeezed to.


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
    return ALIGNED.get(separator, separator)


def squeezed(text: str, separator: str) -> str:
    """Leave one character between the fields of aligned lines, and none around them."""
    between = ALIGNED[separator]
    text = pl.Series([f"\n{text}"]).str.replace_all("[ \t]{2,}|\t", between).item()
    for blank in {" ", between}:
        text = text.replace(f"\n{blank}", "\n").replace(f"{blank}\n", "\n")
    return text[1:]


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
