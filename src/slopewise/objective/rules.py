"""Update rules: each step is `params -= rate * direction`. They follow `torch.optim`.

`state[0]` and `state[1]` hold a rule's running values. `j` is one parameter's index inside a
kernel, and a slice of them all outside. `step` counts from 1.

`gain` is how much the rule magnifies a steady gradient. An L1 penalty's proximal step is
magnified alike, so that the two balance at the true optimum.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats


class Plain(NamedTuple):
    """Straight down the gradient."""

    def direction(self, state: Floats, j: Any, gradient: Any, step: int) -> Any:
        return gradient

    def gain(self, state: Floats, j: Any, step: int) -> Any:
        return 1.0


class Momentum(NamedTuple):
    """Polyak's heavy ball."""

    beta1: float = 0.9

    def direction(self, state: Floats, j: Any, gradient: Any, step: int) -> Any:
        state[0, j] = self.beta1 * state[0, j] + gradient
        return state[0, j]

    def gain(self, state: Floats, j: Any, step: int) -> Any:
        return 1 / (1 - self.beta1)


class Nesterov(NamedTuple):
    """Momentum that looks one step ahead."""

    beta1: float = 0.9

    def direction(self, state: Floats, j: Any, gradient: Any, step: int) -> Any:
        state[0, j] = self.beta1 * state[0, j] + gradient
        return gradient + self.beta1 * state[0, j]

    def gain(self, state: Floats, j: Any, step: int) -> Any:
        return 1 / (1 - self.beta1)


class AdaGrad(NamedTuple):
    """Divides by the root of the sum of all squared gradients so far."""

    eps: float = 1e-10

    def direction(self, state: Floats, j: Any, gradient: Any, step: int) -> Any:
        state[1, j] += gradient * gradient
        return gradient / (np.sqrt(state[1, j]) + self.eps)

    def gain(self, state: Floats, j: Any, step: int) -> Any:
        return 1 / (np.sqrt(state[1, j]) + self.eps)


class RMSProp(NamedTuple):
    """Divides by the root of a running mean of squared gradients."""

    beta2: float = 0.99
    eps: float = 1e-8

    def direction(self, state: Floats, j: Any, gradient: Any, step: int) -> Any:
        state[1, j] = self.beta2 * state[1, j] + (1 - self.beta2) * gradient * gradient
        return gradient / (np.sqrt(state[1, j]) + self.eps)

    def gain(self, state: Floats, j: Any, step: int) -> Any:
        return 1 / (np.sqrt(state[1, j]) + self.eps)


class Adam(NamedTuple):
    """Momentum and RMSProp together, each corrected for starting at zero."""

    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8

    def direction(self, state: Floats, j: Any, gradient: Any, step: int) -> Any:
        state[0, j] = self.beta1 * state[0, j] + (1 - self.beta1) * gradient
        state[1, j] = self.beta2 * state[1, j] + (1 - self.beta2) * gradient * gradient
        mean = state[0, j] / (1 - self.beta1 ** float(step))
        return mean / (np.sqrt(state[1, j] / (1 - self.beta2 ** float(step))) + self.eps)

    def gain(self, state: Floats, j: Any, step: int) -> Any:
        return 1 / (np.sqrt(state[1, j] / (1 - self.beta2 ** float(step))) + self.eps)


class NamedRule(NamedTuple):
    """A rule as `method=` offers it.

    Attributes:
        formula: Its class. Fields called `beta1` and `beta2` are set by those options.
        title: Its name in a summary.
        adaptive_rate: If it moves each coefficient by about its rate, whatever the gradient's
            size, a rate that suits standardised columns and targets.
    """

    formula: type[Rule]
    title: str
    adaptive_rate: float | None = None


Rule: TypeAlias = Plain | Momentum | Nesterov | AdaGrad | RMSProp | Adam

# Every other method that takes steps takes plain ones.
RULES = {
    "momentum": NamedRule(Momentum, "gradient descent with momentum"),
    "nesterov": NamedRule(Nesterov, "Nesterov's momentum"),
    "adagrad": NamedRule(AdaGrad, "AdaGrad", adaptive_rate=1.0),
    "rmsprop": NamedRule(RMSProp, "RMSProp", adaptive_rate=0.03),
    "adam": NamedRule(Adam, "Adam", adaptive_rate=0.1),
}
