"""`descend`: the same rules, schedules and sampling, on a gradient that the caller wrote."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from slopewise.certify.bounds import Bound
from slopewise.core import progress
from slopewise.core.errors import InputError
from slopewise.core.history import History, Snapshot
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.io.arrays import as_numbers
from slopewise.io.input_kinds import is_sparse
from slopewise.objective.rules import RULES
from slopewise.objective.schedules import Schedule
from slopewise.options import Options, split_options
from slopewise.options.signatures import DescendOptions, lists_options
from slopewise.problem.problem import Evaluation
from slopewise.solvers.classic.batches import Batches
from slopewise.solvers.classic.coordinates import Coordinates
from slopewise.solvers.classic.divergence import FAR_OFF, HOPELESS
from slopewise.solvers.classic.optimizer import Optimizer
from slopewise.solvers.loop import Diverged, Iterate, Iterates, Solver, budget, run

Gradient = Callable[[Floats, Any, Any], Any]

_METHODS = ("gd", "minibatch", "sgd", *RULES)
_REFUSED = ("precondition", "tol", "n_threads")
_OPTIONS = DescendOptions.__annotations__.keys() - _REFUSED
_DEFAULT_EPOCHS = 100
# Growth is measured from the largest of this many batches, since one can be small by chance.
_EARLY_BATCHES = 5
# The growth by the end that shows a divergence, with a loss that confirms it and without.
_CONFIRMED_GROWTH, _UNCONFIRMED_GROWTH = 3.0, 1e3
# Plain steps on all rows have diverged once this many in a row each reverse a growing gradient.
_SWINGS = 3
_NO_BOUND = Bound(np.full(1, np.nan), math.nan, certified=False)


@dataclass(frozen=True, eq=False)
class Descent:
    """The result of `descend`.

    Attributes:
        params: The last parameters, in the shape of `start`.
        history: The way there. `coef` holds the flattened parameters and `intercept` is zero.
            `gradient_norm` belongs to each step's batch, and `loss` is NaN without a `loss`.
        status: "budget", or "stopped" if a callback ended it.
    """

    params: Floats
    history: History
    status: str


@lists_options(DescendOptions, without=_REFUSED)
def descend(
    gradient: Gradient,
    start: Any,
    X: Any,
    y: Any,
    loss: Gradient | None = None,
    **options: Unpack[DescendOptions],
) -> Descent:
    """Run gradient descent on a gradient of your own.

    Args:
        gradient: `gradient(params, X_batch, y_batch)` returns the mean gradient over the batch.
        start: The first parameters.
        X: The rows to draw batches from.
        y: Their targets.
        loss: `loss(params, X, y)` returns the objective, which the history takes on all rows.
        **options: `learning_rate`, which is required, and any of `method`, `batch_size`, `beta1`,
            `beta2`, `schedule`, `decay`, `sampling`, `average`, `max_epochs` (by default 100),
            `max_steps`, `record`, `callback`, `progress` and `random_state`, as in `fit`.

    Raises:
        InputError: An option cannot be used, or a gradient has the wrong shape or holds a NaN.
        DivergenceError: The learning rate was too large.

    Examples:
        >>> def gradient(w, x, y):
        ...     return 2 * np.mean((w * x - y) * x)
        >>> descend(gradient, [0], [1, 2, 3], [2, 4, 6], learning_rate=0.1).params.round(6)
        array([2.])
    """
    checked = _checked(options)
    task = _Task(gradient, loss, start, X, y)
    batches = Batches(lambda generator: [(None, task.rows)], task.rows, checked)
    max_steps = budget(checked, _DEFAULT_EPOCHS, batches.per_epoch)
    schedule = Schedule(checked.schedule, checked.decay, batches.per_epoch, max_steps)
    iterates = task.iterates(batches, schedule, checked)
    solver = Solver(iterates, max_steps, batches.per_epoch, check=task.check)
    with progress.display(checked.progress), np.errstate(all="ignore"):
        last, status, history = run(solver, task, checked)
    history.gradient_norm[0] = task.early_sizes[0][1] if task.early_sizes else math.nan
    return Descent(task.shaped(last.point.params), history, status)


def _checked(given: Mapping[str, Any]) -> Options:
    table, options = split_options(given)
    for name in {*options.given, *table} - _OPTIONS - ({"tol"} if options.tol is None else set()):
        raise InputError(f"descend takes no {name}: it knows nothing of what your gradient means.")
    if not options.has_numeric_rate:
        raise InputError(
            "descend needs a numeric learning_rate, such as learning_rate=0.01. It cannot derive "
            "one from a gradient of your own."
        )
    if options.method not in _METHODS:
        raise InputError(f"descend takes one of these methods: {', '.join(map(repr, _METHODS))}.")
    options.tol = None
    return options


class _Task:
    """The caller's functions and data, with what is needed to watch a descent on them."""

    def __init__(
        self, gradient: Gradient, loss: Gradient | None, start: Any, X: Any, y: Any
    ) -> None:
        if not callable(gradient) or not (loss is None or callable(loss)):
            raise InputError("gradient and loss must be functions of (params, X, y).")
        self._gradient, self._loss, self._began = gradient, loss, time.perf_counter()
        self._start = as_numbers(start, "start").astype(np.float64)
        if not (self._start.size and np.isfinite(self._start).all()):
            raise InputError("start must hold one or more finite numbers.")
        self._X, self._y = X.tocsr() if is_sparse(X) else as_numbers(X, "X"), as_numbers(y, "y")
        self.rows = self._X.shape[0] if self._X.ndim else 0
        if not self.rows or self._y.shape[:1] != (self.rows,):
            raise InputError(
                f"X and y must have the same number of rows, and at least one, but their shapes "
                f"are {self._X.shape} and {self._y.shape}."
            )
        self.early_sizes: list[Floats] = []
        self._first_loss, self._swings = math.nan, 0

    def shaped(self, params: Floats) -> Floats:
        """An optimizer's last column is an intercept, which is not in use here."""
        return params[0, :-1].reshape(self._start.shape).copy()

    def iterates(self, batches: Batches[None], schedule: Schedule, options: Options) -> Iterates:
        size = self._start.size
        raw = Coordinates.of_units(np.zeros(size), np.ones(size), intercept=False)
        optimizer = Optimizer(np.append(self._start, 0)[None], raw, options)
        point = self._point(optimizer.position, np.zeros((1, size + 1)))
        self._first_loss = abs(point.loss[0])
        stop = yield Iterate(point, _NO_BOUND, float(options.learning_rate), steps=0)
        gradient, is_plain = point.gradient, batches.is_whole and options.method not in RULES
        while True:
            done = optimizer.age
            for step in range(done, stop):
                rows: slice | Integers = slice(None)
                if not batches.is_whole:
                    ((_, rows),) = batches.draw(batches.rows_in(step, 1))
                before, gradient = (
                    gradient,
                    self._batch_gradient(optimizer.position, rows, step + 1),
                )
                swung = is_plain and np.vdot(gradient, before) < -np.vdot(before, before)
                self._swings = self._swings + 1 if swung else 0
                rate = options.learning_rate * schedule.factor(step)
                optimizer.step(gradient, rate)
                if step < (1 if batches.is_whole else _EARLY_BATCHES):
                    self.early_sizes.append(_sizes(optimizer.position, gradient))
                elif self._growth(optimizer.position, gradient) > HOPELESS:
                    break
            point = self._point(optimizer.result(), gradient)
            stop = yield Iterate(point, _NO_BOUND, rate, optimizer.age - done)

    def _batch_gradient(self, position: Floats, rows: slice | Integers, step: int) -> Floats:
        returned = self._gradient(self.shaped(position), self._X[rows], self._y[rows])
        gradient = as_numbers(returned, f"The gradient at step {step:,}")
        if gradient.shape != self._start.shape and not gradient.size == self._start.size == 1:
            raise InputError(
                f"The gradient at step {step:,} has shape {gradient.shape}, but the parameters "
                f"have shape {self._start.shape}."
            )
        if not np.isfinite(gradient).all():
            raise InputError(
                f"The gradient at step {step:,} holds a NaN or an infinity. Check the data and "
                "the gradient function, or lower the learning rate."
            )
        return np.append(gradient, 0.0)[None]

    def _point(self, params: Floats, gradient: Floats) -> Evaluation:
        returned = self._loss(self.shaped(params), self._X, self._y) if self._loss else math.nan
        loss = as_numbers(returned, "The loss").astype(np.float64).ravel()
        if loss.size != 1:
            raise InputError(f"loss must return one number, not {loss.size:,}.")
        return Evaluation(params, loss, gradient, loss, loss, gradient)

    def snapshot(self, iterate: Iterate, step: int, epoch: float) -> Snapshot:
        point, seconds = iterate.point, time.perf_counter() - self._began
        length = float(np.linalg.norm(point.gradient))
        where = point.loss[0], point.params[0, :-1], 0.0
        return Snapshot(
            step, epoch, *where, iterate.rate, length, seconds, math.nan, epoch, math.nan
        )

    def _growth(self, params: Floats, gradient: Floats) -> float:
        """Return how many times both the parameters and the gradient have grown since the start."""
        early = np.max([np.zeros(2), *self.early_sizes], axis=0)
        return float(ratio(_sizes(params, gradient), early).min())

    def check(self, iterate: Iterate, is_last: bool) -> None:
        gradient = iterate.point.gradient
        growth = self._growth(iterate.point.params, gradient)
        if not is_last:
            has_diverged = growth > HOPELESS
        elif self._swings >= _SWINGS and np.linalg.norm(gradient) > self.early_sizes[0][1]:
            raise Diverged("Each step overshoots more than the last. Lower the learning rate.")
        elif self._loss:
            is_far_off = not iterate.point.loss[0] <= FAR_OFF * self._first_loss
            has_diverged = is_far_off and growth > _CONFIRMED_GROWTH
        else:
            has_diverged = growth > _UNCONFIRMED_GROWTH
        if has_diverged:
            raise Diverged(f"The parameters grew {growth:.0e} times. Lower the learning rate.")


def _sizes(params: Floats, gradient: Floats) -> Floats:
    return np.array([np.linalg.norm(params), np.linalg.norm(gradient)])
