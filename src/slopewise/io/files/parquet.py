"""Parquet files, a slice at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import polars as pl

from slopewise.core.errors import InputError
from slopewise.io.files.file import File, RawCells
from slopewise.io.files.header import literal
from slopewise.io.files.origins import Origin
from slopewise.io.files.reading import MAX_COLUMNS

BATCH_CELLS = 1 << 22


class ParquetFile(File):
    """A Parquet file. Polars' own streaming reads far ahead, so memory would follow its size."""

    is_typed = True

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        with self._damage():
            self._scan = pl.scan_parquet(origin.path, glob=False, hive_partitioning=False)
            self.names = list(map(literal, self._scan.collect_schema()))
            self._height = self._scan.select(pl.len()).collect().item()
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"{origin.name} has more columns than the limit of {MAX_COLUMNS:,}.")
        # pandas saves an index with no name under this one.
        self.unnamed = [name for name in self.names if name in ("", "__index_level_0__")]

    def cells(
        self, columns: Sequence[str], as_text: Collection[str], keep_empty_rows: bool = False
    ) -> Iterator[RawCells]:
        positions = {name: index for index, name in enumerate(self.names)}
        chosen = self._scan.select(pl.nth(positions[name]).alias(name) for name in columns)
        rows = max(BATCH_CELLS // max(len(columns), 8), 1)
        with self.origin.unchanged():
            for start in range(0, self._height, rows):
                with self._damage():
                    frame = chosen.slice(start, rows).collect(engine="in-memory")
                yield RawCells(
                    frame, partial(self._place, start), min((start + rows) / self._height, 1)
                )

    def _place(self, start: int, row: int) -> str:
        return f"row {start + row + 1} of {self.origin.name}"

    @contextmanager
    def _damage(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{self.origin.name} is cut short or damaged: {cause}.") from error
