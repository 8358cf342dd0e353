"""What Huber and quantile fits add to a sandwich.

With psi for the slope of the loss, the covariance is `inverse(A) B inverse(A)`. B is that of least
squares with psi(r) for the residuals, and A is the mean of `psi'(r) z z'` over the rows'
coordinates z. Both are divided by the mean of psi'(r), so that A is near the identity.

A quantile's psi' is the density of the noise at zero. A normal kernel estimates it for each row, as
Powell proposed. Its width comes from the share of the rows that Hall and Sheather's rule asks for,
and so follows the residuals near the quantile, whatever their tails.
"""

from __future__ import annotations

from functools import partial, reduce
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, ratio
from slopewise.inference.scores import Scoring
from slopewise.objective.losses import Huber, Quantile
from slopewise.problem.medians import MedianSketch
from slopewise.problem.problem import Evaluation, Problem
from slopewise.sources.block import Block
from slopewise.sources.source import add

# A residual within this share of the kernel's width is one that the fit has made zero.
_ON_THE_FIT = 1e-3
# Residuals below this share of the mean loss are zero, as far as the solver can tell.
_TIED = 1e-7
# Added to A, so that a level with nothing but outliers has a finite error.
_LEAST_CURVATURE = 1e-12


class HuberInfluence(NamedTuple):
    delta: float | Floats

    def psi(self, residuals: Floats) -> Floats:
        return Huber(self.delta).slope(residuals) / 2

    def derivative(self, residuals: Floats) -> Floats:
        return 1.0 * (np.abs(residuals) <= self.delta)


class QuantileInfluence(NamedTuple):
    """`share` of the weight is within `width` of zero, a column with a row for each target."""

    quantile: float
    share: float
    width: Floats
    is_independent: bool

    def psi(self, residuals: Floats) -> Floats:
        if self.is_independent:  # Only its square counts, and the mean of that is known.
            return 0 * residuals + np.sqrt(self.quantile * (1 - self.quantile))
        return (self.quantile - 1.0 * (residuals < 0)) * ~self._is_on_the_fit(residuals)

    def derivative(self, residuals: Floats) -> Floats:
        deviation = self.width / np.sqrt(3)  # That of an even spread over the width.
        kernel = np.exp(-0.5 * (residuals / deviation) ** 2) / (np.sqrt(2 * np.pi) * deviation)
        # The rows that the fit passes through would overstate the density, so they get the average.
        return np.where(self._is_on_the_fit(residuals), self.share / (2 * self.width), kernel)

    def _is_on_the_fit(self, residuals: Floats) -> Any:
        return np.abs(residuals) <= _ON_THE_FIT * self.width


Influence = HuberInfluence | QuantileInfluence


class Linearised(NamedTuple):
    """A robust fit, as the least-squares fit that moves as it does when the rows change.

    Attributes:
        scoring: Scores the rows by psi.
        mse: The mean square of psi over the squared mean of psi', for each target.
        bread: The inverse of A, for each target.
    """

    scoring: Scoring
    mse: Floats
    bread: Floats


def linearise(
    problem: Problem, point: Evaluation, scoring: Scoring, is_independent: bool
) -> Linearised | None:
    """Measure A by a pass. Returns None if the residuals show no spread near zero."""
    influence: Influence
    if isinstance(loss := problem.loss, Quantile):
        share, width = _bandwidth(problem, point, scoring, loss.quantile)
        if (width <= _TIED * point.data_loss + 16 * problem.roundoff(point.params)).any():
            return None
        influence = QuantileInfluence(loss.quantile, share, width[:, None], is_independent)
    else:
        assert isinstance(loss, Huber)
        influence = HuberInfluence(loss.delta)
    size = scoring.whitening.size
    curvature, squares = problem.source.sum(partial(_block_sums, scoring, influence), 8 * size)
    mean = curvature[:, -1, -1].copy()
    if not (mean > 0).all():
        return None
    curvature /= mean[:, None, None]
    idle = [-2] if problem.fit_intercept else [-2, -1]
    curvature[:, idle], curvature[:, :, idle] = 0, 0
    curvature[:, idle, idle] = 1
    bread = np.linalg.inv(curvature + _LEAST_CURVATURE * np.eye(size))
    unit = ratio(np.ones(1), np.sqrt(squares))
    return Linearised(
        scoring._replace(unit=unit, influence=influence.psi), squares / mean**2, bread
    )


def _block_sums(scoring: Scoring, influence: Influence, block: Block) -> tuple[Floats, Floats]:
    def chunk_sums(rows: slice) -> tuple[Floats, Floats]:
        part = scoring.counted(block.take(rows))
        residuals = scoring.residuals(part)
        coordinates = scoring.whitening.coordinates(part.features, scoring.basis)
        derivatives = part.weigh(influence.derivative(residuals)) / scoring.weight
        curvature = np.array([(coordinates * row) @ coordinates.T for row in derivatives])
        return curvature, part.weigh(influence.psi(residuals) ** 2).sum(axis=1) / scoring.weight

    return reduce(add, map(chunk_sums, scoring.whitening.chunks(block.rows)))


def _bandwidth(
    problem: Problem, point: Evaluation, scoring: Scoring, quantile: float
) -> tuple[float, Floats]:
    """Return the share of the weight that the kernel should cover, and the width that holds it."""
    normal = NormalDist()
    z, rows = normal.inv_cdf(quantile), scoring.rows
    flatness = 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1)
    half = (normal.inv_cdf(0.975) ** 2 * flatness / rows) ** (1 / 3)
    share = 2 * min(half, quantile, 1 - quantile, 0.25)
    # A fit passes through a row for each parameter, and those come on top.
    covered = 1 - (1 - share) * scoring.df / rows
    units = np.where(point.data_loss > 0, point.data_loss, 1)
    widths = []
    sketches = problem.source.sum(partial(_sketches, scoring, units))
    for sketch, unit in zip(sketches, units, strict=True):
        # One more row, below or above all the others, moves the median to the wanted share.
        size, weight = (0.0 if covered < 0.5 else np.inf), abs(1 - 2 * covered) * scoring.weight
        widths.append((sketch + MedianSketch(np.array([size]), np.array([weight]), unit)).median())
    return share, np.array(widths)


def _sketches(scoring: Scoring, units: Floats, block: Block) -> tuple[MedianSketch, ...]:
    sizes = np.abs(scoring.residuals(block))
    pairs = zip(sizes, units, strict=True)
    return tuple(MedianSketch(row, block.weights, unit) for row, unit in pairs)
