"""How well a model fits some rows."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.design.base import Design
from slopewise.inference.results import per_target
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import load_for
from slopewise.objective.losses import SQUARED, Loss, Squared
from slopewise.problem.problem import Problem


class Scores(NamedTuple):
    """The number of usable rows, and the MSE and R² on them; with several targets, one each."""

    rows: int
    mse: Any
    r2: Any

    @property
    def rmse(self) -> Any:
        """The square root of `mse`, in the target's units."""
        return self.mse**0.5


@dataclass(frozen=True, eq=False)
class Quality:
    """How well a model fits some rows, with a figure for each target even if there is one.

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

    @property
    def scores(self) -> Scores:
        return Scores(self.rows, per_target(self.mse), per_target(self.r2))

    @classmethod
    def of(cls, problem: Problem, mse: Floats, weighted: bool = False) -> Quality:
        return cls(problem.stats.rows, mse, explained_share(mse, problem.target_variance), weighted)

    @classmethod
    def measure(cls, dataset: Dataset, params: Floats, loss: Loss = SQUARED) -> Quality:
        """Score parameters on some rows, by a pass, and another for a loss that is not squared."""
        problem = Problem.of(dataset.source, dataset.stats)
        quality = cls.of(problem, problem.measure(params).data_loss)
        if isinstance(loss, Squared):
            return quality
        return replace(quality, loss=problem.with_loss(loss).measure(params).data_loss)


def score_rows(
    design: Design, params: Floats, data: Any, y: Any, sample_weight: Any, table: Mapping[str, Any]
) -> Scores:
    """Read some rows as a fitted design does, and score its parameters on them."""
    dataset = load_for(design, data, y, sample_weight, **table)
    with closing(dataset.source):
        quality = Quality.measure(dataset, params)
    if not design.effects:
        return quality.scores
    # Those targets were less the effects, but R² is a share of the targets as they are.
    whole = load_for(design.without_effects(), data, y, sample_weight, **table).source
    with closing(whole):
        return replace(quality, r2=Quality.of(Problem.of(whole), quality.mse).r2).scores


def explained_share(mse: Floats, variance: Floats) -> Floats:
    """Return R². As in scikit-learn, a constant target scores 1 if it is met and 0 if not."""
    if np.count_nonzero(variance) == len(variance):
        return 1 - mse / variance
    return 1 - np.divide(mse, variance, out=1.0 * (mse > 0), where=variance > 0)
