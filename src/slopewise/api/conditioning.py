"""`stability`: which learning rates plain descent can take on some data, and why."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from slopewise.api.session import Session
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.core.thresholds import THRESHOLDS
from slopewise.options import FIELDS
from slopewise.options.signatures import StabilityOptions, lists_options
from slopewise.problem.gram_factor import whole_gram
from slopewise.problem.problem import Problem
from slopewise.solvers.classic.coordinates import coordinates
from slopewise.solvers.classic.spectrum import Spectrum
from slopewise.solvers.posing import pose

_OPTIONS = {"alpha", "fit_intercept", "standardize_penalty", "n_threads"}
# The columns named are the fewest that hold this share of a direction, up to this many.
_BLAMED_SHARE, _MOST_BLAMED = 0.9, 5


@dataclass(frozen=True, repr=False)
class Stability:
    """What the curvature of the MSE allows plain full-batch descent, on the data as given.

    A course that minimises half the MSE has half the gradient, so its rates are twice these.

    Attributes:
        max_learning_rate: Any larger rate diverges.
        best_learning_rate: The constant rate that converges fastest.
        condition_number: The steepest curvature over the flattest. The steps needed grow in
            proportion to it. Directions that change no prediction are left out.
        scaled_condition_number: The same once the columns are centred and scaled.
        steepest_columns: The columns that limit the rate.
        flattest_columns: The columns along which descent is slowest.
        collinear_columns: Any columns that are combinations of each other.
    """

    max_learning_rate: float
    best_learning_rate: float
    condition_number: float
    scaled_condition_number: float
    steepest_columns: tuple[str, ...]
    flattest_columns: tuple[str, ...]
    collinear_columns: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns responsible for the condition number, the steepest first."""
        return tuple(dict.fromkeys(self.steepest_columns + self.flattest_columns))

    def __repr__(self) -> str:
        lines = {
            "Largest stable rate": f"{self.max_learning_rate:.6g}",
            "Best rate": f"{self.best_learning_rate:.6g}",
            "Condition number": f"{self.condition_number:.4g}",
            "  once standardised": f"{self.scaled_condition_number:.4g}",
            "Steepest along": ", ".join(map(repr, self.steepest_columns)),
            "Flattest along": ", ".join(map(repr, self.flattest_columns)),
            "Collinear": ", ".join(map(repr, self.collinear_columns[:20])),
        }
        return "\n".join(f"{label:<21}{text}" for label, text in lines.items() if text)


@lists_options(StabilityOptions, without=FIELDS.keys() - _OPTIONS)
def stability(
    X: Any, y: Any = None, sample_weight: Any = None, **options: Unpack[StabilityOptions]
) -> Stability:
    """Find the largest and the best learning rate of plain descent, and the columns to blame.

    Args:
        X: The data, as for `fit`.
        y: The target.
        sample_weight: A relative weight for each row.
        **options: `fit_intercept`, a ridge `alpha`, and the options that describe a table.

    Examples:
        >>> round(stability([-1, 0, 1], [2, 4, 6]).max_learning_rate, 6)
        1.0
    """
    session = Session(options)
    checked = session.options
    for name in sorted(checked.given.keys() - _OPTIONS):
        raise InputError(f"stability describes plain descent on the MSE, so it takes no {name}.")
    if checked.alpha == "cv":
        raise InputError("stability needs a number for alpha.")
    with session, np.errstate(all="ignore"):
        dataset = session.load(X, y, sample_weight)
        if dataset.source.width > THRESHOLDS.max_factor_width:
            raise InputError(
                f"stability takes at most {THRESHOLDS.max_factor_width:,} columns, not "
                f"{dataset.source.width:,}. learning_rate='auto' finds a stable rate at any width."
            )
        problem = pose(dataset, checked).with_moments()
        exact = whole_gram(problem)
        assert exact.whitening is not None
        # Rounding hides the Hessian's small eigenvalues, but not its inverse's large ones.
        inverse_root = np.zeros((len(exact.whitening) + 1, problem.source.width + 1))
        inverse_root[:-1, :-1], inverse_root[-1, -1] = exact.whitening, problem.fit_intercept
        null = np.pad(exact.null, ((0, 0), (0, 1))) if exact.null is not None else inverse_root[:0]
        null = np.vstack([null, np.diag(1.0 * (problem.scale == 0))[problem.scale == 0]])
        raw, scaled = (_extremes(problem, inverse_root, null, kind) for kind in ("none", "scale"))
    names = [*dataset.design.feature_names, "intercept"]
    (largest, steepest), (smallest, flattest) = raw
    return Stability(
        max_learning_rate=2 / largest,
        best_learning_rate=2 / (largest + smallest),
        condition_number=max(largest / smallest, 1.0),
        scaled_condition_number=max(scaled[0][0] / scaled[1][0], 1.0),
        steepest_columns=_blamed(steepest, names),
        flattest_columns=_blamed(flattest, names),
        collinear_columns=tuple(names[column] for column in exact.collinear),
    )


def _extremes(
    problem: Problem, inverse_root: Floats, null: Floats, precondition: str
) -> tuple[tuple[float, Floats], tuple[float, Floats]]:
    """Return the Hessian's largest and smallest nonzero eigenvalue, each with its direction."""
    frame = coordinates(problem, precondition)
    values, vectors = np.linalg.eigh(Spectrum(problem, frame).matvec(np.eye(len(problem.scale))))
    if not values[-1] > 0:
        raise InputError("Every column is zero and there is no intercept, so no rate matters.")

    def in_frame(steps: Floats) -> Floats:
        position = frame.position(problem.move(0 * steps, steps))
        return np.divide(position, frame.step_scale, out=0 * position, where=frame.step_scale > 0)

    root, flat = in_frame(inverse_root), in_frame(null)
    flat = np.linalg.qr(flat[flat.any(axis=1)].T)[0]
    root -= (root @ flat) @ flat.T
    inverses, directions = np.linalg.eigh(root.T @ root)
    smallest = 2 / inverses[-1] if inverses[-1] > 0 else math.inf
    return (float(values[-1]), vectors[:, -1]), (min(smallest, values[-1]), directions[:, -1])


def _blamed(direction: Floats, names: list[str]) -> tuple[str, ...]:
    order = np.argsort(-np.abs(direction))
    count = np.searchsorted(np.cumsum(direction[order] ** 2), _BLAMED_SHARE) + 1
    return tuple(names[column] for column in order[: min(count, _MOST_BLAMED)])
