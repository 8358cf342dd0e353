"""Write CSV in which no text can run as a spreadsheet's formula."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import polars as pl

from slopewise.cli.terminal import plain
from slopewise.io.files.numbers import NUMBER_PATTERN


def write_csv(batches: Iterable[Mapping[str, Any]], output: BinaryIO) -> None:
    """Write batches of named columns under one header. A missing value is an empty cell."""
    for index, columns in enumerate(batches):
        if index == 0:
            _write([pl.Series([name]) for name in columns], output)
        _write([pl.Series(values) for values in columns.values()], output)


def _write(columns: list[pl.Series], output: BinaryIO) -> None:
    frame = pl.DataFrame({str(k): _cells(column) for k, column in enumerate(columns)})
    if frame.width == 1 and frame.to_series().has_nulls():
        frame = frame.cast(pl.String).fill_null("")  # Readers skip a blank line, but not "".
    # Through a buffer, a failed write is Python's own error, whose cause can be told.
    buffer = io.BytesIO()
    frame.write_csv(buffer, include_header=False)
    data = buffer.getvalue()
    output.write(plain(data.decode()).encode() if output.isatty() else data)


def _cells(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(r"^(?:\s*[-+=@]|[\t\r])").fill_null(False)
    if is_formula.any():
        text = ("'" + text).zip_with(
            is_formula & ~text.str.strip_chars().str.contains(NUMBER_PATTERN), text
        )
    return text
