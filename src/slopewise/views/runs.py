"""Whatever a user hands to a plot, as a list of runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import DivergenceError, InputError
from slopewise.core.history import History
from slopewise.core.numeric import Floats
from slopewise.io.arrays import as_numbers
from slopewise.model.comparison import EXACT, Comparison
from slopewise.model.model import Model
from slopewise.views.lettering import entry

# A run whose loss grows by this factor is leaving, and the view does not follow it further.
_RUNAWAY = 30
_KINDS = "a fitted model, a comparison, a History, the result of descend or an array of iterates"


class Run(NamedTuple):
    """One descent.

    Attributes:
        name: Its name in a legend.
        history: Its record.
        diverged: Whether it blew up.
        model: The model that it ended in, if any.
        exact: The solution of its objective, if a comparison found that.
    """

    name: str
    history: History
    diverged: bool = False
    model: Model | None = None
    exact: Model | None = None

    @property
    def is_custom(self) -> bool:
        """Whether it is the user's own, which has no gap and keeps every parameter in `coef`."""
        return self.model is None and bool(
            np.isnan(self.history.gap).all() and not self.history.intercept.any()
        )

    @property
    def label(self) -> str:
        return entry(self.name) + (", diverged" if self.diverged else "")

    @property
    def end(self) -> int:
        """The row of the history that is its result."""
        return self.history.model_row

    @property
    def near_rows(self) -> Any:
        """Marks the rows of the history that a view should make room for."""
        loss = self.history.loss
        is_rising = self.diverged or loss[-1] > loss[0]
        return ~(is_rising & (loss > _RUNAWAY * abs(loss[0]))) & ~np.isinf(loss)

    def params(self) -> Floats:
        """Return the history as rows x targets x parameters, the intercept last."""
        history = self.history
        intercept = history.intercept.reshape(len(history), -1, 1)
        coef = history.coef.reshape(len(history), intercept.shape[1], -1)
        return np.concatenate([coef, intercept], axis=2)


class Subject(NamedTuple):
    """What is to be drawn.

    Attributes:
        runs: The descents.
        model: A model that knows the columns and the objective: for a comparison, the exact one.
        objective: The user's own loss of the parameters, for a descent that had no data.
    """

    runs: list[Run]
    model: Model | None = None
    objective: Callable[[Floats], float] | None = None


def has_run_away(loss: Floats) -> bool:
    return bool(loss[-1] > _RUNAWAY * abs(loss[0]))


def holds_runs(given: Any) -> bool:
    """Tell a result of this library, or a dict with one, from what could be data."""
    if isinstance(given, Mapping):
        return any(map(holds_runs, given.values()))
    return _result(given) is not None


def as_subject(given: Any) -> Subject:
    """Accept any of `_KINDS`, or a dict of them by name."""
    if not isinstance(given, Mapping):
        return _result(given) or Subject([Run("descent", _iterates(given))])
    if not given:
        raise InputError("The dict is empty, so there is nothing to draw.")
    parts = {str(name): as_subject(one) for name, one in given.items()}
    runs = [
        run._replace(name=name if len(part.runs) == 1 else f"{name}: {run.name}")
        for name, part in parts.items()
        for run in part.runs
    ]
    model = next((part.model for part in parts.values() if part.model), None)
    return Subject(runs, model, next(iter(parts.values())).objective)


def _result(given: Any) -> Subject | None:
    if isinstance(given, Model):
        return Subject([Run(given.method, given.history, model=given)], given)
    if isinstance(given, Comparison):
        names = [name for name, exact in given.references.items() if name != exact] or [EXACT]
        runs = [
            Run(x, given.histories[x], x in given.diverged, given.models.get(x), given.exact_for(x))
            for x in names
        ]
        return Subject(runs, given.exact)
    if isinstance(given, History):
        return Subject([Run("descent", given, has_run_away(given.loss))])
    if isinstance(getattr(given, "history", None), History):
        run = Run("descent", given.history, isinstance(given, DivergenceError))
        return Subject([run], None, getattr(given, "objective", None))
    for holder in ("model_", "model"):  # The estimator, and an online learner.
        if isinstance(model := getattr(given, holder, None), Model):
            return _result(model)
    return None


def _iterates(given: Any) -> History:
    """Record an array that has a row of parameters for each step, as `descend` would."""
    try:
        params = as_numbers(given, "The iterates").astype(np.float64)
    except InputError:
        params = np.empty(0)
    if not (params.ndim and params.size and np.isfinite(params[0]).all()):
        raise InputError(f"The first argument must be {_KINDS}, not {given!r:.60}.")
    params = params.reshape(len(params), -1)
    params = params[np.logical_and.accumulate(np.isfinite(params).all(axis=1))]
    steps, unknown = np.arange(len(params)), np.full(len(params), np.nan)
    unrecorded: dict[str, Any] = dict.fromkeys(
        ["learning_rate", "gradient_norm", "seconds", "gap"], unknown
    )
    return History(
        steps, 1.0 * steps, unknown, params, 0.0 * steps, passes=1.0 * steps, **unrecorded
    )
