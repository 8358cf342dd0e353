"""Positions among very many, such as those of the unused columns of hashed text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.numeric import Numbers


class Positions(Sequence[int]):
    """Stands for the tuple of the marked places. It keeps a bit for each, until they are read."""

    def __init__(self, marks: Numbers) -> None:
        self.bits = np.packbits(marks)

    @cached_property
    def _items(self) -> tuple[int, ...]:
        return tuple(self.__array__().tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Numbers:
        return np.asarray(np.flatnonzero(np.unpackbits(self.bits)), dtype)

    def __len__(self) -> int:
        return int(np.bitwise_count(self.bits).sum())

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._items)

    def __eq__(self, other: object) -> bool:
        return self._items == (other._items if isinstance(other, Positions) else other)

    def __hash__(self) -> int:
        return hash(self._items)

    def __add__(self, other: Sequence[int]) -> tuple[int, ...]:
        return (*self, *other)

    def __radd__(self, other: Sequence[int]) -> tuple[int, ...]:
        return (*other, *self)

    def __repr__(self) -> str:
        return repr(self._items)

    def __getstate__(self) -> dict[str, Numbers]:
        return {"bits": self.bits}
