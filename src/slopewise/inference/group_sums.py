"""Sums of scores over the rows that share their labels, gathered block by block."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers
from slopewise.inference.scores import Chunk
from slopewise.sources.block import Block
from slopewise.sources.factorizing import distinct_keys

# The most sums that are kept for all the groups together: 0.5 GB.
MAX_GROUP_SUMS = 2**26
_LEAST_MERGE = 2**11


def labels_of(block: Block, kinds: Sequence[str]) -> Integers:
    """Return a row of labels for each kind."""
    return np.array([np.asarray(block.labels[kind]) for kind in kinds], np.int64)


def sorting_order(block: Block, kinds: Sequence[str]) -> Integers:
    """Return the order that brings rows with equal labels together."""
    return np.lexsort(labels_of(block, kinds))


def sum_by(groups: Integers, rows: Iterable[Floats], count: int) -> Floats:
    return np.array([np.bincount(groups, row, count) for row in rows], np.float64)


@dataclass(frozen=True)
class GroupSums:
    """Labelled columns to be summed. Merging them only as their number doubles keeps it cheap."""

    pieces: tuple[tuple[Integers, Floats], ...]

    @classmethod
    def of_scores(cls, chunk: Chunk, labels: Integers) -> GroupSums:
        """Sum a sorted chunk's scores, with a row for each coordinate of each target."""
        starts = np.flatnonzero(np.diff(labels, prepend=labels[:, :1] - 1).any(axis=0))
        sums = np.add.reduceat(chunk.scores, starts, axis=-1)
        return cls(((labels[:, starts], np.concatenate(sums)),))

    def __add__(self, other: GroupSums) -> GroupSums:
        both = GroupSums(self.pieces + other.pieces)
        sizes = [labels.shape[1] for labels, _ in both.pieces]
        is_due = sum(sizes) > 2 * max(sizes) + _LEAST_MERGE
        return GroupSums((both.merged(),)) if is_due else both

    def merged(self) -> tuple[Integers, Floats]:
        """Return the distinct labels in order, and a column of sums for each."""
        labels, sums = zip(*self.pieces, strict=True)
        distinct, groups = distinct_keys(np.hstack(labels))
        if distinct.shape[1] * len(sums[0]) > MAX_GROUP_SUMS:
            raise InputError(
                f"cluster or time has over {MAX_GROUP_SUMS // len(sums[0]):,} labels, or "
                "combinations of them, the limit for this many columns. Use a coarser column, or "
                "errors='robust'."
            )
        rows = map(np.concatenate, zip(*sums, strict=True))
        return distinct, sum_by(groups, rows, distinct.shape[1])
