"""A few made-up rows with the moments of a whole stream, so that any solver can take them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from slopewise.core.numeric import EPSILON, Floats, Integers
from slopewise.matrix.base import ArrayMatrix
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


def plain_root(moments: Moments) -> tuple[Floats, Floats]:
    """Return a root from the moments alone, and the standardised curvatures of the features.

    A direction that rounding swamps is taken to be missing. The targets come last, or a close fit
    would obscure which directions those are.
    """
    width, products = moments.width, moments.products
    sizes = np.sqrt(np.maximum(moments.squares, 0))
    units = np.where(sizes > 0, sizes, np.inf)
    scaled = products / units / units[:, None]
    curvatures, directions = _clear_directions(scaled[:width, :width])
    upper = directions @ scaled[:width] / np.sqrt(curvatures)[:, None]
    upper[:, :width] = directions * np.sqrt(curvatures)[:, None]
    explained = upper[:, width:]
    squares, mixes = _clear_directions(scaled[width:, width:] - explained.T @ explained)
    lower = np.pad(mixes * np.sqrt(squares)[:, None], ((0, 0), (width, 0)))
    return np.vstack([upper, lower]) * sizes, curvatures


def _clear_directions(scaled: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(scaled)
    is_there = values > 64 * EPSILON * max(values[-1], 1)
    return values[is_there], vectors.T[is_there]
