"""Rows held in memory, for a method that keeps some state for each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slopewise.certify.robust_gap import Slopes
from slopewise.core.numeric import Floats, Integers
from slopewise.matrix.base import BLOCK_CELLS, ArrayMatrix
from slopewise.matrix.wrapping import dense_matrix
from slopewise.solvers.robust.hessians import hessian_rows, hessian_sums
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.moments import Moments
from slopewise.sources.source import Source

# A few rows are joined into one dense matrix, if it has up to this many columns a stored value.
_MOST_FILL = 4


class _Pieces(Source):
    def __init__(self, blocks: Sequence[Block]) -> None:
        starts = np.cumsum([0, *(block.rows for block in blocks)])
        self._blocks = [
            block._replace(start=int(start)) for block, start in zip(blocks, starts, strict=False)
        ]
        self.rows, self.width = int(starts[-1]), blocks[0].features.shape[1]
        self.cells = sum(block.features.cells for block in blocks)

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        return self._blocks


class HeldRows:
    """Some rows of a source. Its vectors have an entry for each row of positive weight.

    Attributes:
        targets: Each row's target.
        weights: Each row's weight.
        positions: Each row's position in the source.
    """

    def __init__(self, blocks: Sequence[Block], positions: Integers, centre: Floats) -> None:
        targets = np.concatenate([block.targets[:, 0] for block in blocks], dtype=np.float64)
        weights = np.concatenate([block.row_weights() for block in blocks])
        self._live = slice(None) if weights.all() else np.flatnonzero(weights)
        self.targets, self.weights = targets[self._live], weights[self._live]
        self.positions, self.centre = positions[self._live], centre
        self._source: Source = _Pieces(blocks)
        rows, width = self._source.rows, len(centre)
        if len(blocks) > 1 and rows * width <= min(_MOST_FILL * self._source.cells, BLOCK_CELLS):
            values = np.concatenate([block.features.to_array() for block in blocks])
            blocks = [Block(dense_matrix(values), targets[:, None])]
        if len(blocks) == 1:
            self._source = MemorySource(Block(blocks[0].features, targets[:, None]))
        # A small matrix is centred once, which leaves each product a single call.
        features = blocks[0].features
        is_small = len(blocks) == 1 and type(features) is ArrayMatrix
        self._small = None
        if is_small:
            self._small = np.vstack([(features.to_array() - centre).T, np.ones(rows)])[
                :, self._live
            ]

    @classmethod
    def all_of(cls, source: Source, centre: Floats) -> HeldRows:
        whole = source.in_memory()
        if whole is not None:
            return cls([whole], np.arange(whole.rows), centre)
        blocks, positions = source.sum(_weighted_rows)
        return cls(blocks, np.concatenate(positions), centre)

    def _spread(self, values: Floats) -> Floats:
        if isinstance(self._live, slice):
            return values
        spread = np.zeros(self._source.rows)
        spread[self._live] = values
        return spread

    def _each_row(self, function: Callable[[Any], Floats]) -> Floats:
        parts = self._source.sum(lambda block: [function(block.features)])
        return np.concatenate(parts)[self._live]

    def matvec(self, params: Floats) -> Floats:
        """Return `[X - centre, 1] @ params`."""
        if self._small is not None:
            return params @ self._small
        return self._each_row(lambda X: X.matvec(params[None, :-1], self.centre)[0]) + params[-1]

    def sums(self, factors: Floats) -> Floats:
        """Return `factors @ [X - centre, 1]`."""
        if self._small is not None:
            return self._small @ factors
        return self._source.sum(partial(_sums, self._spread(factors), self.centre))

    def hessian_sums(self, weights: Floats, levels: range, origin: Floats) -> Any:
        """Return the sums of the Hessian under these weights, with any `levels` absorbed."""
        if self._small is not None and not levels:
            gram = (self._small * weights) @ self._small.T
            return Moments.from_gram(gram, self.centre, len(weights), 0)
        gather = partial(_hessian_sums, self._spread(weights), levels, origin)
        return self._source.sum(gather, hessian_rows(self._source, levels))

    @property
    def is_one_block(self) -> bool:
        return self._source.is_in_memory

    def row_gram(self, factors: Floats) -> Floats:
        """Return the products of the centred rows with each other. They must be one block."""
        whole: Any = self._source.in_memory()
        return whole.features.row_gram(factors, self.centre)[self._live][:, self._live]


def _weighted_rows(block: Block) -> tuple[list[Block], list[Integers]]:
    return picked(block, np.flatnonzero(block.row_weights()))


def picked(block: Block, rows: Integers) -> tuple[list[Block], list[Integers]]:
    """Return a copy of some rows and their positions, in a form that a source can add up."""
    return ([block.take(rows)], [block.positions[rows]]) if len(rows) else ([], [])


def _sums(factors: Floats, centre: Floats, block: Block) -> Floats:
    own = factors[None, block.start : block.start + block.rows]
    return block.features.weighted_sums(own, centre)[0]


def _hessian_sums(weights: Floats, levels: range, origin: Floats, block: Block) -> Any:
    own = weights[block.start : block.start + block.rows]
    return hessian_sums(levels, origin, block._replace(weights=own))


@dataclass(frozen=True)
class HeldSlopes:
    """A dual solution: `values` for the rows at `positions`, and `others` or zero for the rest."""

    positions: Integers
    values: Floats
    others: Slopes | None = None

    def __call__(self, block: Block) -> Floats:
        slopes = np.zeros(block.rows) if self.others is None else self.others(block)
        rows, held = find(block, self.positions)
        slopes[rows] = self.values[held]
        return slopes


def find(block: Block, positions: Integers) -> tuple[Integers, Integers]:
    """Return which of a block's rows are at some rising `positions`, and which of those."""
    if block.scattered is not None:
        return np.intersect1d(block.scattered, positions, True, return_indices=True)[1:]
    held = np.arange(*np.searchsorted(positions, [block.start, block.start + block.rows]))
    return positions[held] - block.start, held
