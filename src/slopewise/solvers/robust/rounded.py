"""A robust loss with its kinks rounded off, which gives Newton's method a curvature to go by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.data.block import Block
from slopewise.formulas.losses import Hinge
from slopewise.numeric import Floats, ratio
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


@dataclass(frozen=True)
class Influence:
    """Gives how many ordinary rows each row of a block counts for in the fit, and at least one.

    A row of a rare level is all that fixes its coefficient, so its residual is the last to settle.
    """

    factors: Floats
    centre: Floats
    mean_weight: float

    @classmethod
    def of(cls, problem: Problem) -> Influence:
        squares = problem.scale[:-1] ** 2
        factors = ratio(np.ones(1), squares * (np.count_nonzero(squares) + 1))
        return cls(factors, problem.centre, problem.weight / problem.source.marginals().rows)

    def __call__(self, block: Block) -> Floats:
        size = block.features.row_squares(self.factors, self.centre) + 0.5
        return np.maximum(block.weigh(size) / (2 * self.mean_weight), 1)


class Rounded(NamedTuple):
    """A loss whose every hinge spreads its rise over at least `reach` to each side.

    With an `influence`, each row's reach is that many times as long.
    """

    loss: Any
    reach: Any
    influence: Influence | None = None

    @classmethod
    def of(cls, loss: Any, reach: float = 0.0, influence: Influence | None = None) -> Rounded:
        own = loss.hinges()[0].reach
        return cls(loss, reach, influence) if reach > own else cls(loss, own)

    def on(self, block: Block) -> Rounded:
        """Return the loss for the residuals of this block."""
        if self.influence is None:
            return self
        return Rounded(self.loss, self.reach * self.influence(block))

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


@dataclass(frozen=True)
class Residuals:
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


@dataclass(frozen=True)
class RoundedSlopes:
    """The dual solution that belongs to a point of a rounded loss."""

    rounded: Rounded
    residuals: Residuals

    def __call__(self, block: Block) -> Floats:
        return self.rounded.on(block).slope(self.residuals(block))
