"""The fit of a chunk of new rows against a quadratic that stands for the old ones.

With d for the change in the parameters, G for the old rows' Gram matrix, g for their gradient and
k for the loss's mean curvature, it minimises

    g'd + k d'Gd / 2 + sum of weight * loss(residual) over the new rows + total weight * penalty

by ADMM. The residuals, and any L1 penalty, are split off, so that each step is a least-squares
solve with a fixed matrix, and then a proximal step on each row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from slopewise.core.numeric import Floats, ratio
from slopewise.matrix.base import Matrix
from slopewise.objective.losses import Loss, Squared
from slopewise.objective.penalties import Penalty, soft_threshold

# Added to the unit diagonal, so that a step leaves alone what no row determines.
_DAMPING = 1e-11
# The stiffness of an L1 penalty's copy of the coefficients, as a share of their own curvature.
_L1_STIFFNESS = 0.1
_MAX_STEPS, _MAX_L1_STEPS, _MAX_CG_STEPS = 40, 300, 30
# How much softer the split gets, and how often, while some rows are still on their way.
_SOFTENING, _MAX_SOFTENINGS = 20, 5
# A step shorter than about this many standard errors is the last.
_TOLERANCE = 0.02


class Gram(NamedTuple):
    """What is known of some rows' features.

    Attributes:
        weight: Their total weight.
        mean: Each feature's mean.
        products: The centred Gram matrix, or only its diagonal.
    """

    weight: float
    mean: Floats
    products: Floats

    @property
    def squares(self) -> Floats:
        return self.products.diagonal() if self.products.ndim == 2 else self.products

    def __add__(self, other: Gram) -> Gram:  # type: ignore[override]
        weight, distance = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        apart = distance * np.sqrt(self.weight * share)
        between = np.outer(apart, apart) if self.products.ndim == 2 else apart * apart
        return Gram(weight, self.mean + share * distance, self.products + other.products + between)

    def hessian(self, centre: Floats) -> Floats:
        """Return the Gram matrix of `[X - centre, 1]`."""
        offset = np.append(self.mean - centre, 1)
        matrix = np.outer(self.weight * offset, offset)
        matrix[:-1, :-1] += self.products
        return matrix

    def diagonal(self, centre: Floats) -> Floats:
        """Return the diagonal of `hessian`."""
        squares = np.maximum(self.squares, 0) + self.weight * (self.mean - centre) ** 2
        return np.append(squares, self.weight)

    def hessian_product(self, step: Floats, centre: Floats) -> Floats:
        """Multiply by `hessian`."""
        coef, offset = step[:-1], self.mean - centre
        at_mean = self.weight * (step[-1] + offset @ coef)
        within = self.products @ coef if self.products.ndim == 2 else self.products * coef
        return np.append(within + at_mean * offset, at_mean)


class AdmmState(NamedTuple):
    """A point of the descent. The vectors end with the prediction at the centre.

    Attributes:
        step: The change in the parameters.
        residuals: Those of the new rows.
        slopes: The slope of the loss at each of them: the dual variables.
        l1_slopes: The L1 penalty's subgradient.
    """

    step: Floats
    residuals: Floats
    slopes: Floats
    l1_slopes: Floats


@dataclass(frozen=True, eq=False)
class ChunkProblem:
    """New rows, with what is known of the old ones and of both together."""

    features: Matrix
    weights: Floats
    old: Gram
    total: Gram
    penalty: Penalty
    fit_intercept: bool

    @cached_property
    def centre(self) -> Floats:
        return self.total.mean * self.fit_intercept

    def predictions(self, step: Floats) -> Floats:
        return self.features.matvec(step[None, :-1], self.centre)[0] + step[-1]

    def sums(self, values: Floats) -> Floats:
        return self.features.weighted_sums((self.weights * values)[None], self.centre)[0]

    def solve(
        self, params: Floats, gradient: Floats, loss: Loss, curvature: float, at: AdmmState
    ) -> AdmmState:
        """Descend from `at`, for one target whose parameters were `params`."""
        descend, times = partial(self._descend, params, gradient, loss, curvature), 0
        at, is_travelling = descend(curvature, at)
        # A step moves a row by at most its slope over the stiffness, and a new level may be far.
        while is_travelling and times < _MAX_SOFTENINGS:
            times += 1
            at, is_travelling = descend(curvature / _SOFTENING**times, at)
        for fewer in reversed(range(times)):
            at, _ = descend(curvature / _SOFTENING**fewer, at)
        return at

    def _descend(
        self,
        params: Floats,
        gradient: Floats,
        loss: Loss,
        curvature: float,
        stiffness: float,
        at: AdmmState,
    ) -> tuple[AdmmState, bool]:
        """Run ADMM. Tells too whether the steps ran out with some row moving at full speed."""
        old, total, (step, residuals, slopes, l1_slopes) = self.old, self.total, at
        l1, ridge = total.weight * self.penalty.l1, 2 * total.weight * self.penalty.l2
        has_l1, mean_weight = bool(l1.any()), self.weights.mean()
        own = stiffness * total.diagonal(self.centre)
        own += (curvature - stiffness) * old.diagonal(self.centre)
        own[-1] *= self.fit_intercept
        l1_stiffness = _L1_STIFFNESS * own * (l1 > 0)
        inverse = self._inverse(curvature, stiffness, own, ridge + l1_stiffness)
        proximal, sparse = _proximal_slopes(loss, stiffness), params + step
        for count in range(_MAX_L1_STEPS if has_l1 else _MAX_STEPS):
            slopes, before = proximal(residuals + slopes / stiffness), slopes
            # The split's gradient, written in slopes so that a huge residual cancels exactly.
            slope = gradient - self.sums(2 * slopes - before) + ridge * (params + step)
            slope += curvature * old.hessian_product(step, self.centre)
            if has_l1:
                slope += l1_slopes + l1_stiffness * (params + step - sparse)
            move = -inverse(slope)
            shifts, change = self.predictions(move), -move @ slope
            step, residuals = step + move, residuals - shifts
            if has_l1:
                pushed, last = l1_stiffness * (params + step) + l1_slopes, sparse
                shrunk = ratio(soft_threshold(pushed, l1), l1_stiffness)
                sparse, l1_slopes = np.where(l1 > 0, shrunk, params + step), pushed.clip(-l1, l1)
                change += own @ ((params + step - sparse) ** 2 + (sparse - last) ** 2)
            if count and change * stiffness <= _TOLERANCE**2 * mean_weight * np.mean(slopes**2):
                break
        if has_l1:
            residuals = residuals - self.predictions(sparse - params - step)
            step = sparse - params
        is_travelling = (slopes == before) & (4 * stiffness * shifts * slopes > slopes**2)
        return AdmmState(step, residuals, slopes, l1_slopes), bool(is_travelling.any())

    def _inverse(
        self, curvature: float, stiffness: float, own: Floats, extra: Floats
    ) -> Callable[[Floats], Floats]:
        """Return what solves with the matrix of a step, whose diagonal is `own + extra`."""
        unit, old, centre = ratio(np.sign(own), np.sqrt(own + extra)), self.old, self.centre
        if old.products.ndim == 2:
            matrix = stiffness * self.total.hessian(centre)
            if stiffness < curvature:
                matrix += (curvature - stiffness) * old.hessian(centre)
            matrix *= unit
            matrix *= unit[:, None]
            np.fill_diagonal(matrix, 1 + _DAMPING)
            factor = linalg.lu_factor(matrix.T, overwrite_a=True, check_finite=False)
            return lambda slope: unit * linalg.lu_solve(factor, unit * slope, check_finite=False)

        def product(scaled: Floats) -> Floats:
            step = unit * scaled
            result = curvature * old.hessian_product(step, centre) + extra * step
            result += stiffness * self.sums(self.predictions(step))
            return unit * result + _DAMPING * scaled

        operator = LinearOperator((len(unit),) * 2, product, dtype=np.float64)
        return lambda slope: unit * cg(operator, unit * slope, rtol=0.03, maxiter=_MAX_CG_STEPS)[0]


def _proximal_slopes(loss: Loss, stiffness: float) -> Callable[[Floats], Floats]:
    """Return what gives the slope at the `z` that minimises `loss(z) + stiffness (z - r)² / 2`."""
    if isinstance(loss, Squared):
        return lambda r: r * (2 * stiffness / (2 + stiffness))
    ends = [((x.kink - x.bandwidth, x.low), (x.kink + x.bandwidth, x.high)) for x in loss.hinges()]
    knots, slopes = np.reshape(ends, (-1, 2)).T
    return lambda r: np.interp(r, knots + slopes / stiffness, slopes)
