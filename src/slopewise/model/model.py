"""The result of a fit."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core import threads
from slopewise.core.history import History
from slopewise.core.numeric import Floats, Numbers
from slopewise.core.packing import PicklesPacked
from slopewise.design.base import Design, Encoded, Omissions, counting_blanks
from slopewise.inference.results import Inference, checked_level, per_target
from slopewise.inputs.loading import encode
from slopewise.io.forking import require_polars_threads
from slopewise.io.input_kinds import is_dask
from slopewise.matrix.device import like
from slopewise.model import coefficients, display
from slopewise.model.curvature import Curvature
from slopewise.model.few_rows import FewRows
from slopewise.model.penalty_paths import ValidationCurve
from slopewise.model.prediction import join_parts, predict_part
from slopewise.model.quality import Quality, Scores, score_rows
from slopewise.model.stream_record import Stream
from slopewise.model.summary import MAX_COEFFICIENTS, summarise
from slopewise.objective.losses import Loss
from slopewise.solvers.plan import Plan, Stage
from slopewise.sources.moments import Moments

if TYPE_CHECKING:
    from slopewise.inference.wald import WaldTest


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(PicklesPacked):
    """A fitted linear model. It holds no training rows.

    Every field is saved by its annotation, so a new one needs only a default.

    Attributes:
        params: A row for each target: the coefficients, then the intercept.
        status: "converged", "budget" or "stopped".
        gap: A bound on (objective - optimum) / objective, the worst over the targets.
        certified: Whether `gap` is proved, and not a cautious estimate.
        history: The descent that led here.
        method: The name of the method.
        description: What the method did, in words.
        plan: The stages that were chosen for the shape of the data.
        stage: The one of them in which the fit ended.
        passes: How often the rows were read.
        loss: The loss, with its parameter.
        alpha: The strength of the penalty; with `alpha_per_target`, one for each target.
        l1_ratio: The lasso's share of the penalty.
        standardize_penalty: Whether the penalty is on standardised coefficients.
        penalty_factor: What multiplied each feature's penalty, if that was given.
        bounds: Two rows, the least and the greatest value of each coefficient, if it had any.
        fit_intercept: Whether an intercept was fitted.
        options: The options that were given, as far as a file can hold them.
        design: How data becomes the model's columns.
        omissions: The rows and columns that were left out.
        quality: The fit to the training rows.
        collinear: The positions of features that are combinations of each other.
        constant: The positions of features that never vary, and so have no coefficient.
        unidentified: The positions in `params` that the data cannot settle.
        moments: The means and covariances of the training rows, where they were gathered.
        root: Where `moments` are too ill-conditioned to go on from, a root of their products.
        curvature: Where there are no `moments`, what an update weighs new rows against.
        stream: The state of the `Online` that made this model, if one did.
        inference: The standard errors, adjusted R² and the F test, if there are any.
        why_no_errors: Otherwise, the reason.
        validation_curve: The held-out loss of each alpha tried, if cross-validation chose it.
        within: With absorbed effects, each target's `within_r2`.
        singletons: The number of rows that an absorbed effect of their own fits exactly.
    """

    params: Floats
    status: str
    gap: float
    certified: bool
    history: History
    method: str
    description: str
    passes: int
    loss: Loss
    alpha: float | Floats
    l1_ratio: float
    standardize_penalty: bool
    fit_intercept: bool
    options: Mapping[str, Any]
    design: Design
    omissions: Omissions
    quality: Quality
    plan: Plan | None = None
    stage: Stage | None = None
    collinear: tuple[int, ...] = ()
    constant: Sequence[int] = ()
    unidentified: Sequence[int] | None = None
    moments: Moments | None = None
    root: Floats | None = None
    curvature: Curvature | None = None
    stream: Stream | None = None
    inference: Inference | None = None
    why_no_errors: str = "none were worked out"
    validation_curve: ValidationCurve | None = None
    within: Floats | None = None
    singletons: int = 0
    penalty_factor: Floats | None = None
    bounds: Floats | None = None

    @property
    def coef(self) -> Floats:
        """One coefficient for each feature, in its own units; with several targets, a row each."""
        return self.per_target(self.params[:, :-1])

    @property
    def intercept(self) -> Any:
        """The prediction where every feature is zero; with several targets, one each."""
        return self.per_target(self.params[:, -1])

    @property
    def stderr(self) -> Floats:
        """The standard error of each coefficient. Where it is NaN, the summary says why."""
        return self.per_target(self._errors[:, :-1])

    @property
    def intercept_stderr(self) -> Any:
        """The standard error of the intercept, or NaN."""
        return self.per_target(self._errors[:, -1])

    @property
    def _errors(self) -> Floats:
        return self.inference.stderr if self.inference else np.full(self.params.shape, np.nan)

    @property
    def identified(self) -> Numbers:
        """Marks the features whose coefficients the data settles. The others' are arbitrary."""
        marks = np.ones(self.params.shape[1], bool)
        marks[np.asarray(self._unidentified, np.intp)] = False
        return marks[:-1]

    @property
    def intercept_identified(self) -> bool:
        """Whether there is an intercept that no columns could stand in for."""
        return self.fit_intercept and self.params.shape[1] - 1 not in self._unidentified

    @property
    def _unidentified(self) -> Sequence[int]:
        if self.unidentified is not None:
            return self.unidentified
        return () if np.any(self.alpha) else (*self.collinear, *self.constant)

    @property
    def aic(self) -> Any:
        """Akaike's criterion, as in statsmodels. NaN but for least squares with errors."""
        return coefficients.criterion(self, "aic")

    @property
    def bic(self) -> Any:
        """The Bayesian information criterion, likewise."""
        return coefficients.criterion(self, "bic")

    @property
    def feature_names(self) -> list[str]:
        """The name of each coefficient."""
        return self.design.feature_names

    @property
    def target_names(self) -> list[str]:
        """The name of each target."""
        return self.design.target_names

    @property
    def rows_used(self) -> int:
        """The number of training rows with positive weight."""
        return self.quality.rows

    @property
    def rows_dropped(self) -> int:
        """The number of training rows left out for a missing value."""
        return self.omissions.rows

    @property
    def mse(self) -> Any:
        """The mean squared error on the training rows."""
        return self.per_target(self.quality.mse)

    @property
    def r2(self) -> Any:
        """The share of the training targets' variance that the model explains."""
        return self.per_target(self.quality.r2)

    @property
    def held_out(self) -> Scores | None:
        """The `rows`, `mse` and `r2` of the rows that `validation` held out, if any."""
        return None if (quality := self.quality.held_out) is None else quality.scores

    @property
    def within_r2(self) -> Any:
        """The features' share of the variance that absorbed effects leave, or NaN without any."""
        within = self.within
        return self.per_target(np.full(len(self.params), np.nan) if within is None else within)

    def effects(self, name: str) -> Any:
        """Return an absorbed category as a Polars frame: each level, its `effect` and its `rows`.

        The effects average zero over the training rows, since the intercept holds their mean.
        """
        from slopewise.design.fixed_effects import find_effect

        return self._frame(find_effect(self.design.effects, name).tables())

    def per_target(self, values: Floats) -> Any:
        """Drop the first axis, the targets', if there is only one target."""
        return per_target(values)

    def predict(self, data: Any, *, original_scale: bool = False, **reading: Any) -> Floats:
        """Predict each row of `data`, in order. A table's row that lacks a number gets NaN.

        Args:
            data: An array, a sparse matrix, a dataframe or files, with the model's columns. A
                Dask collection gets a lazy one back, and a tensor one on its own device.
            original_scale: Undo the `log`, `log1p` or `sqrt` of a formula's target. That gives a
                median, not a mean.
            **reading: How to read a file, as in `fit`.
        """
        return self._predicted(data, original_scale, reading, counting_blanks)

    def _predicted(
        self, data: Any, original_scale: bool, reading: Mapping[str, Any], watch: Any = iter
    ) -> Floats:
        """Do the work of `predict`. By default it says nothing of rows that it leaves blank."""
        if not (reading or original_scale) and (quick := self._few_rows.predict(data)) is not None:
            return quick
        if is_dask(data):
            from slopewise.inputs.dask_predictions import lazily

            predict = partial(self._predicted, original_scale=original_scale, reading=reading)
            return lazily(predict, data, self.target_names)
        parts = [predictions for _, predictions in watch(self.predict_parts(data, **reading))]
        return like(data, join_parts(self.design, parts, original_scale))

    @cached_property
    def _few_rows(self) -> FewRows:
        return FewRows(self.design, self.params)

    def predict_parts(self, data: Any, **reading: Any) -> Iterator[tuple[Encoded, Floats]]:
        """Yield the rows a part at a time, each with a row of predictions for each target."""
        parts = iter(encode(self.design, data, **reading))
        while True:
            with threads.limit_for(data, self.options.get("n_threads")):  # Not while we yield.
                if (part := next(parts, None)) is None:
                    return
                predictions = predict_part(self.params, part)
            yield part, predictions

    def predict_interval(
        self,
        data: Any,
        level: float = 0.95,
        *,
        weight: float = 1.0,
        original_scale: bool = False,
        **reading: Any,
    ) -> tuple[Floats, Floats]:
        """Return `(lower, upper)`, between which each row's target falls with chance `level`.

        Args:
            data: As for `predict`.
            level: A number between 0 and 1.
            weight: The new rows' weight, as a multiple of the training rows' average. Infinity
                leaves their noise out, which gives a confidence interval for their mean.
            original_scale: As for `predict`.
            **reading: How to read a file, as in `fit`.

        Raises:
            InputError: The model has no standard errors.
        """
        if is_dask(data):
            from slopewise.inputs.dask_predictions import lazily

            interval = partial(
                self.predict_interval,
                level=level,
                weight=weight,
                original_scale=original_scale,
                **reading,
            )
            ends = (partial(_end, interval, side) for side in (0, 1))
            lower, upper = (lazily(end, data, self.target_names) for end in ends)
            return lower, upper
        intervals = self.interval_parts(data, level, weight=weight, **reading)
        parts = [part[2:] for part in counting_blanks(intervals)]
        lower, upper = (
            join_parts(self.design, [part[side] for part in parts], original_scale)
            for side in (0, 1)
        )
        return like(data, lower), like(data, upper)

    def interval_parts(
        self, data: Any, level: float, *, weight: float = 1.0, **reading: Any
    ) -> Iterator[tuple[Encoded, Floats, Floats, Floats]]:
        """Yield what `predict_parts` does, then the lower and the upper ends of the intervals."""
        inference = coefficients.required_inference(self, "An interval")
        margins_of = inference.margins(self.params[:, :-1], level, weight)
        for part, predictions in self.predict_parts(data, **reading):
            with threads.limit(self.options.get("n_threads")):
                margins = margins_of(part.features)
            yield part, predictions, predictions - margins, predictions + margins

    def to_frame(self, level: float = 0.95) -> Any:
        """Return the coefficients as a Polars frame, with errors, t, p and confidence intervals.

        A coefficient that is not identified has NaN throughout.
        """
        order, level = coefficients.table_order(self), checked_level(level)
        targets = range(len(self.params))
        tables = [coefficients.coefficient_table(self, k, order, level) for k in targets]
        return self._frame(tables).drop("identified")

    def _frame(self, tables: Sequence[Mapping[str, Any]]) -> Any:
        """Stack the columns of each target, which is named if there are several."""
        import polars as pl

        require_polars_threads()
        if len(tables) == 1:
            return pl.DataFrame(tables[0])
        pairs = zip(self.target_names, tables, strict=True)
        return pl.concat(pl.DataFrame({"target": target, **columns}) for target, columns in pairs)

    def __getitem__(self, name: str) -> coefficients.Coefficient:
        """Return a coefficient by name, with its `stderr`, `t`, `p`, `lower` and `upper`."""
        return coefficients.coefficient(self, name)

    def __contains__(self, name: object) -> bool:
        return name in coefficients.positions_by_name(self)

    __iter__ = None  # Or Python would count through `__getitem__`.

    def covariance(self) -> Floats:
        """Return the covariance in the order of `to_frame()`; with several targets, one each."""
        return coefficients.covariance_matrix(self)

    def test(self, restrictions: str | Sequence[str]) -> WaldTest:
        """Test linear restrictions at once by Wald's test, with the model's kind of errors.

        Args:
            restrictions: An equation such as "arm[B] = arm[A]" or "2 * a + b = 1", or a list of
                them. A column's name by itself sets all its features to zero.

        Raises:
            InputError: There are no standard errors, or the data cannot settle a restriction.
        """
        return coefficients.test_restrictions(self, restrictions)

    def vif(self) -> Any:
        """Return each feature's variance inflation factor, as a Polars frame."""
        from slopewise.model.diagnostics import inflation_factors

        return self._frame([{"name": self.feature_names, "vif": inflation_factors(self)}])

    def diagnose(self, data: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Any:
        """Return a Polars frame with a row for each usable row of the training data.

        Its columns are `fitted`, `residual`, `leverage`, `studentized` (externally) and `cooks`.
        The last three need standard errors, and the last two the squared loss, or are NaN.
        """
        from slopewise.model.diagnostics import row_diagnostics

        return self._frame(row_diagnostics(self, data, y, sample_weight, table))

    def evaluate(self, data: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Scores:
        """Return the number of usable rows of `data`, and the MSE and R² on them."""
        with threads.limit(self.options.get("n_threads")):
            return score_rows(self.design, self.params, data, y, sample_weight, table)

    def score(self, data: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> float:
        """Return R² on `data`, averaged over the targets. A table can hold its own target."""
        return float(np.mean(self.evaluate(data, y, sample_weight, **table).r2))

    def summary(self, max_coefficients: int | None = MAX_COEFFICIENTS) -> str:
        """Describe the fit in plain text, listing at most `max_coefficients`, or all for None."""
        return display.as_text(summarise(self, max_coefficients))

    def save(self, path: str | os.PathLike[str], *, slim: bool = False) -> None:
        """Write the model as JSON for `slopewise.load`: exactly, or if `slim`, only to predict."""
        from slopewise.model.file_format import save

        save(self, path, slim)

    def export(self, to: str, dialect: str | None = None) -> Any:
        """Return the model in a form that predicts without Slopewise.

        Args:
            to: "sql" for an expression or "python" for a module, as text, or "onnx" for bytes.
            dialect: For SQL, "duckdb" (the default), "sqlite" or "postgres".

        Raises:
            InputError: That form cannot express one of the terms.
        """
        from slopewise.export.exporting import export

        return export(self.design, self.params, to, dialect)

    def __repr__(self) -> str:
        return (
            f"Model(features={self.params.shape[1] - 1}, rows={self.rows_used}, "
            f"method={self.method!r}, status={self.status!r}, gap={self.gap:.2g}, "
            f"certified={self.certified}, r2={self.quality.r2.mean():.6g})"
        )

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return display.as_html(summarise(self))


def _end(interval: Callable[[Any], tuple[Floats, Floats]], side: int, data: Any) -> Floats:
    return interval(data)[side]
