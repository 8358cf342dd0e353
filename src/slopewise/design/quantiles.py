"""Exact quantiles of values that come in parts, in memory that does not grow with them.

Floats are mapped to integers of the same order, and tallied by as many leading bits as fit. Each
further reading tallies only the bins that hold a wanted rank, until the bins are single values.
A column of up to `MAX_BINS` distinct values takes one reading, and most others take two.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slopewise.core.numeric import Floats, Integers

MAX_BINS = 2**20
_BITS_A_STEP = 4


@dataclass(frozen=True)
class Histogram:
    """How many keys have each of `bins` left when `shift` bits are dropped. Histograms add up."""

    bins: Integers
    counts: Floats
    shift: int = 0

    @classmethod
    def of(cls, keys: Integers, counts: Floats, shift: int = 0) -> Histogram:
        bins, positions = np.unique(keys, return_inverse=True)
        counts = np.bincount(positions, counts, len(bins)).astype(np.float64)
        if len(bins) <= MAX_BINS:
            return cls(bins, counts, shift)
        steps = range(_BITS_A_STEP, 64, _BITS_A_STEP)
        step = next(k for k in steps if np.count_nonzero(np.diff(bins >> k)) < MAX_BINS)
        return cls.of(bins >> step, counts, shift + step)

    def __add__(self, other: Histogram) -> Histogram:
        shift = max(self.shift, other.shift)
        bins = np.concatenate([one.bins >> (shift - one.shift) for one in (self, other)])
        return Histogram.of(bins, np.concatenate([self.counts, other.counts]), shift)


# Adds up a function of each part's values, and of how often each of them counts.
Reading = Callable[[Callable[[Floats, Floats], Histogram]], Histogram]


def quantiles(read: Reading, shares: Sequence[float] | Floats) -> Floats:
    """Return the quantiles that `numpy.quantile` would give of all the values."""
    histogram = read(partial(_tally, None, 0))
    places = np.asarray(shares) * (histogram.counts.sum() - 1)
    ranks = np.concatenate([np.floor(places), np.ceil(places)])
    while True:
        ends = np.cumsum(histogram.counts)
        found = np.searchsorted(ends, ranks, side="right")
        if not histogram.shift:
            break
        wanted = np.unique(found)
        passed_over = ends[wanted] - np.cumsum(histogram.counts[wanted])
        ranks = ranks - passed_over[np.searchsorted(wanted, found)]
        histogram = read(partial(_tally, histogram.bins[wanted], histogram.shift))
    below, above = _ordered(histogram.bins[found]).view(np.float64).reshape(2, -1)
    return below + (places - np.floor(places)) * (above - below)


def _tally(bins: Integers | None, shift: int, values: Floats, counts: Floats) -> Histogram:
    keys = _ordered((values + 0.0).view(np.int64))
    chosen: Any = slice(None) if bins is None else np.isin(keys >> shift, bins)
    return Histogram.of(keys[chosen], counts[chosen])


def _ordered(bits: Integers) -> Integers:
    """Flip a negative float's bits so that they sort as it does. This is its own inverse."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
