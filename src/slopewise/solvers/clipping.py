"""Keep a fill value in the target, such as 1e20, from drowning a robust fit in rounding.

Beyond a robust loss's kink only the sign of a residual matters. So clipping a target changes the
objective by a constant, and leaves the optimum where it is, as long as the residual stays beyond
the kink. That is checked after the fit. If it fails, wider limits are tried, and at last none.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, on_host
from slopewise.inputs.dataset import Dataset
from slopewise.objective.losses import Loss
from slopewise.options.checked import Options
from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource, Source
from slopewise.sources.statistics import LARGEST_VALUE

_SAMPLE_ROWS = 256
# In units of a small deviation: the farthest target that needs no clipping, and the limits tried.
_ORDINARY, _RADII = 1e6, (1e4, 1e6, 1e8, 1e12, 1e16)
# The small deviation is this quantile of them, since most targets may be fill values.
_SMALL = 0.1
# A clipped residual must be beyond the kink by this share of the radius.
_MARGIN = 0.01


class ClippingLimits(NamedTuple):
    """For each target, the middle of its range and how far that extends to each side."""

    centre: Floats
    radius: Floats

    def _clipped(self, block: Block) -> Block:
        low, high = self.centre - self.radius, self.centre + self.radius
        return block._replace(targets=block.targets.astype(np.float64, copy=False).clip(low, high))

    def clip(self, dataset: Dataset) -> Dataset:
        source = dataset.source
        return dataset.on(MappedSource(source, self._clipped, passes=source.passes))

    def are_idle(self, source: Source, loss: Loss, fits: Floats) -> bool:
        """Tell whether clipping has changed no row's slope, at any of a stack of parameters."""
        return not source.sum(partial(self._changed_slopes, loss, fits))

    def _changed_slopes(self, loss: Loss, fits: Floats, block: Block) -> float:
        cut, count = (block.targets - self._clipped(block).targets).T, 0.0
        margin = np.sign(cut) * _MARGIN * np.nan_to_num(self.radius, posinf=0)[:, None]
        origin, targets = np.zeros(block.features.shape[1]), self._clipped(block).targets
        for params in fits:
            near = block.features.residuals(params, origin, targets)
            changed = loss.slope(near - margin) != loss.slope(near + cut)
            count += float(block.weigh(1.0 * changed).sum())
        return count

    def lost_loss(self, source: Source, loss: Loss) -> float:
        """Return the constant by which clipping lowers the mean loss, over rows and targets."""
        lost, weight = source.sum(partial(self._lost_sums, loss))
        return lost / (weight * source.n_targets)

    def _lost_sums(self, loss: Loss, block: Block) -> tuple[float, float]:
        cut = (block.targets - self._clipped(block).targets).T
        lost = cut * loss.slope(np.sign(cut) * LARGEST_VALUE)
        return float(block.weigh(lost).sum()), block.weight


def clipping_limits(source: Source, options: Options) -> Iterator[ClippingLimits]:
    """Yield ever wider limits that would clip some target. Ordinary data yields none."""
    if options.loss == "squared":
        return
    whole = source.in_memory()
    samples, ends = source.sum(_sample) if whole is None else _sample(whole)
    if not samples or not np.isfinite(ends).all():  # The first pass will name the fault.
        return
    sample = np.sort(np.concatenate(samples), axis=0)
    balance = 0.5 if options.quantile is None else options.quantile
    centre = sample[int(balance * (len(sample) - 1))]
    unit = np.array([_small_deviation(column) for column in np.abs(sample - centre).T])
    farthest = np.abs(np.concatenate(ends) - centre).max(axis=0) / unit
    for radius in _RADII:
        is_wild = farthest > max(radius, _ORDINARY)
        if is_wild.any():
            yield ClippingLimits(centre, np.where(is_wild, radius * unit, np.inf))


def _sample(block: Block) -> tuple[list[Floats], list[Floats]]:
    """Return some of the targets of positive weight, and their least and greatest."""
    targets = block.targets
    if block.weights is not None and not block.weights.all():
        targets = targets[np.flatnonzero(block.weights)]
    if not len(targets):
        return [], []
    sample = on_host(targets[:: len(targets) // _SAMPLE_ROWS + 1]).astype(np.float64)
    return [sample], [np.array([targets.min(axis=0), targets.max(axis=0)], np.float64)]


def _small_deviation(deviations: Floats) -> float:
    positive = np.sort(deviations[deviations > 0])
    if len(positive) < 1 / _SMALL:  # The few targets that differ may all be fill values.
        return min(positive.min(initial=1.0), 1.0)
    return float(positive[int(_SMALL * len(positive))])


def unchecked(dataset: Dataset) -> Dataset:
    """Return the data with its marginals, even if its targets are too large to square."""
    return dataset._replace(stats=dataset.stats or dataset.source.sum(Block.marginals))
