"""Encoded rows in a temporary file, to read again in order or well mixed."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from slopewise.inputs.encoded_rows import EncodedRows
from slopewise.io.files.origins import temporary_copy_errors

_BLOCK_BYTES = 2**23
# A mixed block is made of this many runs of rows, from evenly spread places.
_RUNS_IN_A_BLOCK = 1_024


class Spool:
    """Rows as fixed-size records in a file with no name, which goes when this object does."""

    def __init__(self, runs: Iterable[EncodedRows]) -> None:
        self.rows, self._lock = 0, threading.Lock()
        with temporary_copy_errors("the rows"):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, _discard, self._file)
            for cells in runs:
                records = _to_records(cells)
                self._record = records.dtype
                self._file.write(records.view(np.uint8).data)
                self.rows += len(records)
            self._file.flush()

    @property
    def _block_rows(self) -> int:
        return max(_BLOCK_BYTES // self._record.itemsize, 1)

    def in_order(self, min_rows: int = 1) -> Iterator[EncodedRows]:
        """Yield the rows as they were written."""
        length = min(max(min_rows, self._block_rows), 4 * self._block_rows)
        for start in range(0, self.rows, length):
            yield self._read([start], length)

    def mixed(self, generator: np.random.Generator) -> Iterator[EncodedRows]:
        """Yield every row once, in blocks that each take a random run from every stretch."""
        length = max(self._block_rows // _RUNS_IN_A_BLOCK, 1)
        blocks = -(-self.rows // self._block_rows)
        stretches = np.arange(0, self.rows, blocks * length)
        turns = generator.integers(blocks, size=len(stretches))
        for block in generator.permutation(blocks):
            starts = stretches + (turns + block) % blocks * length
            positions = (starts[:, None] + np.arange(length)).ravel()
            cells = self._read(starts[starts < self.rows].tolist(), length)
            yield cells._replace(positions=positions[positions < self.rows])

    def _read(self, starts: list[int], length: int) -> EncodedRows:
        size = self._record.itemsize
        buffer, filled = np.empty(len(starts) * length * size, np.uint8), 0
        with self._lock:
            for start in starts:
                self._file.seek(start * size)
                filled += self._file.readinto(buffer.data[filled : filled + length * size])
        records = buffer[:filled].view(self._record)
        arrays = {name: records[name].copy() for name in self._record.names or ()}
        numbers, codes, targets = map(arrays.pop, ("numbers", "codes", "targets"))
        weights = arrays.pop("weights", None)
        return EncodedRows(numbers, codes, targets, weights, labels=arrays)


def _to_records(cells: EncodedRows) -> Any:
    named: dict[str, Any] = cells._asdict() | {"labels": None} | dict(cells.labels)
    arrays = {name: array for name, array in named.items() if array is not None}
    fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    records = np.empty(len(cells.targets), np.dtype(fields, align=True))
    for name, array in arrays.items():
        records[name] = array
    return records


def _discard(file: Any) -> None:
    with suppress(OSError):  # On a full disk, closing fails to flush rows that nobody wants.
        file.close()
