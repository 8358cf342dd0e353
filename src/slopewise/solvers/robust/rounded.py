"""A robust loss with its kinks rounded off, which gives Newton's method a curvature to go by."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.data.block import Block
from slopewise.formulas.losses import Hinge
from slopewise.numeric import Floats
from slopewise.problem.duality import Slopes
from slopewise.problem.objective import Evaluation, Problem

# Once this is proved, more work would gain nothing.
FINAL_GAP = 1e-11


class Progress(NamedTuple):
    """Where a solver has got to.

    Attributes:
        params: The point.
        title: What the solver is doing.
        point: The objective there, if the solver knows it.
        slopes: The solver's dual solution, if it expects that to prove the point optimal.
        has_tried: Whether a slow solver has spent all that the default tolerance is worth.
    """

    params: Floats
    title: str
    point: Evaluation | None = None
    slopes: Slopes | None = None
    has_tried: bool = False


Steps: TypeAlias = Iterator[Progress]


class Rounded(NamedTuple):
    """A loss whose every hinge spreads its rise over at least `reach` to each side."""

    loss: Any
    reach: float

    @classmethod
    def of(cls, loss: Any, reach: float = 0.0) -> Rounded:
        return cls(loss, max(reach, loss.hinges()[0].reach))

    @property
    def hinges(self) -> list[Hinge]:
        return [hinge._replace(reach=self.reach) for hinge in self.loss.hinges()]

    @property
    def is_exact(self) -> bool:
        """Whether this is the loss itself."""
        return self.reach == self.loss.hinges()[0].reach

    def slope(self, r: Floats) -> Floats:
        total: Any = 0
        for hinge in self.hinges:
            middle = (hinge.low + hinge.high) / 2
            total = total + ((r - hinge.kink) / hinge.softness + middle).clip(hinge.low, hinge.high)
        return total

    def curvature(self, r: Floats, damping: float) -> Floats:
        """The second derivative, with a little of it lent to the rows that have none.

        A `damping` of 1 gives iteratively reweighted least squares, whose steps never overshoot.
        """
        total: Any = 0
        for hinge in self.hinges:
            nearness = self.reach / np.abs(r - hinge.kink)
            total = total + np.where(nearness >= 1, 1, damping * nearness) / hinge.softness
        return total

    def distance(self, r: Floats) -> Floats:
        """How far each residual is from the nearest kink."""
        return reduce(np.minimum, (np.abs(r - hinge.kink) for hinge in self.hinges))


class Residuals(NamedTuple):
    """Gives a block's residuals at one point, or after a step too small to add to it."""

    centred: Floats
    centre: Floats
    step: Floats | None = None

    @classmethod
    def at(cls, problem: Problem, params: Floats, step: Floats | None = None) -> Residuals:
        return cls(problem.centred(params), problem.centre, step)

    def __call__(self, block: Block) -> Floats:
        r = block.features.residuals(self.centred, self.centre, block.targets)
        if self.step is not None:
            r = block.features.residuals(self.step, self.centre, r.T)
        return r[0]


class RoundedSlopes(NamedTuple):
    """The dual solution that belongs to a point of a rounded loss."""

    rounded: Rounded
    residuals: Residuals

    def __call__(self, block: Block) -> Floats:
        return self.rounded.slope(self.residuals(block))
