"""Files that declare their columns' types, a slice at a time: Parquet, Arrow IPC and NumPy's."""

from __future__ import annotations

import base64
import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from slopewise.core.errors import InputError
from slopewise.io.columns import level_name
from slopewise.io.files.file import File, RawCells
from slopewise.io.files.header import literal, numbered_names
from slopewise.io.files.matrices import mapped_array
from slopewise.io.files.origins import Origin
from slopewise.io.files.reading import MAX_COLUMNS
from slopewise.io.frames import arrow_zones, from_arrow, ordered_categories
from slopewise.io.lists import holds_lists, list_length

BATCH_CELLS = 1 << 22


class TypedFile(File):
    """A file that is read in slices of rows, each of about `BATCH_CELLS`."""

    schema: dict[str, pl.DataType]

    def _describe(self, schema: Any) -> None:
        """Take note of the columns, once `_slices` is ready to read them."""
        if len(schema) > MAX_COLUMNS:
            name = self.origin.name
            raise InputError(f"{name} has more columns than the limit of {MAX_COLUMNS:,}.")
        self.schema = {literal(name): dtype for name, dtype in schema.items()}
        self.names, self.typed = list(self.schema), set(self.schema)
        # pandas saves an index with no name under this one.
        self.unnamed = [name for name in self.names if name in ("", "__index_level_0__")]
        for name in (name for name, dtype in self.schema.items() if holds_lists(dtype)):
            lengths = (list_length(frame[name]) for frame, _ in self._slices([name], 1024))
            if length := next(filter(None, lengths), 0):
                self.lists[name] = length

    @abstractmethod
    def _slices(self, columns: Sequence[str], rows: int) -> Iterator[tuple[pl.DataFrame, float]]:
        """Yield `columns` in about `rows` at a time, with the share of the file read so far."""

    def levels(self, name: str) -> list[str] | None:
        dtype = self.schema[name]
        return dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None

    def cells(
        self, columns: Sequence[str], as_text: Collection[str], keep_empty_rows: bool = False
    ) -> Iterator[RawCells]:
        columns = list(columns) or self.names[:1]
        width, start = sum(self.lists.get(name, 1) for name in columns), 0
        with self.origin.unchanged(), self._damage():
            for frame, fraction in self._slices(columns, max(BATCH_CELLS // max(width, 8), 1)):
                if frame.height:
                    yield RawCells(frame, partial(self._place, start), fraction)
                start += frame.height

    def _place(self, start: int, row: int) -> str:
        return f"row {start + row + 1} of {self.origin.name}"

    @contextmanager
    def _damage(self) -> Iterator[None]:
        """Explain the errors of Polars, and those of Arrow and NumPy, which are Python's own."""
        try:
            yield
        except InputError:
            raise
        except (
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
            ValueError,
            OSError,
        ) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(f"{self.origin.name} is cut short or damaged: {cause}.") from error


class ParquetFile(TypedFile):
    """A Parquet file. Polars' own streaming reads far ahead, so memory would follow its size."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        with self._damage():
            self._scan = pl.scan_parquet(origin.path, glob=False, hive_partitioning=False)
            self._height = self._scan.select(pl.len()).collect().item()
            self._describe(self._scan.collect_schema())

    def _slices(self, columns: Sequence[str], rows: int) -> Iterator[tuple[pl.DataFrame, float]]:
        positions = {name: index for index, name in enumerate(self.names)}
        chosen = self._scan.select(pl.nth(positions[name]).alias(name) for name in columns)
        for start in range(0, self._height, rows):
            frame = chosen.slice(start, rows).collect(engine="in-memory")
            yield frame, min((start + rows) / self._height, 1)


class ArrowFile(TypedFile):
    """Arrow IPC, which Feather is too, or Parquet that holds more than Polars would read."""

    def __init__(self, origin: Origin) -> None:
        import pyarrow as pa
        import pyarrow.parquet

        super().__init__(origin)
        self._levels: dict[str, list[str]] = {}
        with self._damage(), pa.OSFile(str(origin.path)) as file:
            is_parquet = origin.format == "parquet"
            schema = pa.parquet.read_schema(file) if is_parquet else self._open_ipc(file).schema
            empty = from_arrow(pa.Table.from_batches([], schema))
            self._fields = dict(zip(map(literal, empty.columns), schema.names, strict=True))
            self._ordered = ordered_categories(schema)
            self.zones = arrow_zones(schema)
            self._describe(empty.schema)

    def _open_ipc(self, file: Any) -> Any:
        from pyarrow import ipc

        return ipc.open_file(file) if self.origin.format == "arrow" else ipc.open_stream(file)

    def _tables(self, columns: Sequence[str], rows: int) -> Iterator[tuple[Any, float]]:
        import pyarrow as pa

        fields = [self._fields[name] for name in columns]
        with pa.OSFile(str(self.origin.path)) as file:
            if self.origin.format == "parquet":
                reader, done = pa.parquet.ParquetFile(file, pre_buffer=False), 0
                for batch in reader.iter_batches(rows, columns=fields):
                    done += len(batch)
                    yield pa.table(batch).select(fields), done / reader.metadata.num_rows
                return
            batches, done, held = self._open_ipc(file), 0, []
            if self.origin.format == "arrow":
                batches = map(batches.get_batch, range(batches.num_record_batches))
            waiting = 0
            for batch in batches:  # Their writer chose their size, which may be a single row.
                held.append(batch.select(fields))
                done, waiting = done + batch.get_total_buffer_size(), waiting + len(batch)
                if waiting >= rows:
                    table, held, waiting = pa.Table.from_batches(held), [], 0
                    for start in range(0, len(table), rows):
                        yield table.slice(start, rows), min(done / self.origin.size, 1)
            if held:
                yield pa.Table.from_batches(held), 1.0

    def _slices(self, columns: Sequence[str], rows: int) -> Iterator[tuple[pl.DataFrame, float]]:
        for table, fraction in self._tables(columns, rows):
            yield from_arrow(table.rename_columns(list(columns))), fraction

    def levels(self, name: str) -> list[str] | None:
        if self._fields[name] not in self._ordered:
            return super().levels(name)
        if name not in self._levels:
            with self._damage():
                tables = self._tables([name], BATCH_CELLS)
                chunks = (chunk for table, _ in tables for chunk in table.column(0).chunks)
                self._levels[name] = _declared_levels(chunks)
        return self._levels[name]


def _declared_levels(chunks: Iterator[Any]) -> list[str]:
    """Parquet gives back a category of numbers as plain numbers, so those are sorted."""
    declared: dict[Any, None] = {}
    plain: set[Any] = set()
    for chunk in chunks:
        if hasattr(chunk, "dictionary"):
            declared |= dict.fromkeys(chunk.dictionary.to_pylist())
        else:
            plain.update(chunk.unique().drop_null().to_pylist())
    return [level_name(level) for level in [*declared, *sorted(plain)] if level is not None]


def open_parquet(origin: Origin) -> TypedFile:
    """Polars is quicker, but forgets the order of Arrow's levels and fails on a zone of +05:30."""
    try:
        metadata = pl.read_parquet_metadata(origin.path)
    except pl.exceptions.PolarsError:
        return ParquetFile(origin)  # It explains the damage.
    schema = base64.b64decode(metadata.get("ARROW:schema", ""))
    if '"categorical"' in metadata.get("pandas", "") or re.search(rb"[-+]\d\d:\d\d\0", schema):
        return ArrowFile(origin)
    file = ParquetFile(origin)
    has_dictionary = pl.Categorical in file.schema.values() and b"_PL_" not in schema
    return ArrowFile(origin) if has_dictionary else file


class NumpyFile(TypedFile):
    """What `numpy.save` wrote. Unless its fields have names, it is like text with no header."""

    def __init__(self, origin: Origin, known: Sequence[str]) -> None:
        super().__init__(origin)
        array = mapped_array(origin)
        if array.dtype.names and array.ndim == 1:
            self._columns = {literal(name): array[name] for name in array.dtype.names}
        elif array.ndim in (1, 2) and array.dtype.kind in "fiub":
            columns = array.T if array.ndim == 2 else [array]
            names = numbered_names(len(columns), known)
            self._columns = dict(zip(names, columns, strict=True))
        else:
            raise InputError(
                f"{origin.name} must hold rows of real numbers, not {array.dtype} in the shape "
                f"{array.shape}."
            )
        self._height = len(array)
        with self._damage():
            self._describe(self._frame(list(self._columns), slice(0, 1)).schema)

    def _frame(self, columns: Sequence[str], rows: slice) -> pl.DataFrame:
        arrays = {name: self._columns[name][rows] for name in columns}
        return pl.DataFrame({k: np.array(x, x.dtype.newbyteorder("=")) for k, x in arrays.items()})

    def _slices(self, columns: Sequence[str], rows: int) -> Iterator[tuple[pl.DataFrame, float]]:
        for start in range(0, self._height, rows):
            yield (
                self._frame(columns, slice(start, start + rows)),
                min((start + rows) / self._height, 1),
            )
