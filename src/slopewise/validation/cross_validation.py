"""`alpha="cv"`: choose the strength of the penalty by the loss on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from slopewise.core import progress
from slopewise.core.errors import ConvergenceWarning, InputError, warn
from slopewise.core.numeric import Floats
from slopewise.design.base import ArrayDesign
from slopewise.inputs.dataset import Dataset
from slopewise.io.labels import is_fold_numbers
from slopewise.model.penalty_paths import ValidationCurve
from slopewise.objective.losses import NAMED_LOSSES, Quantile
from slopewise.options import Options
from slopewise.problem.problem import Problem
from slopewise.solvers.constant_columns import out_of_intercept, with_intercept
from slopewise.solvers.penalty_path import (
    Grid,
    PathSolver,
    automatically,
    plan_grid,
)
from slopewise.solvers.posing import first_pass, pose
from slopewise.solvers.shape import Shape
from slopewise.validation.folds import Fold, Folds
from slopewise.validation.holdout import mean_loss

if TYPE_CHECKING:
    from slopewise.design.table_design import TableDesign


# A fold's fit is only scored, so where each digit costs passes it needs fewer than a model does.
_ON_MOMENTS = {"tol": 1e-8}
_BY_PASSES = {"tol": 1e-4, "max_steps": 1000}
# A gap above this in a fold's fit could have swayed the choice.
_ROUGH_GAP = 1e-2
# The search goes on past its grid while half a decade still gains this share of the loss...
_GAINING = 5e-3
_MAX_EXTRA_DECADES = 9
# ...and ends early, if fits cost passes, once the loss is this share above its least.
_RISEN = 0.02
_MAX_KEPT_FOLDS = 20


def with_some_alpha(dataset: Dataset, options: Options) -> Options:
    """Return the options of one fit on a path that Slopewise chooses, with an alpha to replace."""
    standardize = options.standardize_penalty
    standardize = not dataset.is_sparse if standardize == "auto" else standardize
    return options.changed(alpha=1.0, cv=Options.cv, groups=None, standardize_penalty=standardize)


def follows_moments(dataset: Dataset, options: Options) -> bool:
    """Tell whether a path of fits is cheapest on the Gram matrix."""
    shape = Shape.of(dataset.source, dataset.stats)
    return options.loss == "squared" and shape.suits_path_on_moments


def _check_listed_folds(dataset: Dataset, options: Options) -> None:
    if isinstance(options.cv, int) or hasattr(options.cv, "split"):
        return
    if options.groups is not None and not isinstance(options.validation, float):
        raise InputError("cv lists the rows of each fold, so groups has no effect. Leave one out.")
    if dataset.omissions.rows and not is_fold_numbers(options.cv):
        raise InputError(
            f"cv lists rows by number, but {dataset.omissions.rows:,} were dropped for a missing "
            "value, which renumbers the rest. Drop them first, or give a fold number for each row."
        )


def _refiller(dataset: Dataset) -> Callable[[Fold], Fold] | None:
    """Return what gives a fold its own filled-in means, if a table has any."""
    if isinstance(dataset.design, ArrayDesign):
        return None
    from slopewise.validation.refilling import filled_features, refilled

    features = filled_features(cast("TableDesign", dataset.design))
    return partial(refilled, features=features) if features.size else None


class _Trial(NamedTuple):
    """One fold, ready to be fitted and scored at any strength."""

    problem: Problem
    solver: PathSolver
    score: Callable[[Floats], float]
    weight: float


class CrossValidation:
    """Follows every fold down a falling list of strengths, a stretch at a time.

    A fold's problem is posed on its training rows alone: its means, its scales, Huber's delta.

    Attributes:
        dataset: All the rows, with the statistics that the folds have gathered of them.
    """

    def __init__(self, dataset: Dataset, options: Options) -> None:
        _check_listed_folds(dataset, options)
        self._options = with_some_alpha(dataset, options)
        self._folds = Folds(dataset, options.cv, options.generator())
        self._on_moments = follows_moments(dataset, options)
        self._refill = _refiller(dataset)
        if self._on_moments and not self._refill:
            dataset = self._folds.gather_moments()
        self.dataset = (
            dataset.with_moments()
            if self._on_moments
            else dataset._replace(stats=first_pass(dataset, self._options))
        )
        self._keeps_folds = not self._on_moments and self._folds.count <= _MAX_KEPT_FOLDS
        self._kept: list[_Trial] = []
        self._alphas = self._gaps = np.empty(0)
        self._losses: list[Floats] = []

    def search(self) -> ValidationCurve:
        """Go down the automatic grid until the held-out loss has passed its least."""
        problem = pose(self.dataset, self._options, finds_delta=False)
        grid = plan_grid(with_intercept(problem), self._options)
        stretch = 2 if self._keeps_folds else grid.per_decade
        curve = self.extend(grid.alphas(0, grid.length if self._on_moments else 1))
        while not self._is_finished(curve, grid):
            done = len(curve.alphas)
            stop = done + stretch if done >= grid.length else min(done + stretch, grid.length)
            curve = self.extend(grid.alphas(done, stop))
        self.warn_if_rough(curve)
        return curve

    def _is_finished(self, curve: ValidationCurve, grid: Grid) -> bool:
        loss, done = curve.loss, len(curve.alphas)
        if self._gaps[-1] > _ROUGH_GAP:
            return True
        half = max(grid.per_decade // 2, 1)
        if done < grid.length:
            is_past = done - curve.best > half
            return bool(is_past and loss[-1] > (1 + _RISEN) * loss.min())
        if done == 1 or done >= grid.length + _MAX_EXTRA_DECADES * grid.per_decade:
            return True
        return not loss[-1] < (1 - _GAINING) * loss[:-half].min()

    def extend(self, alphas: Floats) -> ValidationCurve:
        """Fit and score every fold at these further strengths, and return the curve so far."""
        losses, weights, gaps = np.empty((len(alphas), self._folds.count)), [], 0 * alphas
        for number, trial in enumerate(self._trials()):
            weights.append(trial.weight)
            for place, alpha in enumerate(alphas):
                progress.report(f"Fold {number + 1}, alpha {alpha:.3g}")
                fit = trial.solver.solve(alpha)
                losses[place, number] = trial.score(
                    out_of_intercept(trial.problem, fit.point.params)
                )
                gaps[place] = max(gaps[place], 0 if fit.bound.settled else fit.bound.gap)
        if not weights:
            raise InputError("No fold of cv holds out a row of positive weight.")
        self._alphas, self._gaps = np.append(self._alphas, alphas), np.append(self._gaps, gaps)
        self._losses.append(losses[:, : len(weights)])
        shares = np.divide(weights, sum(weights))
        options = self._options
        scored = "absolute error" if options.finds_delta else NAMED_LOSSES[options.loss].title
        measure = f"mean {scored}"
        return ValidationCurve(self._alphas, np.vstack(self._losses), shares, measure)

    def _trials(self) -> Iterable[_Trial]:
        """Keep the folds from one stretch to the next, unless that would take too much memory."""
        if not self._keeps_folds:
            return self._fresh_trials()
        self._kept = self._kept or list(self._fresh_trials())
        return self._kept

    def _fresh_trials(self) -> Iterator[_Trial]:
        options = automatically(self._options, **(_ON_MOMENTS if self._on_moments else _BY_PASSES))
        for fold in self._folds:
            training, held_out = self._refill(fold) if self._refill else fold
            if self._on_moments:
                training, held_out = training.with_moments(), held_out.with_moments()
            held_out = held_out.with_marginals()
            assert held_out.stats is not None
            problem = pose(training, self._options, finds_delta=False)
            # Losses with different deltas cannot be compared, but absolute errors can.
            score = mean_loss(held_out, Quantile(0.5) if options.finds_delta else problem.loss)
            solved = with_intercept(problem)
            solver = PathSolver(solved, solved.constant_model(), options)
            yield _Trial(problem, solver, score, held_out.stats.weight)

    def warn_if_rough(self, curve: ValidationCurve) -> None:
        """Warn if the choice rests on fits that were far from converged."""
        gap = self._gaps[curve.best : curve.best + 2].max()
        if gap > _ROUGH_GAP:
            warn(
                f"Cross-validation chose alpha={curve.alpha:.3g}, but a fold's fit near there "
                f"stopped with a gap of {gap:.2g}, so a smaller alpha may be better.",
                ConvergenceWarning,
            )
