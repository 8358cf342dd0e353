"""Solve one problem at many strengths of penalty, each from where the last one ended."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from slopewise.certify.bounds import ridge_bound
from slopewise.core.numeric import Floats, ratio
from slopewise.objective.penalties import Penalty
from slopewise.options import Options
from slopewise.options.methods import SMOOTH_LOSSES
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.automatic import AUTOMATIC_STEPS, plan_for
from slopewise.solvers.choice import choose_solver
from slopewise.solvers.lasso import Lasso
from slopewise.solvers.loop import Iterate, Observer, Solver, budget, is_converged, run
from slopewise.solvers.plan import Task
from slopewise.solvers.proximal import with_best_intercept
from slopewise.solvers.ridge_path import ridge_solutions
from slopewise.solvers.robust.huber_delta import with_default_delta

# A column matters if it explains this share of what the best one does. Then the grid reaches
# below the strength that holds it back, however small its units.
_MATTERS = 0.01
_MAX_DECADES = 40
_MAX_DOUBLINGS = 10


class Grid(NamedTuple):
    """Strengths that fall from `top` by equal factors. A path has the first `length` of them."""

    top: float
    per_decade: int
    length: int

    def alphas(self, start: int, stop: int) -> Floats:
        return self.top * 10 ** (-np.arange(start, stop) / self.per_decade)


def automatically(options: Options, **stopping: float) -> Options:
    """Return options that have a `PathSolver` solve the same loss by the automatic method."""
    return Options({"loss": options.loss, "delta": options.delta, **stopping})


def plan_grid(problem: Problem, options: Options) -> Grid:
    """Span the strengths from one that leaves nothing of the fit to one that hardly touches it."""
    penalty, scale = problem.with_alpha(1).penalty, problem.scale[:-1]
    flat = _best_constant(problem, options)
    slopes = np.abs(flat.data_gradient[:, :-1]).max(axis=0) * (scale > 0)
    gains = ratio(slopes, scale) ** 2
    matters = (gains > 0) & (gains >= _MATTERS * gains.max())
    if not matters.any():
        return Grid(1.0, 1, 1)
    is_cheap = problem.is_squared and problem.has_moments
    if problem.penalty.l1_ratio:
        entries = slopes / penalty.l1[:-1]
        top = _zeroing_strength(problem, entries.max(), options)
        bottom = min(entries.max() / 1e3, entries[matters].min() / 10)
        per_decade = 33 if is_cheap else 11 if problem.is_squared else 8
    else:
        curvatures = scale**2 / penalty.l2[:-1]
        if options.loss not in SMOOTH_LOSSES:
            curvatures /= flat.data_loss.max() or 1  # These losses curve over a residual's length.
        top, bottom = 1e3 * curvatures.max(), 1e-6 * curvatures[matters].min()
        per_decade = 6 if is_cheap else 4
    decades = min(math.log10(top / bottom), _MAX_DECADES)
    return Grid(float(top), per_decade, round(decades * per_decade) + 1)


def _best_constant(problem: Problem, options: Options) -> Evaluation:
    """Evaluate zero coefficients, with the intercept that suits the loss."""
    if problem.is_squared:
        return problem.evaluate(problem.constant_model())
    # No loss is steeper than this, so no coefficient can overcome this much L1 penalty.
    squares = problem.target_variance + (0 if problem.fit_intercept else problem.target_mean**2)
    steepest = 4 * math.sqrt(squares.max() or 1) if options.loss in SMOOTH_LOSSES else 2.0
    deviations = np.append(np.where(problem.variance > 0, np.sqrt(problem.variance), 1), 0)
    stiff = problem.with_penalty(Penalty(steepest, 1.0, deviations * (problem.penalty.units > 0)))
    return PathSolver(stiff, stiff.constant_model(), automatically(options)).solve(steepest).point


def _zeroing_strength(problem: Problem, estimate: float, options: Options) -> float:
    """Raise the estimate until it zeroes everything: a loss with a kink has no single slope."""
    if problem.is_squared:
        return estimate
    alphas = (1.001 * estimate * 2.0 ** np.arange(_MAX_DOUBLINGS)).tolist()
    solver = PathSolver(problem, problem.constant_model(), automatically(options))
    return next((a for a in alphas if not solver.solve(a).point.params[:, :-1].any()), alphas[0])


class PathSolver:
    """Solves a problem at one strength after another, keeping what they can share."""

    def __init__(self, problem: Problem, start: Floats, options: Options) -> None:
        self._problem, self._start, self._options = problem, start, options
        self._is_plain = problem.is_squared and options.method == "auto"
        self._ridge = (
            ridge_solutions(problem) if self._is_plain and not problem.penalty.l1_ratio else None
        )
        self._lasso = Lasso()

    def solve(self, alpha: float) -> Iterate:
        """Return the last iterate of the fit at this strength."""
        problem = self._problem = self._problem.with_alpha(float(alpha))
        options = self._options
        if options.finds_delta:
            problem = with_default_delta(problem)
        if self._ridge and alpha:
            point = problem.evaluate(with_best_intercept(problem, self._ridge(alpha)))
            last = Iterate(point, ridge_bound(problem)(point))
            if is_converged(last.bound, options.tol):
                return last
        task = Task.of(options)._replace(is_penalised=alpha > 0, has_l1=problem.has_l1)
        plan = plan_for(problem, task)
        if self._is_plain and problem.has_l1:
            point = problem.evaluate(self._start)
            iterates = self._lasso.iterates(problem, plan, point, must_step=True)
            solver = Solver(iterates, budget(options, AUTOMATIC_STEPS))
        else:
            solver = choose_solver(problem, plan, self._start, options)
        last = run(solver, Observer(problem, 0.0), options).last
        self._start = last.point.params
        if self._is_plain and last.factor and last.factor.moments:  # The next fit can use them.
            self._problem = self._problem.with_moments(last.factor.moments)
        return last
