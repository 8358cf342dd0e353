"""JSON Lines: an object on each line, a chunk of lines at a time."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

import polars as pl

from slopewise.core.errors import InputError
from slopewise.io.files.chunks import TextChunk, read_chunks
from slopewise.io.files.header import literal
from slopewise.io.files.origins import Origin
from slopewise.io.files.typed import TypedFile

CHUNK_BYTES = 16 << 20
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+")|NaN')


class JsonLinesFile(TypedFile):
    """Any line may bring a new key or another type, so a first reading finds the columns."""

    def __init__(self, origin: Origin, encoding: str | None) -> None:
        super().__init__(origin)
        self._encoding = encoding
        found, first, with_numbers = pl.DataFrame(), None, set()
        with self._damage():
            for chunk, _ in self._chunks():
                empty = self._parse(chunk, None).clear()
                with_numbers |= _keys_with_numbers(chunk, empty.schema)
                found = pl.concat([found, empty], how="diagonal_relaxed")
                first = first or json.loads(chunk.data.lstrip().partition(b"\n")[0])
            # Polars lists the keys in no fixed order.
            keys = dict.fromkeys([*(first or ()), *sorted(found.columns)])
            self._keys = {literal(key): key for key in keys}
            self._describe({key: found.schema[key] for key in keys})
        # Numbers with a stray "NA" among them come as text, and are judged as in any file of text.
        self.typed -= set(map(literal, with_numbers))

    def _chunks(self) -> Iterator[tuple[TextChunk, float]]:
        with self.origin.open() as (stream, file):
            for chunk in read_chunks(stream, self.origin.name, self._encoding, CHUNK_BYTES):
                if not chunk.data.isspace():
                    yield chunk, file.tell() / self.origin.size

    def _slices(self, columns: Sequence[str], rows: int) -> Iterator[tuple[pl.DataFrame, float]]:
        schema = {self._keys[name]: self.schema[name] for name in columns}
        for chunk, fraction in self._chunks():
            frame = self._parse(chunk, schema)
            frame.columns = list(columns)
            yield frame, fraction

    def _parse(self, chunk: TextChunk, schema: dict[str, pl.DataType] | None) -> pl.DataFrame:
        data = chunk.data
        if b"NaN" in data:  # It is not JSON, but Python writes it for a missing number.
            data = _TEXT_OR_NAN.sub(lambda match: match[1] or b"null", data)
        try:
            return pl.read_ndjson(data, schema=schema, infer_schema_length=None)
        except pl.exceptions.PolarsError as error:
            raise self._error(chunk, str(error).partition("\n")[0]) from error

    def _error(self, chunk: TextChunk, cause: str) -> InputError:
        """Polars names no line."""
        name = self.origin.name
        for number, line in enumerate(chunk.text(name).split("\n"), chunk.first_line):
            try:
                is_object = not line.strip() or isinstance(
                    json.loads(line, parse_constant=_refuse_infinity), dict
                )
            except (ValueError, RecursionError):
                is_object = False
            if not is_object:
                return InputError(
                    f"Line {number} of {name} is not a whole JSON object. JSON Lines has one "
                    "on each line."
                )
        return InputError(f"The objects in {name} do not form a table: {cause}.")


def _keys_with_numbers(chunk: TextChunk, schema: pl.Schema) -> set[str]:
    def has_number(key: str) -> bool:
        spellings = {
            json.dumps(key, ensure_ascii=is_escaped).encode() for is_escaped in (True, False)
        }
        return any(re.search(re.escape(one) + rb"\s*:\s*[-0-9]", chunk.data) for one in spellings)

    return {
        key
        for key, dtype in schema.items()
        if dtype.is_numeric() or (dtype == pl.String and has_number(key))
    }


def _refuse_infinity(constant: str) -> None:
    if constant != "NaN":
        raise ValueError(f"JSON has no {constant}")
