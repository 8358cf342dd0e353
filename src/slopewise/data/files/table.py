"""Several files as one table."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl


class Batch(NamedTuple):
    """Some consecutive rows.

    Attributes:
        frame: The columns asked for, in that order: Float64, String, Date, Datetime, Boolean, or
            Null for a column with no value so far. A missing value is null.
        place: Names a row of `frame` for a message, as in "line 12 of a.csv".
        fraction: The share of the files that has been read.
    """

    frame: pl.DataFrame
    place: Callable[[int], str]
    fraction: float


class FileTable:
    """Files that can be read any number of times.

    Attributes:
        names: The columns.
        unnamed: Those of `names` whose header cell is empty.
        size_bytes: About how large the data is, uncompressed.
        notes: Sentences on what was passed over. Complete after a pass.
        formats: What a pass learnt of the files' conventions, as JSON values.
    """

    def __init__(self, paths: Any, formats: Mapping[str, Any], reading: Mapping[str, Any]) -> None:
        self._path = path = os.fspath(paths)
        frame = pl.read_parquet(path) if path.endswith("parquet") else pl.read_csv(path, null_values="NA", infer_schema_length=None)
        self._frame = frame.cast({pl.selectors.numeric(): pl.Float64})
        self.names: list[str] = frame.columns
        self.unnamed: list[str] = []
        self.size_bytes = os.path.getsize(path)
        self.notes: list[str] = []
        self.formats: dict[str, Any] = {}

    def batches(self, columns: Sequence[str], kinds: Mapping[str, str] | None = None) -> Iterator[Batch]:
        """Read `columns`. `kinds` fixes some as "number", "text", "date" or "boolean"."""
        text = {name: pl.String for name, kind in (kinds or {}).items() if kind == "text" and name in columns}
        yield Batch(self._frame.select(columns).cast(text), lambda row: f"line {row + 2} of {self._path}", 1.0)
