"""Count distinct text in fixed memory, by the least of its hashes ("k minimum values")."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.core.numeric import Numbers

_KEPT = 2**12
# The estimate's relative standard error is 1 / sqrt(_KEPT). This is six times that.
_MARGIN = 1.1


@dataclass(frozen=True)
class DistinctSketch:
    """The least hashes of some `values` cells. A sum is the same in any order and grouping."""

    hashes: Numbers
    values: int

    @classmethod
    def of(cls, texts: Any, values: int | None = None) -> DistinctSketch:
        """Sketch a list or a series of text. If it stands for more cells, `values` counts them."""
        import polars as pl

        cells = pl.Series(texts).cast(pl.String).drop_nulls()
        least = np.sort(cells.hash().unique().bottom_k(_KEPT).to_numpy())
        return cls(least, len(cells) if values is None else values)

    def __add__(self, other: DistinctSketch) -> DistinctSketch:
        least = np.union1d(self.hashes, other.hashes)[:_KEPT]
        return DistinctSketch(least, self.values + other.values)

    @property
    def is_surely_mostly_distinct(self) -> bool:
        distinct = (len(self.hashes) - 1) * 2.0**64 / float(self.hashes[-1])
        return 2 * distinct > _MARGIN * self.values
