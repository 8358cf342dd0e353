"""`cv="loo"`: the exact leave-one-out loss of ridge, from one eigendecomposition.

Let row i have the share q of the weight, and the scores z on components of variances s. The mean
loss of the other rows at `alpha` has the optimum of their part of the whole mean at
`alpha * (1 - q)`. With `f = 1 / (s + alpha * (1 - q))`, that fit misses row i by

    (y - sum(f * z * along)) / (1 - q * (1 + sum(f * z**2)))

where y is centred, and the inner 1 is the intercept's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import EPSILON, Floats, Integers, Numbers, on_host, ratio, row_dots
from slopewise.core.thresholds import THRESHOLDS
from slopewise.inputs.dataset import Dataset
from slopewise.model.penalty_paths import ValidationCurve, first_within
from slopewise.options import Options
from slopewise.solvers.by_feature import penalty_factors
from slopewise.solvers.constant_columns import with_intercept
from slopewise.solvers.posing import pose
from slopewise.solvers.ridge_path import PrincipalComponents
from slopewise.solvers.shape import Shape
from slopewise.sources.block import Block
from slopewise.validation.search import Search

# The most scores that are held at once, and the most residuals.
_SCORES, _RESIDUALS = 2**20, 2**18


class LeaveOneOut(Search):
    """Scores each strength by how each row is predicted from all the others."""

    def __init__(self, dataset: Dataset, options: Options) -> None:
        super().__init__(dataset, options)
        shape, limit = Shape.of(dataset.source, dataset.stats), THRESHOLDS.max_factor_width
        factors = penalty_factors(options, dataset.design)
        by_rows = shape.has_few_rows and (factors is None or factors.all())
        if shape.has_few_rows and not by_rows and shape.width > limit:
            raise InputError(
                f"With a penalty_factor of 0, cv='loo' needs at most {limit:,} columns, but there "
                f"are {shape.width:,}. Give cv a number of folds."
            )
        if shape.can_factor:
            self.dataset = dataset.with_marginals() if by_rows else dataset.with_moments()
            self._problem = with_intercept(pose(self.dataset, self._options))
            self.spectrum = PrincipalComponents.of(self._problem, limit)
        if self.spectrum is None:
            raise InputError(
                f"cv='loo' needs at most {limit:,} columns, or at most that many rows in memory, "
                f"but there are {shape.width:,} and {shape.rows:,}. Give cv a number of folds."
            )
        self._has_counts = options.counts is not None
        self._rows = round(self._problem.weight) if self._has_counts else self._problem.stats.rows
        if self._rows < 2:
            raise InputError("cv='loo' needs at least 2 rows of positive weight.")
        self._spectrum = self.spectrum
        self._loss = self._stderr = np.empty(
            (0, dataset.source.n_targets if self._per_target else 1)
        )
        self._is_exact = np.empty(self._loss.shape, bool)

    def extend(self, alphas: Floats) -> ValidationCurve:
        self._alphas = np.append(self._alphas, alphas)
        self._gaps = np.zeros(len(self._alphas))
        added = np.zeros((len(alphas), self._loss.shape[1]))
        self._loss, self._stderr = np.vstack([self._loss, added]), np.vstack([self._stderr, added])
        self._is_exact = np.vstack([self._is_exact, added > 0])
        work = self._loss.size * self._problem.source.rows * len(self._spectrum.values)
        if self._per_target and work > THRESHOLDS.little_work:
            self._measure_near_choices()
        else:
            self._measure(~self._is_exact)
        curve = self._curve(self._loss.mean(axis=1, keepdims=True), np.ones(1))
        return replace(curve, rows_left_out=self._rows, row_stderr=self._stderr.mean(axis=1))

    def _measure_near_choices(self) -> None:
        """Measure each target until its least loss, its choice and their neighbours are exact.

        The rest of its curve is generalised cross-validation, scaled to meet the nearest of those.
        """
        rough, is_exact = self._generalised(), self._is_exact
        places, columns = np.indices(rough.shape)
        while True:
            above = np.maximum.accumulate(np.where(is_exact, places, -2 * len(rough)))
            below = np.minimum.accumulate(np.where(is_exact, places, 2 * len(rough))[::-1])[::-1]
            nearest = np.where(places - above < below - places, above, below) % len(rough), columns
            factors = np.where(is_exact[nearest], ratio(rough, rough[nearest]), 0)
            estimate = np.where(is_exact[nearest], self._loss[nearest] * factors, rough)
            self._loss = np.where(is_exact, self._loss, estimate)
            self._stderr = np.where(is_exact, self._stderr, self._stderr[nearest] * factors)
            chosen = first_within(self._loss, self._stderr * self._within_stderr)
            is_near = (abs(places - self._loss.argmin(axis=0)) <= 1) | (abs(places - chosen) <= 1)
            if is_exact[is_near].all():
                return
            self._measure(is_near & ~is_exact)

    def _generalised(self) -> Floats:
        """Return the loss that each target would have if all the rows had the same leverage."""
        problem, (values, penalised, along, *_) = self._problem, self._spectrum
        total, rows = problem.constant_point.data_loss, self._rows
        kept = values / (values + self._alphas[:, None] * penalised * (1 - 1 / rows))
        explained = along * along / values
        errors = np.maximum(total - explained.sum(axis=1), EPSILON * total)
        errors = errors + (1 - kept) ** 2 @ explained.T
        leverage = (problem.fit_intercept + kept.sum(axis=1, keepdims=True)) / rows
        return errors / np.maximum(1 - leverage, EPSILON) ** 2

    def _measure(self, is_wanted: Numbers) -> None:
        """Find these entries of the losses and their standard errors, in one pass."""
        problem, (values, penalised, along, _, scores) = self._problem, self._spectrum
        places, columns = np.nonzero(is_wanted)
        sizes = problem.constant_point.data_loss  # In these units, no fourth power overflows.
        sizes = (
            np.where(sizes > 0, sizes, 1) if self._per_target else 0 * sizes + (sizes.max() or 1)
        )
        every = np.broadcast_to(np.arange(len(along)), (len(places), len(along)))
        roots = np.sqrt(sizes)[:, None]
        sums = _Sums(
            scores,
            values,
            self._alphas[:, None] * penalised,
            along / roots,
            problem.constant_model()[:, -1:],
            roots,
            problem.weight,
            problem.fit_intercept,
            self._has_counts,
            places,
            columns[:, None] if self._per_target else every,
        )
        mean, square = problem.source.sum(sums.of_block)
        variance = np.maximum(square - mean * mean, 0) / (self._rows - 1)
        self._loss[is_wanted] = sizes[columns] * mean
        self._stderr[is_wanted] = sizes[columns] * np.sqrt(variance)
        self._is_exact[is_wanted] = True


class _Sums(NamedTuple):
    """What a block needs to add up its rows' losses, and their squares, for some entries.

    Entry e is the mean over `targets[e]` at the strength `places[e]`, which rises with e.
    """

    scores: Callable[[Block], Floats]
    values: Floats
    ridges: Floats
    along: Floats
    means: Floats
    units: Floats
    weight: float
    fit_intercept: bool
    has_counts: bool
    places: Integers
    targets: Integers

    def of_block(self, block: Block) -> Floats:
        sums, step = np.zeros((2, len(self.places))), _SCORES // max(len(self.values), 128)
        for start in range(0, block.rows, step):
            part = block.take(slice(start, min(start + step, block.rows)))
            shares = on_host(part.row_weights()) / self.weight
            actual = np.ascontiguousarray((on_host(part.targets).T - self.means) / self.units)
            # Of a row that counts several times, one copy is left out.
            left_out = np.full(part.rows, 1 / self.weight) if self.has_counts else shares
            for entries, misses, leverage in self._fits(on_host(self.scores(part)), left_out):
                misses -= actual[self.targets[entries]]
                losses = np.einsum("etr,etr->er", misses, misses)
                losses /= misses.shape[1] * np.maximum(1 - leverage, EPSILON) ** 2
                sums[:, entries] += losses @ shares, row_dots(losses * shares, losses)
        return sums

    def _fits(self, scores: Floats, shares: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield runs of entries, with their fitted values and leverages."""
        edges = [*np.flatnonzero(np.diff(self.places, prepend=-1)), len(self.places)]
        if shares.min() < shares.max():  # Each row has a strength of its own.
            for entries in map(slice, edges, edges[1:]):
                shrunk = np.multiply.outer(self.ridges[self.places[entries.start]], 1 - shares)
                shrunk += self.values[:, None]
                np.divide(scores, shrunk, out=shrunk)
                leverage = shares * (self.fit_intercept + np.einsum("kr,kr->r", shrunk, scores))
                yield entries, np.tensordot(self.along[self.targets[entries]], shrunk, 1), leverage
            return
        factors = 1 / (self.values + self.ridges * (1 - shares[0]))
        leverages = shares[0] * (self.fit_intercept + factors @ (scores * scores))
        step = max(_RESIDUALS // (len(shares) * self.targets.shape[1]), 1)
        for start in range(0, len(self.places), step):
            places = self.places[entries := slice(start, start + step)]
            coef = self.along[self.targets[entries]] * factors[places, None]
            yield entries, np.tensordot(coef, scores, 1), leverages[places]
