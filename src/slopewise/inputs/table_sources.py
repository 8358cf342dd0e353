"""Sources for tables: held in memory, or streamed from files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice

import numpy as np

from slopewise.core import progress
from slopewise.core.errors import InputError
from slopewise.design.layout import Layout
from slopewise.design.recipe import Recipe
from slopewise.design.usable_rows import (
    Numbering,
    check_dropped,
    count_rows,
    make_block,
    needed_columns,
    row_labels,
    row_targets,
    row_weights,
    usable_rows,
)
from slopewise.io.columns import Part
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import Source
from slopewise.sources.spool import EncodedRows, Spool


def memory_source(part: Part, recipe: Recipe, layout: Layout) -> Source:
    """Return the usable rows of a table that is one part."""
    rows = usable_rows(part, recipe, layout.kinds)
    block = make_block(layout.encode(part, rows), part, recipe, rows)
    source = MemorySource(block._replace(labels=row_labels(part, recipe, rows, {})))
    layout.describe(source, recipe.targets)
    return source


def source_of_new_rows(
    parts: Iterator[Part], recipe: Recipe, kinds: Mapping[str, str], layout: Layout
) -> Source:
    """Return the usable rows of a table that a fitted model reads, going through it once."""

    def checked() -> Iterator[Part]:
        rows, used, gaps = 0, 0, Counter[str]()
        for part in parts:
            rows, used = rows + part.rows, used + count_rows(part, usable_rows(part, recipe, kinds))
            gaps += {name: part.count_gaps(name) for name in needed_columns(recipe, kinds)}
            yield part
        check_dropped(rows, used, gaps, is_fit=False)

    rest = checked()
    head = list(islice(rest, 2))
    if len(head) == 1:
        return memory_source(head[0], recipe, layout)
    return StreamSource(lambda: chain((head.pop(0) for _ in range(2)), rest), recipe, layout)


class StreamSource(Source):
    """The usable rows of files too large to hold.

    Where the moments are known, one more pass is usually the last, and reads the files again. Any
    other work first copies the encoded rows to a temporary file, which is much quicker to read.

    Args:
        parts: Reads the files from the start.
        recipe: Names the targets, weights and labels.
        layout: Encodes the features.
        rows: How many usable rows an earlier reading found. Without it, they are read now.
    """

    def __init__(
        self,
        parts: Callable[[], Iterable[Part]],
        recipe: Recipe,
        layout: Layout,
        rows: int | None = None,
    ) -> None:
        self._parts, self._recipe, self._layout, self._expected = parts, recipe, layout, rows
        self._numbering: Numbering = {}
        self._was_read = False
        self._spool: Spool | None = None
        self.rows = self._spooled().rows if rows is None else rows
        self.width, self.n_targets = layout.width, len(recipe.targets)
        self.cells = self.rows * layout.cells_per_row
        layout.describe(self, recipe.targets)

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        may_be_last = self.known_moments is not None and not self._was_read
        cells = self._read() if may_be_last else self._spooled().in_order(min_rows)
        self._was_read = True
        return self._as_blocks(cells)

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        spool = self._spooled()
        return self._as_blocks(spool.in_order() if generator is None else spool.mixed(generator))

    def _spooled(self) -> Spool:
        if self._spool is None:
            self._spool, self._was_read = Spool(self._read()), True
        return self._spool

    def _read(self) -> Iterator[EncodedRows]:
        recipe, total, expected = self._recipe, 0, self._expected
        for part in self._parts():
            progress.report("Reading", part.fraction)
            rows = usable_rows(part, recipe, self._layout.kinds)
            total += (count := count_rows(part, rows))
            if expected is not None and total > expected:
                break
            if count:
                yield EncodedRows(
                    *self._layout.cells(part, rows),
                    row_targets(part, recipe, rows),
                    row_weights(part, recipe, rows),
                    row_labels(part, recipe, rows, self._numbering),
                )
        if expected not in (None, total):
            raise InputError("The files changed while they were being read. Run it again.")

    def _as_blocks(self, runs: Iterable[EncodedRows]) -> Iterator[Block]:
        start = 0
        for numbers, codes, targets, weights, labels, positions in runs:
            features = self._layout.matrix(numbers, codes)
            yield Block(features, targets, weights, start, labels, positions)
            start += len(targets)
