"""Text files and Excel sheets, parsed a few chunks ahead of their reader."""

from __future__ import annotations

import io
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from typing import IO

import polars as pl

from slopewise.core.errors import InputError
from slopewise.core.threads import submit
from slopewise.io.files.chunks import TextChunk, count, not_text_error, read_chunks
from slopewise.io.files.column_kinds import is_value
from slopewise.io.files.conventions import first_impressions
from slopewise.io.files.dialect import find_dialect
from slopewise.io.files.excel import read_sheet
from slopewise.io.files.file import File, RawCells
from slopewise.io.files.header import column_names, numbered_names
from slopewise.io.files.lines import ParsedRows, ParseHints, Parser
from slopewise.io.files.numbers import plain_numbers
from slopewise.io.files.origins import Origin
from slopewise.io.files.reading import Reading, hint
from slopewise.io.files.records import character

CHUNK_CELLS = 1 << 20
_MOST_CHUNK_BYTES = 16 << 20
_HEAD_BYTES = 1 << 18
_CHUNKS_AHEAD = 3  # Polars' own streaming reads far ahead, so memory would follow the file.
_LINES_NAMED = 5
_TOTAL = r"(?i)(grand )?(totals?|totale|sum|summe|gesamt):?"


class TextFile(File):
    """A file of delimited text, or a sheet of a workbook."""

    def __init__(self, origin: Origin, reading: Reading, known: Sequence[str]) -> None:
        """Find the layout. `known` names the columns if the file does not, and has as many."""
        super().__init__(origin)
        self._sheet: bytes | None = None
        codes: list[int] = []
        dates: list[int] = []
        if origin.format == "workbook":
            self._sheet, decimal, codes, dates, self.notes = read_sheet(origin, reading)
            written = {"separator": ",", "encoding": None, "decimal": decimal}
            reading = Reading(**vars(reading) | written)
        self._reading = reading
        self._dialect = dialect = find_dialect(self._head(), origin.name, reading, known)
        self.separator = dialect.separator
        self._name_columns(known)
        self.typed = {name for position, name in enumerate(self.names) if position in codes}
        self.typed_dates = {name for position, name in enumerate(self.names) if position in dates}
        self._note("not part of the table", dialect.passed_over, len(dialect.passed_over))
        self._sample = pl.DataFrame(
            dialect.sample, schema=dict.fromkeys(self.names, pl.String), orient="row"
        )
        self.conventions = first_impressions(dialect.sample, dialect.separator, reading)

    def cells(
        self, columns: Sequence[str], as_text: Collection[str], keep_empty_rows: bool = False
    ) -> Iterator[RawCells]:
        parser = Parser(
            self.origin.name,
            self._dialect,
            self.names,
            self._reading.skip_bad_rows,
            keep_empty_rows,
            self._reading.default_na,
        )
        left_out: dict[str, tuple[list[int], int]] = {}
        for rows, chunk, fraction in self._parse_ahead(parser, columns, as_text):
            for reason, lines in rows.left_out.items():
                first, total = left_out.get(reason, ([], 0))
                left_out[reason] = (first + lines)[:_LINES_NAMED], total + len(lines)
                self._note(reason, *left_out[reason])
            if chunk.is_last and self._reading.skip_footer is None:
                self._refuse_totals(rows)
            if rows.frame.height:
                yield RawCells(rows.frame, partial(self._place, rows.lines), fraction)

    def _parse_ahead(
        self, parser: Parser, columns: Sequence[str], as_text: Collection[str]
    ) -> Iterator[tuple[ParsedRows, TextChunk, float]]:
        """Parse on other threads, and make a new plan whenever a chunk has defied the old one."""
        columns = [name for name in columns if name not in self.typed]
        plan, chunks = self._plan(self._sample, columns, as_text), self._chunks()
        ahead: deque[tuple[Future[ParsedRows], ParseHints, TextChunk, float]] = deque()
        with ThreadPoolExecutor(_CHUNKS_AHEAD) as pool:
            while True:
                for chunk, fraction in islice(chunks, _CHUNKS_AHEAD + 1 - len(ahead)):
                    ahead.append((submit(pool, parser.parse, chunk, plan), plan, chunk, fraction))
                if not ahead:
                    return
                parsing, tried, chunk, fraction = ahead.popleft()
                is_outdated = not tried.numbers.isdisjoint(as_text)
                rows = parser.parse(chunk, ParseHints()) if is_outdated else parsing.result()
                yield rows, chunk, fraction
                if not chunk.is_last and set(rows.frame.dtypes) == {pl.String}:
                    plan = self._plan(rows.frame, columns, as_text)

    def _open(self) -> AbstractContextManager[tuple[IO[bytes], IO[bytes]]]:
        if self._sheet is None:
            return self.origin.open()
        stream = io.BytesIO(self._sheet)
        return nullcontext((stream, stream))

    def _head(self) -> str:
        """Return the first lines: enough of them to show the layout, however long they are."""
        name, encoding = self.origin.name, self._reading.encoding
        head = ""
        with self._open() as (stream, _):
            for chunk in read_chunks(stream, name, encoding, _HEAD_BYTES):
                head += chunk.text(name)
                lines = chunk.first_line + chunk.n_lines
                if lines > 10 + (self._reading.header or 0) or len(head) > 2 * _MOST_CHUNK_BYTES:
                    break
        if "\0" in head[:2]:  # UTF-16 of plain letters is also valid UTF-8.
            raise not_text_error(name, 1, encoding or "UTF-8")
        return head

    def _name_columns(self, known: Sequence[str]) -> None:
        header, width = self._dialect.header, self._dialect.width
        name, line = self.origin.name, self._dialect.header_line
        self.header_remark = (
            f"{self._unit.capitalize()} {line} of {name} was taken as the header. To take another, "
            "give its number in --header (header=), or 0 if there is none."
            if header
            else f"No {self._unit} of {name} was taken as the header. If its first row holds "
            f"names, say {hint('header', self._dialect.body_line)}."
        )
        if header:
            self.names = column_names(header)
            self.unnamed = [name for name in self.names if re.fullmatch(r"Unnamed: \d+", name)]
            return
        self.names = numbered_names(width, known)
        if self._reading.header is None and not known:
            self.notes["header"] = (
                f"{self.origin.name} has no header, so its columns are column_1 to column_{width}. "
                f"If its first row holds names, say {hint('header', self._dialect.body_line)}."
            )

    def _chunks(self) -> Iterator[tuple[TextChunk, float]]:
        """Yield the lines between the header and any footer, with the share read so far."""
        dialect, reading = self._dialect, self._reading
        spelled = [len(cell) + 1 for row in dialect.sample for cell in row] or [8]
        cells = CHUNK_CELLS * min(1 + dialect.width // 1000, 4)  # Each column has a fixed cost.
        size = min(cells * sum(spelled) // len(spelled), _MOST_CHUNK_BYTES)
        total = self.origin.size if self._sheet is None else len(self._sheet)
        separator = character(dialect.separator)
        with self._open() as (stream, file):
            for chunk in read_chunks(stream, self.origin.name, reading.encoding, size, separator):
                chunk = _without_first(chunk, dialect.body_line - chunk.first_line)
                if chunk.is_last and reading.skip_footer:
                    chunk = self._without_footer(chunk, reading.skip_footer)
                if chunk.n_lines:
                    yield chunk, file.tell() / total

    def _without_footer(self, chunk: TextChunk, n_lines: int) -> TextChunk:
        filler = f" \t\n{character(self._dialect.separator)}".encode()
        kept, *footer = chunk.data.rstrip(filler).rsplit(b"\n", n_lines)
        if len(footer) < n_lines:
            raise InputError(f"skip_footer={n_lines} is too long a footer for {self.origin.name}.")
        return chunk._replace(data=kept + b"\n", n_lines=count(kept, "\n"))

    def _plan(
        self, text: pl.DataFrame, columns: Sequence[str], as_text: Collection[str]
    ) -> ParseHints:
        """Expect plain numbers in the columns that hold nothing else in `text`."""
        decimal = self.conventions.get("decimal")
        spellings = set(self._reading.missing)
        numbers, missing = set(), {}
        for name in set(columns).difference(as_text):
            cells = text[name].drop_nulls()
            parsed = plain_numbers(cells, decimal) if decimal else cells.cast(int, strict=False)
            if parsed.has_nulls():
                others = set(cells.filter(parsed.is_null()).unique().head(3)) - {""}
                if len(others) > 1 or not others <= spellings:
                    continue
                missing[name] = min(others, default="")
            if parsed.count():
                numbers.add(name)
        return ParseHints(frozenset(numbers), decimal, missing)

    def _refuse_totals(self, rows: ParsedRows) -> None:
        """A last row of totals would pass for data, and would outweigh all the rest."""
        last = rows.frame.row(-1, named=True) if rows.frame.height > 2 else {}
        cells = {name: str(cell).strip() for name, cell in last.items() if cell is not None}
        words = [name for name, cell in cells.items() if cell and not is_value(cell)]
        if len(words) != 1 or not re.fullmatch(_TOTAL, cells[words[0]]):
            return
        if (rows.frame[words[0]] == last[words[0]]).sum() == 1:
            raise InputError(
                f"{self._unit.capitalize()} {rows.lines[-1]} of {self.origin.name} looks like a "
                f"row of totals: column {words[0]!r} holds {cells[words[0]]!r}. Leave it out with "
                f"{hint('skip_footer', 1)}, or keep it with {hint('skip_footer', 0)}."
            )

    def _place(self, lines: Sequence[int], row: int) -> str:
        return f"{self._unit} {lines[row]} of {self.origin.name}"

    @property
    def _unit(self) -> str:
        return "line" if self._sheet is None else "row"

    def _note(self, reason: str, lines: Sequence[int], total: int) -> None:
        if total:
            listed = ", ".join(map(str, lines[:_LINES_NAMED]))
            if total > _LINES_NAMED:
                listed += f" and {total - _LINES_NAMED:,} more"
            unit = self._unit + "s" * (total > 1)
            self.notes[reason] = f"Left out {unit} {listed} of {self.origin.name}: {reason}."


def _without_first(chunk: TextChunk, n_lines: int) -> TextChunk:
    if (n_lines := min(n_lines, chunk.n_lines)) <= 0:
        return chunk
    data = b"\n" + chunk.data.split(b"\n", n_lines + 1)[-1]
    return TextChunk(data, chunk.first_line + n_lines, chunk.n_lines - n_lines, chunk.is_last)
