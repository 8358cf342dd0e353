"""Solve exactly on a few columns, where an L1 penalty leaves most coefficients at zero."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from slopewise.certify.robust_gap import DualityGap, Slopes
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.problem.problem import Problem
from slopewise.solvers.robust.continuation import with_gram
from slopewise.solvers.robust.smoothing import FINAL_GAP, Candidate, Candidates
from slopewise.sources.block import Block
from slopewise.sources.selection import Selection
from slopewise.sources.source import MemorySource, Source

MAX_WORKING_SET = 4096
_TITLE = "exact solutions on working sets of columns"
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
    """Solve on the non-zero columns and the most eager others, until no more want to join."""
    l1, scale = problem.penalty.l1[:-1], problem.scale[:-1]
    correlation, columns = problem.measure(params).data_gradient[0], np.empty(0, np.intp)
    for _ in range(_MAX_ROUNDS):
        violation = np.where(scale > 0, ratio(np.abs(correlation[:-1]) - l1, scale), -np.inf)
        is_wanted = violation > 0
        is_wanted[columns] = False
        if len(columns) and not is_wanted.any():
            return
        # The slopes that tie at the limit hold the optimum in place as much as non-zeros do.
        is_kept = params[0, :-1] != 0
        is_kept[columns] |= np.abs(correlation[columns]) > 0.9 * l1[columns]
        kept = int(is_kept.sum())
        if kept + _SPARE_COLUMNS > MAX_WORKING_SET:
            return
        size = min(kept + max(min(kept, 2 * is_wanted.sum()), _SPARE_COLUMNS), MAX_WORKING_SET)
        columns = np.sort(np.argsort(np.where(is_kept, -np.inf, -violation), kind="stable")[:size])
        params, slopes = _solve(problem, columns, params)
        if slopes is None:
            return
        correlation = (
            problem.source.sum(partial(_correlation, slopes, problem.centre)) / problem.weight
        )
        yield Candidate(params, _TITLE, slopes=slopes)


def _solve(problem: Problem, columns: Integers, params: Floats) -> tuple[Floats, Slopes | None]:
    part, places = problem.on(_narrowed(problem, columns)), np.append(columns, -1)
    gap, result, slopes = DualityGap(part, True), np.zeros_like(params), None
    for candidate in with_gram(gap, part.measure(params[:, places])):
        if candidate.slopes is not None:
            result[:, places], slopes = candidate.params, _OnColumns(columns, candidate.slopes)
            proof = gap.certify(candidate.params, candidate.slopes)[1]
            if proof.settled or proof.gap <= FINAL_GAP:
                break
    return result, slopes


def _narrowed(problem: Problem, columns: Integers) -> Source:
    source = problem.source
    selection, whole = Selection(source, columns), source.in_memory()
    cells = source.sum(partial(_cells, columns))
    if whole is None or cells > max(_COPIED_SHARE * source.cells, _FEW_CELLS):
        selection.cells = cells
        return selection
    copy = MemorySource(whole._replace(features=whole.features.take_columns(columns)))
    copy.known_moments, copy.binary = selection.known_moments, selection.binary
    return copy


def _cells(columns: Integers, block: Block) -> int:
    return block.features.take_columns(columns).cells


def _correlation(slopes: Slopes, centre: Floats, block: Block) -> Floats:
    return block.features.weighted_sums(block.weigh(slopes(block))[None], centre)[0]
