"""Many fits of one target under a robust loss, measured in one pass by matrix products.

Each fit measures its residuals in a unit of its own, so that one formula serves Huber losses with
different deltas: `Huber(delta).value(r) = delta**2 * Huber(1).value(r / delta)`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.objective.smoothing import smoothed_terms
from slopewise.problem.medians import bins_around, exact_medians, medians_from_bins
from slopewise.problem.robust_terms import curvature_terms, residuals, uses_kernels
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import Source

# The residuals of a tile of rows at every fit stay in the cache between the two products.
_TILE_CELLS, _FEWEST_TILE_ROWS = 2**17, 256


class RobustStack(NamedTuple):
    """What a pass tells of each fit. All but `medians` are means, in the fit's own unit.

    Attributes:
        correlations: Of the smoothed slopes with `[x - centre, 1]`.
        losses: The loss itself.
        gaps: The duality gap that the smoothed slopes leave in the rows.
        near: The share of the weight within a bandwidth of a kink.
        medians: The median size of the residuals, in the target's units, if that was asked for.
    """

    correlations: Floats
    losses: Floats
    gaps: Floats
    near: Floats
    medians: Floats


class StackedFits(NamedTuple):
    """Where the fits are.

    Attributes:
        loss: The loss of a residual over its unit.
        params: A row for each fit, for the columns less `centre`.
        units: Each fit's unit.
        bandwidths: In that unit, how far each fit's loss is smoothed.
    """

    loss: Any
    params: Floats
    centre: Floats
    units: Floats
    bandwidths: Floats

    def measure(
        self, source: Source, expected: Floats | None = None, bin_unit: float | None = None
    ) -> RobustStack:
        """Take a pass. Medians are found if some are `expected`: exactly, or given the unit of a
        `MedianSketch`, from its bins around those."""
        edges: Floats = np.ones((len(self.params), 2))
        if expected is not None and bin_unit:
            edges = bins_around(expected, bin_unit)
        keeps_sizes = expected is not None and not bin_unit
        own = self.params[:, -1], self.units, self.bandwidths, edges / self.units[:, None]
        look = partial(self._sums, np.column_stack(own), keeps_sizes)
        weight, correlations, sums, sizes, weights = source.sum(look)
        sums = sums / weight
        if keeps_sizes:
            medians = exact_medians(np.concatenate(sizes, axis=1), np.concatenate(weights))
        else:
            medians = medians_from_bins(edges, sums[:, 4:])
        correlations = np.column_stack([correlations / weight, sums[:, 0]])
        return RobustStack(correlations, sums[:, 1], sums[:, 2], sums[:, 3], medians)

    def grams(self, source: Source) -> Floats:
        """Return each fit's mean products of `[x - centre, 1]`, weighted as IRLS would."""
        grams = []
        for moments in source.sum(self._moments):
            mean = np.append((moments.shift - self.centre) + moments.offset, 1)
            grams.append(np.pad(moments.products / moments.weight, (0, 1)) + np.outer(mean, mean))
        return np.array(grams)

    def _moments(self, block: Block) -> tuple[Moments, ...]:
        found = []
        for params, unit, bandwidth in zip(self.params, self.units, self.bandwidths, strict=True):
            r = residuals(block, params[None], self.centre) / unit
            curvatures = curvature_terms(block, self.loss, r, bandwidth, None, 1.0)[2]
            found.append(Block(block.features, block.targets[:, :0], curvatures).moments())
        return tuple(found)

    def _sums(self, settings: Floats, keeps_sizes: bool, block: Block) -> tuple[Any, ...]:
        coef, centre = self.params[:, :-1], self.centre
        correlations, sums = np.zeros(coef.shape), np.zeros((len(coef), 6))
        sizes, kept_weights = [], []
        for tile in _tiles(block, len(coef)):
            targets, weights = tile.targets[:, 0], tile.row_weights()
            products = tile.features.matvec(coef, centre)
            if keeps_sizes:
                sizes.append(np.abs((targets - self.params[:, -1:]) - products))
                kept_weights.append(weights)
            slopes = self._slopes(uses_kernels(block), sums, products, settings, targets, weights)
            correlations += tile.features.transpose_matvec(slopes, centre)
        return block.weight, correlations, sums, sizes, kept_weights

    def _slopes(
        self,
        by_kernel: bool,
        sums: Floats,
        products: Floats,
        settings: Floats,
        targets: Floats,
        weights: Floats,
    ) -> Floats:
        """Add to the sums of `kernels.robust_terms.stacked_terms`, and return weighted slopes."""
        loss, kind, hinges = self.loss, type(self.loss), self.loss.hinges()
        if by_kernel:
            from slopewise.kernels.robust_sums import stacked_terms
            from slopewise.matrix.compiled import vector

            stacked_terms(sums, products, loss, hinges, settings, vector(targets), vector(weights))
            return products
        offsets, units, bandwidths, low, high = settings.T[:, :, None]
        r, methods = (
            ((targets - offsets) - products) / units,
            (kind.value, kind.slope, kind.conjugate),
        )
        terms = smoothed_terms(methods, loss, hinges, bandwidths, r)
        for place, term in enumerate((*terms, np.abs(r) < low, np.abs(r) < high)):
            sums[:, place] += term @ weights
        return terms[0] * weights


def mean_losses(source: Source, loss: Any, params: Floats, centre: Floats) -> Floats:
    """Return the mean loss for a stack of `params`, each with a row for each target."""
    total, weight = source.sum(partial(_loss_sums, loss, params, centre))
    return total / weight


def _loss_sums(loss: Any, params: Floats, centre: Floats, block: Block) -> tuple[Floats, float]:
    rows, total = params.reshape(-1, params.shape[-1]), np.zeros(params.shape[:2])
    for tile in _tiles(block, len(rows)):
        products = tile.features.matvec(rows[:, :-1], centre).reshape(*total.shape, -1)
        r = (tile.targets.T - params[:, :, -1:]) - products
        total += tile.weigh(loss.value(r)).sum(axis=2)
    return total, block.weight


def _tiles(block: Block, fits: int) -> Iterator[Block]:
    """Yield the rows of positive weight, a few at a time: as views, if they lie in long runs."""
    step, runs = max(_TILE_CELLS // fits, _FEWEST_TILE_ROWS), np.array([[0, block.rows]])
    if block.weights is not None:
        runs = np.flatnonzero(np.diff(block.weights > 0, prepend=False, append=False)).reshape(
            -1, 2
        )
    if len(runs) > block.rows // _FEWEST_TILE_ROWS + 1:
        rows = np.flatnonzero(block.row_weights())
        yield from (block.take(rows[at : at + step]) for at in range(0, len(rows), step))
        return
    for start, stop in runs.tolist():
        yield from (block.take(slice(at, min(at + step, stop))) for at in range(start, stop, step))
