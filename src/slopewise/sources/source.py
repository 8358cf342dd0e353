"""A source holds all the rows of a fit, wherever they are, and sums a function over them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from slopewise.core import progress, threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Numbers
from slopewise.sources.block import Block
from slopewise.sources.moments import Marginals, Moments

Sum = TypeVar("Sum")

# Large enough to hide Python's overhead; small enough for Ctrl-C and for temporary copies.
BLOCK_CELLS = 2**20
# Up to this width the Gram matrix is always gathered: it also gives standard errors and updates.
NARROW_WIDTH = 512
# Squares of values outside this range overflow or vanish in float64.
SMALLEST_SPREAD, LARGEST_VALUE = 1e-140, 1e140


def add(left: Any, right: Any) -> Any:
    """Add two results of a block function. Tuples add item by item, and lists join."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    return left + right


def quietly(function: Callable[[Block], Sum]) -> Callable[[Block], Sum]:
    """Silence NumPy in a block function. Its caller finds any overflow or NaN in the sum."""
    return np.errstate(all="ignore")(function)


class Source(ABC):
    """All the rows of a fit.

    Attributes:
        rows: How many there are, those of zero weight included.
        width: The number of features.
        n_targets: The number of targets.
        cells: The number of stored feature values, which is what a pass costs.
        passes: How often the rows have been read.
        names: The names of the features and then the targets, for messages, if they have any.
        indicators: For each category of a table, the range of features that mark its levels.
        binary: Marks a table's indicators and Booleans, which have no units to standardise.
        rounding: The error that the rows already carry, as a share of each column's spread.
        known_moments: The moments, once some pass has gathered them.
        is_compilable: Whether kernels can read its blocks. On a GPU they cannot.
    """

    rows: int
    width: int
    n_targets: int
    cells: int
    passes: int = 0
    names: list[str] | None = None
    indicators: tuple[range, ...] = ()
    binary: Numbers | None = None
    rounding: float = 0.0
    known_moments: Moments | None = None
    is_compilable = True
    _marginals: Marginals | None = None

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

    def _with_progress(self, results: Iterable[tuple[int, Sum]]) -> Iterator[Sum]:
        done = 0
        for rows, result in results:
            done += rows
            progress.report(f"Pass {self.passes} over the data", done / self.rows)
            yield result

    def in_memory(self) -> Block | None:
        """Return all the rows as one block, if they can be had in any order cheaply."""
        return None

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

    @property
    def gram_rows(self) -> int:
        """How long a block must be for the merging of Gram matrices to cost little."""
        return max(64 * self.width * self.width * self.rows // max(self.cells, 1), 1)

    def moments(self) -> Moments:
        """Return the means and the centred Gram matrix. The first call is a pass."""
        if self.known_moments is None:
            self.known_moments = self.checked(self.sum(Block.moments, self.gram_rows))
        return self.known_moments

    def rows_for_copied_gram(self, width: int) -> int:
        """Return the fewest rows worth copying for a Gram matrix this wide, which is merged."""
        return int(8 * width * width / max(min(self.cells / self.rows, width), 1)) + 1

    def marginals(self) -> Moments | Marginals:
        """Return at least each column's mean and variance. The first call may be a pass."""
        if self.known_moments is not None:
            return self.known_moments
        if self._marginals is None:
            self._marginals = self.checked(self.sum(Block.marginals))
        return self._marginals

    def remember(self, moments: Moments | Marginals) -> None:
        """Check and keep moments or marginals that were gathered while the rows were loaded."""
        if isinstance(moments, Moments):
            self.known_moments = self.checked(moments)
        else:
            self._marginals = self.checked(moments)

    def checked(self, moments: Any) -> Any:
        """Return moments or marginals, unless they show values that cannot be fitted."""
        squares = moments.squares
        if not squares.max() < LARGEST_VALUE**2 * (moments.weight or 1):
            self.refuse_bad_values()
        if not moments.weight:
            raise InputError("Every weight is zero, so there is nothing to fit.")
        smallest = SMALLEST_SPREAD**2 * moments.weight
        if squares.min() < smallest:
            spread = np.abs(moments.offset)
            vanished = (squares < smallest) & (spread > 0) & (spread < SMALLEST_SPREAD)
            if vanished.any():
                raise InputError(
                    f"The values of {self.describe(int(vanished.argmax()))} vary by less than "
                    f"{SMALLEST_SPREAD:g}, too little to square. Use smaller units."
                )
        return moments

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

    def refuse_bad_values(self) -> None:
        """Name the first value that is NaN, infinite or too large, if there is one.

        A sum that is not finite is what calls for this search, so good input never pays for it.
        """
        for row, column, value in self.sum(first_bad_value)[:1]:
            place = f"at {self.place(row)}"
            if np.isfinite(value):
                raise InputError(
                    f"The value {value:g} in {self.describe(column)}, {place}, is too large to "
                    f"square: the limit is {LARGEST_VALUE / 4:g}. Use larger units."
                )
            raise InputError(
                f"There is {'a NaN' if np.isnan(value) else 'an infinity'} in "
                f"{self.describe(column)}, {place}. Remove that row or fill the value in."
            )


def first_bad_value(block: Block) -> list[tuple[int, int, float]]:
    """Return the row, column and value of the block's first unusable number, if any."""
    width = block.features.shape[1]
    sizes = block.features.row_squares(np.ones(width), np.zeros(width))
    sizes = sizes + (block.targets**2).sum(axis=1)
    for row in np.flatnonzero(~(sizes < (LARGEST_VALUE / 4) ** 2)):
        values = np.append(block.features.take(slice(row, row + 1)).to_array(), block.targets[row])
        ignored = block.weights is not None and block.weights[row] == 0
        bad = ~(np.abs(values) < (np.inf if ignored else LARGEST_VALUE / 4))
        if bad.any():
            return [(block.start + int(row), int(bad.argmax()), float(values[bad.argmax()]))]
    return []


class MemorySource(Source):
    """Rows that are all in memory. Its blocks are views of them."""

    block_cells = BLOCK_CELLS

    def __init__(self, whole: Block) -> None:
        self._whole = whole
        self.rows, self.width = whole.features.shape
        self.n_targets = whole.targets.shape[1]
        self.cells = whole.features.cells

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        # A row costs something however few its cells, and a result is as long as a full row.
        work = self.cells + 8 * self.rows
        # Each block costs some Python, so they grow while they stay a small share of the data.
        size = min(max(self.block_cells, work // 48), 4 * self.block_cells)
        count = -(-work // size)
        if 16 * self.width > size:  # Long results cost more still, so there are few, in pairs.
            count = min(count, 2 * -(-work // (128 * self.width)))
        count = min(count, max(self.rows // min_rows, 2), self.rows)
        if count == 1:
            return [self._whole.take(slice(None))]
        edges = [self.rows * part // count for part in range(count + 1)]
        return map(self._whole.take, map(slice, edges, edges[1:]))

    def in_memory(self) -> Block | None:
        return self._whole


def source_of(whole: Block) -> Source:
    """Wrap all the rows of a fit, in the host's memory or a device's."""
    if whole.features.is_compilable:
        return MemorySource(whole)
    from slopewise.sources.device_source import DeviceSource

    return DeviceSource(whole)


class MappedSource(Source):
    """Another source seen through a function of its blocks, such as one that holds rows out."""

    def __init__(self, base: Source, change: Callable[[Block], Block]) -> None:
        self._base, self._change = base, change
        self.rows, self.width, self.cells = base.rows, base.width, base.cells
        self.n_targets, self.names, self.indicators = base.n_targets, base.names, base.indicators
        self.binary, self.is_compilable = base.binary, base.is_compilable

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        return map(self._change, self._base.blocks(min_rows))

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        self.passes += 1
        change = self._change
        return self._base.sum(lambda block: function(change(block)), min_rows)

    def in_memory(self) -> Block | None:
        whole = self._base.in_memory()
        return None if whole is None else self._change(whole)

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        return map(self._change, self._base.epoch(generator))
