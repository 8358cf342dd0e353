"""What a run is measured against: the rows, the objective and its optimum, each found on demand."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from slopewise.api.fitting import fit_dataset
from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.core.numeric import Floats
from slopewise.design.base import Design
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import load, load_for
from slopewise.io.files.reading import INPUT_OPTIONS
from slopewise.io.labels import absorbed_kind
from slopewise.model.curvature import MAX_KEPT_WIDTH
from slopewise.model.model import Model
from slopewise.objective.losses import name_of
from slopewise.options import Options
from slopewise.problem.absorbed.absorption import absorb
from slopewise.problem.problem import Problem
from slopewise.solvers.posing import pose
from slopewise.sources.moments import Moments
from slopewise.sources.root_source import RootSource
from slopewise.validation import holdout
from slopewise.views.runs import Run
from slopewise.views.sample import Sample

PENALTY_AND_INTERCEPT = ("alpha", "l1_ratio", "standardize_penalty", "fit_intercept")
_PICKING = (*INPUT_OPTIONS, "where")
# A fit with a gap this small is drawn as the optimum.
_EXACT_GAP = 1e-6
_WITHIN_TOL = 1e-10
_NO_DATA = "This plot needs the data. Pass X and y, or a table and its target."


class Data(NamedTuple):
    """The data of a plot, as the user passed it.

    Attributes:
        table: The options that say how to read a table.
        loaded: The same rows as the fit read them, where they are still at hand.
    """

    X: Any
    y: Any
    sample_weight: Any
    table: Mapping[str, Any]
    loaded: Dataset | None = None

    def load(self, options: Options) -> Dataset:
        """Read the rows as a fit with these options would."""
        return self.loaded or load(self.X, self.y, self.sample_weight, self.table, options)

    def load_for(self, design: Design, labels: Mapping[str, str] = {}) -> Dataset:
        """Read the rows in a model's columns. Its targets are then less any absorbed effects."""
        loaded = None if design.effects else self.loaded
        if loaded and loaded.design.feature_names == design.feature_names:
            return loaded
        if self.X is None:
            raise InputError(_NO_DATA)
        table = {name: value for name, value in self.table.items() if name in _PICKING}
        return load_for(
            design, self.X, self.y, self.sample_weight, labels, **design.row_options | table
        )

    def within(self, design: Design) -> Dataset:
        """Return the rows that a fit with fixed effects descends on: each column less its own."""
        columns = {absorbed_kind(effect.column): effect.column for effect in design.effects}
        rows = self.load_for(design.without_effects(), columns).with_moments()
        assert isinstance(rows.stats, Moments)
        absorption = absorb(rows.source, rows.stats, list(columns), _WITHIN_TOL)
        return Dataset(absorption.source, design, stats=absorption.moments)


class Reference:
    """One objective on some data.

    Args:
        model: A model that knows the columns and the objective, if there is one.
        run: Otherwise, the run whose history shows whether it had an intercept.
        data: The user's data.
        stated: Without a model, the options that state the objective.
        intercept_first: Where a run of the user's own keeps its intercept.
    """

    def __init__(
        self, model: Model | None, run: Run, data: Data, stated: Options, intercept_first: Any
    ) -> None:
        self.model, self.data, self._stated = model, data, stated
        self._run = Run("", model.history, model=model) if model else run
        self._intercept_first, self._output = intercept_first, 0
        self.has_data = data.X is not None or data.loaded is not None
        self._samples: dict[int, Sample] = {}

    def for_target(self, output: int) -> Reference:
        """Return what to measure one target by: this, unless each chose its own alpha."""
        if self.model is None or not np.ndim(self.model.alpha):
            return self
        own = Reference(self.model, self._run, self.data, self._stated, self._intercept_first)
        own._output, own._samples = output, self._samples
        return own

    @cached_property
    def options(self) -> Options:
        """The options that state the objective."""
        model, run = self.model, self._run
        if model is None:
            is_pinned = len(run.history) > 1 and not run.history.intercept.any()
            has_intercept = not is_pinned or (run.is_custom and self._has_spare_parameter(run))
            return self._stated if has_intercept else self._stated.changed(fit_intercept=False)
        stated = {name: getattr(model, name) for name in PENALTY_AND_INTERCEPT}
        stated["alpha"] = float(np.ravel(model.alpha)[self._output])
        stated["bounds"] = None if model.bounds is None else tuple(model.bounds)
        stated["penalty_factor"] = model.penalty_factor
        return Options(stated | model.loss._asdict() | {"loss": name_of(model.loss)})

    @cached_property
    def dataset(self) -> Dataset:
        """The user's data, in the columns of the fit."""
        if not self.has_data:
            raise InputError(_NO_DATA)
        if self.model is None:
            return self.data.load(self._stated)
        is_read_once = self.model.design.effects and self.data.X is None
        return self.fitted_rows if is_read_once else self.data.load_for(self.model.design)

    @property
    def design(self) -> Design:
        return (self.model or self.dataset).design

    @cached_property
    def feature_names(self) -> list[str]:
        if self.model is not None or self.has_data:
            return self.design.feature_names
        return [f"x{column}" for column in range(self._run.params().shape[2] - 1)]

    @cached_property
    def target_names(self) -> list[str]:
        if self.model is not None or self.has_data:
            return self.design.target_names
        return [f"y{k}" for k in range(self._run.params().shape[1])]

    @property
    def has_objective(self) -> bool:
        """Whether the loss can be evaluated anywhere: from the data, or from a model's moments."""
        return self.has_data or (self.model is not None and self.model.moments is not None)

    @cached_property
    def problem(self) -> Problem:
        """The fit's objective: from the data if that is the fit's own, else from the moments."""
        moments = None if self.model is None else self.model.moments
        if moments is not None and (not self.has_data or self._mismatch):
            return pose(Dataset(RootSource.of(moments), self.design, stats=moments), self.options)
        return self._problem_on_data

    @cached_property
    def means(self) -> Floats:
        """The mean of each feature: over the fit's own rows, if the model knows it."""
        known = self.model and (self.model.moments or self.model.curvature)
        return (known or self.problem).mean[: len(self.feature_names)]

    @cached_property
    def fitted_rows(self) -> Dataset:
        """The rows that the fit descended on: less any that it held out, and within any effects."""
        model = self.model
        if model is None:
            return self.dataset
        # Of more features than this, the objective is drawn with the effects held as they are.
        if model.design.effects and (model.design.width <= MAX_KEPT_WIDTH or self.data.X is None):
            return self.data.within(model.design)
        if not isinstance(model.options.get("validation"), float):
            return self.dataset
        split = {name: model.options.get(name, 0) for name in ("validation", "random_state")}
        return holdout.split(self.dataset, Options(split))[0]

    @cached_property
    def _problem_on_data(self) -> Problem:
        return pose(self.fitted_rows, self.options)

    @cached_property
    def _mismatch(self) -> str | None:
        """Says so, if the data does not give the loss that the fit recorded."""
        run = self._run
        if not self.has_data or run.is_custom or (self.model and np.ndim(self.model.alpha)):
            return None
        row = run.end if self.model else 0  # The last row of a bare history may have overflowed.
        recorded, problem = run.history.loss[row], self._problem_on_data
        found = problem.evaluate(self.params_of(run)[row]).loss.mean()
        if not abs(found - recorded) > 1e-6 * recorded + 1e-9 * problem.baseline.mean():
            return None
        return f"The fit recorded a loss of {recorded:.6g} where this data gives {found:.6g}"

    @cached_property
    def solution(self) -> Model | None:
        """The model at the optimum, unless nothing tells where that is."""
        model = self.model
        if self._mismatch and (model is None or model.moments is None):
            warn(
                f"{self._mismatch}, so the optimum and the contours are not those of its descent. "
                f"Pass the fit's own rows and weights{'' if model else ', loss and alpha'}.",
                DataWarning,
            )
        elif model is not None and _is_exact(model):
            return model
        return self.solve(self.options) if self.has_objective else None

    @property
    def optimum(self) -> Floats | None:
        """The best parameters, a row for each target, if they are known."""
        return None if self.solution is None else self.solution.params

    def rows_of_fit(self) -> Dataset:
        """Return the rows that the objective is a mean over, or what stands for them."""
        return Dataset(self.problem.source, self.design, stats=self.problem.stats)

    def solve(self, options: Options) -> Model:
        """Fit the same rows with these options."""
        return fit_dataset(self.rows_of_fit(), options.changed(errors=None), time.perf_counter())

    def best_loss(self, output: int | None) -> float:
        """Return one target's objective at the optimum, which must be known, or their mean."""
        best = self.solution
        assert best is not None
        if best is self.model and output is None:
            return float(best.history.loss[best.history.model_row])
        return float(self.losses(best.params[None], output)[0])

    def losses(self, params: Floats, output: int | None) -> Floats:
        """Return one target's objective, or their mean, at each of rows x targets x parameters."""
        with np.errstate(all="ignore"):  # A diverged run may overflow.
            losses = np.array([self.problem.evaluate(row).loss for row in params])
            return losses.mean(axis=1) if output is None else losses[:, output]

    def params_of(self, run: Run) -> Floats:
        """Return a run's parameters for every target, checked against the data's columns."""
        params = run.params()
        if run.is_custom and self.has_objective:
            params = self._arranged(run)
        wanted = len(self.target_names), len(self.feature_names) + 1
        if params.shape[1:] != wanted:
            raise InputError(
                f"The descent has {params.shape[2] - 1:,} coefficients for {params.shape[1]} "
                f"target(s), but the data has {wanted[1] - 1:,} columns and {wanted[0]} target(s)."
            )
        return params

    def _has_spare_parameter(self, run: Run) -> bool:
        return run.history.coef[0].size == len(self.feature_names) + 1

    def _arranged(self, run: Run) -> Floats:
        """Read the caller's own parameters: one for each column, and perhaps an intercept."""
        own = run.params()[:, :, :-1]
        if not self._has_spare_parameter(run):
            return np.pad(own, ((0, 0), (0, 0), (0, 1)))
        rolled, is_first = np.roll(own, -1, axis=2), self._intercept_first
        if is_first is None:
            ends = np.stack([rolled[-1], own[-1]])
            is_first = np.argmin(self.losses(ends, 0)) == 0
        return rolled if is_first else own

    def sample(self, most: int) -> Sample:
        """Return at most this many of the user's rows."""
        if not isinstance(most, Integral) or most < 0:
            raise InputError(f"max_rows must be a whole number from 0, not {most!r:.60}.")
        if most not in self._samples:
            self._samples[most] = Sample.of(self.dataset.source, most)
        return self._samples[most]


def _is_exact(model: Model) -> bool:
    """Where it is cheap, a named method is measured against a solution other than its own."""
    return model.gap <= _EXACT_GAP and (model.method in ("auto", "exact") or model.moments is None)
