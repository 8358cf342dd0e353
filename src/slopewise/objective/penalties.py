"""The elastic-net penalty, with a strength and a pair of limits for each parameter."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.numeric import Floats, Numbers, ratio


@dataclass(frozen=True, eq=False)
class Penalty:
    """`sum(l1 * |params| + l2 * params**2)`: the elastic net of `units * params`.

    Attributes:
        alpha: The strength.
        l1_ratio: The lasso's share of it.
        units: For each parameter: 1 for a raw coefficient, its column's deviation for a
            standardised one, and 0 for one that is free, as the intercept is.
        factors: What multiplies each parameter's term, if anything does.
        limits: Two rows, the least and the greatest value of each parameter, if any is finite.
            Beyond them the penalty is infinite, so a solver must keep within them.
    """

    alpha: float
    l1_ratio: float
    units: Floats
    factors: Floats | None = None
    limits: Floats | None = None

    @classmethod
    def none(cls, width: int) -> Penalty:
        return cls(0.0, 0.0, np.zeros(width + 1))

    @classmethod
    def ridge(cls, l2: Floats) -> Penalty:
        """Return the ridge penalty with these strengths."""
        return cls(float(l2.any()), 0.0, np.sqrt(l2))

    @cached_property
    def l1(self) -> Floats:
        return 2 * self._strengths * self.l1_ratio * self.units

    @cached_property
    def l2(self) -> Floats:
        return self._strengths * (1 - self.l1_ratio) * self.units * self.units

    @property
    def _strengths(self) -> Floats | float:
        return self.alpha if self.factors is None else self.alpha * self.factors

    @property
    def has_l1(self) -> bool:
        return self.alpha > 0 and self.l1_ratio > 0

    @property
    def has_kinks(self) -> bool:
        """Whether it has no gradient somewhere: at zero, or at a limit."""
        return self.has_l1 or self.limits is not None

    def with_alpha(self, alpha: float) -> Penalty:
        return replace(self, alpha=alpha)

    def select(self, parameters: Numbers) -> Penalty:
        """Return the penalty on some of the parameters."""
        factors = None if self.factors is None else self.factors[parameters]
        limits = None if self.limits is None else self.limits[:, parameters]
        return replace(self, units=self.units[parameters], factors=factors, limits=limits)

    def project(self, params: Floats) -> Floats:
        """Return the nearest parameters within the limits."""
        return params if self.limits is None else params.clip(*self.limits)

    def value(self, params: Floats) -> Floats:
        return np.abs(params) @ self.l1 + (params * params) @ self.l2

    def ridge_gradient(self, params: Floats) -> Floats:
        return 2 * self.l2 * params

    def prox(self, params: Floats, rates: Floats) -> Floats:
        """Return the proximal step of the L1 part and the limits. Ridge goes with the gradient."""
        return self.project(soft_threshold(params, rates * self.l1))

    def least_subgradient(self, params: Floats, gradient: Floats) -> Floats:
        """Add to the gradient of the smooth part the subgradient that leaves it shortest."""
        if self.limits is not None:
            return gradient + np.clip(-gradient, *subgradients(params, self.l1, self.limits))
        if not self.has_l1:
            return gradient
        sign = np.sign(params)
        return np.where(sign == 0, soft_threshold(gradient, self.l1), gradient + self.l1 * sign)

    def nearest_subgradient(self, params: Floats, dual: Floats) -> Floats:
        """Return the penalty's subgradient at `params` that is nearest to `dual`."""
        low, high = subgradients(params, self.l1, self.limits)
        ridge = self.ridge_gradient(params)
        return dual.clip(low + ridge, high + ridge)

    def overshoot(self, params: Floats, dual: Floats) -> float:
        """Return what to divide `dual` by, at least 1, for `conjugate_gap` to take it."""
        pull = np.abs(unblocked(params, -dual, self.limits)) * (self.l2 == 0)
        with np.errstate(divide="ignore", invalid="ignore"):  # 0 / 0 is no limit.
            return float(np.fmax.reduce(pull / self.l1, initial=1))

    def conjugate_gap(self, params: Floats, dual: Floats) -> float:
        """Return `value(params) + conjugate(dual) - dual @ params`, free of cancellation.

        The conjugate is `sum(soft_threshold(dual, l1)**2 / (4 * l2))`, and less with limits.
        Where `l2` is zero, the caller must keep `dual` within `l1`, unless it presses a parameter
        against the limit that it is at.
        """
        inside = dual.clip(-self.l1, self.l1)
        best = ratio(dual - inside, 2 * self.l2)
        lasso = (self.l1 * np.abs(params) - inside * params).sum()
        if self.limits is not None:
            is_pressed = (self.l2 == 0) & (unblocked(params, inside - dual, self.limits) == 0)
            free, best = best, self.project(np.where(is_pressed & (dual != inside), params, best))
            normal = np.where(best == free, 0, dual - inside - 2 * self.l2 * best)
            lasso -= (self.l1 * np.abs(best) - inside * best + normal * (params - best)).sum()
        return float(self.l2 @ (params - best) ** 2 + lasso)


def subgradients(params: Floats, l1: Floats, limits: Floats | None) -> tuple[Floats, Floats]:
    """Return the least and the greatest subgradient of `l1 * |params|` within the limits."""
    low, high = np.where(params > 0, l1, -l1), np.where(params < 0, -l1, l1)
    if limits is None:
        return low, high
    return np.where(params <= limits[0], -np.inf, low), np.where(params >= limits[1], np.inf, high)


def unblocked(params: Floats | float, gradient: Floats, limits: Floats | None) -> Floats:
    """Return a gradient with zeros where descent would take a parameter past its limit."""
    if limits is None:
        return gradient
    return np.where(np.where(gradient > 0, params <= limits[0], params >= limits[1]), 0, gradient)


def soft_threshold(value: Any, threshold: Any) -> Any:
    """Move `value` towards zero by `threshold`, stopping there: the L1 penalty's proximal step."""
    return value - np.minimum(np.maximum(value, -threshold), threshold)


def penalty_units(variance: Floats, is_standardised: bool, binary: Numbers | None) -> Floats:
    """Return `Penalty.units`. Standardising leaves indicators and Booleans, the `binary`, alone."""
    units = np.ones(len(variance) + 1)
    units[-1] = 0
    if is_standardised:
        deviation = np.sqrt(np.maximum(variance, 0))
        units[:-1] = deviation if binary is None else np.where(binary, 1, deviation)
    return units
