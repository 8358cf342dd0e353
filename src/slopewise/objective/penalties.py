"""The elastic-net penalty, with a strength for each parameter."""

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
    """

    alpha: float
    l1_ratio: float
    units: Floats

    @classmethod
    def none(cls, width: int) -> Penalty:
        return cls(0.0, 0.0, np.zeros(width + 1))

    @classmethod
    def ridge(cls, l2: Floats) -> Penalty:
        """Return the ridge penalty with these strengths."""
        return cls(float(l2.any()), 0.0, np.sqrt(l2))

    @cached_property
    def l1(self) -> Floats:
        return 2 * self.alpha * self.l1_ratio * self.units

    @cached_property
    def l2(self) -> Floats:
        return self.alpha * (1 - self.l1_ratio) * self.units * self.units

    @property
    def has_l1(self) -> bool:
        return self.alpha > 0 and self.l1_ratio > 0

    def with_alpha(self, alpha: float) -> Penalty:
        return replace(self, alpha=alpha)

    def select(self, parameters: Numbers) -> Penalty:
        """Return the penalty on some of the parameters."""
        return replace(self, units=self.units[parameters])

    def value(self, params: Floats) -> Floats:
        return np.abs(params) @ self.l1 + (params * params) @ self.l2

    def ridge_gradient(self, params: Floats) -> Floats:
        return 2 * self.l2 * params

    def prox(self, params: Floats, rates: Floats) -> Floats:
        """Return the proximal step of the L1 part. The ridge part goes with the gradient."""
        return soft_threshold(params, rates * self.l1)

    def least_subgradient(self, params: Floats, gradient: Floats) -> Floats:
        """Add to the gradient of the smooth part the L1 subgradient that leaves it shortest."""
        if not self.has_l1:
            return gradient
        sign = np.sign(params)
        return np.where(sign == 0, soft_threshold(gradient, self.l1), gradient + self.l1 * sign)

    def nearest_subgradient(self, params: Floats, dual: Floats) -> Floats:
        """Return the penalty's subgradient at `params` that is nearest to `dual`."""
        at_zero = dual.clip(-self.l1, self.l1)
        return np.where(params == 0, at_zero, self.l1 * np.sign(params) + 2 * self.l2 * params)

    def conjugate_gap(self, params: Floats, dual: Floats) -> float:
        """Return `value(params) + conjugate(dual) - dual @ params`, free of cancellation.

        The conjugate is `sum(soft_threshold(dual, l1)**2 / (4 * l2))`. Where `l2` is zero, the
        caller must keep `dual` within `l1`.
        """
        inside = dual.clip(-self.l1, self.l1)
        best = ratio(dual - inside, 2 * self.l2)
        lasso = (self.l1 * np.abs(params) - inside * params).sum()
        return float(self.l2 @ (params - best) ** 2 + lasso)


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
