"""A robust loss's terms for the rows of a block: by a kernel, unless that would load Numba."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.matrix.base import ArrayMatrix
from slopewise.objective import smoothing
from slopewise.objective.losses import Hinge
from slopewise.sources.block import Block

_ANY_HINGES = (Hinge(0.0, -1.0, 1.0),)


def uses_kernels(block: Block) -> bool:
    return block.features.is_compilable and type(block.features) is not ArrayMatrix


def residuals(block: Block, params: Floats, shift: Floats) -> Floats:
    """Return the residuals of one target, rounded as in `slope_sums`, so that slopes balance."""
    fused = _fused(block, params, shift, np.empty(0), _ANY_HINGES, 1.0)
    return block.features.residuals(params, shift, block.targets)[0] if fused is None else fused


def _fused(
    block: Block, params: Floats, shift: Floats, sums: Floats, hinges: Any, bandwidth: float
) -> Floats | None:
    """Return the residuals and add to `sums` in one read, if the rows are dense and contiguous."""
    if not uses_kernels(block):
        return None
    from slopewise.kernels import robust_sums
    from slopewise.matrix.compiled import DenseMatrix, vector

    X, r = block.features, np.empty(block.rows)
    if not (isinstance(X, DenseMatrix) and X.has_contiguous_rows):
        return None
    fit = X.rows(shift)[0], vector(params[0, :-1]), params[0, -1]
    rows = vector(block.targets[:, 0]), vector(block.weights)
    robust_sums.slope_sums(sums, r, *fit, *rows, hinges, bandwidth)
    return r


def slope_sums(
    block: Block,
    loss: Any,
    params: Floats,
    shift: Floats,
    bandwidth: float,
    leverages: Floats | None,
) -> tuple[Floats, Floats]:
    """Return the residuals `r` of one target, and `[X - shift, 1]' W slope(r)`.

    The slope is that of the loss smoothed over `bandwidth`, times any `leverages`.
    """
    hinges, sums = loss.hinges(), np.zeros(params.shape)
    r = _fused(block, params, shift, sums[0], hinges, bandwidth) if leverages is None else None
    if r is not None:
        return r, sums
    r = residuals(block, params, shift)
    if uses_kernels(block):
        from slopewise.kernels import robust_sums
        from slopewise.matrix.compiled import vector

        u = np.empty(block.rows)
        robust_sums.slopes(u, hinges, bandwidth, vector(r), vector(leverages))
    else:
        u = smoothing.smoothed_slope(hinges, bandwidth * (1 if leverages is None else leverages), r)
    return r, block.features.weighted_sums(block.weigh(u)[None], shift)


def curvature_terms(
    block: Block, loss: Any, r: Floats, bandwidth: float, leverages: Floats | None, damping: float
) -> tuple[float, int, Floats]:
    """Return the total loss, the rows within a bandwidth of a kink, and the weighted curvatures."""
    hinges = loss.hinges()
    if uses_kernels(block):
        from slopewise.kernels import robust_sums
        from slopewise.matrix.compiled import vector

        curvatures, rows = np.empty(block.rows), map(vector, (r, block.weights, leverages))
        sums = robust_sums.curvature_terms(curvatures, loss, hinges, bandwidth, damping, *rows)
        return *sums, curvatures
    own = bandwidth if leverages is None else bandwidth * leverages
    return (
        float(block.weigh(loss.value(r)).sum()),
        int(np.count_nonzero(block.weigh(smoothing.kink_distance(hinges, r) <= own))),
        block.weigh(smoothing.smoothed_curvature(hinges, own, r, damping)),
    )


def gap_sums(block: Block, loss: Any, r: Floats, u: Floats, roundoff: float) -> Floats:
    """Sum the loss, the gap of the slopes `u`, that gap widened by `roundoff`, and `u**2`."""
    if uses_kernels(block):
        from slopewise.kernels import robust_sums
        from slopewise.matrix.compiled import vector

        weights = vector(block.weights)
        return np.array(robust_sums.gap_sums(loss, vector(r), vector(u), roundoff, weights))
    kind = type(loss)
    terms = smoothing.gap_terms((kind.value, kind.slope, kind.conjugate), loss, r, u, roundoff)
    return np.array([block.weigh(term).sum() for term in terms])
