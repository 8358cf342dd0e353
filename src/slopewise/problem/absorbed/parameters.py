"""What the standard errors must know of absorbed effects: singletons, nesting and leverage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Numbers, ratio, row_dots
from slopewise.kernels import levels as kernels
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.problem.absorbed.absorption import Absorption
from slopewise.problem.absorbed.categories import Categories, codes_of, padded, pieces, with_weight
from slopewise.sources.block import Block
from slopewise.sources.source import Source

# Leverages take a dense inverse for the levels outside the largest category, and a table as wide.
_MAX_LEVERAGE_LEVELS, _MAX_LEVERAGE_VALUES = 4096, 2**27


class Singletons(NamedTuple):
    """The rows that are alone at some level, or become so once other such rows are left out.

    Attributes:
        count: How many there are. Each is fitted exactly, and uses up one effect.
        kinds: The categories.
        emptied: For each of those, marks the levels that have no other rows.
    """

    count: int
    kinds: Sequence[str]
    emptied: Sequence[Numbers]

    @classmethod
    def of(cls, source: Source, categories: Categories, are_counts: bool) -> Singletons:
        """Find them, by a pass if there are any. If the weights `are_counts`, they repeat rows."""
        kinds, degrees = categories.kinds, np.concatenate(categories.counts)
        if are_counts:
            degrees += np.concatenate(categories.weights) > degrees  # Then it is never alone.
        count, ends = int(np.count_nonzero(degrees == 1)), np.cumsum(categories.sizes)
        if count and len(kinds) > 1:
            marking = partial(_Marks.of, kinds, ends - categories.sizes, ends[-1])
            marks = source.sum(marking, categories.rows_for_tables(source.rows)).values
            count = kernels.peel(np.empty(len(degrees), np.intp), marks, degrees, len(kinds))
        return cls(count, kinds, np.split(degrees <= 1, ends[:-1]))

    def among(self, block: Block) -> Numbers | None:
        """Mark a block's singletons, unless there are none at all."""
        if not self.count:
            return None
        pairs = zip(self.emptied, codes_of(block, self.kinds), strict=True)
        return np.logical_or.reduce([emptied.take(codes) for emptied, codes in pairs])


@dataclass(frozen=True)
class _Marks:
    """For each level, the XOR of its rows' levels. That spells the row of a level with just one."""

    values: Integers

    @classmethod
    def of(cls, kinds: Sequence[str], offsets: Integers, size: int, block: Block) -> _Marks:
        marks = np.zeros((size, len(kinds)), np.intp)
        for part in pieces(with_weight(block), BLOCK_CELLS // 16):
            kernels.mark_edges(marks, np.column_stack(codes_of(part, kinds)) + offsets, len(kinds))
        return cls(marks)

    def __add__(self, other: _Marks) -> _Marks:
        return _Marks(self.values ^ other.values)


def nested_kinds(
    source: Source, categories: Categories, singletons: Singletons, clusters: Sequence[str]
) -> set[str]:
    """Find the categories each of whose levels lies inside one cluster, of any of these kinds."""
    pairs = [(k, cluster) for k in range(len(categories.kinds)) for cluster in clusters]
    look = partial(_owners, categories.kinds, categories.sizes, singletons, pairs)
    whole = source.in_memory()
    found = (
        source.sum(look, categories.rows_for_tables(source.rows)) if whole is None else look(whole)
    )
    return {categories.kinds[k] for (k, _), one in zip(pairs, found, strict=True) if one.is_nested}


@dataclass(frozen=True)
class _Owners:
    """The cluster of each level, or -1 so far, unless some level lies in two."""

    clusters: Integers
    is_nested: bool

    def __add__(self, other: _Owners) -> _Owners:
        if not (self.is_nested and other.is_nested):
            return _Owners(self.clusters[:0], False)
        lower, upper = (
            np.minimum(self.clusters, other.clusters),
            np.maximum(self.clusters, other.clusters),
        )
        return _Owners(upper, bool(((lower < 0) | (lower == upper)).all()))


def _owners(
    kinds: Sequence[str],
    sizes: Sequence[int],
    singletons: Singletons,
    pairs: Sequence[tuple[int, str]],
    block: Block,
) -> tuple[_Owners, ...]:
    if (alone := singletons.among(block)) is not None:
        block = block.reweighted(1.0 * ~alone)
    block = with_weight(block)

    def of_pair(category: int, cluster: str) -> _Owners:
        owners, labels = np.full(sizes[category], -1), codes_of(block, [kinds[category], cluster])
        is_same = block.labels[kinds[category]] is block.labels[cluster]
        return _Owners(owners, is_same or kernels.find_owners(owners, *labels))

    return tuple(of_pair(*pair) for pair in pairs)


def clustered_rank(absorption: Absorption, singletons: Singletons, nested: set[str]) -> int:
    """Count the effects for clustered errors, the intercept included. Nested ones cost nothing."""
    rank = absorption.rank - singletons.count
    if not nested:
        return rank
    pairs = zip(singletons.kinds, singletons.emptied, strict=True)
    free = (int(np.count_nonzero(~emptied)) - 1 for kind, emptied in pairs if kind not in nested)
    return min(1 + sum(free), rank)


def leverages(absorption: Absorption) -> Callable[[Block], Floats]:
    """Return what gives the leverage that the effects, with the intercept, give each row.

    That is `w / V + w (d - m)' inverse(S) (d - m)`, for the weight V of the row's group, its
    indicators d in the other categories, and their mean m in its group.
    """
    categories, held = absorption.categories, absorption.held
    groups, others = categories.sizes[0], sum(categories.sizes[1:])
    inverse = ratio(np.ones(1), categories.weights[0])
    if held is None:
        return partial(_leverages, categories.kinds, inverse, ())
    if others > _MAX_LEVERAGE_LEVELS or groups * others > _MAX_LEVERAGE_VALUES:
        raise InputError(
            f"errors='robust' needs each row's leverage, which takes too long with {groups:,} "
            f"levels in one absorbed category and {others:,} in the rest. Use errors='hc1', or "
            "cluster."
        )
    unit = ratio(np.ones(1), np.sqrt(np.concatenate(categories.weights[1:])))
    scaled = held.whole.schur_product(np.eye(others, padded(others)))[:, :others] * unit
    values, vectors = np.linalg.eigh(scaled * unit[:, None])
    rank = min(absorption.rank - np.count_nonzero(inverse), np.count_nonzero(values > 1e-13))
    root = np.zeros((others, padded(max(rank, 1))))
    root[:, :rank] = unit[:, None] * vectors[:, others - rank :] / np.sqrt(values[others - rank :])
    means = held.whole.subtract_means(np.zeros((groups, root.shape[1])), root)
    return partial(_leverages, categories.kinds, inverse, (means, *held.sample.split(root)))


def _leverages(
    kinds: Sequence[str], inverse: Floats, tables: Sequence[Floats], block: Block
) -> Floats:
    codes = codes_of(block, kinds)
    distances = inverse[codes[0]]
    step = BLOCK_CELLS // 16 // tables[0].shape[1] if tables else 0
    for start in range(0, block.rows, step) if step else ():
        rows = slice(start, start + step)
        within = np.add.reduce([table[one[rows]] for table, one in zip(tables, codes, strict=True)])
        distances[rows] += row_dots(within, within)
    return block.weigh(distances)
