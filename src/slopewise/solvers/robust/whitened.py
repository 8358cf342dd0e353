"""Solve on whitened columns, where weighted Gram matrices would lose the faint directions."""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.matrix.wrapping import dense_matrix
from slopewise.problem.gram_factor import GramFactor
from slopewise.problem.problem import Problem
from slopewise.solvers.shape import Shape
from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource
from slopewise.sources.statistics import gather_moments

# Weights that differ by many orders of magnitude multiply the Gram matrix's own condition.
_MOST_AMPLIFICATION = 1e3
_MOST_AMPLIFICATION_IF_SPARSE = 1e5


def needs_whitening(problem: Problem, gram: GramFactor) -> bool:
    """Tell whether to whiten. That fills sparse rows in, and a penalty would not survive it."""
    is_dense = Shape.of(problem.source, problem.stats).is_dense
    most = _MOST_AMPLIFICATION if is_dense else _MOST_AMPLIFICATION_IF_SPARSE
    return not (problem.alpha or problem.is_bounded) and gram.amplification > most


class Whitened:
    """An unpenalised problem on uncorrelated combinations of its columns."""

    def __init__(self, problem: Problem, gram: GramFactor) -> None:
        assert gram.whitening is not None
        self._original, self._basis = problem, gram.least_norm(gram.whitening)
        width, whiten = len(self._basis), partial(_whiten, self._basis, problem.centre)
        sizes = {"width": width, "cells": problem.source.rows * width}
        source = MappedSource(problem.source, whiten, names=None, indicators=(), **sizes)
        self.problem = Problem.of(
            source, gather_moments(source), problem.loss, problem.fit_intercept
        )

    def restored(self, params: Floats) -> Floats:
        """Return the same predictions as parameters of the original columns."""
        step = np.column_stack([params[:, :-1] @ self._basis, params[:, -1]])
        return self._original.move(0 * step, step)


def _whiten(basis: Floats, centre: Floats, block: Block) -> Block:
    return block._replace(features=dense_matrix(block.features.matvec(basis, centre).T))
