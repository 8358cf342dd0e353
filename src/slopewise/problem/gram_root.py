"""A root R of the centred Gram matrix `R' R`, which keeps the digits that the matrix loses."""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core.numeric import EPSILON, Floats
from slopewise.linalg.cholesky import split_small_pivots
from slopewise.problem.gram_factor import GramFactor, direction_sums
from slopewise.problem.problem import Problem
from slopewise.sources.moments import Moments
from slopewise.sources.source import Source

# A direction is taken from a Gram matrix if it keeps this share of its square, once the
# earlier ones are taken out. The others are measured again.
_CLEAR = 1e-4
_MAX_ROUNDS = 8


def root_if_ill_conditioned(problem: Problem, exact: GramFactor | None) -> Floats | None:
    """Measure a root of the moments if they alone could not give ten digits of a later fit."""
    if exact is None or problem.source.rounding or EPSILON * exact.amplification**2 < 1e-10:
        return None
    return measured_root(problem.source, problem.moments)


def measured_root(source: Source, moments: Moments) -> Floats:
    """Return a root of `moments.products`, as accurate as a QR factorisation of the rows.

    Well-conditioned columns cost no pass. Each pass resolves a further eight digits or so.
    """
    sizes = np.sqrt(np.maximum(moments.squares, 0) + moments.weight * moments.offset**2)
    live = sizes > 0
    faint, products, lengths = np.eye(len(sizes))[live], moments.products[live], sizes[live]
    curvature = products[:, live]
    root = white = faint[:0]
    for _ in range(_MAX_ROUNDS):
        if not len(faint):
            break
        scaled = curvature / lengths / lengths[:, None]
        clear, rest = (rows / lengths for rows in split_small_pivots(scaled, _CLEAR))
        root, white = np.vstack([root, clear @ products]), np.vstack([white, clear @ faint])
        if not len(faint := rest @ faint):
            break
        faint /= np.linalg.norm(faint * sizes, axis=1, keepdims=True)
        curvature, products = _remeasure(source, moments, faint)
        lengths, overlap = np.sqrt(curvature.diagonal()), products @ white.T
        curvature = curvature - overlap @ overlap.T
        is_there = curvature.diagonal() + 100 * EPSILON * lengths**2 > (16 * EPSILON) ** 2
        faint, products = (faint - overlap @ white)[is_there], (products - overlap @ root)[is_there]
        curvature, lengths = curvature[np.ix_(is_there, is_there)], lengths[is_there]
    root[:, np.linalg.norm(root, axis=0) < 64 * EPSILON * sizes] = (
        0  # A constant, but for rounding.
    )
    return root


def _remeasure(source: Source, moments: Moments, directions: Floats) -> tuple[Floats, Floats]:
    """Return `V G V'` and `V G`, for the centred features and targets together."""
    with_ones = np.column_stack([directions, -(directions @ moments.offset)])
    curvature, products = source.sum(partial(direction_sums, with_ones, moments.shift))
    return curvature, products[:, :-1] - np.outer(products[:, -1], moments.offset)
