"""A root R of the centred Gram matrix `R' R`, which keeps the digits that the matrix loses."""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core.numeric import EPSILON, Floats
from slopewise.linalg.cholesky import split_small_pivots
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.problem.gram_factor import GramFactor
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments
from slopewise.sources.source import Source

# A direction is taken from a Gram matrix if it keeps this share of its square, once the
# earlier ones are taken out. The others are measured again.
_CLEAR = 1e-4
_MAX_ROUNDS = 8


def root_if_ill_conditioned(source: Source, exact: GramFactor | None) -> Floats | None:
    """Measure a root of the moments if they alone could not give ten digits of a later fit."""
    if exact is None or source.rounding or EPSILON * exact.amplification**2 < 1e-10:
        return None
    return measured_root(source, source.moments())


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
        curvature, products = source.sum(partial(_direction_sums, faint, moments))
        lengths, overlap = np.sqrt(curvature.diagonal()), products @ white.T
        curvature = curvature - overlap @ overlap.T
        is_there = curvature.diagonal() + 100 * EPSILON * lengths**2 > (16 * EPSILON) ** 2
        faint, products = (faint - overlap @ white)[is_there], (products - overlap @ root)[is_there]
        curvature, lengths = curvature[np.ix_(is_there, is_there)], lengths[is_there]
    root[:, np.linalg.norm(root, axis=0) < 64 * EPSILON * sizes] = (
        0  # A constant, but for rounding.
    )
    return root


def _direction_sums(directions: Floats, moments: Moments, block: Block) -> tuple[Floats, Floats]:
    """Return `V G V'` and `V G` for the features and the targets together."""
    width, shift = moments.width, moments.shift
    curvature, products = np.zeros((len(directions),) * 2), np.zeros(directions.shape)
    rows = max(BLOCK_CELLS // len(directions), 1)
    for start in range(0, block.rows, rows):
        part = block.take(slice(start, start + rows))
        targets = part.targets - shift[width:]
        along = part.features.matvec(directions[:, :width], shift[:width])
        along += directions[:, width:] @ targets.T - (directions @ moments.offset)[:, None]
        weighted = part.weigh(along)
        curvature += weighted @ along.T
        products[:, :width] += part.features.transpose_matvec(weighted, shift[:width])
        products[:, width:] += weighted @ targets
        products -= np.outer(weighted.sum(axis=1), moments.offset)
    return curvature, products


def plain_root(moments: Moments) -> tuple[Floats, Floats]:
    """Return a root from the moments alone, and the standardised curvatures of the features.

    A direction that rounding swamps is taken to be missing. The targets come last, or a close fit
    would blur which directions those are.
    """
    width, products = moments.width, moments.products
    sizes = np.sqrt(np.maximum(moments.squares, 0))
    units = np.where(sizes > 0, sizes, np.inf)
    scaled = products / units / units[:, None]
    curvatures, directions = _clear_directions(scaled[:width, :width])
    upper = directions @ scaled[:width] / np.sqrt(curvatures)[:, None]
    upper[:, :width] = directions * np.sqrt(curvatures)[:, None]
    explained = upper[:, width:]
    squares, mixes = _clear_directions(scaled[width:, width:] - explained.T @ explained)
    lower = np.pad(mixes * np.sqrt(squares)[:, None], ((0, 0), (width, 0)))
    return np.vstack([upper, lower]) * sizes, curvatures


def _clear_directions(scaled: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(scaled)
    is_there = values > 64 * EPSILON * max(values[-1], 1)
    return values[is_there], vectors.T[is_there]
