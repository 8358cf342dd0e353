"""A block: some rows of the features with their targets and weights."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers, row_dots
from slopewise.matrix.base import Matrix, median_row
from slopewise.sources.moments import Marginals, Moments


class Block(NamedTuple):
    """Rows that fit in memory together.

    Attributes:
        features: The matrix.
        targets: A column for each target.
        weights: One for each row, or None if all are equal.
        start: The position of the first row among all the rows of the source.
        labels: For each kind of label that was given, such as "cluster", a number for each row.
        scattered: Each row's position in the source, if the rows are not consecutive there.
    """

    features: Matrix
    targets: Floats
    weights: Floats | None = None
    start: int = 0
    labels: Mapping[str, Integers] = {}
    scattered: Integers | None = None

    @property
    def rows(self) -> int:
        return self.features.shape[0]

    @property
    def positions(self) -> Integers:
        """Each row's position among all the rows of the source."""
        return self.start + np.arange(self.rows) if self.scattered is None else self.scattered

    @property
    def weighted_rows(self) -> int:
        """The number of rows with positive weight."""
        return self.rows if self.weights is None else int(np.count_nonzero(self.weights))

    @property
    def weight(self) -> float:
        return float(self.rows if self.weights is None else self.weights.sum())

    def take(self, rows: slice | Integers) -> Block:
        """Return some of the rows, with targets and weights in float64."""
        return Block(
            self.features.take(rows),
            self.targets[rows].astype(np.float64, copy=False),
            None if self.weights is None else self.weights[rows].astype(np.float64, copy=False),
            self.start + (rows.start or 0) if isinstance(rows, slice) else self.start,
            {kind: labels[rows] for kind, labels in self.labels.items()},
            None if self.scattered is None else self.scattered[rows],
        )

    def in_float64(self) -> Block:
        """Return all the rows, as `take` would."""
        is_ready = type(self.targets) is np.ndarray and self.targets.dtype == np.float64
        return self if is_ready and self.weights is None else self.take(slice(None))

    def reweighted(self, factors: Floats) -> Block:
        """Multiply each row's weight by a factor. Zero leaves the row out of every sum."""
        return self._replace(weights=factors if self.weights is None else self.weights * factors)

    def with_weight(self) -> Block:
        """Leave out the rows of zero weight."""
        if self.weights is None or self.weights.all():
            return self
        return self.take(np.flatnonzero(self.weights))

    def row_weights(self) -> Floats:
        """Return each row's weight, which is 1 if there are none."""
        return self.weigh(np.ones(self.rows))

    def weigh(self, values: Floats) -> Floats:
        """Multiply values, one for each row along the last axis, by the rows' weights."""
        return values if self.weights is None else values * self.weights

    def _shift(self) -> Floats:
        rows = spread_rows(self.rows, self.weights, 5)
        return np.concatenate([self.features.typical(rows), median_row(self.targets[rows])])

    def moments(self, precision: type = np.float64) -> Moments:
        shift = self._shift()
        gram = self.features.gram(self.targets, shift, self.weights, precision)
        return Moments.from_gram(gram, shift, self.weighted_rows, self.targets.shape[1])

    def marginals(self) -> Marginals:
        shift, width, weight = self._shift(), self.features.shape[1], self.weight
        feature_shift, targets = shift[:width], (self.targets - shift[width:]).T
        weighted = self.weigh(targets)
        sums, products = np.empty(len(shift)), np.zeros((1 + len(targets), width + 1))
        sums[:width], products[0, :-1], products[1, :-1] = self.features.column_sums(
            targets[0], feature_shift, self.weights
        )
        if len(targets) > 1:
            products[2:, :-1] = self.features.transpose_matvec(weighted[1:], feature_shift)
        sums[width:], products[1:, -1] = weighted.sum(axis=1), row_dots(weighted, targets)
        offset = sums / (weight or 1)
        products[0, :-1] -= sums[:width] * offset[:width]
        products[1:, :-1] -= np.outer(sums[width:], offset[:width])
        products[1:, -1] -= sums[width:] * offset[width:]
        return Marginals(self.weighted_rows, weight, shift, offset, products, len(targets))


def spread_rows(rows: int, weights: Floats | None, count: int) -> Integers:
    """Pick `count` rows evenly through the total weight, so never one of zero weight."""
    if weights is None:
        return np.arange(rows, 2 * count * rows, 2 * rows) // (2 * count)
    running = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])
