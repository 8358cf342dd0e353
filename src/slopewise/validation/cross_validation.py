"""`alpha="cv"`: choose the strength of the penalty by the loss on held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from slopewise.core import progress, threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.core.thresholds import THRESHOLDS
from slopewise.design.base import ArrayDesign
from slopewise.inputs.dataset import Dataset
from slopewise.io.labels import is_fold_numbers
from slopewise.model.penalty_paths import ValidationCurve, stderr_of_folds
from slopewise.objective.losses import Quantile
from slopewise.options import Options
from slopewise.problem.problem import Problem
from slopewise.problem.robust_stack import mean_losses
from slopewise.problem.stack import Stack
from slopewise.solvers.constant_columns import out_of_intercept, with_intercept
from slopewise.solvers.penalty_path import (
    PathSolver,
    automatically,
)
from slopewise.solvers.plan import Task, starts_with_moments
from slopewise.solvers.posing import first_pass, pose
from slopewise.solvers.robust_path import RobustPath, can_stack, path_solver_for
from slopewise.solvers.shape import Shape
from slopewise.sources.shared_passes import SharedSource
from slopewise.validation.folds import Fold, Folds
from slopewise.validation.leave_one_out import LeaveOneOut
from slopewise.validation.search import Search, follows_moments

if TYPE_CHECKING:
    from slopewise.design.table_design import TableDesign


# A fold's fit is only scored, so where each digit costs passes it needs fewer than a model does.
_ON_MOMENTS = {"tol": 1e-8}
_BY_PASSES = {"tol": 1e-4, "max_steps": 1000}
_MAX_KEPT_FOLDS = 20
# Wider Gram matrices take too much memory for several folds to be solved at once.
_MAX_THREADED = 2048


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
    solver: PathSolver | RobustPath
    held_out: Problem

    def score(self, alphas: Floats) -> tuple[Floats, Floats, float]:
        """Return each strength's loss for each target, its gap, and the held-out weight."""
        losses, gaps = [], []
        for fits in self.solver.follow(alphas):
            losses.append(self._losses(out_of_intercept(self.problem, fits.params)))
            gaps.append(fits.open_gaps)
        return np.concatenate(losses), np.concatenate(gaps), self.held_out.weight

    def _losses(self, params: Floats) -> Floats:
        held_out = self.held_out
        if not held_out.is_squared and not held_out.source.is_compilable:
            return np.stack([held_out.evaluate(one).loss for one in params])
        if not held_out.is_squared:
            centred = held_out.centred(params.reshape(-1, params.shape[-1])).reshape(params.shape)
            return mean_losses(held_out.source, held_out.loss, centred, held_out.centre)
        rows, count = params.reshape(-1, params.shape[-1]), params.shape[1]
        stack = Stack.of(self.held_out, np.arange(len(rows)) % count, rows)
        return stack.data_loss.reshape(-1, count)


def _guided(guide: RobustPath, trial: _Trial) -> _Trial:
    if isinstance(trial.solver, RobustPath):
        trial.solver.guide = guide
    return trial


def search_for(dataset: Dataset, options: Options) -> Search:
    """Return the search that the option `cv` asks for."""
    return (LeaveOneOut if isinstance(options.cv, str) else CrossValidation)(dataset, options)


class CrossValidation(Search):
    """Follows every fold down a falling list of strengths, a stretch at a time.

    A fold's problem is posed on its training rows alone: its means, its scales, Huber's delta.
    """

    def __init__(self, dataset: Dataset, options: Options) -> None:
        _check_listed_folds(dataset, options)
        super().__init__(dataset, options)
        source, is_robust = dataset.source, options.loss != "squared"
        # Where a pass is a reading of files or a round on a cluster, robust folds share each one.
        self._shared = SharedSource(source) if is_robust and not source.is_in_memory else None
        dataset = dataset._replace(source=self._shared or source)
        self._folds = Folds(dataset, options.cv, options.generator())
        self._on_moments = follows_moments(dataset, options)
        self._refill = _refiller(dataset)
        is_narrow = is_robust and starts_with_moments(
            Shape.of(source, None), Task.of(self._options)
        )
        if (self._on_moments or is_narrow) and not self._refill:
            dataset = self._folds.gather_moments()
        dataset = dataset._replace(source=source)
        self.dataset = (
            dataset.with_moments()
            if self._on_moments
            else dataset._replace(stats=first_pass(dataset, self._options))
        )
        self._keeps_folds = not self._on_moments and self._folds.count <= _MAX_KEPT_FOLDS
        self._kept: list[_Trial] = []
        self._takes_whole_grid = self._on_moments
        if is_narrow:  # The whole grid goes at once if its strengths can share their passes.
            problem = with_intercept(pose(self.dataset, self._options, finds_delta=False))
            self._takes_whole_grid = bool(self._shared) or can_stack(problem, proves=False)
        self._decades_at_once = 0.2 if self._keeps_folds else 1.0
        is_lasso = options.loss == "squared" and options.has_l1
        if is_lasso and self._keeps_folds:  # Its strengths share their passes.
            self._decades_at_once = 0.7 if dataset.is_sparse else 0.4
        # Factorisations and coordinate descent take one thread, so the folds run side by side.
        is_worth_threads = THRESHOLDS.max_uncompiled_width < dataset.source.width <= _MAX_THREADED
        is_serial = is_worth_threads if self._on_moments else is_lasso and dataset.is_sparse
        self._map: Callable[..., Iterator[Any]] = threads.ordered_map if is_serial else map
        self._losses: list[Floats] = []

    def extend(self, alphas: Floats) -> ValidationCurve:
        """Fit and score every fold at these further strengths, and return the curve so far."""
        progress.report(f"Folds at alpha {alphas[0]:.3g}")
        scores = self._scores(alphas)
        if not scores:
            raise InputError("No fold of cv holds out a row of positive weight.")
        by_fold, gaps, weights = (np.stack(part, axis=-1) for part in zip(*scores, strict=True))
        self._alphas = np.append(self._alphas, alphas)
        self._gaps = np.append(self._gaps, gaps.max(axis=1))
        self._losses.append(by_fold if self._per_target else by_fold.mean(axis=1, keepdims=True))
        losses, shares = np.concatenate(self._losses), weights / weights.sum()
        self._loss = losses @ shares
        if self._per_target:
            self._stderr = stderr_of_folds(losses, shares)
        return self._curve(losses.mean(axis=1), shares)

    def _scores(self, alphas: Floats) -> list[tuple[Floats, Floats, float]]:
        """Score each fold. Those of a robust loss cost passes, which they share if they can."""
        score, trials = partial(_Trial.score, alphas=alphas), iter(self._trials())
        if self._options.loss == "squared":
            return list(self._map(score, trials))
        scores: list[tuple[Floats, Floats, float]] = []
        if (first := next(trials, None)) is None:
            return scores
        if isinstance(first.solver, RobustPath) and first.solver.is_stacked:
            scores.append(score(first))  # Its fits are the start of the other folds'.
            trials = map(partial(_guided, first.solver), trials)
        else:
            trials = chain([first], trials)
        while some := [partial(score, trial) for trial in islice(trials, _MAX_KEPT_FOLDS)]:
            scores += self._shared.together(some) if self._shared else [work() for work in some]
        return scores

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
            problem = pose(training, self._options, finds_delta=False)
            # Losses with different deltas cannot be compared, but absolute errors can.
            loss = Quantile(0.5) if options.finds_delta else problem.loss
            solved = with_intercept(problem)
            solver = path_solver_for(solved, solved.constant_model(), options, is_only_scored=True)
            yield _Trial(problem, solver, Problem.of(held_out.source, held_out.stats, loss))
