"""The search down a list of strengths, however the rows are held out."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from slopewise.core.errors import ConvergenceWarning, warn
from slopewise.core.numeric import Floats
from slopewise.inputs.dataset import Dataset
from slopewise.model.penalty_paths import ValidationCurve, first_within
from slopewise.objective.losses import NAMED_LOSSES
from slopewise.options import Options
from slopewise.solvers.constant_columns import with_intercept
from slopewise.solvers.penalty_path import Grid, plan_grid
from slopewise.solvers.posing import pose
from slopewise.solvers.ridge_path import PrincipalComponents
from slopewise.solvers.shape import Shape

# A gap above this in a fold's fit could have swayed the choice.
_ROUGH_GAP = 1e-2
# The search goes on past its grid while half a decade still gains this share of the loss...
_GAINING = 5e-3
_MAX_EXTRA_DECADES = 9
# ...and ends early, if fits cost passes, once the loss is this share above its least.
_RISEN = 0.02


def with_some_alpha(dataset: Dataset, options: Options) -> Options:
    """Return the options of one fit on a path that Slopewise chooses, with an alpha to replace."""
    standardize = options.standardize_penalty
    standardize = not dataset.is_sparse if standardize == "auto" else standardize
    return options.changed(alpha=1.0, cv=Options.cv, groups=None, standardize_penalty=standardize)


def follows_moments(dataset: Dataset, options: Options) -> bool:
    """Tell whether a path of fits is cheapest on the Gram matrix."""
    shape = Shape.of(dataset.source, dataset.stats)
    return options.loss == "squared" and shape.suits_path_on_moments


class Search(ABC):
    """Scores falling strengths, a stretch at a time, and chooses among them.

    Attributes:
        dataset: All the rows, with the statistics that the search has gathered of them.
        spectrum: Their principal components, if the search has found them.
    """

    dataset: Dataset
    spectrum: PrincipalComponents | None = None
    # Whether the whole grid is cheap enough to score at once, and else how much of a decade.
    _takes_whole_grid = True
    _decades_at_once = 1.0
    # For each strength, a column for each target that chooses, or one for them all.
    _loss: Floats
    _stderr: Floats

    def __init__(self, dataset: Dataset, options: Options) -> None:
        self._options = with_some_alpha(dataset, options)
        self._within_stderr = options.given.get("alpha") == "cv1se"
        self._per_target = options.alpha_per_target and dataset.source.n_targets > 1
        self._alphas = self._gaps = np.empty(0)

    @abstractmethod
    def extend(self, alphas: Floats) -> ValidationCurve:
        """Score these further strengths, and return the curve so far."""

    def search(self) -> ValidationCurve:
        """Go down the automatic grid until the held-out loss has passed its least."""
        problem = pose(self.dataset, self._options, finds_delta=False)
        grid = plan_grid(with_intercept(problem), self._options, self._per_target)
        stretch = max(round(self._decades_at_once * grid.per_decade), 2)
        curve = self.extend(grid.alphas(0, grid.length if self._takes_whole_grid else 1))
        while not self._is_finished(grid):
            done, best = len(curve.alphas), int(self._loss.argmin(axis=0).max())
            stop = done + stretch
            if 0 < best < done - 1:  # Past the least, fits get slower and few more are needed.
                stop = min(stop, max(best + grid.per_decade // 2 + 1, done + 2))
            stop = done + stretch if done >= grid.length else min(stop, grid.length)
            curve = self.extend(grid.alphas(done, stop))
        self.warn_if_rough(curve)
        return curve

    def _is_finished(self, grid: Grid) -> bool:
        loss, done = self._loss, len(self._alphas)
        if self._gaps[-1] > _ROUGH_GAP:
            return True
        half = max(grid.per_decade // 2, 1)
        if done < grid.length:
            is_past = done - loss.argmin(axis=0) > half
            has_risen = loss[-1] > (1 + _RISEN) * loss.min(axis=0)
            return bool((is_past & has_risen).all())
        if done == 1 or done >= grid.length + _MAX_EXTRA_DECADES * grid.per_decade:
            return True
        return not (loss[-1] < (1 - _GAINING) * loss[:-half].min(axis=0)).any()

    def _curve(self, fold_losses: Floats, fold_weights: Floats) -> ValidationCurve:
        """Return the curve, with each target's choice if each has one."""
        options, own = self._options, None
        if self._per_target:
            own = self._alphas[first_within(self._loss, self._stderr * self._within_stderr)]
        scored = "absolute error" if options.finds_delta else NAMED_LOSSES[options.loss].title
        return ValidationCurve(
            self._alphas, fold_losses, fold_weights, f"mean {scored}", self._within_stderr, own
        )

    def warn_if_rough(self, curve: ValidationCurve) -> None:
        """Warn if the choice rests on fits that were far from converged."""
        best = self._loss.argmin(axis=0)
        gap = self._gaps.take([best, best + 1], mode="clip").max()
        if gap > _ROUGH_GAP:
            warn(
                f"Cross-validation chose alpha={curve.alpha:.3g}, but a fold's fit near there "
                f"stopped with a gap of {gap:.2g}, so a smaller alpha may be better.",
                ConvergenceWarning,
            )
