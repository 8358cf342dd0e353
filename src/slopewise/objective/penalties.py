"""The elastic-net penalty, with a strength for each parameter."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats


class Penalty(NamedTuple):
    """`sum(l1 * |params| + l2 * params**2)`. Both strengths are zero for the intercept."""

    l1: Floats
    l2: Floats

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float, units: Floats) -> Penalty:
        """Penalise `units * params`: ones for raw coefficients, spreads for standardised ones."""
        return cls(2 * alpha * l1_ratio * units, alpha * (1 - l1_ratio) * units * units)

    def value(self, params: Floats) -> Floats:
        return np.abs(params) @ self.l1 + (params * params) @ self.l2

    def ridge_gradient(self, params: Floats) -> Floats:
        return 2 * self.l2 * params


def soft_threshold(value: Any, threshold: Any) -> Any:
    """Move `value` towards zero by `threshold`, stopping there: the L1 penalty's proximal step."""
    return value - np.minimum(np.maximum(value, -threshold), threshold)
