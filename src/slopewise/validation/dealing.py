"""Deal rows to folds, or to the two sides of a validation share.

Neighbouring rows are often alike, as in a panel or a time series, so a held-out row must not
have its neighbours among the fitted ones. Rows are also often sorted, so no fold may take one
end of them. Mirrored pairs of long runs serve both. Rows with one label, if they have labels,
stay together instead. Rows of zero weight never count.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers, on_host
from slopewise.inputs.dataset import Dataset
from slopewise.sources.block import Block
from slopewise.sources.source import Source, Sum

# Gives the number of the fold that holds out each row of a block.
Assignment: TypeAlias = Callable[[Block], Integers]

# Every edge of a run leaks, so a fold has more than one pair only if they can be this long.
_LONG_RUN, _MAX_PAIRS = 1000, 10
# Where some rows have no weight, the others are counted in at most this many stretches.
_STRETCHES = 2**16


class Deal(NamedTuple):
    """How many folds there are, and which of them holds out each row."""

    folds: int
    assignment: Assignment


def deal_folds(dataset: Dataset, count: int, generator: np.random.Generator) -> Deal:
    """Deal long runs of rows, or the groups that the labels `grouping` make, to `count` folds."""
    if (grouping := dataset.grouping) is not None:
        groups, sizes = _shuffled_groups(dataset.source, grouping, generator)
        count, largest_first = min(count, len(groups)), np.argsort(-sizes, kind="stable")
        folds = _to_and_fro(len(groups), count, generator)
        return Deal(count, _by_label(grouping, groups[largest_first], folds))
    rows, position_of = _weighted_rows(dataset)
    if count > rows:
        raise InputError(
            f"cv asks for {count:,} folds, but there are fewer rows to hold out: {rows:,}. Ask "
            "for fewer folds, or give alpha a number."
        )
    pairs = min(max(rows // (2 * count * _LONG_RUN), 1), _MAX_PAIRS)
    runs = count * min(2 * pairs, rows // count)
    edges = position_of(np.arange(1, runs) * rows // runs)
    return Deal(count, partial(_look_up_run, edges, _to_and_fro(runs, count, generator)))


def numbered_folds(source: Source, kind: str) -> Deal:
    """Make a fold of each distinct label."""
    present = np.flatnonzero(_tally(source, kind).rows)
    return Deal(len(present), _by_label(kind, present, np.arange(len(present))))


def deal_share(dataset: Dataset, share: float, generator: np.random.Generator) -> Assignment:
    """Give 1 to a share of the rows, in long runs or whole groups, and 0 to the rest."""
    if (grouping := dataset.grouping) is not None:
        groups, sizes = _shuffled_groups(dataset.source, grouping, generator)
        last = np.abs(np.cumsum(sizes)[:-1] - share * sizes.sum()).argmin()
        return _by_label(grouping, groups, 1 * (np.arange(len(groups)) <= last))
    rows, position_of = _weighted_rows(dataset)
    held_out = round(share * rows)
    if not 0 < held_out < rows:
        raise InputError(f"validation={share} leaves no rows on one side, of {rows:,} in all.")
    # The runs lie near the quartiles, so that in sorted rows they are typical of the whole.
    margin = round(generator.uniform(1 / 8, 3 / 8) * (rows - held_out))
    first, second = held_out // 2, held_out - held_out // 2
    edges = position_of(np.array([margin, margin + first, rows - margin - second, rows - margin]))
    return partial(_look_up_run, edges, np.arange(len(edges) + 1) % 2)


def all_labels(source: Source, kind: str) -> Integers:
    """Return one kind of label for every row."""
    return np.concatenate(_sum_without_features(source, lambda block: [block.labels[kind]]))


def _to_and_fro(items: int, count: int, generator: np.random.Generator) -> Integers:
    """Deal to the folds in a random order and then in its reverse, which cancels any trend."""
    orders = generator.permuted(np.tile(np.arange(count), (-(-items // (2 * count)), 1)), axis=1)
    return np.hstack([orders, orders[:, ::-1]]).ravel()[:items]


def _look_up_run(edges: Integers, folds: Integers, block: Block) -> Integers:
    if block.scattered is not None:
        return folds[edges.searchsorted(block.scattered, "right")]
    ends = (edges - block.start).clip(0, block.rows)
    return folds.repeat(np.diff(ends, prepend=0, append=block.rows))


def _by_label(kind: str, labels: Integers, folds: Integers) -> Assignment:
    """Any other label is only on rows of no weight, so it may go to any fold."""
    table = np.zeros(labels.max() + 1, np.int32)
    table[labels] = folds
    return lambda block: table.take(block.labels[kind], mode="clip")


def _sum_without_features(source: Source, function: Callable[[Block], Sum]) -> Sum:
    """Add up a function of the labels and weights, which needs no pass if they are in memory."""
    whole = source.in_memory()
    return source.sum(function) if whole is None else function(whole)


def _with_weight(block: Block) -> Integers | slice:
    return slice(None) if block.weights is None else np.flatnonzero(on_host(block.weights))


def _weighted_rows(dataset: Dataset) -> tuple[int, Callable[[Integers], Integers]]:
    """Count the rows of positive weight, and return what gives their positions by their ranks."""
    source, stats = dataset.source, dataset.stats
    rows = stats.rows if stats else _sum_without_features(source, lambda block: block.weighted_rows)
    if rows == source.rows:
        return rows, lambda ranks: ranks
    length = 1 if source.is_in_memory else -(-source.rows // _STRETCHES)
    stretches = -(-source.rows // length)

    def count(block: Block) -> Integers:
        return np.bincount(block.positions[_with_weight(block)] // length, minlength=stretches)

    running = np.cumsum(_sum_without_features(source, count))
    return rows, lambda ranks: length * running.searchsorted(ranks, "right")


@dataclass(frozen=True)
class _Tally:
    """For each label, its number of rows of positive weight and the position of the first."""

    rows: Integers
    first: Integers

    @classmethod
    def of(cls, kind: str, block: Block) -> _Tally:
        chosen = _with_weight(block)
        labels = block.labels[kind][chosen]
        rows = np.bincount(labels)
        first = np.full(len(rows), np.iinfo(np.intp).max)
        np.minimum.at(first, labels, block.positions[chosen])
        return cls(rows, first)

    def __add__(self, other: _Tally) -> _Tally:
        short, long = sorted((self, other), key=lambda tally: len(tally.rows))
        rows, first, shared = long.rows.copy(), long.first.copy(), slice(len(short.rows))
        rows[shared] += short.rows
        first[shared] = np.minimum(first[shared], short.first)
        return _Tally(rows, first)


def _tally(source: Source, kind: str) -> _Tally:
    tally = _sum_without_features(source, partial(_Tally.of, kind))
    if np.count_nonzero(tally.rows) < 2:
        raise InputError(
            f"{kind} gives all the rows one label, so none can be held out from the others."
        )
    return tally


def _shuffled_groups(
    source: Source, kind: str, generator: np.random.Generator
) -> tuple[Integers, Integers]:
    """Return the labels and their numbers of rows, in an order that is alike for any source."""
    tally = _tally(source, kind)
    groups = generator.permutation(np.argsort(tally.first)[: np.count_nonzero(tally.rows)])
    return groups, tally.rows[groups]
