"""A robust loss with its kinks smoothed, which gives Newton's method a curvature to go by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.certify.robust_gap import Slopes
from slopewise.core.numeric import Floats, ratio
from slopewise.objective.losses import Hinge
from slopewise.problem.problem import Evaluation, Problem
from slopewise.sources.block import Block

# Once this is proved, more work would gain nothing.
FINAL_GAP = 1e-11


class Candidate(NamedTuple):
    """Where a solver has got to.

    Attributes:
        params: The point.
        point: The objective there, if the solver knows it.
        slopes: The solver's dual solution, if it expects that to prove the point optimal.
        accepts_loose_gap: Whether a slow solver has spent all that the default tolerance is worth.
    """

    params: Floats
    point: Evaluation | None = None
    slopes: Slopes | None = None
    accepts_loose_gap: bool = False


Candidates: TypeAlias = Iterator[Candidate]


@dataclass(frozen=True)
class Leverage:
    """Gives how many ordinary rows each row of a block counts for in the fit, and at least one.

    A row of a rare level is all that fixes its coefficient, so its residual is the last to settle.
    """

    factors: Floats
    centre: Floats
    mean_weight: float

    @classmethod
    def of(cls, problem: Problem) -> Leverage:
        squares = problem.scale[:-1] ** 2
        factors = ratio(np.ones(1), squares * (np.count_nonzero(squares) + 1))
        return cls(factors, problem.centre, problem.weight / problem.stats.rows)

    def __call__(self, block: Block) -> Floats:
        size = block.features.row_squares(self.factors, self.centre) + 0.5
        return np.maximum(block.weigh(size) / (2 * self.mean_weight), 1)


class SmoothedLoss(NamedTuple):
    """A loss whose every hinge spreads its rise over at least `bandwidth` to each side.

    With an `leverage`, each row's bandwidth is that many times as long.
    """

    loss: Any
    bandwidth: Any
    leverage: Leverage | None = None

    @classmethod
    def of(
        cls, loss: Any, bandwidth: float = 0.0, leverage: Leverage | None = None
    ) -> SmoothedLoss:
        own = loss.hinges()[0].bandwidth
        return cls(loss, bandwidth, leverage) if bandwidth > own else cls(loss, own)

    def on(self, block: Block) -> SmoothedLoss:
        """Return the loss for the residuals of this block."""
        if self.leverage is None:
            return self
        return SmoothedLoss(self.loss, self.bandwidth * self.leverage(block))

    @property
    def hinges(self) -> list[Hinge]:
        return [hinge._replace(bandwidth=self.bandwidth) for hinge in self.loss.hinges()]

    @property
    def is_exact(self) -> bool:
        """Whether this is the loss itself."""
        return self.bandwidth == self.loss.hinges()[0].bandwidth

    def slope(self, r: Floats) -> Floats:
        total: Any = 0
        for hinge in self.hinges:
            middle = (hinge.low + hinge.high) / 2
            total = total + ((r - hinge.kink) / hinge.inverse_curvature + middle).clip(
                hinge.low, hinge.high
            )
        return total

    def curvature(self, r: Floats, damping: float) -> Floats:
        """The second derivative, with a little of it lent to the rows that have none.

        A `damping` of 1 gives iteratively reweighted least squares, whose steps never overshoot.
        """
        total: Any = 0
        for hinge in self.hinges:
            nearness = self.bandwidth / np.abs(r - hinge.kink)
            total = total + np.where(nearness >= 1, 1, damping * nearness) / hinge.inverse_curvature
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
class SmoothedSlopes:
    """The dual solution that belongs to a point of a smoothed loss."""

    smoothed: SmoothedLoss
    residuals: Residuals

    def __call__(self, block: Block) -> Floats:
        return self.smoothed.on(block).slope(self.residuals(block))
