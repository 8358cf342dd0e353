"""The loss of a residual `r`, and its derivative `slope`.

`r` is a number inside a kernel and an array outside, so the formulas use no branches.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Squared(NamedTuple):
    """Its mean is the mean squared error."""

    def value(self, r: Any) -> Any:
        return r * r

    def slope(self, r: Any) -> Any:
        return 2 * r


class Huber(NamedTuple):
    """Squared up to `delta`, and straight beyond."""

    delta: float

    def value(self, r: Any) -> Any:
        inner = np.minimum(np.abs(r), self.delta)
        return inner * (2 * np.abs(r) - inner)

    def slope(self, r: Any) -> Any:
        return 2 * np.minimum(np.maximum(r, -self.delta), self.delta)


class Quantile(NamedTuple):
    """Twice the pinball loss, so the median's loss is the absolute error."""

    quantile: float

    def value(self, r: Any) -> Any:
        return np.abs(r) + (2 * self.quantile - 1) * r

    def slope(self, r: Any) -> Any:
        return np.sign(r) + (2 * self.quantile - 1)


class EpsilonInsensitive(NamedTuple):
    """Zero up to `epsilon`, and straight beyond."""

    epsilon: float

    def value(self, r: Any) -> Any:
        return 2 * np.maximum(np.abs(r) - self.epsilon, 0.0)

    def slope(self, r: Any) -> Any:
        return 2 * np.sign(r) * (np.abs(r) > self.epsilon)


Loss: TypeAlias = Squared | Huber | Quantile | EpsilonInsensitive
