"""A few columns of a source that has too many for a Gram matrix."""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core.numeric import Integers
from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource, Source


class Selection(MappedSource):
    """Some columns of a source, in rising order, with their moments. Making one may be a pass."""

    def __init__(self, base: Source, columns: Integers, wider: Selection | None = None) -> None:
        """`wider` is an earlier selection, whose moments serve if it has all these columns."""
        super().__init__(base, partial(_take_columns, columns))
        self.columns, self.width, self.names, self.indicators = columns, len(columns), None, ()
        self.binary = None if base.binary is None else base.binary[columns]
        if base.known_moments is not None:
            self.known_moments = base.known_moments.select(columns)
        elif wider is not None and wider.covers(columns):
            self.known_moments = wider.moments().select(np.searchsorted(wider.columns, columns))
        else:
            self.known_moments = self.sum(Block.moments, base.rows_for_copied_gram(self.width))

    def covers(self, columns: Integers) -> bool:
        return bool(np.isin(columns, self.columns, kind="table").all())


def _take_columns(columns: Integers, block: Block) -> Block:
    return block._replace(features=block.features.take_columns(columns))
