"""Solve exactly on a few columns, where an L1 penalty or a limit holds the rest at zero."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from slopewise.certify.robust_gap import Slopes
from slopewise.core.numeric import Floats, Integers
from slopewise.core.thresholds import THRESHOLDS
from slopewise.problem.problem import Problem
from slopewise.problem.working_set import WorkingSet, choose_columns, violations
from slopewise.solvers.robust.gram_stages import solve_on_gram
from slopewise.solvers.robust.smoothed_loss import Candidate, Candidates
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import MappedSource, Source

_SPARE_COLUMNS = 128
_MAX_ROUNDS = 50
# The chosen columns are copied once if they are at most this share of the data, or few values.
_COPIED_SHARE, _FEW_CELLS = 0.15, 2**21


@dataclass(frozen=True)
class _OnColumns:
    columns: Integers
    slopes: Slopes

    def __call__(self, block: Block) -> Floats:
        return self.slopes(block._replace(features=block.features.take_columns(self.columns)))


def on_working_sets(problem: Problem, params: Floats) -> Candidates:
    """Solve on the non-zero columns and the worst violators, until no other violates."""
    l1 = problem.penalty.l1[:-1]
    columns: Integers = np.empty(0, np.intp)
    gradient = problem.measure(params).data_gradient[0]
    for _ in range(_MAX_ROUNDS):
        # The slopes that tie at the limit hold the optimum in place as much as non-zeros do.
        is_kept = params[0, :-1] != 0
        is_kept[columns] |= np.abs(gradient[columns]) > 0.9 * l1[columns]
        violation = violations(problem, gradient[None], is_kept)
        if len(columns) and not (np.delete(violation, columns) > 0).any():
            return
        if is_kept.sum() + _SPARE_COLUMNS > THRESHOLDS.max_working_set:
            return
        columns = choose_columns(violation, _SPARE_COLUMNS)
        part, places = _restricted(problem, columns), np.append(columns, -1)
        solved, own_slopes = solve_on_gram(part, part.measure(params[:, places]))
        if own_slopes is None:
            return
        params, slopes = np.zeros_like(params), _OnColumns(columns, own_slopes)
        params[:, places] = solved
        sums = problem.source.sum(partial(_correlation, slopes, problem.centre))
        gradient = sums / -problem.weight
        yield Candidate(params, slopes=slopes)


def _restricted(problem: Problem, columns: Integers) -> Problem:
    chosen, whole = WorkingSet.of(problem, columns), problem.source.in_memory()
    cells = problem.source.sum(partial(_cells, columns))
    source: Source
    if whole is None or cells > max(_COPIED_SHARE * problem.source.cells, _FEW_CELLS):
        source = MappedSource(chosen.source, lambda block: block, cells=cells)
    else:
        source = MemorySource(whole._replace(features=whole.features.take_columns(columns)))
    return chosen._replace(source=source).restrict(problem)


def _cells(columns: Integers, block: Block) -> int:
    return block.features.take_columns(columns).cells


def _correlation(slopes: Slopes, centre: Floats, block: Block) -> Floats:
    return block.features.weighted_sums(block.weigh(slopes(block))[None], centre)[0]
