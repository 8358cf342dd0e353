"""A random sample of the rows, to draw."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.sources.block import Block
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
        return np.concatenate([[], *(block.row_weights() for block in self.blocks)])

    def target(self, output: int) -> Floats:
        return np.concatenate([[], *(block.targets[:, output] for block in self.blocks)])

    def column(self, feature: int) -> Floats:
        return self.predict(np.eye(1, self.blocks[0].features.shape[1] + 1, feature))[0]

    def source(self, whole: Source) -> Source:
        """Return these rows as a source, given the one that they were drawn from."""
        return _Blocks(self, whole)

    def predict(self, params: Floats) -> Floats:
        """Return a row of predictions for each row of `params`."""
        coef, no_shift = params[:, :-1], np.zeros(params.shape[1] - 1)
        with np.errstate(all="ignore"):  # A diverged run may overflow.
            parts = [block.features.matvec(coef, no_shift) for block in self.blocks]
            return np.hstack([coef[:, :0], *parts]) + params[:, -1:]


class _Blocks(Source):
    def __init__(self, sample: Sample, whole: Source) -> None:
        self._blocks, self.rows = sample.blocks, sample.rows
        self.width, self.n_targets = whole.width, whole.n_targets
        self.cells, self.is_compilable = whole.cells * self.rows // whole.rows, whole.is_compilable

    def blocks(self, min_rows: int = 1) -> list[Block]:
        return self._blocks


def _chosen_rows(chosen: Integers, block: Block) -> list[Block]:
    first, last = np.searchsorted(chosen, [block.start, block.start + block.rows])
    rows = chosen[first:last] - block.start
    if block.weights is not None:
        rows = rows[np.flatnonzero(block.weights[rows])]
    return [block.take(rows)] if len(rows) else []
