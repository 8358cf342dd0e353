"""Whatever a user hands to a plot, as a list of runs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import DivergenceError, InputError
from slopewise.core.history import History
from slopewise.core.numeric import Floats
from slopewise.model.comparison import EXACT, Comparison
from slopewise.model.model import Model
from slopewise.views.style import entry

# A run whose loss grows by this factor is leaving, and the view does not follow it further.
_RUNAWAY = 30


class Run(NamedTuple):
    """One descent.

    Attributes:
        name: Its name in a legend.
        history: Its record.
        diverged: Whether it blew up.
        exact: The solution of its objective, if that is not the subject's.
    """

    name: str
    history: History
    diverged: bool = False
    exact: Model | None = None

    @property
    def is_custom(self) -> bool:
        """Whether it is from `descend`, which has no gap and keeps every parameter in `coef`."""
        return bool(np.isnan(self.history.gap).all() and not self.history.intercept.any())

    @property
    def label(self) -> str:
        return entry(self.name) + (", diverged" if self.diverged else "")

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
    """

    runs: list[Run]
    model: Model | None = None


def as_subject(given: Any) -> Subject:
    """Accept a model, a comparison, a history, a `DivergenceError` or the result of `descend`."""
    if isinstance(given, Model):
        return Subject([Run(given.method, given.history)], given)
    if isinstance(given, Comparison):
        names = [name for name, exact in given.references.items() if name != exact] or [EXACT]
        own = {name: given.exact_for(name) for name in names if given.references[name] != EXACT}
        runs = [
            Run(name, given.histories[name], name in given.diverged, own.get(name))
            for name in names
        ]
        return Subject(runs, given.exact)
    if isinstance(given, History):
        return Subject([Run("descent", given, given.loss[-1] > _RUNAWAY * abs(given.loss[0]))])
    if isinstance(getattr(given, "history", None), History):
        return Subject([Run("descent", given.history, isinstance(given, DivergenceError))])
    for holder in ("model_", "model"):  # The estimator, and an online learner.
        if isinstance(model := getattr(given, holder, None), Model):
            return as_subject(model)
    raise InputError(
        "The first argument must be a fitted model, a comparison, a History or the result of "
        f"descend, not {type(given).__name__}."
    )
