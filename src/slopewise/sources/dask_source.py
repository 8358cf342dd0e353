"""The source whose blocks are made, and summed, where their partitions are."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np

from slopewise.core.errors import InputError
from slopewise.sources.block import Block
from slopewise.sources.dask_partitions import Partitions
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import Source, Sum, add

MAX_LABELS = 20_000_000


class RemoteSource(Source):
    """Rows in Dask partitions, after a first round has counted them. Each pass is one round.

    Args:
        partitions: The pieces.
        prepare: Makes the pieces of a partition into blocks.
        counts: The number of usable rows in each partition.
        shape: The numbers of features and of targets.
        cells: The number of stored feature values.
    """

    def __init__(
        self,
        partitions: Partitions,
        prepare: Callable[..., Iterable[Block]],
        counts: Sequence[int],
        shape: tuple[int, int],
        cells: int,
    ) -> None:
        self._starts = [0, *accumulate(counts)]
        self._prepare = prepare
        self._partitions = Partitions(
            [
                member._replace(pieces=(*member.pieces, self._starts[member.number], count))
                for member, count in zip(partitions.members, counts, strict=True)
                if count
            ]
        )
        self.rows, (self.width, self.n_targets), self.cells = self._starts[-1], shape, cells
        self.passes = 1

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        self.passes += 1
        self._partitions.keep()
        work = partial(_partition_sum, self._prepare, function, min_rows)
        return self._partitions.fold(work, f"Pass {self.passes} over the data")

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        raise InputError(
            "This needs the rows in one place, but they are in Dask partitions. Pass a sample "
            "that fits in memory."
        )

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        refuse_batches()

    def close(self) -> None:
        self._partitions.release()

    def place(self, row: int) -> str:
        number = bisect_right(self._starts, row) - 1
        within = row - self._starts[number]
        return f"{super().place(row)}, which is row {within} of partition {number}"


def refuse_batches() -> NoReturn:
    raise InputError(
        "A method that steps row by row, or batch by batch, cannot run on Dask partitions: each "
        "step needs the last, so the workers could only take turns. Use method='auto', which needs "
        "a few rounds, or a full-batch method such as 'gd' or 'lbfgs' with no batch_size."
    )


def block_sum(function: Callable[[Block], Sum], blocks: Iterable[Block], min_rows: int) -> Sum:
    """Add up a function over large blocks, cutting them up as rows in memory are."""

    def total(block: Block) -> Sum:
        if block.rows < 2 * min_rows:  # With one thread, halves would only add a large merge.
            return function(block.take(slice(None)))
        return MemorySource(block).sum(function, min_rows)

    return reduce(add, map(total, blocks))


def _partition_sum(
    prepare: Callable[..., Iterable[Block]],
    function: Callable[[Block], Sum],
    min_rows: int,
    number: int,
    *pieces: Any,
) -> Sum:
    *data, start, count = pieces
    blocks = list(prepare(*data))
    starts = [*accumulate((block.rows for block in blocks), initial=start)]
    if starts[-1] - start != count:
        raise InputError(
            f"It had {count:,} usable rows, and now has {starts[-1] - start:,}. Persist data that "
            "comes out differently each time it is computed."
        )
    placed = (block._replace(start=start) for block, start in zip(blocks, starts, strict=False))
    return block_sum(function, placed, min_rows)


class DistinctLabels(dict[str, frozenset[Any]]):
    """The distinct labels of each kind in some rows. Two of these add up to their union."""

    def __add__(self, other: DistinctLabels) -> DistinctLabels:
        union = DistinctLabels(self | other)
        for kind in self.keys() & other.keys():
            union[kind] = self[kind] | other[kind]
            if len(union[kind]) > MAX_LABELS:
                raise InputError(
                    f"{kind} has over {MAX_LABELS:,} labels, which is the limit on Dask. Use a "
                    "coarser column, or leave it out."
                )
        return union

    def numbering(self) -> dict[str, dict[str | None, int]]:
        return {
            kind: {label: number for number, label in enumerate(sorted(labels))}
            for kind, labels in self.items()
        }
