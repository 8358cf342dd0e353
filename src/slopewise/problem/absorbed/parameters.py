"""What the standard errors must know of absorbed effects: singletons, nesting and leverage."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import ior
from typing import NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Numbers, ratio, row_dots
from slopewise.kernels import level_loops as kernels
from slopewise.kernels.panels import padded
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.matrix.table_matrices import CACHED_CELLS, row_slices
from slopewise.problem.absorbed.absorption import Absorption
from slopewise.problem.absorbed.categories import Categories, codes_of, pieces
from slopewise.sources.block import Block
from slopewise.sources.source import Source

# Leverages take a dense inverse for the levels outside the largest category, and a table as wide.
_MAX_LEVERAGE_LEVELS, _MAX_LEVERAGE_VALUES = 4096, 2**27
# The search for a level in two clusters ends at the first, so it goes this many rows at a time.
_LOOKED_AT = 2**14


class Singletons(NamedTuple):
    """The rows that are alone at some level, or become so once other such rows are left out.

    Attributes:
        rows: How many there are. Each is fitted exactly, and uses up one effect.
        leaves: By kind of label, marks the levels at which they were alone, if there are any.
        levels: By kind of label, the number of levels that have other rows.
    """

    rows: int
    leaves: Mapping[str, Numbers]
    levels: Mapping[str, int]

    @classmethod
    def of(cls, source: Source, categories: Categories, are_counts: bool) -> Singletons:
        """Find them, in two passes at most. If the weights `are_counts`, they repeat rows."""
        kinds, degrees = categories.kinds, np.concatenate(categories.counts)
        if are_counts:
            degrees += np.concatenate(categories.weights) > degrees  # Then it is never alone.
        offsets = np.cumsum([0, *categories.sizes[:-1]])

        def by_kind(values: Numbers) -> dict[str, Numbers]:
            return dict(zip(kinds, np.split(values, offsets[1:]), strict=True))

        def occurring(marks: Numbers) -> dict[str, Numbers]:
            return {kind: one for kind, one in by_kind(marks).items() if one.any()}

        is_leaf = degrees == 1
        count, left = int(np.count_nonzero(is_leaf)), degrees
        if count and len(kinds) > 1:
            rows = np.vstack(source.sum(partial(_rows_at, kinds, occurring(is_leaf)), source.rows))
            count, left = (
                len(rows),
                degrees - np.bincount((rows + offsets).ravel(), None, len(left)),
            )
            if (left == 1).any():  # Leaving those rows out makes more singletons.
                marking = partial(_Marks.of, kinds, offsets, len(left))
                marks = source.sum(marking, categories.rows_for_tables(source.rows)).values
                leaves, left = np.empty(len(left), np.intp), degrees
                count = kernels.peel(leaves, marks, left, len(kinds))
                is_leaf[leaves[:count]] = True
        levels = {kind: int(np.count_nonzero(one)) for kind, one in by_kind(left > 1).items()}
        return cls(count, occurring(is_leaf), levels)

    def among(self, block: Block) -> Numbers | None:
        """Mark a block's singletons, unless there are none at all."""
        return _is_at(self.leaves, block) if self.rows else None


def _is_at(levels: Mapping[str, Numbers], block: Block) -> Numbers:
    return reduce(ior, (marks.take(block.labels[kind]) for kind, marks in levels.items()))


def _rows_at(kinds: Sequence[str], levels: Mapping[str, Numbers], block: Block) -> list[Integers]:
    """Return all the levels of the rows that are at some of these."""
    rows = np.flatnonzero(block.weigh(_is_at(levels, block)))
    return [np.column_stack([block.labels[kind][rows] for kind in kinds])]


@dataclass(frozen=True)
class _Marks:
    """For each level, the XOR of its rows' levels. That spells the row of a level with just one."""

    values: Integers

    @classmethod
    def of(cls, kinds: Sequence[str], offsets: Integers, size: int, block: Block) -> _Marks:
        marks = np.zeros((size, len(kinds)), np.intp)
        for part in pieces(block.with_weight(), BLOCK_CELLS // 16):
            kernels.mark_edges(marks, np.column_stack(codes_of(part, kinds)) + offsets, len(kinds))
        return cls(marks)

    def __add__(self, other: _Marks) -> _Marks:
        return _Marks(self.values ^ other.values)


def nested_kinds(
    source: Source, categories: Categories, singletons: Singletons, pairs: Sequence[tuple[str, str]]
) -> set[str]:
    """Of some pairs of a category and a way of clustering, return the categories that are nested.

    Each level of such a category lies inside one cluster.
    """
    sizes = dict(zip(categories.kinds, categories.sizes, strict=True))
    look, whole = partial(_owners, sizes, singletons, pairs), source.in_memory()
    found = look(whole) if whole else source.sum(look, categories.rows_for_tables(source.rows))
    return {kind for (kind, _), owners in zip(pairs, found, strict=True) if owners.is_nested}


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
    sizes: Mapping[str, int], singletons: Singletons, pairs: Sequence[tuple[str, str]], block: Block
) -> tuple[_Owners, ...]:
    def counted(part: Block) -> Block:
        alone = singletons.among(part)
        if alone is not None and alone.any():
            part = part.reweighted(1.0 * ~alone)
        return part.with_weight()

    def of_pair(pair: tuple[str, str]) -> _Owners:
        owners, parts = np.full(sizes[pair[0]], -1), map(counted, pieces(block, _LOOKED_AT))
        return _Owners(owners, all(kernels.find_owners(owners, *codes_of(x, pair)) for x in parts))

    return tuple(map(of_pair, pairs))


def clustered_rank(absorption: Absorption, singletons: Singletons, nested: set[str]) -> int:
    """Count the effects for clustered errors, the intercept included. Nested ones cost nothing."""
    rank = absorption.rank - singletons.rows
    free = sum(levels - 1 for kind, levels in singletons.levels.items() if kind not in nested)
    return min(1 + free, rank) if nested else rank


def has_distances(categories: Categories) -> bool:
    """Tell whether the levels are few enough for `distances`."""
    groups, others = categories.sizes[0], sum(categories.sizes[1:])
    return others <= _MAX_LEVERAGE_LEVELS and groups * others <= _MAX_LEVERAGE_VALUES


def distances(absorption: Absorption) -> Callable[[Block], Floats]:
    """Return what gives each row's leverage from the effects and the intercept, over its weight.

    That is `1 / V + (d - m)' inverse(S) (d - m)`, for the weight V of the row's group, its
    indicators d in the other categories, and their mean m in its group.
    """
    categories, held = absorption.categories, absorption.held
    groups, others = categories.sizes[0], sum(categories.sizes[1:])
    inverse = ratio(np.ones(1), categories.weights[0])
    if held is None:
        return partial(_distances, categories.kinds, inverse, ())
    if not has_distances(categories):
        raise InputError(
            f"errors='robust' needs each row's leverage, which takes too long with {groups:,} "
            f"levels in one absorbed category and {others:,} in the rest. Use errors='hc1', or "
            "cluster."
        )
    unit = ratio(np.ones(1), np.sqrt(np.concatenate(categories.weights[1:])))
    scaled = held.whole.schur_product(np.eye(others, padded(others)))[:, :others] * unit
    values, vectors = np.linalg.eigh(scaled * unit[:, None])
    rank = int(min(absorption.rank - np.count_nonzero(inverse), np.count_nonzero(values > 1e-13)))
    root = np.zeros((others, padded(max(rank, 1))))
    root[:, :rank] = unit[:, None] * vectors[:, others - rank :] / np.sqrt(values[others - rank :])
    means = held.whole.subtract_means(np.zeros((groups, root.shape[1])), root)
    return partial(_distances, categories.kinds, inverse, (means, *held.sample.split(root)))


def _distances(
    kinds: Sequence[str], inverse: Floats, tables: Sequence[Floats], block: Block
) -> Floats:
    codes = codes_of(block, kinds)
    found = inverse[codes[0]]
    for rows in row_slices(block.rows, CACHED_CELLS // tables[0].shape[1]) if tables else ():
        within = np.add.reduce([table[one[rows]] for table, one in zip(tables, codes, strict=True)])
        found[rows] += row_dots(within, within)
    return found
