"""Which rows each step sees."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from slopewise.core import threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers
from slopewise.options import Options

Piece = TypeVar("Piece")
# Goes once through the rows, yielding parts of them with their lengths. Given a generator, it
# makes each part a fair draw.
Epoch: TypeAlias = Callable[[np.random.Generator | None], Iterable[tuple[Piece, int]]]

# From this many rows, drawing an order is worth a thread of its own.
_ROWS_FOR_A_THREAD = 50_000
# From this many, an order is out of the cache, and NumPy's shuffle waits on memory.
_ROWS_FOR_A_KERNEL = 2**18
_LARGEST_DRAW = 2**20


class Batches(Generic[Piece]):
    """An endless stream of rows in the order that `sampling` asks for, cut into batches.

    Attributes:
        size: The rows in a batch. An epoch's last batch may be shorter.
        per_epoch: The batches in an epoch.
        is_whole: Whether every batch is all the rows.
    """

    def __init__(self, epoch: Epoch[Piece], rows: int, options: Options) -> None:
        self._sampling = options.sampling
        is_random = self._sampling == "random" and options.batch_size is not None
        wanted = options.batch_size or rows
        if is_random and wanted > max(rows, _LARGEST_DRAW):
            raise InputError(f"batch_size={wanted:,} is far more than the {rows:,} rows.")
        self.size = wanted if is_random else min(wanted, rows)
        self.per_epoch = -(-rows // self.size)
        self.is_whole = self.size == rows and not is_random
        self._epoch_rows = self.per_epoch * self.size if is_random else rows
        self._rows, self._options = rows, options
        self._stream = self._orders(epoch)
        self._left: tuple[Piece, Integers] | None = None

    def rows_in(self, done: int, steps: int) -> int:
        """Count the rows of the `steps` batches that follow `done` others, within one epoch."""
        return min(steps * self.size, self._epoch_rows - done % self.per_epoch * self.size)

    def draw(self, count: int) -> Iterator[tuple[Piece, Integers]]:
        """Yield the next `count` rows, as parts with the positions to take from each."""
        while count:
            part, order = self._left or next(self._stream)
            self._left = (part, order[count:]) if len(order) > count else None
            yield part, order[:count]
            count -= min(len(order), count)

    def _orders(self, epoch: Epoch[Piece]) -> Iterator[tuple[Piece, Integers]]:
        # Orders are drawn ahead on another thread, so not from a generator that anyone shares.
        mixer, own = map(np.random.default_rng, self._options.generator().integers(2**62, size=2))
        order, drawn_ahead = partial(self._order, own), None
        while True:
            for part, rows in epoch(None if self._sampling == "sequential" else mixer):
                current = drawn_ahead() if drawn_ahead else order(rows)
                if rows == self._rows >= _ROWS_FOR_A_THREAD:
                    drawn_ahead = threads.in_background(order, rows)
                yield part, current

    def _order(self, generator: np.random.Generator, rows: int) -> Integers:
        kind = np.int32 if rows < 2**31 else np.int64
        if self._sampling == "random":
            count = self._epoch_rows if rows == self._rows else rows
            return generator.integers(rows, size=count, dtype=kind)
        order: Integers = np.arange(rows, dtype=kind)
        if self._sampling == "shuffle" and rows < _ROWS_FOR_A_KERNEL:
            generator.shuffle(order)
        elif self._sampling == "shuffle":
            from slopewise.kernels.shuffling import fill_shuffled

            fill_shuffled(order, generator)
        return order
