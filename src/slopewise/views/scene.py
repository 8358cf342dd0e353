"""The arguments of a plot, with the rows, the objective and the optimum worked out on demand."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from slopewise.api.fitting import fit_dataset
from slopewise.core.errors import DataWarning, InputError, did_you_mean, warn
from slopewise.core.numeric import Floats
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.loading import load, load_for
from slopewise.io.arrays import as_numbers
from slopewise.io.files.reading import INPUT_OPTIONS
from slopewise.model.model import Model
from slopewise.objective.losses import NAMED_LOSSES, Squared, name_of
from slopewise.options import Options, split_options
from slopewise.options.methods import LOSS_PARAMETERS
from slopewise.problem.problem import Problem
from slopewise.solvers.posing import pose
from slopewise.sources.root_source import RootSource
from slopewise.validation import holdout
from slopewise.views.runs import Run, as_subject
from slopewise.views.sample import Sample

_OBJECTIVE = ("alpha", "l1_ratio", "standardize_penalty", "fit_intercept")
_OF_A_BARE_HISTORY = (*_OBJECTIVE, "loss", *LOSS_PARAMETERS)
# A fit with a gap this small is drawn as the optimum.
_EXACT_GAP = 1e-6


class Scene:
    """One or more runs, seen against some data, for one target.

    Args:
        given: A model, a comparison, a history or the result of `descend`.
        X, y: The data, if the user gave any.
        arguments: `sample_weight`, `output` and `intercept_first`; the options for reading a table;
            and for a run that has no model, the options that state its objective.
    """

    def __init__(self, given: Any, X: Any, y: Any, arguments: Mapping[str, Any]) -> None:
        self.runs, self.model = as_subject(given)
        rest = dict(arguments)
        self._data = X, y, rest.pop("sample_weight", None)
        self._output, self._intercept_first = (
            rest.pop("output", 0),
            rest.pop("intercept_first", None),
        )
        self._table, self._stated = split_options(rest)
        for name in self._stated.given:
            if self.model is not None or name not in _OF_A_BARE_HISTORY:
                raise InputError(f"{name} is an option of the fit, and means nothing to this plot.")
        self.has_data = X is not None
        self._samples: dict[int, Sample] = {}

    @cached_property
    def options(self) -> Options:
        """The options that state the objective."""
        model = self.model
        if model is None:
            history = self.runs[0].history
            is_pinned = len(history) > 1 and not history.intercept.any()
            has_intercept = not is_pinned or (self.runs[0].is_custom and self._has_spare_parameter)
            return self._stated if has_intercept else self._stated.changed(fit_intercept=False)
        stated = {name: getattr(model, name) for name in _OBJECTIVE} | model.loss._asdict()
        return Options(stated | {"loss": name_of(model.loss)})

    @cached_property
    def dataset(self) -> Dataset:
        """The user's data, in the columns of the fit."""
        X, model = self._data[0], self.model
        if X is None:
            raise InputError("This plot needs the data. Pass X and y, or a table and its target.")
        if model is None:
            return load(*self._data, self._table, self._stated)
        if isinstance(X, Dataset):
            return X
        # The model already knows which columns to use, and how.
        table = {name: value for name, value in self._table.items() if name in INPUT_OPTIONS}
        return load_for(model.design, *self._data, **table)

    @cached_property
    def feature_names(self) -> list[str]:
        if self.model is not None or self.has_data:
            return (self.model or self.dataset).design.feature_names
        return [f"x{column}" for column in range(self.runs[0].params().shape[2] - 1)]

    @cached_property
    def target_names(self) -> list[str]:
        if self.model is not None or self.has_data:
            return (self.model or self.dataset).design.target_names
        return [f"y{k}" for k in range(self.runs[0].params().shape[1])]

    @cached_property
    def output(self) -> int:
        """The position of the target that is drawn."""
        return position(self._output, self.target_names, "output")

    @property
    def target_name(self) -> str:
        return self.target_names[self.output]

    @property
    def has_objective(self) -> bool:
        """Whether the loss can be evaluated anywhere: from the data, or from a model's moments."""
        return self.has_data or (self.model is not None and self.model.moments is not None)

    @cached_property
    def problem(self) -> Problem:
        """The fit's objective: from the data if that is the fit's own, else from the moments."""
        moments = None if self.model is None else self.model.moments
        if self.model and moments is not None and (not self.has_data or self._mismatch):
            return pose(
                Dataset(RootSource.of(moments), self.model.design, stats=moments), self.options
            )
        return self._problem_on_data

    @cached_property
    def _problem_on_data(self) -> Problem:
        return pose(self._fitted_rows(), self.options)

    def _fitted_rows(self) -> Dataset:
        model, dataset = self.model, self.dataset
        if model is None or not isinstance(model.options.get("validation"), float):
            return dataset
        split = {name: model.options.get(name, 0) for name in ("validation", "random_state")}
        return holdout.split(dataset, Options(split))[0]

    @cached_property
    def _mismatch(self) -> str | None:
        """Says so, if the data does not give the loss that the fit recorded."""
        if not self.has_data or (self.model is None and self.runs[0].is_custom):
            return None
        # The last row of a bare history may have overflowed.
        run, row = (Run("", self.model.history), -1) if self.model else (self.runs[0], 0)
        recorded, problem = run.history.loss[row], self._problem_on_data
        found = problem.evaluate(self.trails_of(run)[row]).loss.mean()
        if not abs(found - recorded) > 1e-6 * recorded + 1e-9 * problem.baseline.mean():
            return None
        return f"The fit recorded a loss of {recorded:.6g} where this data gives {found:.6g}"

    @cached_property
    def optimum(self) -> Floats | None:
        """The best parameters, a row for each target, unless nothing tells where they are."""
        model = self.model
        if self._mismatch and (model is None or model.moments is None):
            warn(
                f"{self._mismatch}, so the optimum and the contours are not those of its descent. "
                f"Pass the fit's own rows and weights{'' if model else ', loss and alpha'}.",
                DataWarning,
            )
        elif model is not None and _is_exact(model):
            return model.params
        if not self.has_objective:
            return None
        dataset = Dataset(
            self.problem.source, (model or self.dataset).design, stats=self.problem.stats
        )
        return fit_dataset(dataset, self.options.changed(errors=None), time.perf_counter()).params

    @cached_property
    def best_loss(self) -> float:
        """The objective at the optimum, which must be known."""
        model, optimum = self.model, self.optimum
        if model is not None and optimum is model.params:
            return float(model.history.loss[-1])
        assert optimum is not None
        return float(self.problem.evaluate(optimum).loss.mean())

    @cached_property
    def trails(self) -> list[Floats]:
        """For each run, the chosen target's parameters at each row of its history."""
        return [self.trails_of(run)[:, self.output] for run in self.runs]

    def trails_of(self, run: Run) -> Floats:
        """Return a run's parameters for every target, checked against the data's columns."""
        params = run.params()
        if run.is_custom and self.has_data:
            params = self._arranged(params[:, :, :-1])
        wanted = len(self.target_names), len(self.feature_names) + 1
        if params.shape[1:] != wanted:
            raise InputError(
                f"The descent has {params.shape[2] - 1:,} coefficients for {params.shape[1]} "
                f"target(s), but the data has {wanted[1] - 1:,} columns and {wanted[0]} target(s)."
            )
        return params

    @property
    def _has_spare_parameter(self) -> bool:
        return self.runs[0].history.coef[0].size == len(self.feature_names) + 1

    def _arranged(self, own: Floats) -> Floats:
        """Read the caller's own parameters: one for each column, and perhaps an intercept."""
        if not self._has_spare_parameter:
            return np.pad(own, ((0, 0), (0, 0), (0, 1)))
        rolled, is_first = np.roll(own, -1, axis=2), self._intercept_first
        if is_first is None:
            problem = Problem.of(self.dataset.source, self.dataset.stats)
            is_first = problem.evaluate(rolled[-1]).loss[0] <= problem.evaluate(own[-1]).loss[0]
        return rolled if is_first else own

    def sample(self, most: int) -> Sample:
        """Return at most this many of the user's rows."""
        if not isinstance(most, Integral) or most < 0:
            raise InputError(f"max_rows must be a whole number from 0, not {most!r:.60}.")
        if most not in self._samples:
            self._samples[most] = Sample.of(self.dataset.source, most)
        return self._samples[most]

    def fitted_sample(self, most: int) -> Sample:
        """Return at most this many of the rows that the objective is a mean over."""
        return Sample.of(self.problem.source, most)

    def coefficients(self, given: Any, name: str) -> Floats:
        """Return the chosen target's coefficients, from an array or anything that has them."""
        given = getattr(given, "coef_", getattr(given, "coef", given))
        return self._for_output(given, len(self.feature_names), name)

    def true_params(self, truth: Any) -> Floats | None:
        """Check a `truth=(coef, intercept)` argument."""
        if truth is None:
            return None
        if not (isinstance(truth, tuple | list) and len(truth) == 2):
            raise InputError(f"truth must be a pair (coef, intercept), not {truth!r:.60}.")
        intercept = self._for_output(truth[1], 1, "The intercept in truth")
        return np.append(self.coefficients(truth[0], "The coef in truth"), intercept)

    def _for_output(self, given: Any, count: int, name: str) -> Floats:
        values = as_numbers(given, name).astype(np.float64)
        if values.size not in (count, count * len(self.target_names)):
            raise InputError(f"{name} must hold {count:,} number(s), not {values.size:,}.")
        if not np.isfinite(values).all():
            raise InputError(f"{name} must be finite, but it holds a NaN or an infinity.")
        return values.reshape(-1, count)[self.output if values.size > count else 0]


def _is_exact(model: Model) -> bool:
    """Where it is cheap, a named method is measured against a solution other than its own."""
    return model.gap <= _EXACT_GAP and (model.method in ("auto", "exact") or model.moments is None)


def position(given: Any, names: Sequence[str], argument: str) -> int:
    """Find one of `names`, by its name or its position."""
    if isinstance(given, Integral) and -len(names) <= int(given) < len(names):
        return int(given) % len(names)
    if isinstance(given, str) and given in names:
        return names.index(given)
    hint = did_you_mean(given, names[:2000]) or f" The first is {names[0]!r}."
    raise InputError(
        f"{argument} must be a name, or a position below {len(names):,}, not {given!r:.60}.{hint}"
    )


def loss_name(model: Model | None) -> str:
    """Say what a history's `loss` is."""
    if model is None:
        return "loss"
    title = NAMED_LOSSES[name_of(model.loss)].title
    return (
        "mean " * isinstance(model.loss, Squared) + title + " + penalty" * bool(np.any(model.alpha))
    )
