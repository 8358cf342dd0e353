"""Standard errors, and the tests and intervals that follow from them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from slopewise.core import threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.inference.covariance import Sandwich, Whitening
from slopewise.inference.distributions import f_tail, t_margin, t_tails
from slopewise.matrix.base import Matrix

# A row this many standard deviations along a direction that no training row took is a new case.
_OFF_THE_DATA = 1e-6


class FTest(NamedTuple):
    """The test that no feature matters. `value` and `p` have one entry for each target."""

    value: Floats
    p: Floats
    numerator_df: int
    denominator_df: int


class Inference(NamedTuple):
    """How uncertain a least-squares fit is. Every array starts with an axis for the targets.

    Attributes:
        kind: "classical", "robust" or "clustered".
        stderr: Of each coefficient and then the intercept; NaN where there is none.
        rows: The number of rows with positive weight.
        rank: The number of parameters that the data tells apart, the intercept included.
        has_constant: Whether the model can fit a constant, by its intercept or its columns.
        mse: The mean squared residual.
        total: The mean square of the target: about its mean with a constant, else about zero.
        whitening: The inverse of the curvature, unless it was too large to keep unasked.
        null: As rows, the directions that no training row took, in standard deviations.
        sandwich: The covariance of robust and clustered errors.
        wald: With those, the statistic of the F test.
        clusters: The number of clusters, if the errors are clustered.
        notes: Sentences on errors that are missing or need care.
    """

    kind: str
    stderr: Floats
    rows: int
    rank: int
    has_constant: bool
    mse: Floats
    total: Floats
    whitening: Whitening | None = None
    null: Floats | None = None
    sandwich: Sandwich | None = None
    wald: Floats | None = None
    clusters: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def residual_df(self) -> int:
        """The rows less the rank."""
        return self.rows - self.rank

    @property
    def df(self) -> int:
        """The degrees of freedom of the tests and intervals."""
        return self.residual_df if self.clusters is None else self.clusters - 1

    @property
    def residual_sd(self) -> Floats:
        """The estimated noise in a row of average weight."""
        return np.sqrt(self.mse * (self.rows / self.residual_df))

    @property
    def r2(self) -> Floats:
        """R² as statisticians give it, which is about zero if the model has no constant."""
        return 1 - self._unexplained

    @property
    def adjusted_r2(self) -> Floats:
        """R², less what that many features would explain by chance."""
        return 1 - self._unexplained * ((self.rows - self.has_constant) / self.residual_df)

    @property
    def _unexplained(self) -> Floats:
        return np.divide(self.mse, self.total, out=1.0 * (self.mse > 0), where=self.total > 0)

    @property
    def f_test(self) -> FTest:
        """The F test, which is Wald's with robust or clustered errors. NaN where there is none."""
        tested = self.rank - self.has_constant
        values = self.wald
        if values is None:
            with np.errstate(all="ignore"):
                values = np.maximum(self.total / self.mse - 1, 0) * self.residual_df / tested
        values = np.where((self.total > 0) & (tested > 0), values, np.nan)
        p = np.array([f_tail(value, tested, self.df) for value in values])
        return FTest(values, p, tested, self.df)

    def tests(self, params: Floats, stderr: Floats, level: float) -> tuple[Floats, ...]:
        """Return t, p and the two ends of the confidence interval, for a row of parameters."""
        margin = stderr * t_margin(level, self.df)
        with np.errstate(all="ignore"):
            t = params / stderr
        p = np.array([t_tails(value, self.df) for value in t])
        return t, p, params - margin, params + margin

    def margins(self, coef: Floats, level: float, weight: float) -> Callable[[Matrix], Floats]:
        """Return what gives half the width of each row's prediction interval, for each target."""
        if not (isinstance(weight, Real) and weight > 0):
            raise InputError(f"weight must be a positive number, not {weight!r:.60}.")
        if (whitening := self.whitening) is None:
            raise InputError(
                "So wide a model keeps what intervals need only if asked. Fit it with "
                "errors='classical'."
            )
        noise = self.rows / self.residual_df / weight
        df = self.residual_df if noise else self.df  # The noise is estimated from every row.
        critical_t, rmse = t_margin(checked_level(level), df), np.sqrt(self.mse)[:, None]
        variances = partial(self._variances, whitening, whitening.basis())

        def margins_of(features: Matrix) -> Floats:
            chunks = map(features.take, whitening.chunks(features.shape[0]))
            fit = np.hstack([rmse[:, :0], *threads.ordered_map(variances, chunks)])
            unseen = np.sqrt(features.unknown_variance(coef))
            return critical_t * np.hypot(rmse * np.sqrt(fit + noise), unseen)

        return margins_of

    @np.errstate(all="ignore")
    def _variances(self, whitening: Whitening, basis: Floats, features: Matrix) -> Floats:
        """Return the variance of the fit at each row, in units of the mean squared error."""
        coordinates = whitening.coordinates(features, basis)
        distances = whitening.distances(features, coordinates)
        if self.sandwich is None:
            variances: Floats = np.tile(distances / self.residual_df, (len(self.mse), 1))
        else:
            variances = self.sandwich.of_predictions(features, coordinates)
        if self.null is not None:
            away = np.abs(features.matvec(self.null, whitening.centre)).max(axis=0)
            variances[:, away > _OFF_THE_DATA * np.sqrt(1 + distances)] = np.nan
        return variances


def checked_level(level: object) -> float:
    """Return a confidence level, unless it is not one."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"The level must be between 0 and 1, such as 0.95, not {level!r:.60}.")
    return float(level)
