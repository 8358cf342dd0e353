"""The arguments of a plot: some runs, what each is measured against, and the target to draw."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from slopewise.api.fitting import fit_dataset
from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import Floats
from slopewise.io.arrays import as_numbers
from slopewise.io.input_kinds import is_file_input, is_frame
from slopewise.model.comparison import EXACT
from slopewise.model.model import Model
from slopewise.objective.losses import NAMED_LOSSES, Squared, name_of
from slopewise.options import split_options
from slopewise.options.methods import LOSS_PARAMETERS
from slopewise.views import style
from slopewise.views.lettering import shown
from slopewise.views.reference import PENALTY_AND_INTERCEPT, Data, Reference
from slopewise.views.runs import Run, Subject, as_subject, has_run_away, holds_runs

_OBJECTIVE = (*PENALTY_AND_INTERCEPT, "loss", *LOSS_PARAMETERS)
# Where a loss must be evaluated by passes, this many values are read, or this many passes made.
_LOSS_WORK, _LEAST_LOSSES = 2e8, 60


@dataclass(frozen=True, eq=False)
class Scene:
    """One or more runs, seen against some data, for one target. `Scene.of` makes one.

    Attributes:
        recorded: The runs as they were given.
        references: What each is measured against.
        chosen: The name or position of the target. With None the first is drawn, and a loss is the
            mean of them all.
        objective: The user's own loss, for a descent that had no data.
        is_bare: Whether only data was given. The one run is then its exact solution.
    """

    recorded: list[Run]
    references: list[Reference]
    chosen: str | int | None = None
    objective: Callable[[Floats], float] | None = None
    is_bare: bool = False

    @classmethod
    def of(cls, given: Any, X: Any, y: Any, arguments: Mapping[str, Any]) -> Scene:
        """Read the arguments that every plot shares, which `slopewise.plot` lists."""
        if given is not None and _is_data(given, X, y, arguments):
            given, X, y = None, given, X
        rest = dict(arguments)
        weights, loaded = rest.pop("sample_weight", None), rest.pop("loaded", None)
        chosen, intercept_first = rest.pop("output", None), rest.pop("intercept_first", None)
        subject = None if given is None else as_subject(given)
        table, stated = split_options(rest)
        for name in stated.given:
            if (subject and subject.model) or name not in _OBJECTIVE:
                raise InputError(f"{name} is an option of the fit, and means nothing to this plot.")
        data = Data(X, y, weights, table, loaded)
        if subject is None:
            if X is None:
                raise InputError("There is nothing to draw. Pass a model, some data, or both.")
            data = data._replace(loaded=(dataset := data.load(stated)))
            exact = fit_dataset(dataset, stated, time.perf_counter())
            subject = Subject([Run(EXACT, exact.history, model=exact)], exact)
        runs = subject.runs
        models = [run.exact or run.model or subject.model for run in runs]
        if any(model and not model.design.width for model in models):
            raise InputError("The model has no features, so there is nothing to draw.")
        by_model: dict[Model | None, Reference] = {
            model: Reference(model, runs[0], data, stated, intercept_first) for model in models
        }
        references = [by_model[model] for model in models]
        scene = cls(runs, references, chosen, subject.objective, given is None)
        return scene if chosen is None else scene.for_target(scene.output)

    def for_target(self, output: int | None) -> Scene:
        """Return the scene of one target, with its own losses, or with None that of them all."""
        own = {one: one.for_target(output or 0) for one in self.references}
        return replace(self, chosen=output, references=[own[one] for one in self.references])

    def thinned(self, most: int) -> Scene:
        """Return this scene with about this many rows in each history, if it has more."""
        return replace(self, recorded=[_thinned(run, most) for run in self.recorded])

    @property
    def main(self) -> Reference:
        """The reference that gives a plot its axes and its contours."""
        return self.references[0]

    @cached_property
    def output(self) -> int:
        """The position of the target that is drawn."""
        return 0 if self.chosen is None else position(self.chosen, self.main.target_names, "output")

    @property
    def target_name(self) -> str:
        return self.main.target_names[self.output]

    @property
    def target_label(self) -> str:
        """The target's name for an axis of rows, from which any absorbed effects are taken."""
        model = self.main.model
        return shown(self.target_name) + " less the effects" * bool(model and model.design.effects)

    @cached_property
    def loss_output(self) -> int | None:
        """The one of several targets that the losses belong to, or None for the mean of all."""
        is_one = self.chosen is not None and len(self.main.target_names) > 1
        return self.output if is_one and all(x.has_objective for x in self.references) else None

    @property
    def loss_name(self) -> str:
        """Say what the runs' `loss` is."""
        names = {_loss_name(reference.model) for reference in self.references}
        name = names.pop() if len(names) == 1 else "each run's own loss"
        is_mean = self.loss_output is None and self.recorded[0].params().shape[1] > 1
        return name + ", mean of the targets" * is_mean

    @cached_property
    def runs(self) -> list[Run]:
        """The runs, with the losses to draw: the chosen target's, or any that were not recorded."""
        return list(map(self._with_losses, self.recorded, self.references))

    def _with_losses(self, run: Run, reference: Reference) -> Run:
        is_missing = np.isnan(run.history.loss[0]) and reference.has_objective
        if self.loss_output is None and not is_missing:
            return run
        problem = reference.problem
        if not (problem.is_squared and problem.has_moments):
            run = _thinned(run, max(int(_LOSS_WORK / (problem.source.cells + 1)), _LEAST_LOSSES))
        loss = reference.losses(reference.params_of(run), self.loss_output)
        history = replace(run.history, loss=loss, validation_loss=None)
        return run._replace(history=history, diverged=run.diverged or has_run_away(loss))

    @cached_property
    def trails(self) -> list[Floats]:
        """For each run, the chosen target's parameters at each row of its history."""
        pairs = zip(self.references, self.runs, strict=True)
        return [reference.params_of(run)[:, self.output] for reference, run in pairs]

    def result(self, index: int) -> Floats:
        """Return the parameters that a run ended with."""
        return self.trails[index][self.runs[index].end]

    @property
    def settled(self) -> list[int]:
        """The positions of the runs that did not blow up, or of all if all did."""
        indices = range(len(self.runs))
        return [index for index in indices if not self.runs[index].diverged] or list(indices)

    @cached_property
    def alike(self) -> list[int]:
        """The positions of the runs that have the same features as the first."""
        names = self.main.feature_names
        return [k for k, own in enumerate(self.references) if own.feature_names == names]

    def series(self, index: int, width: float = 1.8) -> style.Look:
        """Return the look of a run's line."""
        return style.series(index, len(self.recorded), width)

    def coefficients(self, given: Any, name: str) -> Floats:
        """Return the chosen target's coefficients, from an array or anything that has them."""
        given = getattr(given, "coef_", getattr(given, "coef", given))
        return self._for_output(given, len(self.main.feature_names), name)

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
        if values.size not in (count, count * len(self.main.target_names)):
            raise InputError(f"{name} must hold {count:,} number(s), not {values.size:,}.")
        if not np.isfinite(values).all():
            raise InputError(f"{name} must be finite, but it holds a NaN or an infinity.")
        return values.reshape(-1, count)[self.output if values.size > count else 0]


def _is_data(given: Any, X: Any, y: Any, arguments: Mapping[str, Any]) -> bool:
    """Tell `(X, y)` and `(table, target=...)` from iterates, with or without their data."""
    if y is not None or holds_runs(given):
        return False
    if X is None:
        return "target" in arguments or "formula" in arguments
    return not (is_frame(X) or is_file_input(X))


def _thinned(run: Run, most: int) -> Run:
    return run._replace(history=run.history.take(style.thinned(len(run.history), most)))


def _loss_name(model: Model | None) -> str:
    if model is None:
        return "loss"
    title = NAMED_LOSSES[name_of(model.loss)].title
    return (
        "mean " * isinstance(model.loss, Squared) + title + " + penalty" * bool(np.any(model.alpha))
    )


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
