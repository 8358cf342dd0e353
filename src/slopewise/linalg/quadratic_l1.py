"""Minimise a quadratic plus an L1 penalty, within limits, with exact zeros.

While no coefficient changes sign the penalty is linear, so Newton's method applies whatever the
conditioning. Each round admits the zeros that most want to move, then follows Newton's step and
pins every coefficient that reaches zero or a limit on the way.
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
_NO_LIMITS = np.array([[-np.inf], [np.inf]])


def minimise_quadratic_l1(
    curvature: Floats,
    gradient: Floats,
    start: Floats,
    l1: Floats,
    l2: Floats | None = None,
    limits: Floats | None = None,
) -> Floats:
    """Return the `w` that minimises `gradient @ d + d @ curvature @ d + l1 @ abs(w)`.

    Here `d = w - start`. The result is never worse than `start`, and no argument is written to.

    Args:
        curvature: Half the Hessian, in any units. It may be singular.
        gradient: The gradient of the quadratic at `start`.
        start: Where to begin.
        l1: The strength for each coefficient. Zero leaves one free, such as an intercept.
        l2: Added to the diagonal of `curvature`, which spares the caller a copy.
        limits: Two rows, the least and the greatest `w`, which `start` must respect.
    """
    l2 = np.zeros(len(start)) if l2 is None else l2
    scale = np.sqrt(np.maximum(curvature.diagonal() + l2, 0))
    unit = ratio(np.ones(1), scale)
    lower, upper = (-np.inf, np.inf) if limits is None else limits
    coef = np.where((scale == 0) & (np.abs(gradient) < l1), np.clip(0.0, lower, upper), start)
    slope, refinements, growth = gradient, 0, _BOLD
    for _ in range(_MAX_ROUNDS):
        threads.stop_if_cancelled()
        signs = np.where(coef == 0, -np.sign(slope), np.sign(coef))
        is_free, way = ((coef != 0) | (l1 == 0)) & (scale > 0), signs
        if limits is not None:  # From a limit there is one way to go, or none.
            is_inside = (lower < coef) & (coef < upper)
            way = np.where(is_inside, signs, 1.0 * (coef < upper) - (coef > lower))
            is_free, signs = is_free & is_inside, np.where(coef == 0, way, signs)
        scaled_gradient = (slope + l1 * signs) * unit
        noise = 4 * EPSILON * ((np.abs(gradient) + l1) * unit + np.abs(coef) @ scale)
        violation = np.where(is_free, np.abs(scaled_gradient), -way * scaled_gradient) - noise
        if not violation.max(initial=0) > 0:
            break
        face = _admit(is_free, violation, growth)
        matrix = curvature.take(face, axis=0).take(face, axis=1)
        matrix.flat[:: len(face) + 1] += l2[face]
        matrix *= unit[face]
        matrix *= unit[face, None]
        # The objective is one quadratic between these ends.
        before, kinked, was_held = coef[face], signs[face] * l1[face], ~is_free[face]
        ends = np.where([kinked > 0, kinked < 0], 0.0, _NO_LIMITS)
        ends = ends if limits is None else ends.clip(*limits[:, face])
        step, pinned, side = _descend(matrix, scaled_gradient[face], (ends - before) * scale[face])
        if not step @ (scaled_gradient[face] + matrix @ step) < 0:
            break
        moved = (before + step * unit[face]).clip(*ends)
        coef[face] = np.where(pinned, np.where(side, ends[1], ends[0]), moved)
        refinements = refinements + 1 if (was_held == pinned).all() else 0
        if refinements == _MAX_REFINEMENTS:
            break
        growth = _WARY if 2 * pinned.sum() > was_held.sum() else _BOLD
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
    matrix: Floats, scaled_gradient: Floats, room: Floats
) -> tuple[Floats, Numbers, Numbers]:
    """Head for the minimum by a step between the two rows of `room`.

    Returns the step, what it pinned, and which of those are at the upper end.

    In whitened coordinates, pinning a coefficient projects one direction out of Newton's step.
    So one factorisation serves the whole way, however often it turns.
    """
    # Along a direction with no curvature the step is huge, and stops at the first end.
    root = with_least_damping(inverse_root, matrix, EPSILON * len(matrix))
    root = np.zeros(matrix.shape) if root is None else root
    size = len(matrix)
    step, pinned, is_upper = np.zeros(size), np.zeros(size, bool), np.zeros(size, bool)
    blocked = np.empty((_FEWEST_ADMITTED, size))
    white = root @ scaled_gradient / -2
    for count in range(size):
        ahead = white @ root
        ahead[pinned] = 0
        moving, ends = np.flatnonzero(ahead), np.where(ahead > 0, room[1], room[0])
        lengths = (ends - step)[moving] / ahead[moving]
        if not lengths.min(initial=1) < 1:
            step += ahead
            break
        nearest = lengths.argmin()
        first, length = moving[nearest], max(lengths[nearest], 0)
        step += length * ahead
        step[first], pinned[first], is_upper[first] = ends[first], True, ahead[first] > 0
        if count == len(blocked):
            blocked = np.vstack([blocked, blocked])
        normal, others = root[:, first], blocked[:count]
        for _ in range(2):  # Gram and Schmidt's second sweep undoes the rounding of the first.
            normal = normal - (others @ normal) @ others
        blocked[count] = normal = normal / np.sqrt(normal @ normal)
        white = (1 - length) * (white - (white @ normal) * normal)
    return step, pinned, is_upper
