"""How well a model fits some rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.inputs.dataset import Dataset
from slopewise.objective.losses import SQUARED, Loss, Squared
from slopewise.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Quality:
    """How well a model fits some rows. It unpacks as `rows, mse, r2`.

    Attributes:
        rows: How many of them have a positive weight.
        mse: The mean squared error of each target.
        r2: The share of each target's variance that is explained.
        weighted: Whether the rows of a fit had weights.
        held_out: The same figures for the rows that a fit was validated on, if there were any.
        loss: Each target's mean loss, where that is not the squared error.
        counted: Whether the rows of a fit had counts, of which `rows` is then the sum.
    """

    rows: int
    mse: Floats
    r2: Floats
    weighted: bool = False
    held_out: Quality | None = None
    loss: Floats | None = None
    counted: bool = False

    def __iter__(self) -> Iterator[Any]:
        return iter((self.rows, self.mse, self.r2))

    @classmethod
    def of(cls, problem: Problem, mse: Floats, weighted: bool = False) -> Quality:
        variance = problem.target_variance
        # As in scikit-learn, a constant target scores 1 if it is met and 0 if not.
        if np.count_nonzero(variance) == len(variance):
            unexplained = mse / variance
        else:
            unexplained = np.divide(mse, variance, out=1.0 * (mse > 0), where=variance > 0)
        return cls(problem.stats.rows, mse, 1 - unexplained, weighted)

    @classmethod
    def measure(cls, dataset: Dataset, params: Floats, loss: Loss = SQUARED) -> Quality:
        """Score parameters on some rows, by a pass, and another for a loss that is not squared."""
        problem = Problem.of(dataset.source, dataset.stats)
        quality = cls.of(problem, problem.measure(params).data_loss)
        if isinstance(loss, Squared):
            return quality
        return replace(quality, loss=problem.with_loss(loss).measure(params).data_loss)
