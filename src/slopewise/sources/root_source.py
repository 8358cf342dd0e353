"""A few made-up rows with the moments of a whole stream, so that any solver can take them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.matrix.base import ArrayMatrix
from slopewise.problem.gram_root import plain_root
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import Source


class _AroundMean(ArrayMatrix):
    """Rows held apart from their mean, so that products keep the digits that a sum would lose."""

    def __init__(self, deviations: Floats, shift: Floats) -> None:
        super().__init__(deviations + shift)
        self._deviations, self._shift = ArrayMatrix(deviations), shift

    def take(self, rows: slice | Integers) -> _AroundMean:
        return _AroundMean(self._deviations.values[rows], self._shift)

    def matvec(self, coef: Floats, shift: Floats) -> Floats:
        return self._deviations.matvec(coef, shift - self._shift)

    def transpose_matvec(self, factors: Floats, shift: Floats) -> Floats:
        return self._deviations.transpose_matvec(factors, shift - self._shift)


class RootSource(Source):
    """The mean plus and minus each row of a root of the Gram matrix.

    To a squared loss they are the stream itself, to within `rounding`.
    """

    def __init__(self, root: Floats, moments: Moments, rounding: float) -> None:
        self.rounding = rounding
        self.rows, self.width, self.n_targets = moments.rows, moments.width, moments.n_targets
        self.cells = self.rows * self.width
        self._root, self._moments = root, moments

    @classmethod
    def of(cls, moments: Moments) -> RootSource:
        """Stand in for rows of which only the moments are known."""
        return cls(plain_root(moments)[0], moments, 0.0)

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        moments, width, count = self._moments, self.width, 2 * len(self._root)
        half = self._root * np.sqrt(len(self._root) / moments.weight)
        deviations = np.vstack([half, -half]) + moments.offset
        features = _AroundMean(deviations[:, :width], moments.shift[:width])
        targets = deviations[:, width:] + moments.shift[width:]
        return [Block(features, targets, np.full(count, moments.weight / count))]
