"""Invert a Gram matrix without mistaking a faint direction for a missing one.

A Gram matrix squares the condition number, so rounding swamps its faintest directions. Those
few are measured again on the data itself, which is as accurate as a QR factorisation.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slopewise.core.numeric import EPSILON, Floats
from slopewise.linalg.cholesky import BLOCKED_FROM_WIDTH, inverse_root, split_small_pivots

# Given directions V as rows, return `V G V'` and `V G`, computed from the data and not from G.
Remeasure = Callable[[Floats], tuple[Floats, Floats]]

# A Gram matrix with a unit diagonal is trusted for curvatures down to this.
_TRUSTED = 1e-9
# A direction is missing if the data along it is within this many roundings of zero.
_ROUNDINGS = 16
_MAX_ROUNDS = 6


class InverseRoot(NamedTuple):
    """`inverse(G) = whitening' whitening`, apart from the directions in the rows of `null`."""

    whitening: Floats
    null: Floats


def factor_gram(
    gram: Floats, scale: Floats, magnitude: Floats, remeasure: Remeasure
) -> InverseRoot:
    """Factor a Gram matrix, deciding its rank on scaled columns.

    Args:
        gram: The matrix.
        scale: The size of each column that went into it. Columns of size zero are left out.
        magnitude: Their sizes before any centring, which set their rounding errors.
        remeasure: Called only if the matrix is ill-conditioned.
    """
    live = scale > 0
    if np.count_nonzero(live) == len(live):
        unit = 1 / scale
        scaled = gram * unit
    else:
        unit = 1 / scale[live]
        scaled = gram[np.ix_(live, live)] * unit
    scaled *= unit[:, None]

    def in_data_units(rows: Floats) -> Floats:
        rows *= unit
        if len(unit) == len(scale):
            return rows
        result = np.zeros((len(rows), len(scale)))
        result[:, live] = rows
        return result

    # On a large matrix, an attempt without pivots would cost seconds if it failed.
    root = inverse_root(scaled) if len(scaled) < BLOCKED_FROM_WIDTH else None
    if root is not None and np.vdot(root, root) * _TRUSTED < 1:
        return InverseRoot(in_data_units(root), np.empty((0, len(scale))))
    clear, faint = map(in_data_units, split_small_pivots(scaled, 100 * _TRUSTED))
    return _settle(clear, faint, magnitude, remeasure)


def _settle(clear: Floats, faint: Floats, magnitude: Floats, remeasure: Remeasure) -> InverseRoot:
    """Sort faint directions into real and missing ones. Each round resolves fainter ones."""
    null = faint[:0]
    for _ in range(_MAX_ROUNDS):
        if not len(faint):
            break
        # Sized so that rounding the data gives each direction a curvature of about EPSILON**2.
        faint = faint / np.linalg.norm(faint * magnitude, axis=1, keepdims=True)
        curvature, products = remeasure(faint)
        overlap = products @ clear.T
        values, vectors = np.linalg.eigh(curvature - overlap @ overlap.T)
        faint = vectors.T @ (faint - overlap @ clear)
        floor = (_ROUNDINGS * EPSILON * np.linalg.norm(faint * magnitude, axis=1)) ** 2
        largest = curvature.diagonal().max()
        missing = np.abs(values) + 100 * EPSILON * largest <= floor
        real = values > np.maximum(_TRUSTED * largest, floor)
        if real.any():
            clear = np.vstack([clear, faint[real] / np.sqrt(values[real])[:, None]])
        null, faint = np.vstack([null, faint[missing]]), faint[~(missing | real)]
    return InverseRoot(clear, np.vstack([null, faint]))
