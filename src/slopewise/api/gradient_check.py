"""`check_gradient`: compare a gradient that the caller wrote with finite differences."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import EPSILON, Floats, Numbers, ratio
from slopewise.io.arrays import as_numbers
from slopewise.io.input_kinds import is_sparse

# The steps to try, as shares of a parameter's size. The short ones fit between a loss's kinks.
_STEPS = np.logspace(-3, -10, 8)
_TOLERANCE = 1e-6
_MOST_LISTED = 5


class OwnFunctions:
    """The caller's gradient and loss, with the start and the data that they are called on.

    Attributes:
        start: The parameters, in the shape that the functions take.
        rows: The number of rows. Without data, the whole loss counts as one.
    """

    def __init__(
        self, gradient: Any, loss: Any, start: Any, X: Any, y: Any, name: str = "start"
    ) -> None:
        if not callable(gradient) or not (loss is None or callable(loss)):
            raise InputError("gradient and loss must be functions of (params, X, y).")
        self.start = as_numbers(start, name).astype(np.float64)
        if not (self.start.size and np.isfinite(self.start).all()):
            raise InputError(f"{name} must hold one or more finite numbers.")
        self.has_loss, self.has_data = loss is not None, not (X is None and y is None)
        self._gradient, self._loss, self.rows = gradient, loss, 1
        self._data: tuple[Any, ...] = ()
        if not self.has_data:
            self._gradient, self._loss = _of_params(gradient), loss and _of_params(loss)
            return
        if X is None or y is None:
            raise InputError(
                "Give both X and y, or neither for a function of the parameters alone."
            )
        X, y = self._data = X.tocsr() if is_sparse(X) else as_numbers(X, "X"), as_numbers(y, "y")
        self.rows = X.shape[0] if X.ndim else 0
        if not self.rows or y.shape[:1] != (self.rows,):
            raise InputError(
                f"X and y must have the same number of rows, and at least one, but their shapes "
                f"are {X.shape} and {y.shape}."
            )

    def shaped(self, params: Floats) -> Floats:
        """Return a copy of flat parameters, in the shape of the start."""
        return params.reshape(self.start.shape).copy()

    def gradient(self, params: Floats, rows: Any = slice(None), when: str = "") -> Floats:
        """Return the flat gradient on some rows. `when` places it, for a message."""
        returned = self._gradient(self.shaped(params), *(part[rows] for part in self._data))
        gradient = as_numbers(returned, f"The gradient{when}")
        if gradient.shape != self.start.shape and not gradient.size == self.start.size == 1:
            raise InputError(
                f"The gradient{when} has shape {gradient.shape}, but the parameters have shape "
                f"{self.start.shape}."
            )
        if not np.isfinite(gradient).all():
            raise InputError(
                f"The gradient{when} holds a NaN or an infinity. Check the data and the gradient "
                f"function{', or lower the learning rate' if when else ''}."
            )
        return gradient.astype(np.float64).ravel()

    def loss(self, params: Floats) -> float:
        """Return the loss on all the rows, or NaN if there is no such function."""
        returned = self._loss(self.shaped(params), *self._data) if self.has_loss else math.nan
        loss = as_numbers(returned, "The loss").ravel()
        if loss.size != 1:
            raise InputError(f"loss must return one number, not {loss.size:,}.")
        return float(loss[0])


def _of_params(function: Callable[..., Any]) -> Callable[[Floats], Any]:
    """Without data, a function may take the parameters alone, or get None for X and y."""
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return lambda params: function(params, None, None)
    except ValueError:  # A built-in function with no signature.
        pass
    return function


@dataclass(frozen=True, eq=False, repr=False)
class GradientCheck:
    """The result of `check_gradient`. It prints as its message, and is true if it is `ok`.

    Attributes:
        ok: Whether every entry agrees.
        message: The verdict, with the wrong entries and what they suggest.
        wrong: Marks the entries that do not agree, in the shape of the parameters.
        gradient: What your function returned.
        numeric: What finite differences of the loss give.
    """

    ok: bool
    message: str
    wrong: Numbers
    gradient: Floats
    numeric: Floats

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.message


def check_gradient(
    gradient: Callable[..., Any],
    loss: Callable[..., Any],
    params: Any,
    X: Any = None,
    y: Any = None,
) -> GradientCheck:
    """Compare a gradient of your own with `(loss(p + h) - loss(p - h)) / 2h`, entry by entry.

    Args:
        gradient: `gradient(params, X, y)`, as for `descend`.
        loss: `loss(params, X, y)`, of which it should be the gradient.
        params: Where to compare them. At an optimum both are zero, which shows little.
        X: The rows. Without `X` and `y`, the functions take the parameters alone.
        y: Their targets.

    Examples:
        >>> print(check_gradient(lambda w: -2 * w, lambda w: w @ w, [1.0, 3.0]))
        The gradient is wrong in 2 of 2 entries:
          params[0]: yours is -2, finite differences give 2
          params[1]: yours is -6, finite differences give 6
        The sign is flipped. The gradient points uphill, and descent subtracts it.
    """
    if loss is None:
        raise InputError("check_gradient needs the loss, to take finite differences of.")
    own = OwnFunctions(gradient, loss, params, X, y, "params")
    point = own.start.ravel()
    given = own.gradient(point)
    with np.errstate(all="ignore"):
        numeric, error = np.array([_derivative(own.loss, point, k) for k in range(len(point))]).T
    if not np.isfinite(error).all():
        raise InputError("The loss is a NaN or an infinity near params. Check at another point.")
    slack = 10 * error + _TOLERANCE * np.abs(numeric)
    wrong = np.abs(given - numeric) > slack
    if wrong.any():
        lines = _entries(own.start.shape, wrong, given, numeric)
        lines += _diagnosis(given[wrong], numeric[wrong], slack[wrong], own.rows)
    else:
        lines = ["The gradient agrees with finite differences of the loss."]
        if (np.abs(numeric) <= slack).all():
            lines.append("Both are zero here, which shows little. Check at another point too.")
    shaped = (values.reshape(own.start.shape) for values in (wrong, given, numeric))
    return GradientCheck(not wrong.any(), "\n".join(lines), *shaped)


def _derivative(loss: Callable[[Floats], float], point: Floats, entry: int) -> tuple[float, float]:
    """Return a central difference and its error, at the step where it changes least."""
    best, before = (math.nan, math.inf), math.nan
    for step in _STEPS * max(abs(point[entry]), 1.0):
        move = np.eye(1, len(point), entry)[0] * step
        above, below = loss(point + move), loss(point - move)
        slope, rounding = (above - below) / (2 * step), EPSILON * (abs(above) + abs(below)) / step
        if (error := abs(slope - before) + rounding) < best[1]:
            best = slope, error
        if best[1] <= max(rounding, 1e-2 * _TOLERANCE * abs(slope)):
            break
        before = slope
    return best


def _entries(shape: tuple[int, ...], wrong: Numbers, given: Floats, numeric: Floats) -> list[str]:
    places = np.flatnonzero(wrong)
    lines = [f"The gradient is wrong in {len(places):,} of {len(wrong):,} entries:"]
    for place in places[:_MOST_LISTED]:
        index = ", ".join(map(str, np.unravel_index(place, shape or (1,))))
        values = f"yours is {given[place]:.7g}, finite differences give {numeric[place]:.7g}"
        lines.append(f"  params[{index}]: {values}")
    more = len(places) - _MOST_LISTED
    return [*lines, f"  and {more:,} more"] if more > 0 else lines


def _diagnosis(given: Floats, numeric: Floats, slack: Floats, rows: int) -> list[str]:
    """Name the classic mistake, if the wrong entries show one."""
    factor = float(ratio(given @ numeric, numeric @ numeric))
    if len(given) > 1 and (np.abs(given[::-1] - numeric) <= slack).all():
        return ["They are in the reverse order."]
    if not factor or (np.abs(given / factor - numeric) > slack).any():
        return []
    lines, size = [], abs(factor)
    if factor < 0:
        lines.append("The sign is flipped. The gradient points uphill, and descent subtracts it.")
    causes = {
        2 / rows: "It may be a mean of squares where the loss is half their sum.",
        rows / 2: "It may be a sum over the rows, with no 2, where the loss is a mean of squares.",
        1 / rows: "It may be a mean over the rows where the loss is a sum.",
        rows: "It may be a sum over the rows where the loss is a mean.",
        0.5: "The derivative of a square has a 2, unless the loss is halved.",
        2: "If the loss is half a square, its derivative has no 2.",
    }
    if not math.isclose(size, 1, rel_tol=1e-4):
        cause = [text for x, text in causes.items() if math.isclose(size, x, rel_tol=1e-4)]
        if cause or len(given) > 1:  # Any one number is some multiple of another.
            lines.append(" ".join([f"It is off by a constant factor of {size:.5g}.", *cause[-1:]]))
    return lines
