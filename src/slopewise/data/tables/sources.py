"""Sources for tables: held in memory, or streamed from files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from slopewise.data.block import Block
from slopewise.data.source import MemorySource, Source
from slopewise.data.tables.columns import Part
from slopewise.data.tables.layout import Layout
from slopewise.data.tables.recipe import Recipe
from slopewise.data.tables.rows import (
    count_rows,
    make_block,
    row_clusters,
    row_targets,
    row_weights,
    usable_rows,
)
from slopewise.data.tables.spool import Cells, Spool
from slopewise.errors import InputError


def memory_source(part: Part, recipe: Recipe, layout: Layout) -> Source:
    """Return the usable rows of a table that is one part."""
    rows = usable_rows(part, recipe, layout.kinds)
    block = make_block(layout.encode(part, rows), part, recipe, rows)
    source = MemorySource(block._replace(clusters=row_clusters(part, recipe, rows, {})))
    source.names, source.indicators = [*layout.names, *recipe.targets], layout.indicators
    return source


class StreamSource(Source):
    """The usable rows of files too large to hold.

    One pass reads the files again. Work that needs more than that, or a random order, first
    copies the encoded rows to a temporary file, which is much quicker to read.

    Args:
        parts: Reads the files from the start.
        recipe: Names the targets, weights and clusters.
        layout: Encodes the features.
        rows: How many usable rows an earlier reading found.
    """

    def __init__(
        self, parts: Callable[[], Iterable[Part]], recipe: Recipe, layout: Layout, rows: int
    ) -> None:
        self._parts, self._recipe, self._layout = parts, recipe, layout
        self.rows, self.width, self.n_targets = rows, layout.width, len(recipe.targets)
        self.cells = rows * layout.cells_per_row
        self.names, self.indicators = [*layout.names, *recipe.targets], layout.indicators
        self._cluster_numbers: dict[str | None, int] = {}
        self._was_read = False
        self._spool: Spool | None = None

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        cells = self._spooled().in_order(min_rows) if self._was_read else self._read()
        self._was_read = True
        return self._as_blocks(cells)

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        spool = self._spooled()
        return self._as_blocks(spool.in_order() if generator is None else spool.mixed(generator))

    def _spooled(self) -> Spool:
        if self._spool is None:
            self._spool, self._was_read = Spool(self._read(), self.rows), True
        return self._spool

    def _read(self) -> Iterator[Cells]:
        recipe, total = self._recipe, 0
        for part in self._parts():
            rows = usable_rows(part, recipe, self._layout.kinds)
            total += (count := count_rows(part, rows))
            if total > self.rows:
                break
            if count:
                yield Cells(
                    *self._layout.cells(part, rows),
                    row_targets(part, recipe, rows),
                    row_weights(part, recipe, rows),
                    row_clusters(part, recipe, rows, self._cluster_numbers),
                )
        if total != self.rows:
            raise InputError("The files changed while they were being read. Run it again.")

    def _as_blocks(self, runs: Iterable[Cells]) -> Iterator[Block]:
        start = 0
        for numbers, codes, targets, weights, clusters, positions in runs:
            features = self._layout.matrix(numbers, codes)
            yield Block(features, targets, weights, start, clusters, positions)
            start += len(targets)
