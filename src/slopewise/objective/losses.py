"""The loss of a residual `r`, and its derivative `slope`.

`r` is a number inside a kernel and an array outside, so the formulas use no branches.

A robust loss also has a dual form, from which the automatic method and its certificate work:
`value(r)` is the largest `u * r - conjugate(u)` over the slopes `u` that its `hinges` allow.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats


class Hinge(NamedTuple):
    """A rise in slope from `low` to `high`, spread evenly over `kink` plus or minus `bandwidth`."""

    kink: float
    low: float
    high: float
    bandwidth: float = 0.0

    @property
    def inverse_curvature(self) -> float:
        """One over the second derivative near the kink."""
        return 2 * self.bandwidth / (self.high - self.low)


class Squared(NamedTuple):
    """Its mean is the mean squared error."""

    def value(self, r: Any) -> Any:
        return r * r

    def slope(self, r: Any) -> Any:
        return 2 * r


class Huber(NamedTuple):
    """Squared up to `delta`, and straight beyond. Several targets may have a column of deltas."""

    delta: float | Floats

    def value(self, r: Any) -> Any:
        inner = np.minimum(np.abs(r), self.delta)
        return inner * (2 * np.abs(r) - inner)

    def slope(self, r: Any) -> Any:
        return 2 * np.minimum(np.maximum(r, -self.delta), self.delta)

    def conjugate(self, u: Any) -> Any:
        return u * u / 4

    def hinges(self) -> tuple[Hinge, ...]:
        delta = float(self.delta)
        return (Hinge(0.0, -2 * delta, 2 * delta, delta),)


class Quantile(NamedTuple):
    """Twice the pinball loss, so the median's loss is the absolute error."""

    quantile: float

    def value(self, r: Any) -> Any:
        return np.abs(r) + (2 * self.quantile - 1) * r

    def slope(self, r: Any) -> Any:
        return np.sign(r) + (2 * self.quantile - 1)

    def conjugate(self, u: Any) -> Any:
        return 0.0

    def hinges(self) -> tuple[Hinge, ...]:
        return (Hinge(0.0, 2 * self.quantile - 2, 2 * self.quantile),)


class EpsilonInsensitive(NamedTuple):
    """Zero up to `epsilon`, and straight beyond."""

    epsilon: float

    def value(self, r: Any) -> Any:
        return 2 * np.maximum(np.abs(r) - self.epsilon, 0.0)

    def slope(self, r: Any) -> Any:
        return 2 * np.sign(r) * (np.abs(r) > self.epsilon)

    def conjugate(self, u: Any) -> Any:
        return self.epsilon * np.abs(u)

    def hinges(self) -> tuple[Hinge, ...]:
        if not self.epsilon:
            return (Hinge(0.0, -2.0, 2.0),)
        return Hinge(-self.epsilon, -2.0, 0.0), Hinge(self.epsilon, 0.0, 2.0)


class NamedLoss(NamedTuple):
    """A loss as `loss=` offers it.

    Attributes:
        formula: Its class. Each field is the option of the same name.
        title: Its name in summaries and plots.
        defaults: The value of each field whose option is not given.
        is_smooth: Whether its slope is continuous, and rises no faster than the squared loss's.
    """

    formula: type[Loss]
    title: str
    defaults: tuple[float, ...] = ()
    is_smooth: bool = False


Loss: TypeAlias = Squared | Huber | Quantile | EpsilonInsensitive

NAMED_LOSSES = {
    "squared": NamedLoss(Squared, "squared error", is_smooth=True),
    "huber": NamedLoss(Huber, "Huber loss", (1.0,), is_smooth=True),
    "quantile": NamedLoss(Quantile, "quantile loss", (0.5,)),
    "epsilon_insensitive": NamedLoss(EpsilonInsensitive, "epsilon-insensitive loss", (0.0,)),
}


def name_of(loss: Loss) -> str:
    """Return the value of `loss=` that asks for a loss of this kind."""
    return next(name for name, named in NAMED_LOSSES.items() if isinstance(loss, named.formula))


def for_target(loss: Any, target: int) -> Any:
    """Return one target's loss, whose parameter is a plain number, as a kernel needs."""
    return type(loss)(*(float(one[target, 0]) if np.ndim(one) else one for one in loss))


SQUARED = Squared()
