"""Number the distinct values of columns from zero, without sorting those that lie close."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from slopewise.core.numeric import Integers, Numbers
from slopewise.matrix.base import SMALL_CELLS

# Whole numbers are marked in a table, if that has at most this many entries for each of them.
_TABLE_PER_VALUE = 4


def factorize(values: Numbers, by_appearance: bool = False) -> tuple[Integers, Numbers]:
    """Return each value's place among the distinct ones, and those: sorted, or as they appear."""
    rows = len(values)
    is_whole = rows > 0 and values.dtype.kind in "iu" and np.can_cast(values.dtype, np.intp)
    least, greatest = (int(values.min()), int(values.max())) if is_whole else (0, 0)
    if is_whole and (span := greatest - least) < _TABLE_PER_VALUE * rows:
        codes = np.subtract(values, least, dtype=np.intp) if least else values
        candidates = (np.arange(span + 1) + least).astype(values.dtype)
    else:
        candidates, codes = np.unique(values, return_inverse=True)
        if not by_appearance:
            return codes, candidates
    first = np.full(len(candidates), rows, np.min_scalar_type(rows))
    np.minimum.at(first, codes, np.arange(rows, dtype=first.dtype))
    present = np.flatnonzero(first < rows)
    if by_appearance:
        present = present[np.argsort(first[present])]
    places = np.zeros(len(candidates), np.intp)
    places[present] = np.arange(len(present))
    return places.take(codes), candidates[present]


def in_rising_order(values: Integers) -> tuple[Integers, Integers]:
    """Do as `factorize` does, by kernels if there are many whole numbers.

    Where those are their own places already, they are returned with no copy.
    """
    if len(values) <= SMALL_CELLS or values.dtype == np.uint64:
        return factorize(values)
    from slopewise.kernels.level_loops import extremes, mark_levels
    from slopewise.matrix.compiled import read_only

    values = read_only(np.ascontiguousarray(values, np.intp))
    lowest, highest = map(int, extremes(values))
    if highest - lowest > _TABLE_PER_VALUE * len(values):
        return _by_hash(values)
    occurs = np.zeros(highest - lowest + 1, bool)
    mark_levels(occurs, values, lowest)
    codes, offsets = _without_absent(values - lowest if lowest else values, occurs)
    return codes, offsets + lowest


def distinct_keys(keys: Sequence[Integers] | Integers) -> tuple[Integers, Integers]:
    """Return the distinct columns of label numbers in order, and each column's place among them."""
    groups, distinct = keys[0], np.empty((0, 1), np.intp)
    for k, numbers in enumerate(keys):
        count = int(numbers.max(initial=0)) + 1
        pairs = groups * count + numbers if k else numbers
        groups, present = _renumbered(pairs, distinct.shape[1] * count)
        distinct = np.vstack([distinct[:, present // count], present % count])
    return distinct, groups


def _renumbered(codes: Integers, count: int) -> tuple[Integers, Integers]:
    """Factorize numbers from 0 to below `count`."""
    if count > _TABLE_PER_VALUE * len(codes):
        present, places = np.unique(codes, return_inverse=True)
        return places, present
    occurs = np.zeros(count, bool)
    occurs[codes] = True
    return _without_absent(codes, occurs)


def _without_absent(codes: Integers, occurs: Numbers) -> tuple[Integers, Integers]:
    return codes if occurs.all() else (np.cumsum(occurs) - 1).take(codes), np.flatnonzero(occurs)


def _by_hash(values: Integers) -> tuple[Integers, Integers]:
    from slopewise.kernels.level_loops import number_by_hash

    codes, distinct = np.empty_like(values), np.empty_like(values)
    slots = 2**15  # A small table stays in cache, and a try that fills it ends early.
    while (count := number_by_hash(codes, distinct, np.zeros(slots, np.int32), values)) < 0:
        slots *= 16
    order, ranks = np.argsort(distinct[:count]), np.empty(count, np.intp)
    ranks[order] = np.arange(count)
    return ranks.take(codes), distinct[order]
