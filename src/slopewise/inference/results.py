"""Standard errors, and the tests and intervals that follow from them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from slopewise.core import threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.inference.covariance import Covariance, Sandwich, Whitening
from slopewise.inference.distributions import f_tail, t_margin, t_tails
from slopewise.matrix.base import Matrix

KINDS = ("classical", "robust", "hc1", "hac", "clustered")


def per_target(values: Floats) -> Any:
    """Drop the first axis, the targets', if there is only one target."""
    if len(values) > 1:
        return values
    return values[0] if values.ndim > 1 else float(values[0])


class Way(NamedTuple):
    """One way of clustering: the name of its `column`, if it has one, and how many `clusters`."""

    column: str
    clusters: int


class FTest(NamedTuple):
    """The test that no feature matters. With several targets, `value` and `p` are arrays."""

    value: Any
    p: Any
    numerator_df: int
    denominator_df: int


class Inference(NamedTuple):
    """How uncertain a fit is.

    The stored arrays start with an axis for the targets. A figure that is worked out from them is
    a plain number if there is one target.

    Attributes:
        kind: One of `KINDS`.
        stderr: Of each coefficient and then the intercept; NaN where there is none.
        rows: The number of rows with positive weight, or the sum of their counts.
        rank: The number of parameters that the data tells apart, the intercept included.
        has_constant: Whether the model can fit a constant, by its intercept or its columns.
        mse: The mean squared residual. For another loss, that of an equally precise fit.
        total: The mean square of the target: about its mean with a constant, else about zero.
        whitening: The inverse of the curvature, unless it was too large to keep unasked.
        null: As rows, the directions that no training row took, in standard deviations.
        sandwich: The covariance of any errors but classical ones.
        wald: With those, the statistic of the F test.
        clusters: The number of clusters, in the way that has fewest, if the errors are clustered.
        notes: Sentences on errors that are missing or need care.
        ways: Each way of clustering.
        lags: The number of lags of Newey and West's errors.
        is_least_squares: Whether the loss is squared, without which there is no R² or likelihood.
        log_weight: The mean logarithm of the weights over their mean, if it is known.
        vif: Each feature's variance inflation factor.
        absorbed: How much of the rank is of parameters outside the features. `total` is then what
            they leave.
        whole: With such parameters, the variance of the target itself.
        singletons: The rows that they fit exactly, which `rows` and `rank` leave out.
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
    ways: tuple[Way, ...] = ()
    lags: int | None = None
    is_least_squares: bool = True
    log_weight: float | None = None
    vif: Floats | None = None
    absorbed: int = 0
    whole: Floats | None = None
    singletons: int = 0

    @property
    def covariance(self) -> Covariance:
        """What gives the covariance of any restrictions."""
        if self.whitening is None:
            raise InputError(
                "So wide a model keeps its covariance only if asked. Fit it with "
                "errors='classical'."
            )
        return Covariance(self.whitening, self.mse, self.residual_df, self.null, self.sandwich)

    @property
    def residual_df(self) -> int:
        """The rows less the rank."""
        return self.rows - self.rank

    @property
    def df(self) -> int:
        """The degrees of freedom of the tests and intervals."""
        return self.residual_df if self.clusters is None else self.clusters - 1

    @property
    def residual_sd(self) -> Any:
        """The estimated noise in a row of average weight."""
        return per_target(np.sqrt(self.mse * (self._all_rows / self.residual_df)))

    @property
    def r2(self) -> Any:
        """R² as statisticians give it, which is about zero if the model has no constant."""
        return per_target(1 - self._unexplained)

    @property
    def adjusted_r2(self) -> Any:
        """R², less what that many features would explain by chance."""
        inflation = (self._all_rows - self.has_constant) / self.residual_df
        return per_target(1 - self._unexplained * inflation)

    @property
    def log_likelihood(self) -> Any:
        """That of normal noise whose variance is inverse to the weights. NaN if there is none."""
        is_known = self.is_least_squares and self.log_weight is not None
        with np.errstate(divide="ignore"):
            each = (self.log_weight or 0) - np.log(2 * np.pi * self.mse) - 1
        return per_target(each * (self._all_rows / 2 if is_known else np.nan))

    @property
    def aic(self) -> Any:
        return 2 * (self.rank + self.singletons) - 2 * self.log_likelihood

    @property
    def bic(self) -> Any:
        return (
            float(np.log(self._all_rows)) * (self.rank + self.singletons) - 2 * self.log_likelihood
        )

    @property
    def _all_rows(self) -> int:
        return self.rows + self.singletons

    @property
    def _unexplained(self) -> Floats:
        if not self.is_least_squares:
            return np.full(len(self.mse), np.nan)
        total = self.total if self.whole is None else self.whole
        return np.divide(self.mse, total, out=1.0 * (self.mse > 0), where=total > 0)

    @property
    def f_test(self) -> FTest:
        """The F test, which is Wald's unless the errors are classical. NaN where there is none."""
        tested = self.rank - self.absorbed - self.has_constant
        values = self.wald
        if values is None:
            with np.errstate(all="ignore"):
                values = np.maximum(self.total / self.mse - 1, 0) * self.residual_df / tested
        values = np.where((self.total > 0) & (tested > 0), values, np.nan)
        p = np.array([f_tail(value, tested, self.df) for value in values])
        return FTest(per_target(values), per_target(p), tested, self.df)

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
        if self.whole is not None:
            raise InputError("There are no intervals, as the absorbed effects have no errors.")
        if weight < np.inf and not self.is_least_squares:
            raise InputError(
                "A prediction interval needs loss='squared'. weight=math.inf gives a confidence "
                "interval for the prediction itself."
            )
        covariance = self.covariance
        whitening = covariance.whitening
        noise = self.rows / self.residual_df / weight
        df = self.residual_df if noise else self.df  # The noise is estimated from every row.
        critical_t, rmse = t_margin(checked_level(level), df), np.sqrt(self.mse)[:, None]
        variances = partial(covariance.of_predictions, whitening.basis())

        def margins_of(features: Matrix) -> Floats:
            chunks = map(features.take, whitening.chunks(features.shape[0]))
            fit = np.hstack([rmse[:, :0], *threads.ordered_map(variances, chunks)])
            unseen = np.sqrt(features.unknown_variance(coef))
            return critical_t * np.hypot(rmse * np.sqrt(fit + noise), unseen)

        return margins_of


def checked_level(level: object) -> float:
    """Return a confidence level, unless it is not one."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"The level must be between 0 and 1, such as 0.95, not {level!r:.60}.")
    return float(level)
