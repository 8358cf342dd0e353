"""The covariance of a fit, in coordinates where it keeps its digits.

With H for the curvature, c for the centre and `inverse(H) = L'L + D`, a row x has the coordinates

    z = [L (x - c), c'D (x - c), 1]

D is zero unless a large category was absorbed, and then it has an entry for each level. What a row
`u` adds to the prediction at `x` is its weighted residual times

    (x - c)' inverse(H) (u - c) + 1  =  z(x)' J z(u) + x'D u

where J is the identity but for its last two rows. So all that is needed of the rows is a few sums
of products of their coordinates, however ill-conditioned the columns or many the levels.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Numbers
from slopewise.matrix.base import Matrix

# The coordinates of this many cells stay in cache.
_CHUNK_CELLS = 2**16
_LEAST_CHUNK_ROWS = 2048
# A row this many standard deviations along a direction that no training row took is a new case.
_OFF_THE_DATA = 1e-6


class Whitening(NamedTuple):
    """The inverse of the curvature: c, L and D of this module's formulas."""

    centre: Floats
    root: Floats
    diagonal: Floats | None
    has_intercept: bool

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.root) + 2

    def basis(self) -> Floats:
        """Return how the coordinates change with each feature."""
        basis = np.pad(self.root, ((0, 2), (0, 0)))
        if self.diagonal is not None:
            basis[-2] = self.centre * self.diagonal
        return basis

    def chunks(self, rows: int) -> Iterator[slice]:
        """Cut rows into runs whose coordinates take little memory."""
        step = max(_CHUNK_CELLS // self.size, _LEAST_CHUNK_ROWS, len(self.centre) // 8)
        return (slice(start, start + step) for start in range(0, rows, step))

    def coordinates(self, features: Matrix, basis: Floats) -> Floats:
        """Return z, with a column for each row of `features`."""
        coordinates = features.matvec(basis, self.centre)
        coordinates[-1] = 1
        return coordinates

    def paired(self, values: Floats) -> Floats:
        """Multiply by J, along the last axis but one."""
        overlap = 0 if self.diagonal is None else self.centre**2 @ self.diagonal
        result = values.copy()
        result[..., -2, :] = -values[..., -1, :]
        result[..., -1, :] = (self.has_intercept - overlap) * values[..., -1, :] - values[
            ..., -2, :
        ]
        return result

    def distances(self, features: Matrix, coordinates: Floats) -> Floats:
        """Return each row's leverage, were it to carry all the weight."""
        white = coordinates[:-2]
        distances = np.einsum("ij,ij->j", white, white) + self.has_intercept
        if self.diagonal is not None:
            distances += features.row_squares(self.diagonal, self.centre)
        return distances


class Sandwich(NamedTuple):
    """A covariance from the rows' scores, for each target, in units of its mean squared error.

    The variance of the prediction at x is `z' core z + 2 z' cross x + own . x**2`. That leaves out
    products of two levels, which no row of a table has. It `is_complete` if they are all zero.
    """

    core: Floats
    cross: Floats | None = None
    own: Floats | None = None
    is_complete: bool = False

    def of_parameters(self, whitening: Whitening) -> Floats:
        """Return the variance of each coefficient, then of the intercept."""
        basis = whitening.basis()
        origin = basis @ -whitening.centre
        origin[-1] = 1
        variances = self._core_variances(np.column_stack([basis, origin]))
        if self.cross is not None:
            variances[:, :-1] += 2 * np.einsum("ij,kij->kj", basis, self.cross) + self.own
        return np.maximum(variances, 0)

    def of_predictions(self, features: Matrix, coordinates: Floats) -> Floats:
        """Return the variance of the prediction for each row."""
        variances = self._core_variances(coordinates)
        if self.cross is not None and self.own is not None:
            zeros = np.zeros(features.shape[1])
            for row, cross, own in zip(variances, self.cross, self.own, strict=True):
                row += 2 * np.einsum("ij,ij->j", coordinates, features.matvec(cross, zeros))
                row += features.row_squares(own, zeros)
        return np.maximum(variances, 0)

    def _core_variances(self, coordinates: Floats) -> Floats:
        return np.array(
            [np.einsum("ij,ij->j", coordinates, core @ coordinates) for core in self.core]
        )


class Covariance(NamedTuple):
    """The covariance V of each target's parameters, whatever the kind of errors.

    A restriction is a row with a multiple of each coefficient, and then of the intercept.

    Attributes:
        whitening: The inverse of the curvature.
        unit: Each target's mean squared error.
        residual_df: The rows less the rank.
        null: As rows, the directions that no training row took, in standard deviations.
        sandwich: None for classical errors, which are `unit * inverse(H) / residual_df`.
    """

    whitening: Whitening
    unit: Floats
    residual_df: int
    null: Floats | None = None
    sandwich: Sandwich | None = None

    def of(self, restrictions: Floats) -> Floats:
        """Return `R V R'`, of shape (targets, restrictions, restrictions). NaN is not known."""
        if (sandwich := self.sandwich) is None:
            root = self.classical_root(restrictions)
            return self.unit[:, None, None] / self.residual_df * (root.T @ root)
        slopes = restrictions[:, :-1]
        coordinates = self.whitening.basis() @ self._centred(restrictions).T
        coordinates[-1] = restrictions[:, -1]
        products = coordinates.T @ sandwich.core @ coordinates
        if sandwich.cross is not None and sandwich.own is not None:
            products += 2 * coordinates.T @ (sandwich.cross @ slopes.T)
            products += (slopes * sandwich.own[:, None]) @ slopes.T
            if not sandwich.is_complete and (diagonal := self.whitening.diagonal) is not None:
                levels = 1.0 * (slopes * diagonal != 0)
                counts = levels.sum(axis=1)
                products[:, np.outer(counts, counts) > levels @ levels.T] = np.nan
        return self.unit[:, None, None] * (products + products.mT) / 2

    def classical_root(self, restrictions: Floats) -> Floats:
        """Return F, with a column for each restriction, for which `F'F = R inverse(H) R'`."""
        whitening, centred = self.whitening, self._centred(restrictions).T
        parts = [whitening.root @ centred, restrictions[:, -1:].T * whitening.has_intercept]
        if whitening.diagonal is not None:
            parts.append(np.sqrt(whitening.diagonal)[:, None] * centred)
        return np.vstack(parts)

    def identifies(self, restrictions: Floats) -> Numbers:
        """Mark the restrictions that have one value at all the fits that are equally good."""
        whitening = self.whitening
        is_constant = ~whitening.root.any(axis=0)
        if whitening.diagonal is not None:
            is_constant &= whitening.diagonal == 0
        null = whitening.root[:0] if self.null is None else self.null
        is_constant &= ~null.any(axis=0)
        away = np.abs(null @ self._centred(restrictions).T).max(axis=0, initial=0)
        is_near = away <= _OFF_THE_DATA * np.linalg.norm(self.classical_root(restrictions), axis=0)
        return is_near & ~restrictions[:, :-1][:, is_constant].any(axis=1)

    @np.errstate(all="ignore")
    def of_predictions(self, basis: Floats, features: Matrix) -> Floats:
        """Return the variance of the fit at each row, as a multiple of `unit`."""
        coordinates = self.whitening.coordinates(features, basis)
        distances = self.whitening.distances(features, coordinates)
        if self.sandwich is None:
            variances: Floats = np.tile(distances / self.residual_df, (len(self.unit), 1))
        else:
            variances = self.sandwich.of_predictions(features, coordinates)
        if self.null is not None:
            away = np.abs(features.matvec(self.null, self.whitening.centre)).max(axis=0)
            variances[:, away > _OFF_THE_DATA * np.sqrt(1 + distances)] = np.nan
        return variances

    def _centred(self, restrictions: Floats) -> Floats:
        return restrictions[:, :-1] - restrictions[:, -1:] * self.whitening.centre
