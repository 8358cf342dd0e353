"""The fit of a chunk of new rows against a quadratic that stands for the old ones.

With d for the change in the parameters, G for the old rows' Gram matrix, g for their gradient and
k for the loss's mean curvature, it minimises

    g'd + k d'Gd / 2 + sum of weight * loss(residual) over the new rows + total weight * penalty

by ADMM. The residuals, and any L1 penalty, are split off with the stiffness k, so that each step
is a least-squares solve with the Gram matrix of all the rows, and then a proximal step on each row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from slopewise.data.matrix import Matrix
from slopewise.formulas.losses import Loss, Squared
from slopewise.formulas.penalties import Penalty, soft_threshold
from slopewise.numeric import Floats, ratio

# Added to the unit diagonal, so that a step leaves alone what no row determines.
_DAMPING = 1e-11
# The stiffness of an L1 penalty's copy of the coefficients, as a share of their own curvature.
_L1_STIFFNESS = 0.1
_MAX_STEPS, _MAX_L1_STEPS, _MAX_CG_STEPS = 40, 300, 30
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

    def hessian_product(self, step: Floats, centre: Floats) -> Floats:
        """Multiply by the Gram matrix of `[X - centre, 1]`."""
        coef, offset = step[:-1], self.mean - centre
        at_mean = self.weight * (step[-1] + offset @ coef)
        within = self.products @ coef if self.products.ndim == 2 else self.products * coef
        return np.append(within + at_mean * offset, at_mean)


class Iterate(NamedTuple):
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
        return self.features.times(step[None, :-1], self.centre)[0] + step[-1]

    def sums(self, values: Floats) -> Floats:
        return self.features.weighted_sums((self.weights * values)[None], self.centre)[0]

    def data_gradient(self, gradient: Floats, curvature: float, at: Iterate) -> Floats:
        """Return the gradient of all the rows' loss, given that of the old rows at the start."""
        old = curvature * self.old.hessian_product(at.step, self.centre)
        return gradient + old - self.sums(at.slopes)

    def solve(
        self, params: Floats, gradient: Floats, loss: Loss, curvature: float, at: Iterate
    ) -> Iterate:
        """Descend from `at`, for one target whose parameters were `params`."""
        total, (step, residuals, slopes, l1_slopes) = self.total, at
        l1, ridge = (total.weight * np.asarray(x) for x in (self.penalty.l1, 2 * self.penalty.l2))
        has_l1 = bool(l1.any())
        squares = total.squares + total.weight * (total.mean - self.centre) ** 2
        own = curvature * np.append(np.maximum(squares, 0), total.weight * self.fit_intercept)
        stiffness = _L1_STIFFNESS * own * (l1 > 0)
        inverse = self._inverse(curvature, own, ridge + stiffness)
        proximal, sparse = _proximal_slopes(loss, curvature), params + step
        mean_weight = self.weights.mean()
        for count in range(_MAX_L1_STEPS if has_l1 else _MAX_STEPS):
            pushed = residuals + slopes / curvature
            slopes, before = proximal(pushed), slopes
            at = Iterate(step, residuals, 2 * slopes - before, l1_slopes)
            slope = self.data_gradient(gradient, curvature, at) + ridge * (params + step)
            if has_l1:
                slope += l1_slopes + stiffness * (params + step - sparse)
            move = -inverse(slope)
            step, residuals = step + move, residuals - self.predictions(move)
            change = -move @ slope
            if has_l1:
                pushed, last = stiffness * (params + step) + l1_slopes, sparse
                sparse = np.where(
                    l1 > 0, ratio(soft_threshold(pushed, l1), stiffness), params + step
                )
                l1_slopes = np.clip(pushed, -l1, l1)
                change += own @ ((params + step - sparse) ** 2 + (sparse - last) ** 2)
            if count and change * curvature <= _TOLERANCE**2 * mean_weight * np.mean(slopes**2):
                break
        if has_l1:
            residuals = residuals - self.predictions(sparse - params - step)
            step = sparse - params
        return Iterate(step, residuals, slopes, l1_slopes)

    def _inverse(self, curvature: float, own: Floats, extra: Floats) -> Callable[[Floats], Floats]:
        """Return what solves with the Hessian, whose diagonal is `own + extra`."""
        unit, total = ratio(np.sign(own), np.sqrt(own + extra)), self.total
        if total.products.ndim == 2:
            offset = total.mean - self.centre
            hessian = np.diag(extra)
            hessian[:-1, :-1] += curvature * (
                total.products + total.weight * np.outer(offset, offset)
            )
            hessian *= unit
            hessian *= unit[:, None]
            np.fill_diagonal(hessian, 1 + _DAMPING)
            factor = linalg.lu_factor(hessian, overwrite_a=True, check_finite=False)
            return lambda slope: unit * linalg.lu_solve(factor, unit * slope, check_finite=False)

        def product(scaled: Floats) -> Floats:
            step = unit * scaled
            data = self.old.hessian_product(step, self.centre) + self.sums(self.predictions(step))
            return unit * (curvature * data + extra * step) + _DAMPING * scaled

        operator = LinearOperator((len(unit),) * 2, product, dtype=np.float64)
        return lambda slope: unit * cg(operator, unit * slope, rtol=0.03, maxiter=_MAX_CG_STEPS)[0]


def _proximal_slopes(loss: Loss, stiffness: float) -> Callable[[Floats], Floats]:
    """Return what gives the slope at the `z` that minimises `loss(z) + stiffness (z - r)² / 2`."""
    if isinstance(loss, Squared):
        return lambda r: r * (2 * stiffness / (2 + stiffness))
    ends = [((x.kink - x.reach, x.low), (x.kink + x.reach, x.high)) for x in loss.hinges()]
    knots, slopes = np.reshape(ends, (-1, 2)).T
    return lambda r: np.interp(r, knots + slopes / stiffness, slopes)
