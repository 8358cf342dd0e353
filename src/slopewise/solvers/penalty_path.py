"""Solve one problem at many strengths of penalty, each from where the last one ended."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slopewise.certify.lasso_gap import stack_gaps
from slopewise.core import progress
from slopewise.core.numeric import Floats, ratio
from slopewise.objective.penalties import Penalty, unblocked
from slopewise.options import Options
from slopewise.options.methods import SMOOTH_LOSSES
from slopewise.problem.problem import Evaluation, Problem
from slopewise.problem.stack import Stack, pairs
from slopewise.solvers.automatic import AUTOMATIC_STEPS, plan_for
from slopewise.solvers.choice import choose_solver
from slopewise.solvers.lasso import Lasso
from slopewise.solvers.lasso_path import LassoPath
from slopewise.solvers.loop import Iterate, Observer, Solver, budget, run
from slopewise.solvers.plan import Task
from slopewise.solvers.ridge_path import PrincipalComponents
from slopewise.solvers.robust.huber_delta import with_default_delta

# A column matters if it explains this share of what the best one does. Then the grid reaches
# below the strength that holds it back, however small its units.
_MATTERS = 0.01
_MAX_DECADES = 40
_MAX_DOUBLINGS = 10
# The most coefficients that are solved for and proved together.
_STACKED = 2**21


class Grid(NamedTuple):
    """Strengths that fall from `top` by equal factors. A path has the first `length` of them."""

    top: float
    per_decade: int
    length: int

    def alphas(self, start: int, stop: int) -> Floats:
        return self.top * 10 ** (-np.arange(start, stop) / self.per_decade)


class Fits(NamedTuple):
    """The fits at some strengths.

    Attributes:
        params: For each strength, a row for each target.
        gaps: For each strength, the worst gap among the targets.
        open_gaps: The same, less the targets that are as exact as rounding allows.
    """

    params: Floats
    gaps: Floats
    open_gaps: Floats


def automatically(options: Options, **stopping: float) -> Options:
    """Return options that have a `PathSolver` solve the same loss by the automatic method."""
    return Options({"loss": options.loss, "delta": options.delta, **stopping})


def plan_grid(problem: Problem, options: Options, per_target: bool = False) -> Grid:
    """Span the strengths from one that leaves nothing of the fit to one that hardly touches it.

    `per_target` does so for every target, and not only for those in the largest units.
    """
    penalty, scale = problem.with_alpha(1).penalty, problem.scale[:-1]
    flat = _best_constant(problem, options)
    slopes = np.abs(unblocked(flat.params, flat.data_gradient, penalty.limits)[:, :-1]) * (
        scale > 0
    )
    slopes = slopes if per_target else slopes.max(axis=0, keepdims=True)
    gains = ratio(slopes, scale) ** 2 * (penalty.units[:-1] > 0)
    matters = (gains > 0) & (gains >= _MATTERS * gains.max(axis=1, keepdims=True))
    if not matters.any():
        return Grid(1.0, 1, 1)
    is_cheap = problem.is_squared and problem.has_moments
    if problem.penalty.l1_ratio:
        entries = ratio(slopes, penalty.l1[:-1])
        top = _zeroing_strength(problem, entries.max(), options)
        firsts = entries.max(axis=1)
        bottom = min(firsts[firsts > 0].min() / 1e3, entries[matters].min() / 10)
        per_decade = 33 if is_cheap else 11 if problem.is_squared else 8
    else:
        curvatures = ratio(scale**2, penalty.l2[:-1])
        if options.loss not in SMOOTH_LOSSES:
            curvatures /= flat.data_loss.max() or 1  # These losses curve over a residual's length.
        top, bottom = 1e3 * curvatures.max(), 1e-6 * curvatures[matters.any(axis=0)].min()
        per_decade = 6 if is_cheap else 4
    decades = min(math.log10(top / bottom), _MAX_DECADES)
    return Grid(float(top), per_decade, round(decades * per_decade) + 1)


def _best_constant(problem: Problem, options: Options) -> Evaluation:
    """Evaluate the fit that an endless penalty leaves: the intercept, and what is unpenalised."""
    if problem.is_squared and not problem.spares_features:
        return problem.evaluate(problem.feasible(problem.constant_model()))
    # No loss is steeper than this, so no coefficient can overcome this much L1 penalty.
    squares = problem.target_variance + (0 if problem.fit_intercept else problem.target_mean**2)
    steepest = 4 * math.sqrt(squares.max() or 1) if options.loss in SMOOTH_LOSSES else 2.0
    units = np.where(problem.scale > 0, problem.scale, 1) * (problem.penalty.units > 0)
    stiff = problem.with_penalty(Penalty(steepest, 1.0, units, limits=problem.penalty.limits))
    return PathSolver(stiff, stiff.constant_model(), automatically(options)).solve(steepest).point


def _zeroing_strength(problem: Problem, estimate: float, options: Options) -> float:
    """Raise the estimate until it zeroes everything: a loss with a kink has no single slope."""
    if problem.is_squared:
        return estimate
    alphas = (1.001 * estimate * 2.0 ** np.arange(_MAX_DOUBLINGS)).tolist()
    solver = PathSolver(problem, problem.constant_model(), automatically(options))
    penalised = problem.penalty.units > 0
    least = problem.penalty.project(0.0 * penalised)[penalised]
    zeroing = (a for a in alphas if (solver.solve(a).point.params[:, penalised] == least).all())
    return next(zeroing, alphas[0])


class PathSolver:
    """Solves a problem at one strength after another, keeping what they can share.

    For the squared loss, many strengths are solved and proved together. Any whose proof falls
    short is finished as a single fit would be.

    Args:
        problem: The problem, at any strength.
        start: Where the first fit begins.
        options: The method, and when it stops.
        is_only_scored: Whether an exact solution on the moments may go without its proof.
    """

    def __init__(
        self, problem: Problem, start: Floats, options: Options, is_only_scored: bool = False
    ) -> None:
        self._problem, self._start, self._options = problem, problem.feasible(start), options
        self._is_plain = problem.is_squared and options.method == "auto"
        self._is_trusted = is_only_scored and problem.has_moments
        is_ridge = self._is_plain and not problem.penalty.l1_ratio
        self._spectrum = PrincipalComponents.of(problem) if is_ridge else None
        self._lasso, self._lasso_path = Lasso(), None
        is_followed = not is_ridge or (problem.is_bounded and problem.has_moments)
        if self._is_plain and is_followed and options.tol and options.max_epochs is None:
            self._lasso_path = LassoPath(problem, options.tol)

    def follow(self, alphas: Floats) -> Iterator[Fits]:
        """Yield the fits at these falling strengths, some at a time."""
        done, most = 0, max(_STACKED // self._start.size, 8 // len(self._start), 1)
        while done < len(alphas):
            progress.report(f"Alpha {alphas[done]:.3g}")
            ahead = alphas[done : done + most]
            fits = self._together(ahead[ahead > 0]) if ahead[0] > 0 else None
            if fits is None:
                fits = Fits(self._start[None].copy(), np.full(1, np.inf), np.full(1, np.inf))
            for place in np.flatnonzero(~(fits.gaps <= (self._options.tol or 0))):
                self._start = fits.params[place].copy()
                point, bound = self.solve(ahead[place])[:2]
                fits.params[place], fits.gaps[place] = point.params, bound.gap
                fits.open_gaps[place] = bound.open_gap
            self._start = fits.params[-1]
            done += len(fits.gaps)
            yield fits

    def _together(self, alphas: Floats) -> Fits | None:
        """Return the fits at the first few of these strengths, if they can share their work."""
        problem, count = self._problem, len(self._start)
        strengths, targets = pairs(alphas, count)
        if self._spectrum is not None:
            params = problem.with_best_intercept(self._spectrum.coef(strengths, targets), targets)
            if self._is_trusted:
                return Fits(params.reshape(len(alphas), count, -1), 0 * alphas, 0 * alphas)
            stack = Stack.of(problem, targets, params)
        elif self._lasso_path and (found := self._lasso_path.advance(self._start, alphas)):
            stack = found
        else:
            return None
        gaps = stack_gaps(problem, stack, strengths[: len(stack.targets)])
        gaps = gaps.reshape(-1, count).max(axis=1)
        return Fits(stack.params.reshape(len(gaps), count, -1), gaps, gaps.copy())

    def solve(self, alpha: float) -> Iterate:
        """Return the last iterate of a single fit at this strength."""
        problem = self._problem = self._problem.with_alpha(float(alpha))
        options = self._options
        if options.finds_delta:
            problem = with_default_delta(problem)
        task = Task.of(options)._replace(is_penalised=alpha > 0, has_l1=problem.has_l1)
        plan = plan_for(problem, task)
        if self._is_plain and problem.has_kinks:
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
