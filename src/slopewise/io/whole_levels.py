"""Levels that are whole numbers. They stay in an array, and are spelled only when asked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.numeric import Integers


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
