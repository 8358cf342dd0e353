"""Gradient descent: any update rule, under any schedule, on batches of any size."""

from __future__ import annotations

from slopewise.certify.bounds import Certificate
from slopewise.core import progress
from slopewise.problem.problem import Evaluation
from slopewise.solvers.classic.learning_rates import LearningRate
from slopewise.solvers.classic.steppers import Stepper
from slopewise.solvers.loop import Iterate, Iterates

# Steps are taken in runs of about this much work, so that Ctrl-C is heard between them.
_WORK_PER_RUN = 2**24
_MAX_STEPS_PER_RUN = 2**17


def descent(
    stepper: Stepper,
    learning_rate: LearningRate,
    certify: Certificate,
    point: Evaluation,
    max_steps: int,
    reduces_variance: bool = False,
) -> Iterates:
    """Step until the outer loop next wants to look, and evaluate the result on all the rows."""
    problem, optimizer, batches = stepper.problem, stepper.optimizer, stepper.batches
    run = min(int(_WORK_PER_RUN / (stepper.work + 1)) + 1, _MAX_STEPS_PER_RUN)
    stop = yield Iterate(point, certify(point), learning_rate.rates(0, 1)[0], steps=0)
    done = 0
    while True:
        if reduces_variance and done % batches.per_epoch == 0:
            stepper.anchor_at(point)
        for first in range(done, stop, run):
            if first > done:
                progress.report(f"Step {first:,}", first % batches.per_epoch / batches.per_epoch)
            steps = min(run, stop - first)
            rows = batches.rows_in(first, steps)
            rates = learning_rate.rates(first, steps, last_share=rows / batches.size - (steps - 1))
            stepper.advance(rates, rows, point)
        ends_epoch = stop % batches.per_epoch == 0
        problem.source.passes += ends_epoch and not batches.is_whole
        point = problem.evaluate(optimizer.result())
        bound = certify(point)
        if (ends_epoch or stop == max_steps) and (retreat := learning_rate.review(point, bound)):
            point, bound = retreat
            optimizer.restart(point.params)
        steps, done = stop - done, stop
        stop = yield Iterate(point, bound, rates[-1], steps)
