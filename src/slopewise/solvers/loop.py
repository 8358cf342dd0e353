"""The one outer loop: advance, certify, record, and decide whether to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from slopewise.certify.bounds import Bound
from slopewise.core import progress
from slopewise.core.errors import DivergenceError
from slopewise.core.history import History, Recorder, Snapshot
from slopewise.core.numeric import Floats
from slopewise.options import Options
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.plan import Stage

# With this patience the validation loss is only recorded: the fit neither stops nor goes back.
ENDLESS_PATIENCE = 2**62


class Iterate(NamedTuple):
    """Where a method has got to.

    Attributes:
        point: The parameters, with the objective there.
        bound: How far that is from the optimum.
        rate: The learning rate that led here.
        steps: The number of updates since the last iterate. The first has none.
        factor: The preconditioner in use, if any.
        stage: The stage of the plan that led here, by default the first.
        loose_tol: A looser gap that will do, unless the user has set `tol`.
    """

    point: Evaluation
    bound: Bound
    rate: float = 1.0
    steps: int = 1
    factor: GramFactor | None = None
    stage: Stage | None = None
    loose_tol: float = 0.0


# A method yields its start and then its iterates, until it can get no further. It is sent the
# step at which the loop next wants to look, and may yield sooner but not later.
Iterates: TypeAlias = Generator[Iterate, int, None]


class Solver(NamedTuple):
    """A method, ready to run.

    Attributes:
        iterates: Its progress.
        max_steps: Its budget.
        steps_per_epoch: The updates that it makes in going once through the rows.
        factor: A factor that knows the collinear columns, if the iterates bring none.
        check: Given an iterate and whether it is the last, raises `Diverged` if need be.
    """

    iterates: Iterates
    max_steps: int
    steps_per_epoch: int = 1
    factor: GramFactor | None = None
    check: Callable[[Iterate, bool], None] | None = None


class Diverged(Exception):
    """A method's way to say that it blew up. The loop adds the history and tells the user."""

    def __init__(self, advice: str, max_learning_rate: float | None = None) -> None:
        self.advice, self.max_learning_rate = advice, max_learning_rate


class Solution(NamedTuple):
    """The end of a run. `status` is "converged", "budget" or "stopped"."""

    last: Iterate
    status: str
    history: History


def budget(options: Options, default_epochs: int, steps_per_epoch: int = 1) -> int:
    """Return the number of updates allowed. The default holds only if the user set no limit."""
    epochs = options.max_epochs if options.has_budget else default_epochs
    limits = [options.max_steps, None if epochs is None else epochs * steps_per_epoch]
    return min(limit for limit in limits if limit is not None)


def is_converged(bound: Bound, tol: float | None) -> bool:
    return tol is not None and bound.open_gap <= tol


class Watcher(Protocol):
    """Anything that turns iterates into rows of the history."""

    def snapshot(self, iterate: Iterate, step: int, epoch: float) -> Snapshot: ...


@dataclass
class Observer:
    """The watcher of a problem.

    Attributes:
        began: The `time.perf_counter()` at which the fit began.
        validation_loss: Gives the mean loss of some parameters on held-out rows.
    """

    problem: Problem
    began: float
    validation_loss: Callable[[Floats], float] | None = None

    def snapshot(self, iterate: Iterate, step: int, epoch: float) -> Snapshot:
        params, loss = iterate.point.params, iterate.point.loss
        slope = self.problem.least_subgradient(iterate.point)
        row = params[0] if len(params) == 1 else params
        return Snapshot(
            step,
            epoch,
            float(loss[0] if len(loss) == 1 else loss.mean()),
            row[..., :-1],
            row[..., -1][()],
            iterate.rate,
            math.sqrt(np.vdot(slope, slope)),
            time.perf_counter() - self.began,
            iterate.bound.gap,
            float(self.problem.source.passes),
            self.validation_loss(params) if self.validation_loss else math.nan,
        )


def run(solver: Solver, observer: Watcher, options: Options) -> Solution:
    """Drive a method until it converges, spends its budget or is stopped.

    However it ends, a descent with a validation loss goes back to its best epoch. The history
    keeps the epochs after it.
    """
    iterates, max_steps, per_epoch = solver.iterates, solver.max_steps, solver.steps_per_epoch
    per_tick = 1 if options.record == "step" else per_epoch
    iterate, step, status = next(iterates), 0, None
    recorder = Recorder(iterate.point.params.size)
    snapshot = observer.snapshot(iterate, 0, 0.0)
    best = iterate, snapshot
    while True:
        tick, within_tick = divmod(step, per_tick)
        if not within_tick and recorder.wants(tick):
            recorder.add(tick, snapshot)
        is_row = not within_tick or step == max_steps
        if options.callback and step and is_row and _asks_to_stop(options.callback, snapshot):
            status = "stopped"
        if options.patience and (step % per_epoch == 0 or step == max_steps):
            if snapshot.validation_loss < best[1].validation_loss:
                best = iterate, snapshot
            elif snapshot.epoch - best[1].epoch >= options.patience:
                status = "stopped"
        if _will_do(iterate, options):
            status = "converged"
        if status or step >= max_steps:
            break
        share_done = step / max_steps if options.tol is None else None
        progress.report(f"Step {step:,}, gap {snapshot.gap:.1e}", share_done)
        next_tick = tick + 1 if options.callback else recorder.next_tick(tick)
        next_epoch = step // per_epoch + 1
        try:
            iterate = iterates.send(min(next_tick * per_tick, next_epoch * per_epoch, max_steps))
        except StopIteration:
            if options.tol is not None or not options.has_budget:
                break
            iterate = iterate._replace(rate=0.0, steps=1)  # It spends an exact budget in place.
        step += iterate.steps
        snapshot, before = observer.snapshot(iterate, step, step / per_epoch), snapshot
        if solver.check:
            shown = snapshot if math.isfinite(snapshot.gradient_norm) else before
            _check(solver.check, iterate, snapshot, recorder, shown, is_last=False)
    if solver.check and status != "converged":
        _check(solver.check, iterate, snapshot, recorder, snapshot, is_last=True)
    kept = snapshot
    goes_back = options.patience and options.patience < ENDLESS_PATIENCE
    if goes_back and not snapshot.validation_loss <= best[1].validation_loss:
        iterate, kept = best
        status = "converged" if _will_do(iterate, options) else "stopped"
    if solver.factor:
        iterate = iterate._replace(factor=solver.factor)
    return Solution(iterate, status or "budget", recorder.finish(snapshot, kept))


def _will_do(iterate: Iterate, options: Options) -> bool:
    is_near_enough = "tol" not in options.given and iterate.bound.open_gap < iterate.loose_tol
    return is_near_enough or is_converged(iterate.bound, options.tol)


def _asks_to_stop(callback: Callable[[Snapshot], object], row: Snapshot) -> bool:
    """Only True stops a fit, not whatever a line that plots or logs happens to return."""
    answer = callback(deepcopy(row))  # The row's arrays are the model's own.
    return answer is True or answer is np.True_


def _check(
    check: Callable[[Iterate, bool], None],
    iterate: Iterate,
    reached: Snapshot,
    recorder: Recorder,
    shown: Snapshot,
    is_last: bool,
) -> None:
    """Tell the user of a divergence, with the history up to `shown`."""
    try:
        check(iterate, is_last)
    except Diverged as blow_up:
        raise DivergenceError(
            f"The descent had diverged by step {reached.step:,}. {blow_up.advice}",
            recorder.finish(shown),
            blow_up.max_learning_rate,
            reached,
        ) from None
