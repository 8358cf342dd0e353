"""The weighted median size of residuals, gathered in one pass and in bounded memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.numeric import Floats, on_host

# Up to this many rows, every size is kept. Beyond, they are counted in bins.
MOST_EXACT = 2**14
_BINS_PER_OCTAVE, _OCTAVES = 16, 256


class MedianSketch:
    """Sizes with their weights. Two of these add up to one for the rows of both.

    Args:
        sizes: One for each row of a block.
        weights: The block's weights, if it has any.
        unit: A size that scales with the data. It places the bins.
    """

    def __init__(self, sizes: Floats, weights: Floats | None, unit: float) -> None:
        if weights is not None:
            sizes, weights = sizes[weights > 0], weights[weights > 0]
        self._unit = unit
        self._exact: list[tuple[Floats, Floats | None]] = [(sizes, weights)]
        self._rows = len(sizes)
        self._bins: Any = 0
        self._count_if_many()
        self._exact = [(on_host(sizes), on_host(weights)) for sizes, weights in self._exact]

    def __add__(self, other: MedianSketch) -> MedianSketch:
        self._exact += other._exact
        self._rows += other._rows
        self._bins = self._bins + other._bins
        self._count_if_many()
        return self

    def _count_if_many(self) -> None:
        if self._rows <= MOST_EXACT:
            return
        count = _BINS_PER_OCTAVE * _OCTAVES
        for sizes, weights in self._exact:
            places = np.log2(sizes / self._unit) * _BINS_PER_OCTAVE + count / 2
            bins = places.clip(0, count - 1).astype(np.intp)
            self._bins = self._bins + np.bincount(bins, weights, count)
        self._exact = []

    def median(self) -> float:
        """Return the size with half the weight below it."""
        if not self._rows:
            return 0.0
        if not self._exact:
            running = np.cumsum(self._bins)
            wanted = running[-1] / 2
            last = int(np.searchsorted(running, wanted))
            place = last + 1 - (running[last] - wanted) / self._bins[last]
            return self._unit * 2 ** (place / _BINS_PER_OCTAVE - _OCTAVES / 2) if last else 0.0
        sizes = np.concatenate([part for part, _ in self._exact])
        weights = np.concatenate([np.ones(len(s)) if w is None else w for s, w in self._exact])
        return float(exact_medians(sizes[None], weights)[0])


def exact_medians(sizes: Floats, weights: Floats) -> Floats:
    """Return the weighted median of each row of `sizes`. Every weight is positive."""
    count = len(weights)
    if weights.min() == weights.max():
        return np.sort(sizes)[:, [(count - 1) // 2, count // 2]].mean(axis=1)
    order = np.argsort(sizes)
    running = np.cumsum(weights[order], axis=1)
    # Where the half falls between two rows, to within rounding, take the middle.
    halves = running[:, -1:] / 2 * (1 + np.array([-1e-12, 1e-12]))
    ends = np.count_nonzero(running[:, None] < halves[:, :, None], axis=2).clip(max=count - 1)
    return np.take_along_axis(sizes, np.take_along_axis(order, ends, 1), 1).mean(axis=1)


def bins_around(sizes: Floats, unit: float) -> Floats:
    """Return the two edges of the bin in which a `MedianSketch` would count each size."""
    places = np.floor(np.log2(sizes / unit) * _BINS_PER_OCTAVE)[:, None] + np.arange(2)
    return unit * 2 ** (places / _BINS_PER_OCTAVE)


def medians_from_bins(edges: Floats, shares: Floats) -> Floats:
    """Estimate medians from the share of the weight below each edge of one bin.

    Inside its bin that is the median of a `MedianSketch`. Outside, it is within an octave of it.
    """
    places = (0.5 - shares[:, 0]) / np.maximum(shares[:, 1] - shares[:, 0], 1e-9)
    return edges[:, 0] * 2 ** (places / _BINS_PER_OCTAVE).clip(-1, 1)
