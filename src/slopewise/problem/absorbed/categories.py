"""The absorbed categories of a source, and the passes that go by level.

A *table* has a row for each level of a category, and its columns are padded for the kernels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import Floats, Integers
from slopewise.kernels import level_loops as kernels
from slopewise.kernels.lanes import LANES
from slopewise.kernels.panels import Panel, as_panels, padded
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.matrix.compiled import read_only, vector
from slopewise.sources.block import Block
from slopewise.sources.source import Source


def panels(table: Floats) -> range:
    """Return the first of each run of columns that a kernel treats at once."""
    return range(0, table.shape[1], LANES)


def scaled(table: Floats, factors: Floats) -> Floats:
    """Multiply each row of a table by its factor."""
    out = np.empty(table.shape)
    kernels.scale_rows(out, np.ascontiguousarray(table), factors)
    return out


def codes_of(block: Block, kinds: Sequence[str]) -> tuple[Integers, ...]:
    """Return each row's level in each category, in the one form that kernels take."""
    return tuple(read_only(np.ascontiguousarray(block.labels[kind], np.intp)) for kind in kinds)


class Categories(NamedTuple):
    """The categories to absorb, the largest first. Some of their levels may have no rows.

    Attributes:
        kinds: The name of each among a block's labels.
        counts: The number of rows with positive weight at each of its levels.
        weights: Their total weight.
    """

    kinds: tuple[str, ...]
    counts: tuple[Integers, ...]
    weights: tuple[Floats, ...]

    @classmethod
    def of(cls, source: Source, kinds: Sequence[str]) -> Categories:
        """Count the levels, in one pass."""
        whole = source.in_memory()
        known = [len(source.numbering.get(kind, ())) if whole else 0 for kind in kinds]
        count = partial(_tallies, kinds, known)
        tallies = source.sum(count) if whole is None else count(whole)
        order = np.argsort([-np.count_nonzero(one.counts) for one in tallies], kind="stable")
        return cls(
            *zip(*((kinds[k], tallies[k].counts, tallies[k].weights) for k in order), strict=True)
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.counts))

    def rows_for_tables(self, rows: int) -> int:
        """Return how long a block must be for the merging of its tables to cost little."""
        return min(8 * sum(self.sizes), rows)

    def sums(self, source: Source, shift: Floats) -> tuple[Floats, ...]:
        """Return tables of `D'W(Z - shift)`, where Z is the features and then the targets."""
        add_up = partial(_level_sums, self.kinds, self.sizes, shift)
        return source.sum(add_up, self.rows_for_tables(source.rows))


@dataclass(frozen=True)
class _Tally:
    """The counts and weights of the levels so far. A later block may bring new ones."""

    counts: Integers
    weights: Floats

    @classmethod
    def of(cls, weights: Floats | None, codes: Integers, size: int) -> _Tally:
        counts = np.zeros(size or codes.max() + 1, np.intp)
        if weights is None:
            kernels.count_levels(counts, codes)
            return cls(counts, counts.astype(np.float64))
        kernels.count_levels(counts, codes if weights.all() else read_only(codes[weights > 0]))
        return cls(counts, np.bincount(codes, weights, size).astype(np.float64, copy=False))

    def __add__(self, other: _Tally) -> _Tally:
        short, long = sorted([self, other], key=lambda tally: len(tally.counts))
        extra = 0, len(long.counts) - len(short.counts)
        return _Tally(
            long.counts + np.pad(short.counts, extra), long.weights + np.pad(short.weights, extra)
        )


def _tallies(kinds: Sequence[str], sizes: Sequence[int], block: Block) -> tuple[_Tally, ...]:
    """A size of zero stands for one that is not known yet."""
    pairs = zip(codes_of(block, kinds), sizes, strict=True)
    return tuple(threads.ordered_map(lambda pair: _Tally.of(block.weights, *pair), pairs))


def _level_sums(
    kinds: Sequence[str], sizes: Sequence[int], shift: Floats, block: Block
) -> tuple[Floats, ...]:
    tables = tuple(np.zeros((size, padded(len(shift)))) for size in sizes)
    for part in pieces(block, BLOCK_CELLS // padded(len(shift))):
        codes, weights = codes_of(part, kinds), vector(part.weights)
        for arguments in _column_panels(part, shift):
            kernels.add_level_sums(tables, *arguments, codes, weights)
    return tables


def less_effects(
    block: Block, kinds: Sequence[str], shift: Floats, tables: Sequence[Floats]
) -> Floats:
    """Return `Z - shift - DA` for the effects A in `tables`, with their padding."""
    values, codes = np.empty((block.rows, tables[0].shape[1])), codes_of(block, kinds)
    for arguments in _column_panels(block, shift):
        kernels.subtract_effects(values, *arguments, codes, tuple(map(read_only, tables)))
    return values


def _column_panels(block: Block, shift: Floats) -> Iterator[tuple[int, Panel, Floats]]:
    return as_panels(list(map(vector, [*block.features.to_columns(), *block.targets.T])), shift)


def pieces(block: Block, rows: int) -> Iterator[Block]:
    """Cut a block into equal parts of at most this many rows."""
    count = max(-(-block.rows // max(rows, 1)), 1)
    edges = [block.rows * part // count for part in range(count + 1)]
    return map(block.take, map(slice, edges, edges[1:]))
