"""The formulas of `objective/smoothing.py` in one sweep over the residuals, with no temporaries."""

from __future__ import annotations

from typing import Any

from slopewise.core.numeric import Floats
from slopewise.kernels.compiler import bridge, inlined, kernel
from slopewise.kernels.long_rows import add_four, four_residuals, rows_of_turn, times
from slopewise.kernels.rows import DenseRows, weight_of
from slopewise.objective import smoothing
from slopewise.objective.losses import Hinge

smoothed_slope = inlined(smoothing.smoothed_slope)
smoothed_curvature = inlined(smoothing.smoothed_curvature)
kink_distance = inlined(smoothing.kink_distance)
gap_terms = inlined(smoothing.gap_terms)
smoothed_terms = inlined(smoothing.smoothed_terms)


@bridge
def value(loss: Any, r: float) -> float:
    return loss.value(r)


@bridge
def slope(loss: Any, r: float) -> float:
    return loss.slope(r)


@bridge
def conjugate(loss: Any, u: float) -> float:
    return loss.conjugate(u)


@kernel
def slope_sums(
    sums: Floats,
    residuals: Floats,
    rows: DenseRows,
    coef: Floats,
    offset: float,
    targets: Floats,
    weights: Floats,
    hinges: tuple[Hinge, ...],
    bandwidth: float,
) -> None:
    """`[X, 1]' W slope(r)` and `r` itself in one read of X, four rows at a time as `long_rows`.

    Empty `sums` ask for `r` alone.
    """
    for turn in range((len(targets) + 3) // 4):
        at, y, w = rows_of_turn(turn, targets, weights)
        r = four_residuals(rows, at, coef, offset, y)
        residuals[at[0]], residuals[at[1]], residuals[at[2]], residuals[at[3]] = r
        if not len(sums):
            continue
        u = (
            smoothed_slope(hinges, bandwidth, r[0]),
            smoothed_slope(hinges, bandwidth, r[1]),
            smoothed_slope(hinges, bandwidth, r[2]),
            smoothed_slope(hinges, bandwidth, r[3]),
        )
        weighted = times(w, u)
        add_four(sums, rows, at, weighted)


@kernel
def slopes(
    result: Floats, hinges: tuple[Hinge, ...], bandwidth: float, r: Floats, leverages: Floats
) -> None:
    """The smoothed loss's slope at each residual."""
    for i in range(len(r)):
        result[i] = smoothed_slope(hinges, bandwidth * weight_of(leverages, i), r[i])


@kernel
def curvature_terms(
    curvatures: Floats,
    loss: Any,
    hinges: tuple[Hinge, ...],
    bandwidth: float,
    damping: float,
    r: Floats,
    weights: Floats,
    leverages: Floats,
) -> tuple[float, int]:
    """Fill in each row's weighted curvature. Returns the total loss, and the rows near a kink."""
    total, near = 0.0, 0
    for i in range(len(r)):
        weight, own = weight_of(weights, i), bandwidth * weight_of(leverages, i)
        curvatures[i] = weight * smoothed_curvature(hinges, own, r[i], damping)
        total += weight * value(loss, r[i])
        near += (kink_distance(hinges, r[i]) <= own) & (weight > 0)
    return total, near


@kernel
def gap_sums(
    loss: Any, r: Floats, u: Floats, roundoff: float, weights: Floats
) -> tuple[float, float, float, float]:
    """The weighted sums of `gap_terms`."""
    total = gap = widened = square = 0.0
    for i in range(len(r)):
        terms = gap_terms((value, slope, conjugate), loss, r[i], u[i], roundoff)
        weight = weight_of(weights, i)
        total += weight * terms[0]
        gap += weight * terms[1]
        widened += weight * terms[2]
        square += weight * terms[3]
    return total, gap, widened, square


@kernel
def stacked_terms(
    sums: Floats,
    products: Floats,
    loss: Any,
    hinges: tuple[Hinge, ...],
    settings: Floats,
    targets: Floats,
    weights: Floats,
) -> None:
    """For each of many fits, turn its row of `products` into weighted slopes, and add to its sums.

    A fit's `settings` are its offset, its unit for residuals, its bandwidth and two sizes. Its
    `sums` are those of `smoothed_terms`, then the weight of the residuals below each size.
    """
    for k in range(len(products)):
        offset, factor, bandwidth = settings[k, 0], 1 / settings[k, 1], settings[k, 2]
        low, high = settings[k, 3], settings[k, 4]
        slopes = total = gap = near = below_low = below_high = 0.0
        for i in range(len(targets)):
            r, weight = ((targets[i] - offset) - products[k, i]) * factor, weights[i]
            terms = smoothed_terms((value, slope, conjugate), loss, hinges, bandwidth, r)
            products[k, i] = weight * terms[0]
            slopes += weight * terms[0]
            total += weight * terms[1]
            gap += weight * terms[2]
            near += weight * terms[3]
            below_low += weight * (abs(r) < low)
            below_high += weight * (abs(r) < high)
        for place, term in enumerate((slopes, total, gap, near, below_low, below_high)):
            sums[k, place] += term
