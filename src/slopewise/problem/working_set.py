"""A few columns of a problem whose L1 penalty leaves most coefficients at zero.

A solver works on those columns alone, and one pass then shows whether any other violates the
conditions for an optimum: `abs(gradient) <= l1` wherever a coefficient is zero and free to move.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers, ratio
from slopewise.core.thresholds import THRESHOLDS
from slopewise.objective.penalties import unblocked
from slopewise.problem.problem import Problem
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import MappedSource, Source
from slopewise.sources.statistics import rows_for_copied_gram


class WorkingSet(NamedTuple):
    """Some columns, in rising order, as a source with its moments."""

    columns: Integers
    source: Source
    moments: Moments

    @classmethod
    def of(cls, problem: Problem, columns: Integers, known: WorkingSet | None = None) -> WorkingSet:
        """Take a pass, unless the problem's moments or a `known` set's have these columns."""
        base, width = problem.source, len(columns)
        select = partial(_take_columns, columns)
        source = MappedSource(base, select, width=width, names=None, indicators=())
        if problem.has_moments:
            moments = problem.moments.select(columns)
        elif known is not None and known.covers(columns):
            moments = known.moments.select(np.searchsorted(known.columns, columns))
        else:
            moments = source.sum(Block.moments, rows_for_copied_gram(base, width))
        return cls(columns, source, moments)

    def covers(self, columns: Integers) -> bool:
        return bool(np.isin(columns, self.columns, kind="table").all())

    def restrict(self, problem: Problem) -> Problem:
        """Return a problem with the other columns' coefficients held at zero."""
        penalty = problem.penalty.select(np.append(self.columns, -1))
        return Problem.of(self.source, self.moments, problem.loss, problem.fit_intercept, penalty)


def _take_columns(columns: Integers, block: Block) -> Block:
    return block._replace(features=block.features.take_columns(columns))


def violations(problem: Problem, gradient: Floats, is_kept: Numbers) -> Floats:
    """Return how far each standardised gradient exceeds its penalty, and infinity where kept."""
    scale = problem.scale[:-1]
    pull = np.abs(unblocked(0.0, gradient, problem.penalty.limits)[:, :-1])
    excess = pull.max(axis=0) - problem.penalty.l1[:-1]
    return np.where(is_kept, np.inf, np.where(scale > 0, ratio(excess, scale), -np.inf))


def choose_columns(violation: Floats, fewest_added: int, most_added: float = np.inf) -> Integers:
    """Return the kept columns, and enough of the worst violators to make quick progress."""
    kept = int(np.count_nonzero(violation == np.inf))
    violators = int(np.count_nonzero(violation > 0)) - kept
    added = max(int(min(kept, 2 * violators, most_added)), fewest_added)
    size = min(kept + added, THRESHOLDS.max_working_set)
    return np.sort(np.argsort(-violation, kind="stable")[:size])
