"""Few rows in place of many: a random sample, or made-up rows with the same moments."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import EPSILON, Floats, Integers, ratio
from slopewise.matrix.base import dense_matrix
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.moments import Moments
from slopewise.sources.source import Source

# The most feature values that a sample copies: 80 MB.
_MAX_CELLS = 10**7


class Sample(NamedTuple):
    """Some rows of positive weight, still in blocks, so that sparse ones stay sparse.

    Attributes:
        blocks: The rows.
        is_whole: Whether none was left out for lack of room.
    """

    blocks: list[Block]
    is_whole: bool

    @classmethod
    def of(cls, source: Source, most: int) -> Sample:
        """Draw at most `most` rows in one pass, and always the same ones."""
        count = min(source.rows, most, max(_MAX_CELLS * source.rows // max(source.cells, 1), 200))
        chosen = np.sort(np.random.default_rng(0).choice(source.rows, count, replace=False))
        return cls(source.sum(partial(_chosen_rows, chosen)), count == source.rows)

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def weights(self) -> Floats:
        return np.concatenate([[], *(block.weigh(np.ones(block.rows)) for block in self.blocks)])

    def target(self, output: int) -> Floats:
        return np.concatenate([[], *(block.targets[:, output] for block in self.blocks)])

    def predict(self, params: Floats) -> Floats:
        """Return a row of predictions for each row of `params`."""
        coef, no_shift = params[:, :-1], np.zeros(params.shape[1] - 1)
        with np.errstate(all="ignore"):  # A diverged run may overflow.
            parts = [block.features.matvec(coef, no_shift) for block in self.blocks]
            return np.hstack([coef[:, :0], *parts]) + params[:, -1:]


def _chosen_rows(chosen: Integers, block: Block) -> list[Block]:
    first, last = np.searchsorted(chosen, [block.start, block.start + block.rows])
    rows = chosen[first:last] - block.start
    if block.weights is not None:
        rows = rows[np.flatnonzero(block.weights[rows])]
    return [block.take(rows)] if len(rows) else []


def stand_in(moments: Moments) -> Source:
    """Make up rows with these means and covariances, and so with the same squared loss."""
    spread = np.sqrt(np.maximum(moments.squares, 0))
    values, vectors = np.linalg.eigh(ratio(moments.products, np.outer(spread, spread)))
    # Rounding must not turn collinear columns into a direction of their own.
    values[values < 4 * len(values) * EPSILON * values[-1]] = 0
    arms = (vectors * np.sqrt(values * len(values) / moments.weight)).T * spread
    rows, width = moments.mean + np.vstack([arms, -arms]), moments.width
    return MemorySource(Block(dense_matrix(rows[:, :width].copy()), rows[:, width:]))
