"""A source holds all the rows of a fit, wherever they are, and sums a function over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from slopewise.core import progress, threads
from slopewise.core.errors import InputError
from slopewise.sources.block import Block

Sum = TypeVar("Sum")


def add(left: Any, right: Any) -> Any:
    """Add two results of a block function. Tuples add item by item, and lists join."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    return left + right


def quietly(function: Callable[[Block], Sum]) -> Callable[[Block], Sum]:
    """Silence NumPy in a block function. Its caller finds any overflow or NaN in the sum."""
    return np.errstate(all="ignore")(function)


class Source(ABC):
    """All the rows of a fit. Subclass it, set the four sizes and write `blocks`, to fit your own.

    Attributes:
        rows: How many there are, those of zero weight included.
        width: The number of features.
        n_targets: The number of targets.
        cells: The number of stored feature values, which is what a pass costs.
        passes: How often the rows have been read.
        names: The names of the features and then the targets, for messages, if they have any.
        indicators: For each category of a table, the range of features that mark its levels.
        numbering: For each kind of label in its blocks, the number of each label. It is complete
            once the rows have been read.
        rounding: The error that the rows already carry, as a share of each column's spread.
        is_compilable: Whether kernels can read its blocks. On a GPU they cannot.
    """

    rows: int
    width: int
    n_targets: int
    cells: int
    passes: int = 0
    names: list[str] | None = None
    indicators: tuple[range, ...] = ()
    numbering: Mapping[str, Mapping[str | None, int]] = {}
    rounding: float = 0.0
    is_compilable = True

    @abstractmethod
    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        """Return the rows in order, in non-empty blocks that do not depend on the thread count.

        `min_rows` is a wish, from a caller whose result for each block is large.
        """

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        """Read every row once and add up `function(block)`, always in the same order."""
        self.passes += 1
        blocks = self.blocks(min_rows)
        with np.errstate(all="ignore"):
            if isinstance(blocks, list) and len(blocks) == 1:
                return function(blocks[0])
            function = quietly(function)
            results = threads.ordered_map(lambda block: (block.rows, function(block)), blocks)
            return reduce(add, self._with_progress(results))

    def rows_for_moments(self, wish: int) -> int:
        """Return the `min_rows` with which to gather moments, given the caller's own."""
        return wish

    def _with_progress(self, results: Iterable[tuple[int, Sum]]) -> Iterator[Sum]:
        done = 0
        for rows, result in results:
            done += rows
            progress.report(f"Pass {self.passes} over the data", done / self.rows)
            yield result

    def in_memory(self) -> Block | None:
        """Return all the rows as one block, if they can be had in any order cheaply."""
        return None

    @property
    def is_in_memory(self) -> bool:
        """Whether `in_memory` gives the rows."""
        return self.in_memory() is not None

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        """Return every row once, in large blocks, for a stochastic method to step through.

        The method shuffles within each block. Given a generator, the source sees to it that
        each block is a fair draw from all the rows.
        """
        whole = self.in_memory()
        if whole is None:
            raise InputError(
                "This data cannot be read batch by batch. Use method='auto' or a full-batch method."
            )
        return [whole]

    def close(self) -> None:  # noqa: B027
        """Free what is held outside this process, without waiting for the garbage collector."""

    def describe(self, column: int) -> str:
        """Name a feature, or a target if `column` is past the features."""
        if self.names is not None:
            return f"column {self.names[column]!r}"
        if column < self.width:
            return f"column {column} of X"
        return "y" if self.n_targets == 1 else f"column {column - self.width} of y"

    def place(self, row: int) -> str:
        """Name a row."""
        return f"row {row} (counting from 0)"


class MappedSource(Source):
    """Another source seen through a function of its blocks, such as one that holds rows out.

    `changed` gives any attributes that the function alters, such as `width`.
    """

    def __init__(self, base: Source, change: Callable[[Block], Block], **changed: Any) -> None:
        self._base, self._change = base, change
        self.rows, self.width, self.cells = base.rows, base.width, base.cells
        self.n_targets, self.names, self.indicators = base.n_targets, base.names, base.indicators
        self.is_compilable, self.rounding = base.is_compilable, base.rounding
        self.numbering = base.numbering
        vars(self).update(changed)

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        return map(self._change, self._base.blocks(min_rows))

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        self.passes += 1
        change = self._change
        return self._base.sum(lambda block: function(change(block)), min_rows)

    def in_memory(self) -> Block | None:
        whole = self._base.in_memory()
        return None if whole is None else self._change(whole)

    @property
    def is_in_memory(self) -> bool:
        return self._base.is_in_memory

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        return map(self._change, self._base.epoch(generator))
