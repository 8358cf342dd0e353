"""Preconditioned conjugate gradients, for the squared loss."""

from __future__ import annotations

from collections.abc import Callable

from slopewise.certify.bounds import Certificate
from slopewise.core.numeric import Floats, ratio, row_dots
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate, Iterates


def conjugate_gradients(
    problem: Problem, solve: Callable[[Floats], Floats], certify: Certificate, point: Evaluation
) -> Iterates:
    """Minimise exactly along directions that never undo each other. Each step is one pass."""
    yield Iterate(point, certify(point), steps=0)
    downhill = -solve(point.gradient)
    direction = downhill
    while True:
        product = problem.hessian_product(direction)
        curvature = row_dots(direction, product + problem.penalty.l2 * direction)
        length = ratio(-row_dots(point.gradient, direction), 2 * curvature)[:, None]
        if not length.any():
            return
        step, before = length * direction, point
        point = problem.extrapolate(
            before, problem.move(before.params, step), step, length * product
        )
        yield Iterate(point, certify(point), float(length.mean()))

        # Polak and Ribiere's form recovers when a fresh measurement has replaced the gradient.
        progress = row_dots(downhill, -before.gradient)
        downhill = -solve(point.gradient)
        keep = ratio(row_dots(downhill, before.gradient - point.gradient), progress)
        direction = downhill + keep.clip(min=0)[:, None] * direction
