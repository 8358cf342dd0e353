"""The Hessian of a weighted sum of squares, in whichever form suits the columns."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.problem.absorbed_factor import level_sums
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.absorbed_hessian import AbsorbedHessian
from slopewise.solvers.robust.reduced_hessian import FreeColumns, ReducedHessian
from slopewise.sources.block import Block
from slopewise.sources.source import Source
from slopewise.sources.statistics import gram_rows

Hessian: TypeAlias = ReducedHessian | AbsorbedHessian


def hessian_sums(levels: range, origin: Floats, block: Block) -> Any:
    """Return a block's part of the Hessian. Its weights are the rows' curvatures."""
    if levels:
        return level_sums(levels, np.delete(origin, np.s_[levels.start : levels.stop]), block)
    return block._replace(targets=block.targets[:, :0]).moments()


def hessian_rows(source: Source, levels: range) -> int:
    """Return how long a block must be for the merging of `hessian_sums` to cost little."""
    if not levels:
        return gram_rows(source)
    return 4 * (source.width - len(levels) + 1) * source.width * source.rows // source.cells + 1


def hessian_of(
    problem: Problem, free_columns: FreeColumns, sums: Any, divisor: float = 1.0
) -> Hessian:
    """Return the Hessian whose `hessian_sums` these are, over `divisor`."""
    kind = AbsorbedHessian if free_columns.levels else ReducedHessian
    return kind(problem, free_columns, sums, divisor)
