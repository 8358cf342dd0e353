"""The result of `compare`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import DivergenceError, InputError
from slopewise.core.history import History
from slopewise.model.display import as_html, as_text
from slopewise.model.model import Model
from slopewise.model.summary import Section, Summary, printable, summarise

EXACT = "exact"
_FORMATS = {
    "status": "",
    "steps": ",",
    "epochs": ",.6g",
    "passes": ",.0f",
    "seconds": ".4f",
    "loss": ".8g",
    "gap": ".1e",
    "distance": ".1e",
}


class Comparison:
    """Several descents from one start, and the exact solution, which is named "exact".

    `compare` makes one. To set fits of your own side by side, pass them by name, with "exact".

    Runs that differ in their objective have an exact solution each. "exact" is the first run's.

    Attributes:
        references: The name of the exact solution that each run is measured against.
        models: The model of each run that did not diverge, by name.
        diverged: The error of each run that did, by name.
        histories: The history of every run, by name.
    """

    def __init__(
        self,
        outcomes: Mapping[str, Model | DivergenceError],
        references: Mapping[str, str] | None = None,
    ) -> None:
        self.references = dict.fromkeys(outcomes, EXACT) | dict(references or {})
        for name in (EXACT, *self.references.values()):
            if not isinstance(outcomes.get(name), Model):
                raise InputError(
                    f"A comparison needs a model named {name!r} to measure the others by."
                )
        self.models = {name: x for name, x in outcomes.items() if isinstance(x, Model)}
        self.diverged = {name: x for name, x in outcomes.items() if not isinstance(x, Model)}
        self.histories: dict[str, History] = {name: x.history for name, x in outcomes.items()}

    @property
    def exact(self) -> Model:
        """The exact solution. Where the objectives differ, it is the first run's."""
        return self.models[EXACT]

    def exact_for(self, name: str) -> Model:
        """Return the exact solution of a run's own objective."""
        return self.models[self.references[name]]

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of `to_frame`, each as a dictionary."""
        return [self._row(name, history) for name, history in self.histories.items()]

    def _row(self, name: str, history: History) -> dict[str, Any]:
        model, exact = self.models.get(name), self.exact_for(name)
        end = None if model else self.diverged[name].reached
        return {
            "method": name,
            "status": model.status if model else "diverged",
            "steps": int(end.step if end else history.step[-1]),
            "epochs": float(end.epoch if end else history.epoch[-1]),
            "passes": int(model.passes if model else end.passes if end else history.passes[-1]),
            "seconds": float(end.seconds if end else history.seconds[-1]),
            "loss": model and float(history.loss[history.model_row]),
            "gap": model and float(model.gap),
            "distance": model and float(np.linalg.norm(model.params - exact.params)),
            "intercept": model and np.asarray(model.intercept).tolist(),
            "coef": model and model.coef.tolist(),
        }

    def to_frame(self) -> Any:
        """Return a Polars frame with a row for each run.

        Its columns are `method`, `status`, `steps`, `epochs`, `passes`, `seconds`, `loss`, `gap`,
        the parameters' `distance` from the exact ones, `intercept` and `coef`. A diverged run has
        nulls from `loss` on.
        """
        import polars as pl

        return pl.DataFrame(self.rows(), infer_schema_length=None)

    def describe(self) -> Summary:
        """Return the words of `summary`, before they are laid out."""
        exact = summarise(self.exact, 0)
        table = [["method", *_FORMATS]]
        for row in self.rows():
            cells = ("" if row[k] is None else format(row[k], spec) for k, spec in _FORMATS.items())
            table.append([printable(row["method"]), *cells])
        footer = ["gap bounds the relative excess loss, and distance is from the exact parameters."]
        solutions = {name: self.models[name] for name in self.references.values()}
        if len(solutions) > 1:
            footer.append(
                "The objectives differ: each run's distance is from the next exact row below."
            )
        if any(model.status != "converged" for model in solutions.values()):
            footer.append("The exact solution itself did not converge: see its gap.")
        facts = [summarise(model, 0).facts for model in solutions.values()]
        shared = [fact for fact in exact.facts if all(fact in others for others in facts)]
        return Summary(
            exact.title,
            [fact for fact in shared if fact[0] in ("Loss", "Penalty", "Rows")],
            [Section("method", table, footer)],
            [f"{name}: {error}" for name, error in self.diverged.items()] + exact.notes,
        )

    def summary(self) -> str:
        """Return the runs side by side, as text."""
        return as_text(self.describe())

    __repr__ = summary

    def _repr_html_(self) -> str:
        return as_html(self.describe())
