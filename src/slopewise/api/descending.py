"""`descend`: the same rules, schedules and sampling, on a gradient that the caller wrote."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from slopewise.api.gradient_check import OwnFunctions
from slopewise.certify.bounds import Bound
from slopewise.core import progress
from slopewise.core.errors import ConvergenceWarning, InputError, warn
from slopewise.core.history import History, Snapshot
from slopewise.core.numeric import Floats, Integers, ratio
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
_ADVICE = "Lower the learning rate, or test the gradient with slopewise.check_gradient."
_NO_BOUND = Bound(np.full(1, np.nan), math.nan, certified=False)


@dataclass(frozen=True, eq=False)
class Descent:
    """The result of `descend`.

    Attributes:
        params: The last parameters, in the shape of `start`.
        history: The way there. `coef` holds the flattened parameters and `intercept` is zero.
            `gradient_norm` belongs to each step's batch, and `loss` is NaN without a `loss`.
        status: "budget", or "stopped" if a callback ended it.
        objective: For a descent with a loss and no data, that loss of the flattened parameters,
            from which the plots draw their contours.
    """

    params: Floats
    history: History
    status: str
    objective: Callable[[Floats], float] | None = None


@lists_options(DescendOptions, without=_REFUSED)
def descend(
    gradient: Callable[..., Any],
    start: Any,
    X: Any = None,
    y: Any = None,
    loss: Callable[..., Any] | None = None,
    **options: Unpack[DescendOptions],
) -> Descent:
    """Run gradient descent on a gradient of your own.

    Args:
        gradient: `gradient(params, X_batch, y_batch)` returns the mean gradient over the batch.
        start: The first parameters.
        X: The rows to draw batches from. Without `X` and `y`, the functions take the parameters
            alone.
        y: Their targets.
        loss: `loss(params, X, y)` returns the objective, which the history takes on all rows. If
            it ends higher than it began, a `ConvergenceWarning` says so.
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
        >>> descend(lambda w: 2 * (w - 3), [0], learning_rate=0.1).params.round(6)
        array([3.])
    """
    checked = _checked(options)
    own = OwnFunctions(gradient, loss, start, X, y)
    if checked.batch_size and not own.has_data:
        raise InputError("Batches need rows to be drawn from. Pass X and y, or use method='gd'.")
    task = _Task(own)
    batches = Batches(lambda generator: [(None, own.rows)], own.rows, checked)
    max_steps = budget(checked, _DEFAULT_EPOCHS, batches.per_epoch)
    schedule = Schedule(checked.schedule, checked.decay, batches.per_epoch, max_steps)
    iterates = task.iterates(batches, schedule, checked)
    solver = Solver(iterates, max_steps, batches.per_epoch, check=task.check)
    with progress.display(checked.progress), np.errstate(all="ignore"):
        last, status, history = run(solver, task, checked)
    history.gradient_norm[0] = task.early_sizes[0][1] if task.early_sizes else math.nan
    first, final = history.loss[[0, -1]]
    if final > first + 1e-9 * abs(first):
        warn(f"The loss rose from {first:.6g} to {final:.6g}. {_ADVICE}", ConvergenceWarning)
    objective = own.loss if own.has_loss and not own.has_data else None
    return Descent(own.shaped(last.point.params[0, :-1]), history, status, objective)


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
    """A descent on the caller's functions. An optimizer's last column, the intercept, is unused."""

    def __init__(self, own: OwnFunctions) -> None:
        self._own, self._began = own, time.perf_counter()
        self.early_sizes: list[Floats] = []
        self._first_loss, self._swings = math.nan, 0

    def iterates(self, batches: Batches[None], schedule: Schedule, options: Options) -> Iterates:
        size = self._own.start.size
        raw = Coordinates.of_units(np.zeros(size), np.ones(size), intercept=False)
        optimizer = Optimizer(np.append(self._own.start, 0)[None], raw, options)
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
        return np.append(self._own.gradient(position[0, :-1], rows, f" at step {step:,}"), 0.0)[
            None
        ]

    def _point(self, params: Floats, gradient: Floats) -> Evaluation:
        loss = np.array([self._own.loss(params[0, :-1])])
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
            raise Diverged(f"Each step overshoots more than the last. {_ADVICE}")
        elif self._own.has_loss:
            is_far_off = not iterate.point.loss[0] <= FAR_OFF * self._first_loss
            has_diverged = is_far_off and growth > _CONFIRMED_GROWTH
        else:
            has_diverged = growth > _UNCONFIRMED_GROWTH
        if has_diverged:
            raise Diverged(f"The parameters grew {growth:.0e} times. {_ADVICE}")


def _sizes(params: Floats, gradient: Floats) -> Floats:
    return np.array([np.linalg.norm(params), np.linalg.norm(gradient)])
