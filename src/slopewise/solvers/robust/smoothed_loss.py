"""A robust loss with its kinks smoothed, which gives Newton's method a curvature to go by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.certify.robust_gap import Slopes
from slopewise.core.numeric import Floats, ratio
from slopewise.objective.smoothing import kink_distance, smoothed_slope
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.robust_terms import curvature_terms, residuals, slope_sums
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
        if block.weights is not None:  # Smoothing the heavy rows more would bias the whole fit.
            size = size * np.minimum(block.weights / self.mean_weight, 1)
        return np.maximum(size / 2, 1)

    def largest(self, block: Block) -> list[float]:
        return [float(self(block).max())]


class SmoothedLoss(NamedTuple):
    """A loss whose every hinge spreads its rise over at least `bandwidth` to each side.

    With a `leverage`, each row's bandwidth is that many times as long.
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
    def is_exact(self) -> bool:
        """Whether this is the loss itself."""
        return self.bandwidth == self.loss.hinges()[0].bandwidth

    def slope(self, r: Floats) -> Floats:
        return smoothed_slope(self.loss.hinges(), self.bandwidth, r)

    def distance(self, r: Floats) -> Floats:
        """How far each residual is from the nearest kink."""
        return kink_distance(self.loss.hinges(), r)

    def terms(self, block: Block, at: Residuals, damping: float) -> Terms:
        """Return what Newton's method needs of a block, at one point."""
        leverages = None if self.leverage is None else self.leverage(block)
        smoothing = float(self.bandwidth), leverages
        r, correlation = slope_sums(block, self.loss, at.centred, at.centre, *smoothing)
        sums = curvature_terms(block, self.loss, r, *smoothing, float(damping))
        return Terms(r, leverages, correlation, *sums)


class Terms(NamedTuple):
    """A smoothed loss on one block.

    Attributes:
        residuals: One for each row.
        leverages: The same, if the bandwidth follows them.
        correlation: The weighted sum of `slope * [x, 1]`.
        loss: The total loss, not smoothed.
        near: How many rows are within a bandwidth of a kink.
        curvatures: Each row's damped second derivative, times its weight.
    """

    residuals: Floats
    leverages: Floats | None
    correlation: Floats
    loss: float
    near: int
    curvatures: Floats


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
        r = residuals(block, self.centred, self.centre)
        if self.step is None:
            return r
        return residuals(block._replace(targets=r[:, None]), self.step, self.centre)


@dataclass(frozen=True)
class SmoothedSlopes:
    """The dual solution that belongs to a point of a smoothed loss."""

    smoothed: SmoothedLoss
    residuals: Residuals

    def __call__(self, block: Block) -> Floats:
        return self.smoothed.on(block).slope(self.residuals(block))
