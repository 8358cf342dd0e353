"""Levels that are whole numbers. They stay in an array, and are spelled only when asked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.numeric import Integers
from slopewise.io.factorizing import factorize
from slopewise.matrix.base import SMALL_CELLS


class WholeLevels(Sequence[str | None]):
    """The levels of a category: the names of `numbers`, and then None for a missing one.

    Attributes:
        numbers: In rising order.
        has_gaps: Whether any row lacks its level.
        is_like_text: Whether labels are numbered as they appear, as they would be in a file.
    """

    def __init__(self, numbers: Integers, has_gaps: bool, is_like_text: bool) -> None:
        self.numbers, self.has_gaps, self.is_like_text = numbers, has_gaps, is_like_text

    @cached_property
    def _names(self) -> list[str | None]:
        return [*map(str, self.numbers.tolist()), None]

    def __len__(self) -> int:
        return len(self.numbers) + 1

    def __getitem__(self, position: Any) -> Any:
        return self._names[position]

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._names)


class WholeNumbering(Mapping[str | None, int]):
    """Maps the name of each of `numbers` to its position."""

    def __init__(self, numbers: Integers) -> None:
        self.numbers = numbers

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {str(number): k for k, number in enumerate(self.numbers.tolist())}

    @cached_property
    def order(self) -> Integers:
        """The positions of the numbers, from the least to the greatest."""
        return np.argsort(self.numbers, kind="stable")  # That is quick on a few sorted runs.

    def extended(self, distinct: Integers) -> tuple[WholeNumbering, Integers]:
        """Return a numbering that has these numbers too, and their positions in it."""
        count, is_new = len(self.numbers), np.ones(len(distinct), bool)
        positions: Integers = np.zeros(len(distinct), np.intp)
        if count:
            positions = self.order[self.numbers.searchsorted(distinct, sorter=self.order) % count]
            is_new = self.numbers[positions] != distinct
        if not is_new.any():
            return self, positions
        positions[is_new] = np.arange(count, count + np.count_nonzero(is_new))
        return WholeNumbering(np.append(self.numbers, distinct[is_new])), positions

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, name: str | None) -> int:
        return self._positions[name]

    def __iter__(self) -> Iterator[str | None]:
        return iter(self._positions)


def in_rising_order(values: Integers) -> tuple[Integers, Integers]:
    """Return each value's position among the distinct ones, and those in rising order.

    Where the values are their own positions already, they are returned with no copy.
    """
    if len(values) <= SMALL_CELLS or values.dtype == np.uint64:
        return factorize(values)
    from slopewise.kernels.levels import extremes, mark_levels
    from slopewise.matrix.compiled import read_only

    values = read_only(np.ascontiguousarray(values, np.intp))
    lowest, highest = map(int, extremes(values))
    if highest - lowest > 4 * len(values):
        return _by_hash(values)
    seen = np.zeros(highest - lowest + 1, bool)
    mark_levels(seen, values, lowest)
    offsets = values - lowest if lowest else values
    if seen.all():
        return offsets, np.arange(lowest, highest + 1)
    return (np.cumsum(seen) - 1).take(offsets), np.flatnonzero(seen) + lowest


def _by_hash(values: Integers) -> tuple[Integers, Integers]:
    from slopewise.kernels.levels import number_by_hash

    codes, distinct = np.empty_like(values), np.empty_like(values)
    slots = 2**15  # A small table stays in cache, and a try that fills it ends early.
    while (count := number_by_hash(codes, distinct, np.zeros(slots, np.int32), values)) < 0:
        slots *= 16
    order, ranks = np.argsort(distinct[:count]), np.empty(count, np.intp)
    ranks[order] = np.arange(count)
    return ranks.take(codes), distinct[order]
