"""The usable rows of a part as plain arrays, which can be spooled to disk or held by Dask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from slopewise.core.numeric import Floats, Integers
from slopewise.design.layout import Layout
from slopewise.design.recipe import Recipe
from slopewise.design.usable_rows import (
    Numbering,
    count_rows,
    needed_columns,
    row_labels,
    row_targets,
    row_weights,
    usable_rows,
)
from slopewise.io.columns import Part
from slopewise.sources.block import Block


class EncodedRows(NamedTuple):
    """Some encoded rows, as arrays. Rows that are not consecutive have their `positions`."""

    numbers: Floats
    codes: Integers
    targets: Floats
    weights: Floats | None
    labels: Mapping[str, Integers]
    positions: Integers | None = None

    @classmethod
    def of(cls, part: Part, recipe: Recipe, layout: Layout, numbering: Numbering) -> EncodedRows:
        rows = usable_rows(part, recipe, layout.kinds)
        return cls(
            *layout.cells(part, rows),
            row_targets(part, recipe, rows),
            row_weights(part, recipe, rows),
            row_labels(part, recipe, rows, numbering),
        )

    def to_block(self, layout: Layout, start: int = 0) -> Block:
        features = layout.matrix(self.numbers, self.codes)
        return Block(features, self.targets, self.weights, start, self.labels, self.positions)


def count_usable(
    part: Part, recipe: Recipe, kinds: Mapping[str, str]
) -> tuple[int, int, Counter[str]]:
    """Count a part's rows, those that can be used, and the gaps that cost the others."""
    gaps = Counter({name: part.count_gaps(name) for name in needed_columns(recipe, kinds)})
    return part.rows, count_rows(part, usable_rows(part, recipe, kinds)), +gaps
