"""How well a model fits some rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slopewise.numeric import Floats
from slopewise.problem.objective import Problem


class Quality(NamedTuple):
    """How well a model fits some rows. `mse` and `r2` have one value for each target."""

    rows: int
    mse: Floats
    r2: Floats

    @classmethod
    def of(cls, problem: Problem, mse: Floats) -> Quality:
        variance = problem.target_variance
        # As in scikit-learn, a constant target scores 1 if it is met and 0 if not.
        unexplained = np.divide(mse, variance, out=1.0 * (mse > 0), where=variance > 0)
        return cls(problem.source.marginals().rows, mse, 1 - unexplained)
