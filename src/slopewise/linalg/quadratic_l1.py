"""Minimise a quadratic plus an L1 penalty, with exact zeros.

While no coefficient changes sign the penalty is linear, so Newton's method applies whatever the
conditioning. Each round admits the zeros that most want to move, then follows Newton's step and
pins every coefficient that reaches zero on the way.
"""

from __future__ import annotations

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import EPSILON, Floats, Integers, Numbers, ratio
from slopewise.linalg.cholesky import inverse_root, with_least_damping

_FEWEST_ADMITTED = 16
# The share by which a round enlarges the free set: less, if the last one mostly swapped members.
_BOLD, _WARY = 0.5, 0.1
_MAX_ROUNDS = 2000
# Rounds that change no sign only correct rounding.
_MAX_REFINEMENTS = 4


def minimise_quadratic_l1(
    curvature: Floats, gradient: Floats, start: Floats, l1: Floats, l2: Floats | None = None
) -> Floats:
    """Return the `w` that minimises `gradient @ d + d @ curvature @ d + l1 @ abs(w)`.

    Here `d = w - start`. The result is never worse than `start`, and no argument is written to.

    Args:
        curvature: Half the Hessian, in any units. It may be singular.
        gradient: The gradient of the quadratic at `start`.
        start: Where to begin.
        l1: The strength for each coefficient. Zero leaves one free, such as an intercept.
        l2: Added to the diagonal of `curvature`, which spares the caller a copy.
    """
    l2 = np.zeros(len(start)) if l2 is None else l2
    scale = np.sqrt(np.maximum(curvature.diagonal() + l2, 0))
    unit = ratio(np.ones(1), scale)
    coef = np.where((scale == 0) & (np.abs(gradient) < l1), 0.0, start)
    slope, refinements, growth = gradient, 0, _BOLD
    for _ in range(_MAX_ROUNDS):
        threads.stop_if_cancelled()
        signs = np.where(coef == 0, -np.sign(slope), np.sign(coef))
        scaled_gradient = (slope + l1 * signs) * unit
        noise = 4 * EPSILON * ((np.abs(gradient) + l1) * unit + np.abs(coef) @ scale)
        is_free = ((coef != 0) | (l1 == 0)) & (scale > 0)
        violation = np.where(is_free, np.abs(scaled_gradient), -signs * scaled_gradient) - noise
        if not violation.max(initial=0) > 0:
            break
        face = _admit(is_free, violation, growth)
        matrix = curvature.take(face, axis=0).take(face, axis=1)
        matrix.flat[:: len(face) + 1] += l2[face]
        matrix *= unit[face]
        matrix *= unit[face, None]
        before = coef[face] * scale[face]
        step, pinned = _descend(matrix, scaled_gradient[face], before, signs[face] * (l1[face] > 0))
        if not step @ (scaled_gradient[face] + matrix @ step) < 0:
            break
        coef[face] += step * unit[face]
        coef[face[pinned]] = 0
        refinements = refinements + 1 if ((before == 0) == pinned).all() else 0
        if refinements == _MAX_REFINEMENTS:
            break
        growth = _WARY if 2 * pinned.sum() > (before == 0).sum() else _BOLD
        moved = coef - start
        slope = gradient + 2 * (curvature @ moved + l2 * moved)
    return coef


def _admit(is_free: Numbers, violation: Floats, growth: float) -> Integers:
    """Return the coefficients that are free to move, and the worst violators among the zeros."""
    free, violating = np.flatnonzero(is_free), np.flatnonzero(~is_free & (violation > 0))
    room = max(int(growth * len(free)), _FEWEST_ADMITTED)
    return np.concatenate(
        [free, violating[np.argsort(-violation[violating], kind="stable")[:room]]]
    )


def _descend(
    matrix: Floats, scaled_gradient: Floats, coef: Floats, signs: Floats
) -> tuple[Floats, Numbers]:
    """Head for the minimum with these signs. Returns the step, and what it pinned at zero.

    In whitened coordinates, pinning a coefficient projects one direction out of Newton's step.
    So one factorisation serves the whole way, however often it turns.
    """
    # Along a direction with no curvature the step is huge, and ends at the first zero.
    root = with_least_damping(inverse_root, matrix, EPSILON * len(matrix))
    root = np.zeros(matrix.shape) if root is None else root
    size = len(coef)
    step, pinned = np.zeros(size), np.zeros(size, bool)
    blocked = np.empty((_FEWEST_ADMITTED, size))
    white = root @ scaled_gradient / -2
    for count in range(size):
        ahead = white @ root
        ahead[pinned] = 0
        falling = np.flatnonzero(ahead * signs < 0)
        lengths = -(coef + step)[falling] / ahead[falling]
        if not lengths.min(initial=1) < 1:
            step += ahead
            break
        nearest = lengths.argmin()
        first, length = falling[nearest], max(lengths[nearest], 0)
        step += length * ahead
        step[first], pinned[first] = -coef[first], True
        if count == len(blocked):
            blocked = np.vstack([blocked, blocked])
        normal, others = root[:, first], blocked[:count]
        for _ in range(2):  # Gram and Schmidt's second sweep undoes the rounding of the first.
            normal = normal - (others @ normal) @ others
        blocked[count] = normal = normal / np.sqrt(normal @ normal)
        white = (1 - length) * (white - (white @ normal) * normal)
    return step, pinned | ((coef + step) * signs < 0)
