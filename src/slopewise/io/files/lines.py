"""Parse a chunk into rows, and account for each of its lines.

Polars pads a short row silently and names no line for a long one. So its result is taken only
where the count of lines and separators proves that each line is one whole row. Any other chunk is
gone through record by record.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from slopewise.core.errors import InputError
from slopewise.io.files.chunks import TextChunk, count
from slopewise.io.files.dialect import Dialect
from slopewise.io.files.reading import hint
from slopewise.io.files.records import ALIGNED, Record, character, split_records, squeezed

RAGGED = "too many or too few fields"


class ParseHints(NamedTuple):
    """Which columns to try to parse straight to numbers. A wrong plan only costs time.

    Attributes:
        decimal: The decimal mark. While it is unknown, only whole numbers are parsed.
        missing: How some of the columns spell a missing value.
    """

    numbers: frozenset[str] = frozenset()
    decimal: str | None = None
    missing: Mapping[str, str] = {}


class ParsedRows(NamedTuple):
    """The rows of a chunk.

    Attributes:
        frame: Every column, as numbers where the plan held, else as the file's own text.
        lines: The line on which each row starts.
        left_out: The lines that gave no row, by reason. Blank lines are not listed.
    """

    frame: pl.DataFrame
    lines: Sequence[int]
    left_out: dict[str, list[int]]


class Parser(NamedTuple):
    """Parses the chunks of one file. It has no state, so threads can share it."""

    name: str
    dialect: Dialect
    names: list[str]
    skip_bad_rows: bool
    keep_empty_rows: bool
    default_na: bool

    def parse(self, chunk: TextChunk, plan: ParseHints) -> ParsedRows:
        """Return the rows of `chunk`, following `plan` if the chunk allows."""
        if self.dialect.separator in ALIGNED:
            text = squeezed(chunk.text(self.name), self.dialect.separator)
            chunk = chunk._replace(data=b"\n" + text.encode())
        if plan.numbers:
            rows = self._parse_even(chunk, plan)
            if rows and not _may_have_empty_row(rows.frame):
                return rows
        rows = self._parse_even(chunk, ParseHints()) or self._parse_uneven(chunk)
        return self._without_filler(rows, chunk.is_last)

    def _parse_even(self, chunk: TextChunk, plan: ParseHints) -> ParsedRows | None:
        """Let Polars parse the chunk. Returns None unless its rows are proved whole."""
        data, separator = chunk.data, character(self.dialect.separator)
        separators, gaps, has_quotes = count(data, separator), len(self.names) - 1, b'"' in data
        if separators < gaps * (chunk.n_lines - (count(data, '"') if has_quotes else 0)):
            return None  # Padding a great many blank lines would fill the memory.
        if has_quotes and separator != " " and f'{separator} "'.encode() in data:
            return None  # Polars would not take that for an opening quote.
        frame = self._read_csv(data, plan, has_quotes)
        if frame is None:
            return None
        # Polars refuses a long row, so with no separator unexplained there is no short one.
        quoted = _in_text(frame, separator).sum() if has_quotes else 0
        if separators != gaps * frame.height + quoted:
            return None
        # Told of decimal commas, Polars still reads 1.234 as a little over one.
        if plan.decimal == "," and count(data, ".") not in (0, _in_text(frame, ".").sum()):
            return None
        if frame.height == chunk.n_lines:
            return ParsedRows(frame, range(chunk.first_line, chunk.first_line + frame.height), {})
        heights = _in_text(frame, "\n") + 1
        starts = chunk.first_line + heights.cumsum() - heights
        return ParsedRows(frame, starts.tolist(), {}) if heights.sum() == chunk.n_lines else None

    def _read_csv(self, data: bytes, plan: ParseHints, has_quotes: bool) -> pl.DataFrame | None:
        number = pl.Float64 if plan.decimal else pl.Int64
        # Looking out for it slows Polars a little.
        usual = "NA" if self.default_na and b"N" in data else None
        missing = {name: plan.missing.get(name, usual) for name in plan.numbers}
        try:
            return pl.read_csv(
                data,
                skip_lines=1,
                has_header=False,
                separator=character(self.dialect.separator),
                quote_char='"' if has_quotes else None,
                schema={name: number if name in plan.numbers else pl.String for name in self.names},
                null_values={name: cell for name, cell in missing.items() if cell} or None,
                decimal_comma=plan.decimal == ",",
            )
        except pl.exceptions.PolarsError:
            return None

    def _parse_uneven(self, chunk: TextChunk) -> ParsedRows:
        text = chunk.text(self.name).split("\n")[:-1]
        width, header = len(self.names), self.dialect.header
        needed = max((n for n, cell in enumerate(header or self.names, 1) if cell), default=width)
        rows, lines, bad = [], [], []
        for record in split_records(text, self.dialect.separator, chunk.first_line):
            fields = record.fields
            if record.last_line > record.line or (fields and fields[-1].endswith("\n")):
                first = record.line - chunk.first_line
                self._check_quotes(record, text[first : record.last_line - chunk.first_line + 1])
            if self.dialect.separator == " " and len(fields) != width == len(record.filled):
                fields = record.filled  # Single spaces at first, and aligned ones here.
            if len(fields) != width:
                if width > 1 and not "".join(fields).strip():
                    continue
                if 0 < len(fields) < needed or "".join(fields[width:]).strip():
                    if not self.skip_bad_rows:
                        raise self._ragged_error(record, chunk, text)
                    bad.append(record.line)
                    continue
                fields = (fields + [""] * width)[:width]
            rows.append(fields)
            lines.append(record.line)
        frame = pl.DataFrame(rows, schema=dict.fromkeys(self.names, pl.String), orient="row")
        return ParsedRows(frame, lines, {RAGGED: bad})

    def _check_quotes(self, record: Record, lines: list[str]) -> None:
        """Refuse a stray opening quote, which would swallow the rows after it."""
        between = re.escape(character(self.dialect.separator))
        field = rf'(?: *"[^"]*+(?:""[^"]*+)*+" *|(?! *")[^{between}\n]*+)'
        if not re.fullmatch(f"{field}(?:{between}{field})*", "\n".join(lines)):
            raise InputError(
                f"Line {record.line} of {self.name} opens a quote that is not closed where its "
                'field ends. The file may be cut short. Inside a quoted field, write " as "".'
            )

    def _ragged_error(self, record: Record, chunk: TextChunk, text: list[str]) -> InputError:
        found, width = len(record.fields), len(self.names)
        if found < width:
            detail = f"it ends before column {self.names[found]!r}"
            if chunk.is_last and record.last_line == chunk.first_line + chunk.n_lines - 1:
                detail += ", so the file may be cut short"
        else:
            detail = f"{record.fields[width]!r:.40} follows the last column, {self.names[-1]!r}"
        return InputError(
            f"Line {record.line} of {self.name} has {found} field{'s' * (found > 1)}, not {width}: "
            f"{detail}. {self._ragged_remedy(chunk, text, record.line)}"
        )

    def _ragged_remedy(self, chunk: TextChunk, text: list[str], first_bad: int) -> str:
        """Skipping the title of a second table would add that table's rows to the first's."""
        records = list(split_records(text, self.dialect.separator, chunk.first_line))
        for k, record in enumerate(records):
            if (
                record.line < first_bad
                or not record.filled
                or len(record.fields) == len(self.names)
            ):
                continue
            below = [[cell.strip() for cell in one.fields] for one in records[k + 1 : k + 4]]
            if (k and not records[k - 1].filled) or self.dialect.header in below:
                last = next(one.last_line for one in reversed(records) if one.filled)
                footer = hint("skip_footer", last - record.line + 1)
                remedy = f"leave them out with {footer}" if chunk.is_last else "delete them"
                return (
                    f"Mend the line. If the lines from {record.line} on are another table, or "
                    f"notes, {remedy}. Only if their rows continue the same table is it right to "
                    f"join them, with {hint('skip_bad_rows')}."
                )
        return f"Mend the line, or leave such lines out with {hint('skip_bad_rows')}."

    def _without_filler(self, rows: ParsedRows, is_last: bool) -> ParsedRows:
        """Leave out the empty rows, and the header where joined files repeat it."""
        frame = rows.frame
        is_empty = _rows_equal_to(frame, [""] * frame.width)
        if self.keep_empty_rows:  # Those between rows of data are rows with nothing known.
            is_empty &= is_empty.cum_min(reverse=True) & is_last
        filler = {"empty": is_empty}
        if self.dialect.header and frame.width > 1:
            filler["the header again"] = _rows_equal_to(frame, self.dialect.header)
        keep = ~pl.DataFrame(filler).select(pl.any_horizontal(pl.all())).to_series()
        if keep.all():
            return rows
        lines = pl.Series(rows.lines)
        left_out = {reason: lines.filter(mask).to_list() for reason, mask in filler.items()}
        return ParsedRows(
            frame.filter(keep), lines.filter(keep).to_list(), rows.left_out | left_out
        )


def _in_text(frame: pl.DataFrame, sought: str) -> np.ndarray:
    """Count a character in each row's cells of text."""
    counts = np.zeros(frame.height, np.int64)
    for column in frame:
        if column.dtype == pl.String:
            counts += column.str.count_matches(sought, literal=True).fill_null(0).to_numpy()
    return counts


def _may_have_empty_row(frame: pl.DataFrame) -> bool:
    numbers = [column for column in frame if column.dtype != pl.String]
    if not all(column.has_nulls() for column in numbers):
        return False
    blank = (
        pl.selectors.string().str.strip_chars().fill_null("") == "",
        pl.selectors.numeric().is_null(),
    )
    return frame.select(pl.all_horizontal(*blank).any()).item()


def _rows_equal_to(frame: pl.DataFrame, cells: Sequence[str]) -> pl.Series:
    equal = pl.repeat(True, frame.height, eager=True)
    for column, cell in zip(frame, cells, strict=True):
        equal &= column.fill_null("").str.strip_chars(" \t\n\ufeff") == cell
        if not equal.any():
            break
    return equal
