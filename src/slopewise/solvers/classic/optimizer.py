"""One step of descent, on arrays."""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.objective.penalties import Penalty
from slopewise.objective.rules import RULES, Plain, Rule
from slopewise.options import Options
from slopewise.solvers.classic.coordinates import Coordinates

_ALL = slice(None)


def update_rule(options: Options) -> Rule:
    """Return the method's rule, with any decay rates that the user gave."""
    betas = {name: float(options.given[name]) for name in {"beta1", "beta2"} & set(options.given)}
    return RULES[options.method].formula(**betas) if options.method in RULES else Plain()


class Optimizer:
    """A position, and all that a rule remembers of the way there.

    Attributes:
        position: A row for each target, in the optimizer's coordinates.
        state: For each target, the rule's two rows of running values.
        total: The sum of the positions after each step, if their average is wanted.
        age: The steps taken since the last restart.
    """

    def __init__(
        self,
        params: Floats,
        coordinates: Coordinates,
        options: Options,
        penalty: Penalty | None = None,
    ) -> None:
        self.coordinates, self.penalty = coordinates, penalty
        self.rule, self.averages = update_rule(options), options.average
        self.restart(params)

    def restart(self, params: Floats) -> None:
        self.position = self.coordinates.position(params)
        self.state = np.zeros((len(params), 2, params.shape[1]))
        self.total = np.zeros(params.shape if self.averages else (len(params), 0))
        self.age = 0

    def step(self, gradient: Floats, rate: float) -> None:
        """Move against the gradient, then take the proximal step of an L1 penalty or bounds."""
        self.age += 1
        rule, state, coordinates = self.rule, self.state.swapaxes(0, 1), self.coordinates
        direction = rule.direction(state, _ALL, coordinates.scale_gradient(gradient), self.age)
        self.position = self.position - rate * coordinates.scale_step(direction)
        if self.penalty is not None:
            rate_scale = (
                rate
                * rule.gain(state, _ALL, self.age)
                * coordinates.gradient_scale
                * coordinates.step_scale
            )
            self.position = self.penalty.prox(self.position, rate_scale)
        if self.averages:
            self.total += self.position

    def result(self) -> Floats:
        """Return the parameters to report: the last ones, or the average."""
        position = self.total / self.age if self.averages else self.position
        if self.averages and self.penalty is not None:  # A mean can pass a limit by rounding.
            position = self.penalty.project(position)
        return self.coordinates.params(position)
