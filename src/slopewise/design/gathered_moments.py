"""Moments gathered before the final features are known, so that one read of a file is enough.

Each part is encoded with a column for every level that it holds, and with its own means filled
in. Merging lines the columns up by their keys and moves the filled values to the common mean.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Rows
from slopewise.design.layout import Key, Layout
from slopewise.design.recipe import Recipe
from slopewise.design.terms import Term, missing_marker, plain
from slopewise.design.usable_rows import make_block, row_targets, row_weights
from slopewise.io.columns import Part
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments

# Past this many features, moments cost more than reading the data again.
MAX_WIDTH = 1_024
# Up to this many, array operations keep ahead of the parser, which spares importing Numba.
_ARRAY_WIDTH = 64


@np.errstate(all="ignore")
def part_moments(part: Part, recipe: Recipe, rows: Rows, layout: Layout) -> Moments:
    """Return the moments of some rows of a part."""
    if layout.width > _ARRAY_WIDTH:
        return make_block(layout.encode(part, rows), part, recipe, rows).moments()
    targets, weights = row_targets(part, recipe, rows), row_weights(part, recipe, rows)
    blocks = (
        Block(features, targets[span], None if weights is None else weights[span])
        for span, features in layout.small_matrices(part, rows)
    )
    return reduce(add, map(Block.moments, blocks))


def widest_terms(widths: Mapping[Term, int]) -> frozenset[Term]:
    """Pick the terms to do without so that the rest fit. Identifiers are the usual ones."""
    total, widest = sum(widths.values()), set()
    for term in sorted(widths, key=widths.__getitem__, reverse=True):
        if total <= MAX_WIDTH:
            break
        widest.add(term)
        total -= widths[term]
    return frozenset(widest)


class Gathered(NamedTuple):
    """The moments of some rows.

    Attributes:
        keys: The features of `moments`. Any other feature is zero in these rows, or skipped.
        moments: Their moments.
        skipped: The terms with too many levels to gather.
    """

    keys: Sequence[Key]
    moments: Moments
    skipped: frozenset[Term] = frozenset()

    def arranged(self, keys: Sequence[Key]) -> Moments:
        """Return the moments of the given features, in their order."""
        if keys == self.keys:
            return self.moments
        positions = {key: position for position, key in enumerate(self.keys)}
        zeros = len(self.keys)
        chosen = np.array([positions.get(key, zeros) for key in keys], np.intp)
        return self.moments.widened(zeros + 1).select(chosen)

    def refilled(self, changes: Mapping[str, float]) -> Gathered:
        """Add `changes[column]` to the value that was filled in wherever the column had none."""
        old = self.moments
        new = replace(
            old, shift=old.shift.copy(), offset=old.offset.copy(), products=old.products.copy()
        )
        positions = {term: position for position, (term, _) in enumerate(self.keys)}
        for column, change in changes.items():
            value = positions.get(plain(column))
            indicator = positions.get(missing_marker(column))
            if value is not None and indicator is not None:
                for array in (new.shift, new.offset, new.products, new.products.T):
                    array[value] += change * array[indicator]
        return self._replace(moments=new)

    def merged(self, other: Gathered) -> Gathered:
        """Return the moments of both sets of rows, which must have the same filled values."""
        skipped = self.skipped | other.skipped
        keys = [key for key in dict.fromkeys([*self.keys, *other.keys]) if key[0] not in skipped]
        if len(keys) > MAX_WIDTH:
            skipped |= widest_terms(Counter(term for term, _ in keys))
            keys = [key for key in keys if key[0] not in skipped]
        return Gathered(keys, self.arranged(keys) + other.arranged(keys), skipped)
