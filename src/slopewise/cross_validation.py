"""`alpha="cv"`: choose the strength of the penalty by the loss on held-out rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from slopewise import progress
from slopewise.data.folds import Folds
from slopewise.data.loading import Dataset
from slopewise.data.source import Source
from slopewise.errors import ConvergenceWarning, InputError, warn
from slopewise.formulas.losses import Quantile
from slopewise.model.paths import ValidationCurve
from slopewise.numeric import Floats
from slopewise.options import Options
from slopewise.problem.objective import Problem
from slopewise.solvers.penalty_path import Grid, automatically, follow, plan_grid, repays_moments
from slopewise.validation import mean_loss

Pose: TypeAlias = Callable[[Source, Options], Problem]

# A fold's fit is only scored, so where each digit costs passes it needs fewer than a model does.
_ON_MOMENTS = {"tol": 1e-8}
_BY_PASSES = {"tol": 1e-5, "max_steps": 1000}
# A gap above this in a fold's fit could have swayed the choice.
_ROUGH_GAP = 1e-2
# The search goes on past its grid while a step still gains this share of the loss...
_GAINING = 1e-4
_MAX_EXTRA_DECADES = 9
# ...and ends early, if fits cost passes, once the loss is this share above its least.
_RISEN = 0.02
_MEASURES = {
    "squared": "mean squared error",
    "huber": "mean Huber loss",
    "quantile": "mean quantile loss",
    "epsilon_insensitive": "mean epsilon-insensitive loss",
}


def with_some_alpha(dataset: Dataset, options: Options) -> Options:
    """Return the options of one fit on a path that Slopewise chooses, with an alpha to replace."""
    standardize = options.standardize_penalty
    standardize = not dataset.is_sparse if standardize == "auto" else standardize
    return options.changed(alpha=1.0, cv=Options.cv, standardize_penalty=standardize)


def pose_for_path(source: Source, options: Options, pose: Pose) -> Problem:
    """Pose a problem for `follow`, which finds Huber's default delta anew for each alpha."""
    return pose(source, options.changed(delta=1.0) if options.finds_delta else options)


def choose_alpha(
    dataset: Dataset, source: Source, options: Options, pose: Pose
) -> tuple[Options, ValidationCurve]:
    """Return the options with the best alpha in place of "cv", and the curve that chose it."""
    single = with_some_alpha(dataset, options)
    with np.errstate(all="ignore"):  # The solvers look for overflow themselves.
        curve = CrossValidation(make_folds(dataset, source, options), single, pose).search(source)
    return single.changed(alpha=curve.alpha), curve


def make_folds(dataset: Dataset, source: Source, options: Options) -> Folds:
    """Split the rows, and gather the folds' moments if those can serve every fit."""
    if dataset.omissions.rows and not (isinstance(options.cv, int) or hasattr(options.cv, "split")):
        raise InputError(
            f"cv lists rows by number, but {dataset.omissions.rows:,} rows were dropped for a "
            "missing value, which renumbers the rest. Drop them first, or give a number of folds."
        )
    folds = Folds(source, options.cv, int(options.generator().integers(2**62)))
    if options.loss == "squared" and repays_moments(source):
        folds.gather_moments()
    return folds


class CrossValidation:
    """Follows every fold down a falling list of strengths, a stretch at a time.

    A fold's problem is posed on its training rows alone: its means, its scales, Huber's delta.
    """

    def __init__(self, folds: Folds, options: Options, pose: Pose) -> None:
        self._folds, self._options, self._pose = folds, options, pose
        self._reached: dict[int, Floats] = {}
        self._alphas = self._gaps = np.empty(0)
        self._losses: list[Floats] = []

    def search(self, source: Source) -> ValidationCurve:
        """Go down the automatic grid until the held-out loss has passed its least."""
        problem = pose_for_path(source, self._options, self._pose)
        grid = plan_grid(problem, self._options)
        on_moments = problem.is_squared and source.known_moments is not None
        stretch = max(grid.per_decade // 2, 4)
        curve = self.extend(grid.alphas(0, grid.length if on_moments else stretch), on_moments)
        while not self._is_finished(curve, grid):
            done = len(curve.alphas)
            stop = done + stretch if done >= grid.length else min(done + stretch, grid.length)
            curve = self.extend(grid.alphas(done, stop), on_moments)
        self.warn_if_rough(curve)
        return curve

    def _is_finished(self, curve: ValidationCurve, grid: Grid) -> bool:
        loss, done = curve.loss, len(curve.alphas)
        if self._gaps[-1] > _ROUGH_GAP:
            return True
        if done < grid.length:
            is_past = done - curve.best > grid.per_decade / 2
            return bool(is_past and loss[-1] > (1 + _RISEN) * loss.min())
        if done == 1 or done >= grid.length + _MAX_EXTRA_DECADES * grid.per_decade:
            return True
        return not loss[-1] < (1 - _GAINING) * loss[:-1].min()

    def extend(self, alphas: Floats, on_moments: bool) -> ValidationCurve:
        """Fit and score every fold at these further strengths, and return the curve so far."""
        losses, weights, gaps = [], [], np.zeros(len(alphas))
        options = automatically(self._options, **(_ON_MOMENTS if on_moments else _BY_PASSES))
        for number, (training, held_out) in enumerate(self._folds):
            if on_moments:
                training.moments(), held_out.moments()
            problem = pose_for_path(training, self._options, self._pose)
            # Losses with different deltas cannot be compared, but absolute errors can.
            score = mean_loss(held_out, Quantile(0.5) if options.finds_delta else problem.loss)
            start, scores = self._reached.get(number, problem.constant_model()), []
            fits = follow(problem, alphas, start, options)
            for place, fit in enumerate(fits):
                progress.report(f"Fold {number + 1}, alpha {alphas[place]:.3g}")
                scores.append(score(fit.point.params))
                gaps[place] = max(gaps[place], 0 if fit.bound.settled else fit.bound.gap)
            self._reached[number] = fit.point.params
            losses.append(scores)
            weights.append(held_out.marginals().weight)
        if not losses:
            raise InputError("No fold of cv holds out a row of positive weight.")
        self._alphas, self._gaps = np.append(self._alphas, alphas), np.append(self._gaps, gaps)
        self._losses.append(np.transpose(losses))
        shares = np.divide(weights, sum(weights))
        measure = "mean absolute error" if options.finds_delta else _MEASURES[options.loss]
        return ValidationCurve(self._alphas, np.vstack(self._losses), shares, measure)

    def warn_if_rough(self, curve: ValidationCurve) -> None:
        """Warn if the choice rests on fits that were far from converged."""
        gap = self._gaps[curve.best : curve.best + 2].max()
        if gap > _ROUGH_GAP:
            warn(
                f"Cross-validation chose alpha={curve.alpha:.3g}, but a fold's fit near there "
                f"stopped with a gap of {gap:.2g}, so a smaller alpha may be better.",
                ConvergenceWarning,
            )
