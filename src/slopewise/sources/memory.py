"""Rows that are all in memory."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from slopewise.matrix.base import BLOCK_CELLS
from slopewise.sources.block import Block
from slopewise.sources.source import Source

_ALL_ROWS = sys.maxsize
# So few blocks would leave threads idle.
_FEW_BLOCKS = 8


class MemorySource(Source):
    """Rows that are all in memory. Its blocks are views of them."""

    block_cells = BLOCK_CELLS

    def __init__(self, whole: Block) -> None:
        self._whole = whole
        self.rows, self.width = whole.features.shape
        self.n_targets = whole.targets.shape[1]
        self.cells = whole.features.cells

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        # A row costs something however few its cells, and a result is as long as a full row.
        work = self.cells + (7 + max(self.n_targets, 1)) * self.rows
        if (work <= self.block_cells and self.rows) or min_rows == _ALL_ROWS:
            return [self._whole.in_float64()]
        # Each block costs some Python, so they grow while they stay a small share of the data.
        size = min(max(self.block_cells, work // 48), 4 * self.block_cells)
        count = -(-work // size)
        length = self.width * max(self.n_targets, 1)
        if 16 * length > size:  # Long results cost more still, so there are few, in pairs.
            count = min(count, 2 * -(-work // (128 * length)))
        count = min(count, max(self.rows // min_rows, 2), self.rows)
        if count == 1:
            return [self._whole.in_float64()]
        edges = [self.rows * part // count for part in range(count + 1)]
        return map(self._whole.take, map(slice, edges, edges[1:]))

    def rows_for_moments(self, wish: int) -> int:
        are_few = self.rows // wish < _FEW_BLOCKS
        return (
            _ALL_ROWS if are_few and self._whole.features.suits_one_gram(self.n_targets) else wish
        )

    def in_memory(self) -> Block | None:
        return self._whole
