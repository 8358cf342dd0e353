"""A robust loss row by row: with its kinks smoothed, and in its dual form.

As in `losses`, `r` is a number inside a kernel and an array outside, so there are no branches.
Smoothing spreads each hinge's rise in slope evenly over `bandwidth` to each side of its kink.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from slopewise.objective.losses import Hinge


def smoothed_slope(hinges: tuple[Hinge, ...], bandwidth: Any, r: Any) -> Any:
    total = 0.0
    for kink, low, high, _ in hinges:
        ramp = (r - kink) * ((high - low) / (2 * bandwidth)) + (low + high) / 2
        total = total + np.minimum(np.maximum(ramp, low), high)
    return total


def smoothed_curvature(hinges: tuple[Hinge, ...], bandwidth: Any, r: Any, damping: float) -> Any:
    """The second derivative, with a little of it lent to the rows that have none.

    A `damping` of 1 gives iteratively reweighted least squares, whose steps never overshoot.
    """
    total = 0.0
    for kink, low, high, _ in hinges:
        distance = np.abs(r - kink)
        share = np.maximum(1.0 * (distance <= bandwidth), damping)
        total = total + share * ((high - low) / 2) / np.maximum(distance, bandwidth)
    return total


def kink_distance(hinges: tuple[Hinge, ...], r: Any) -> Any:
    """How far a residual is from the nearest kink."""
    distance = np.inf
    for hinge in hinges:
        distance = np.minimum(distance, np.abs(r - hinge.kink))
    return distance


def gap_terms(
    methods: tuple[Callable[..., Any], ...], loss: Any, r: Any, u: Any, roundoff: float
) -> tuple[Any, Any, Any, Any]:
    """Return the loss, the gap of the slope `u`, that gap widened by `roundoff`, and `u**2`.

    `methods` are the loss's `value`, `slope` and `conjugate`, which a kernel calls as functions.
    """
    value, slope, conjugate = methods
    gap = value(loss, r) - u * r + conjugate(loss, u)
    steepest = np.maximum(slope(loss, r + roundoff) - u, u - slope(loss, r - roundoff))
    return value(loss, r), gap, gap + roundoff * steepest, u * u


def smoothed_terms(
    methods: tuple[Callable[..., Any], ...],
    loss: Any,
    hinges: tuple[Hinge, ...],
    bandwidth: Any,
    r: Any,
) -> tuple[Any, Any, Any, Any]:
    """Return the smoothed slope, the loss, the gap of that slope, and whether `r` is near a kink.

    `methods` are as for `gap_terms`.
    """
    value, _, conjugate = methods
    u, own = smoothed_slope(hinges, bandwidth, r), value(loss, r)
    return u, own, own - u * r + conjugate(loss, u), kink_distance(hinges, r) <= bandwidth
