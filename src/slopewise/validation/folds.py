"""The folds of a cross-validation: for each, a source of training rows and one of held-out rows.

Both are the whole source with the other rows' weights at zero, so nothing is copied and they
work wherever the rows are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers
from slopewise.inputs.dataset import Dataset
from slopewise.io.labels import FOLD, GROUPS, is_fold_numbers
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import MappedSource, Source
from slopewise.sources.statistics import checked, rows_for_copied_gram
from slopewise.validation.dealing import Assignment, all_labels, deal_folds, numbered_folds

# The most values of Gram matrices that one pass gathers, and that are kept for all the folds.
_GATHERED_AT_ONCE, _MAX_KEPT = 2**22, 2**27


class Fold(NamedTuple):
    """The rows to fit, and the rows to score that fit on."""

    training: Dataset
    held_out: Dataset

    @classmethod
    def holding_out(cls, dataset: Dataset, assignment: Assignment, number: int) -> Fold:
        """Hold out the rows that are assigned this number, and fit the others."""
        sides = (partial(_side, assignment, number, held) for held in (False, True))
        return cls(*(dataset.on(MappedSource(dataset.source, side)) for side in sides))


class Folds:
    """The folds that the `cv` option describes.

    Args:
        dataset: All the rows.
        cv: A number of folds, a fold number for each row, a scikit-learn splitter, or pairs of
            training and held-out rows.
        generator: Decides which rows go together, given a number of folds.
    """

    def __init__(self, dataset: Dataset, cv: Any, generator: np.random.Generator) -> None:
        self._dataset, source = dataset, dataset.source
        self._pairs: list[tuple[Integers, Integers]] = []
        self._moments: dict[int, Moments] | None = None
        self._assignment: Assignment | None
        if isinstance(cv, int):
            self.count, self._assignment = deal_folds(dataset, cv, generator)
        elif is_fold_numbers(cv):
            self.count, self._assignment = numbered_folds(source, FOLD)
        else:
            pairs = _index_pairs(cv, source, dataset.grouping)
            self.count, self._assignment = len(pairs), _as_partition(pairs, source.rows)
            if self._assignment is None:
                self._pairs = pairs

    def gather_moments(self) -> Dataset:
        """Gather every fold's moments, reading each row once. Returns all the rows with theirs."""
        dataset, source, assignment = self._dataset, self._dataset.source, self._assignment
        if assignment is None or self.count * source.width**2 > _MAX_KEPT:
            return dataset.with_moments()
        found = _MomentsByFold()
        together = max(_GATHERED_AT_ONCE // source.width**2, 1)
        for first in range(0, self.count, together):
            gather = partial(_moments_by_fold, assignment, range(first, first + together))
            found |= source.sum(gather, self.count * rows_for_copied_gram(source, source.width))
        self._moments = {fold: found[fold] for fold in sorted(found) if found[fold].weight}
        if isinstance(dataset.stats, Moments):
            return dataset
        return dataset._replace(stats=checked(reduce(add, found.values()), source))

    def __iter__(self) -> Iterator[Fold]:
        """Yield the folds that hold out any weight."""
        if self._moments is not None and len(self._moments) > 1:
            parts = list(self._moments.values())
            for number, part, rest in zip(self._moments, parts, _rests(parts), strict=True):
                training, held_out = self._fold(number)
                yield Fold(training._replace(stats=rest), held_out._replace(stats=part))
            return
        for number in range(self.count):
            fold = self._fold(number)
            if not fold.training.source.sum(_weight):
                raise InputError(f"Fold {number} of cv has no rows of positive weight to fit.")
            if fold.held_out.source.sum(_weight):
                yield fold

    def _fold(self, number: int) -> Fold:
        if self._assignment is not None:
            return Fold.holding_out(self._dataset, self._assignment, number)
        sides = (partial(repeated_rows, rows) for rows in self._pairs[number])
        return Fold(*(self._dataset.on(MappedSource(self._dataset.source, side)) for side in sides))


def _side(assignment: Assignment, number: int, held: bool, block: Block) -> Block:
    return block.reweighted(1.0 * ((assignment(block) == number) == held))


def repeated_rows(rows: Integers, block: Block) -> Block:
    """Weigh each row by how often it is among some sorted rows."""
    positions = block.positions
    times = rows.searchsorted(positions, "right") - rows.searchsorted(positions)
    return block.reweighted(1.0 * times)


def _weight(block: Block) -> float:
    return block.weight


class _MomentsByFold(dict[int, Moments]):
    def __add__(self, other: _MomentsByFold) -> _MomentsByFold:
        shared = {fold: self[fold] + other[fold] for fold in self.keys() & other.keys()}
        return _MomentsByFold(self | other | shared)


def _moments_by_fold(assignment: Assignment, wanted: range, block: Block) -> _MomentsByFold:
    folds = assignment(block)
    present = [fold for fold in np.unique(folds).tolist() if fold in wanted]
    return _MomentsByFold(
        (fold, block.take(np.flatnonzero(folds == fold)).moments()) for fold in present
    )


def _rests(parts: Sequence[Moments], outside: Sequence[Moments] = ()) -> Iterator[Moments]:
    """Yield the sum of all the parts but one, for each in turn. Subtracting would leak rounding."""
    if len(parts) == 1:
        yield from outside
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from _rests(left, [reduce(add, [*outside, *right])])
    yield from _rests(right, [reduce(add, [*outside, *left])])


def _index_pairs(cv: Any, source: Source, grouping: str | None) -> list[tuple[Integers, Integers]]:
    """Return each fold's training and held-out rows, sorted."""
    try:
        if hasattr(cv, "split"):
            whole = source.in_memory()
            targets = None if whole is None else whole.targets
            targets = targets[:, 0] if targets is not None and source.n_targets == 1 else targets
            groups = [all_labels(source, grouping)] if grouping and _takes(cv, grouping) else []
            cv = cv.split(np.broadcast_to(0.0, (source.rows, 1)), targets, *groups)
        pairs = [(np.asarray(training), np.asarray(held_out)) for training, held_out in cv]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"cv does not give pairs of training and held-out rows: {error} If a splitter needs "
            "groups, pass groups=."
        ) from error
    if not pairs:
        raise InputError("cv gives no folds. A generator can be used only once: pass a list.")
    return [
        (_checked(training, number, source.rows), _checked(held_out, number, source.rows))
        for number, (training, held_out) in enumerate(pairs)
    ]


def _takes(splitter: Any, grouping: str) -> bool:
    """Clusters only stand in for groups, so they go to no splitter that would warn of them."""
    if grouping == GROUPS or not hasattr(splitter, "get_metadata_routing"):
        return grouping == GROUPS
    return bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


def _checked(rows: Any, number: int, total: int) -> Integers:
    if rows.dtype == bool and rows.shape == (total,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise InputError(f"Fold {number} of cv has no rows on one side.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise InputError(f"Fold {number} of cv must list rows by their numbers, or by a mask.")
    rows = np.sort(rows)
    if rows[0] < 0 or rows[-1] >= total:
        raise InputError(
            f"Fold {number} of cv names row {rows[0] if rows[0] < 0 else rows[-1]}, but the rows "
            f"are numbered from 0 to {total - 1:,}."
        )
    return rows.astype(np.intp, copy=False)


def _as_partition(pairs: Sequence[tuple[Integers, Integers]], rows: int) -> Assignment | None:
    """Label the rows, if each is held out by one fold and fitted by all the others."""
    if sum(len(held_out) for _, held_out in pairs) != rows:
        return None
    labels = np.full(rows, -1, np.int32)
    for number, (_, held_out) in enumerate(pairs):
        labels[held_out] = number
    is_partition = labels.min() >= 0 and all(
        np.array_equal(training, np.flatnonzero(labels != number))
        for number, (training, _) in enumerate(pairs)
    )
    return (lambda block: labels[block.positions]) if is_partition else None
