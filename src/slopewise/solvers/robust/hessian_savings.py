"""Which rows a Newton step gathers its Hessian from. On large dense data that is most of a pass.

A loss with a kink takes a sample, since interior points will finish the fit anyway. A smooth loss
begins with the Gram matrix, which is its Hessian up to a factor if the noise is alike everywhere.
It gathers its own only when the steps shrink too slowly, and keeps that for as long as it can.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.matrix.base import SMALL_CELLS
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.sampling import drawn
from slopewise.sources.block import Block

# A sample's Hessian is off by about 2 / sqrt(this many rows for each column).
_ROWS_PER_COLUMN, _FEWEST_ROWS = 200, 4000
# Rows without curvature get this much of the average chance, as they may be all that a level has.
_LEAST_CHANCE = 0.25
# A Gram matrix costs one more pass for each so many columns...
_COLUMNS_PER_PASS = 25
# ...and makes a step about this share of the last.
_FRESH_RATE, _SLOWEST_RATE = 0.01, 0.4


class HessianSavings(NamedTuple):
    """The choices for one problem. By default every step gathers the Hessian of all the rows.

    Attributes:
        share: Of the rows, for a sample. It is 1 where a sample would save little.
        slowest_rate: How slowly the steps may shrink before a fresh Hessian pays, or zero if every
            step should have one.
    """

    share: float = 1.0
    slowest_rate: float = 0.0

    @classmethod
    def of(cls, problem: Problem) -> HessianSavings:
        source, rows = problem.source, problem.stats.rows
        is_dense = source.cells == source.rows * source.width
        is_costly = is_dense and source.is_compilable and source.cells > SMALL_CELLS
        if not (is_costly and problem.has_moments and rows > 20 * source.width):
            return cls()
        share = max(_ROWS_PER_COLUMN * source.width, _FEWEST_ROWS) / rows
        rate = _FRESH_RATE ** (1 / (1 + source.width / _COLUMNS_PER_PASS))
        return cls(share if share < 0.5 else 1.0, min(rate, _SLOWEST_RATE))


def importance_sample(block: Block, share: float, leverages: Any) -> Block:
    """Draw about a `share` of the rows, by weight and leverage, and weigh them up to the whole."""
    weights: Any = block.weights
    chances: Floats = weights * (share * block.rows / (weights.sum() or 1)) + share * _LEAST_CHANCE
    if leverages is not None:
        chances *= leverages
    rows = drawn(block, chances)
    if not len(rows):
        return block
    return block.take(rows).reweighted(1 / np.minimum(chances[rows], 1))
