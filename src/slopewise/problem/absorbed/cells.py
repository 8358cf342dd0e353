"""Which levels occur together: the blocks of `D'WD` that are not diagonal.

The levels of the largest category are called *groups*. With C for their weights at the levels of
the other categories, V for their own weights and R for the others' block of `D'WD`, eliminating
them leaves the Schur complement `S = R - C' inverse(V) C`. `Cells` multiplies by these in memory,
and `StreamedCells` by passes over rows that are too many for that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import Floats, Integers, Numbers, ratio
from slopewise.kernels import level_loops as kernels
from slopewise.matrix.compiled import read_only, vector
from slopewise.problem.absorbed.categories import Categories, codes_of, panels
from slopewise.sources.block import Block
from slopewise.sources.source import Source

# A thread's share of a product, which is the same however many threads there are.
_CELLS_PER_TASK = 2**18
# Weights within this factor of each other make any spanning forest about as good as another.
_EVEN_WEIGHTS = 30

# The starts of some groups, and the codes and the weights of all the cells.
_Run: TypeAlias = tuple[Integers, tuple[Integers, ...], Floats]


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows, or sets of rows with the same levels, sorted by group.

    Attributes:
        starts: Where each group begins, and then where the last ends.
        codes: For each other category, the level of each cell.
        weights: The weight of each cell, or nothing if all are 1.
        sizes: The numbers of levels of the other categories, which a table holds end to end.
    """

    starts: Integers
    codes: tuple[Integers, ...]
    weights: Floats
    sizes: tuple[int, ...]

    @classmethod
    def of(
        cls,
        codes: Sequence[Integers],
        weights: Floats | None,
        sizes: Sequence[int],
        counts: Integers | None = None,
    ) -> Cells:
        """Sort rows of positive weight. `counts` has the number in each group, if it is known."""
        groups = read_only(codes[0])
        starts = np.zeros(sizes[0] + 1, np.intp)
        np.cumsum(
            np.bincount(groups, minlength=sizes[0]) if counts is None else counts, out=starts[1:]
        )

        def in_order(values: Any) -> Any:
            ordered = np.empty(len(values), np.float64 if values is weights else np.uint32)
            source = vector(values) if values is weights else read_only(values)
            kernels.sort_by_level(ordered, source, groups, starts.copy())
            return ordered

        ordered = [
            *threads.ordered_map(in_order, [*codes[1:], *([] if weights is None else [weights])])
        ]
        held = None if weights is None else ordered.pop()
        return cls(starts, tuple(ordered), vector(held), tuple(sizes[1:]))

    @property
    def count(self) -> int:
        return len(self.codes[0])

    @cached_property
    def inverse_weights(self) -> Floats:
        """One over the weight of each group."""
        if not len(self.weights):
            return ratio(np.ones(1), 1.0 * np.diff(self.starts))
        return ratio(np.ones(1), 1.0 * np.bincount(self.groups, self.weights, len(self.starts) - 1))

    @property
    def groups(self) -> Integers:
        """The group of each cell."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def weights_at(self, cells: Integers) -> Floats:
        return self.weights[cells] if len(self.weights) else np.ones(len(cells))

    def split(self, table: Floats) -> tuple[Floats, ...]:
        """Return each category's rows of a table."""
        return tuple(table[a:b] for a, b in pairwise(accumulate(self.sizes, initial=0)))

    def forest(self, category: int, most: int) -> Integers:
        """Return at `most` cells whose links to the cells before them span a category's levels.

        Where the weights differ much, the heavy links go first, as in Kruskal's method.
        """
        chosen, parents = np.empty(most, np.intp), np.arange(self.sizes[category], dtype=np.uint32)
        count, codes = 0, self.codes[category]
        for allowed in chain(self._heavy_links(), [np.empty(0, bool)]):
            count += kernels.spanning_forest(chosen[count:], parents, self.starts, codes, allowed)
            if count == most:
                break
        return chosen[:count]

    def _heavy_links(self) -> Iterator[Numbers]:
        """Mark ever more of the cells, by the conductance of their links."""
        weights = self.weights
        if len(weights) < 2 or weights.max() < _EVEN_WEIGHTS * weights.min():
            return
        shares = np.roll(weights, 1) * np.repeat(self.inverse_weights, np.diff(self.starts))
        conductances = shares * weights
        sample = conductances[:: len(weights) // 1024 + 1]
        for least in np.quantile(sample, [0.9, 0.7, 0.4, 0.1]):
            yield conductances >= least

    def schur_product(self, table: Floats) -> Floats:
        """Return `S @ table`."""
        inverse = self.inverse_weights

        def product(out: Any, j: int, groups: slice, cells: _Run) -> None:
            kernels.schur_product(out, j, self.split(table), *cells, inverse[groups])

        return self._summed(product, table)

    def spread(self, means: Floats) -> Floats:
        """Return `C' @ means`."""

        def product(out: Any, j: int, groups: slice, cells: _Run) -> None:
            kernels.spread_groups(out, j, means[groups], *cells)

        return self._summed(product, means)

    def subtract_means(self, means: Floats, table: Floats, inverse: Floats | None = None) -> Floats:
        """Take `inverse(V) @ C @ table` off `means`, in place."""
        units = self.inverse_weights if inverse is None else inverse

        def task(groups: slice) -> None:
            for j in panels(table):
                cells = self._of_groups(groups)
                kernels.subtract_group_means(
                    means[groups], j, self.split(table), *cells, units[groups]
                )

        self._map(task)
        return means

    def _summed(self, product: Callable[..., None], like: Floats) -> Floats:
        def task(groups: slice) -> Floats:
            out = np.zeros((sum(self.sizes), like.shape[1]))
            for j in panels(like):
                product(self.split(out), j, groups, self._of_groups(groups))
            return out

        return reduce(np.add, self._map(task))

    def _map(self, task: Callable[[slice], Any]) -> list[Any]:
        run = threads.ordered_map if len(self._tasks) > 1 else map
        return list(run(task, self._tasks))

    def _of_groups(self, groups: slice) -> _Run:
        return self.starts[groups.start : groups.stop + 1], self.codes, self.weights

    @cached_property
    def _tasks(self) -> list[slice]:
        """Runs of groups with as many cells each. Their number is even, or else one."""
        count = max(self.count // max(_CELLS_PER_TASK, 8 * sum(self.sizes)) // 2 * 2, 1)
        edges = self.starts.searchsorted(np.arange(count) * self.count // count).tolist()
        return list(map(slice, edges, [*edges[1:], len(self.starts) - 1]))


@dataclass(frozen=True, eq=False)
class StreamedCells:
    """The products of `Cells`, each by a pass over a source."""

    source: Source
    categories: Categories

    def schur_product(self, table: Floats) -> Floats:
        means = np.zeros((self.categories.sizes[0], table.shape[1]))
        return self._sum(partial(_gram_product, self.subtract_means(means, table), table))

    def spread(self, means: Floats) -> Floats:
        return self._sum(partial(_spread, means))

    def subtract_means(self, means: Floats, table: Floats) -> Floats:
        inverse = ratio(np.ones(1), self.categories.weights[0])
        means += self._sum(partial(_less_means, table, inverse))
        return means

    def _sum(self, function: Callable[[Cells], Floats]) -> Floats:
        on_block = partial(_on_cells, function, self.categories.kinds, self.categories.sizes)
        return self.source.sum(on_block, self.categories.rows_for_tables(self.source.rows))


def _on_cells(
    function: Callable[[Cells], Any], kinds: Sequence[str], sizes: Sequence[int], block: Block
) -> Any:
    block = block.with_weight()
    return function(Cells.of(codes_of(block, kinds), block.weights, sizes))


def _spread(means: Floats, cells: Cells) -> Floats:
    return cells.spread(means)


def _less_means(table: Floats, inverse: Floats, cells: Cells) -> Floats:
    return cells.subtract_means(np.zeros((len(inverse), table.shape[1])), table, inverse)


def _gram_product(means: Floats, table: Floats, cells: Cells) -> Floats:
    """Return `C' @ means + R @ table`, by way of these cells' own Schur complement."""
    return cells.schur_product(table) + cells.spread(cells.subtract_means(means.copy(), -table))


class HeldCells(NamedTuple):
    """The cells that are in memory, and what multiplies by all of them.

    If they are not the same, the `sample` still links every two levels that the rows link.
    """

    sample: Cells
    whole: Cells | StreamedCells


def held_cells_limit(sizes: Sequence[int]) -> int:
    """Return the most distinct cells that are collected from files or a cluster."""
    return max(2**22, 4 * sum(sizes))


def gather_cells(source: Source, categories: Categories) -> HeldCells:
    """Sort rows that are in memory. Collect the distinct cells of any others, in one pass."""
    kinds, sizes = categories.kinds, categories.sizes
    if (block := source.in_memory()) is not None:
        block = block.with_weight()
        cells = Cells.of(codes_of(block, kinds), block.weights, sizes, categories.counts[0])
        return HeldCells(cells, cells)
    collect = partial(_Collection.of, sizes, held_cells_limit(sizes))
    found = source.sum(
        partial(_on_cells, collect, kinds, sizes), categories.rows_for_tables(source.rows)
    )
    cells = found.merged()
    return HeldCells(cells, cells if found.is_whole else StreamedCells(source, categories))


@dataclass(frozen=True)
class _Collection:
    """Cells to be merged. Doing that only as their number doubles keeps it cheap."""

    sizes: Sequence[int]
    limit: int
    parts: tuple[Cells, ...]
    is_whole: bool = True

    @classmethod
    def of(cls, sizes: Sequence[int], limit: int, cells: Cells) -> _Collection:
        return cls(sizes, limit, (cells,))

    def __add__(self, other: _Collection) -> _Collection:
        is_whole = self.is_whole and other.is_whole
        both = replace(self, parts=self.parts + other.parts, is_whole=is_whole)
        counts = [part.count + len(part.starts) for part in both.parts]
        if sum(counts) < 2 * max(counts) + self.limit // 8:
            return both
        cells = both.merged()
        if is_whole and cells.count <= self.limit:
            return replace(both, parts=(cells,))
        return replace(both, parts=(_thinned(cells),), is_whole=False)

    def merged(self) -> Cells:
        """Add up the cells with the same levels."""
        by_part = ((part.groups, *part.codes) for part in self.parts)
        codes = [np.concatenate(one, dtype=np.intp) for one in zip(*by_part, strict=True)]
        weights = np.concatenate([part.weights_at(np.arange(part.count)) for part in self.parts])
        keys, bound = codes[0], self.sizes[0]
        for levels, size in zip(codes[1:], self.sizes[1:], strict=True):
            if bound * size >= 2**63:
                keys, bound = np.unique(keys, return_inverse=True)[1], len(keys)
            keys, bound = keys * size + levels, bound * size
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        return Cells.of(
            [one[firsts] for one in codes], 1.0 * np.bincount(places, weights), self.sizes
        )


def _thinned(cells: Cells) -> Cells:
    """Keep one cell of each group, a spanning forest of each category, and an even sample."""
    kept = np.zeros(cells.count, bool)
    kept[cells.starts[:-1][np.diff(cells.starts) > 0]] = True
    for category, size in enumerate(cells.sizes):
        links = cells.forest(category, size - 1)
        kept[links] = kept[links - 1] = True
    kept[1 :: cells.count // 2**14 + 2] = True
    rows = np.flatnonzero(kept)
    codes = [one[rows].astype(np.intp) for one in (cells.groups, *cells.codes)]
    return Cells.of(codes, cells.weights_at(rows), (len(cells.starts) - 1, *cells.sizes))
