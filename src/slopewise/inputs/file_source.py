"""The source for files too large to hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from slopewise.core import progress
from slopewise.core.errors import InputError
from slopewise.design.layout import Layout
from slopewise.design.recipe import Recipe
from slopewise.design.usable_rows import (
    Numbering,
)
from slopewise.inputs.encoded_rows import EncodedRows
from slopewise.inputs.spool import Spool
from slopewise.io.columns import Part
from slopewise.io.whole_levels import WholeNumbering
from slopewise.sources.block import Block
from slopewise.sources.source import Source


class FileSource(Source):
    """The usable rows of files too large to hold.

    Where the moments are known, one more pass is usually the last, and reads the files again. Any
    other work first copies the encoded rows to a temporary file, which is much quicker to read.

    Args:
        parts: Reads the files from the start.
        recipe: Names the targets, weights and labels.
        layout: Encodes the features.
        rows: How many usable rows an earlier reading found. Without it, they are read now.
        has_moments: Whether that reading gathered their moments.
    """

    def __init__(
        self,
        parts: Callable[[], Iterable[Part]],
        recipe: Recipe,
        layout: Layout,
        rows: int | None = None,
        has_moments: bool = False,
    ) -> None:
        self._parts, self._recipe, self._layout, self._expected = parts, recipe, layout, rows
        self.numbering: Numbering = {}
        if recipe.absorbed:  # Their levels may be millions.
            self.numbering = dict.fromkeys(recipe.labels, WholeNumbering(np.zeros(0, np.int64)))
        self._may_be_last_pass = has_moments and not recipe.absorbed
        self._spool: Spool | None = None
        self.rows = self._spooled().rows if rows is None else rows
        self.width, self.n_targets = layout.width, len(recipe.targets)
        self.cells = self.rows * layout.cells_per_row
        layout.describe(self, recipe.targets)

    def blocks(self, min_rows: int = 1) -> Iterable[Block]:
        cells = self._read() if self._may_be_last_pass else self._spooled().in_order(min_rows)
        self._may_be_last_pass = False
        return self._as_blocks(cells)

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        spool = self._spooled()
        return self._as_blocks(spool.in_order() if generator is None else spool.mixed(generator))

    def _spooled(self) -> Spool:
        if self._spool is None:
            self._spool, self._may_be_last_pass = Spool(self._read()), False
        return self._spool

    def _read(self) -> Iterator[EncodedRows]:
        total, expected = 0, self._expected
        for part in self._parts():
            progress.report("Reading", part.fraction)
            encoded = EncodedRows.of(part, self._recipe, self._layout, self.numbering)
            total += len(encoded.targets)
            if expected is not None and total > expected:
                break
            if len(encoded.targets):
                yield encoded
        if expected not in (None, total):
            raise InputError("The files changed while they were being read. Run it again.")

    def _as_blocks(self, runs: Iterable[EncodedRows]) -> Iterator[Block]:
        start = 0
        for encoded in runs:
            yield encoded.to_block(self._layout, start)
            start += len(encoded.targets)
