"""Many fits of one squared loss, each of one target at one strength, evaluated together."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from slopewise.core.numeric import Floats, Integers, row_dots
from slopewise.problem.problem import CANCELLATION, Problem
from slopewise.sources.block import Block

if TYPE_CHECKING:
    from slopewise.matrix.compiled import SparseMatrix

# From this many fits on, sparse rows are read once for eight of them.
_FOR_LANES = 3
# From this share of unused columns on, a pass copies the others to find the residuals.
_UNUSED_SHARE = 0.8


class Stack(NamedTuple):
    """The mean squared error of some fits, with a row for each in every array.

    Attributes:
        targets: Which target each is a fit of.
        params: The coefficients, then the intercept.
        data_loss: As in an `Evaluation`.
        data_gradient: Likewise.
        error_scale: Likewise.
    """

    targets: Integers
    params: Floats
    data_loss: Floats
    data_gradient: Floats
    error_scale: Floats

    @classmethod
    def of(cls, problem: Problem, targets: Integers, params: Floats) -> Stack:
        """Evaluate the fits from the moments where those are precise enough, or by one pass."""
        if problem.has_moments:
            start = problem.constant_point
            step, gradient = problem.centred(params - start.params[targets]), start.data_gradient
            product, scaled = problem.hessian_product(step), step * problem.scale
            halfway = gradient[targets] + product
            loss = start.data_loss[targets] + row_dots(halfway, step)
            error_scale = start.error_scale[targets] + np.sqrt(row_dots(scaled, scaled))
            if not (error_scale * error_scale > CANCELLATION * loss).any():
                return cls(targets, params, loss, halfway + product, error_scale)
        used = np.flatnonzero(params[:, :-1].any(axis=0))
        sums = partial(_residual_sums, targets, problem.centred(params), problem.centre, used)
        total, slopes = problem.source.sum(sums)
        slopes *= -2 / problem.weight
        slopes[:, -1] *= problem.fit_intercept
        measured = total / problem.weight
        return cls(targets, params, measured, slopes, np.sqrt(measured))


def pairs(alphas: Floats, n_targets: int) -> tuple[Floats, Integers]:
    """Return the strength and the target of each fit, for every target at each strength."""
    return alphas.repeat(n_targets), np.arange(len(alphas) * n_targets) % n_targets


def _residual_sums(
    targets: Integers, params: Floats, centre: Floats, used: Integers, block: Block
) -> tuple[Floats, Floats]:
    features, values = block.features, block.targets[:, targets]
    if features.is_sparse and len(params) >= _FOR_LANES:
        from slopewise.matrix.by_lanes import residual_sums

        sparse = cast("SparseMatrix", features)
        return residual_sums(sparse, params, centre, values, block.weights)
    if features.is_sparse or not 0 < len(used) < (1 - _UNUSED_SHARE) * len(centre):
        return features.residual_sums(params, centre, values, block.weights)
    kept = params[:, np.append(used, -1)]
    residuals = features.take_columns(used).residuals(kept, centre[used], values)
    weighted = block.weigh(residuals)
    return row_dots(weighted, residuals), features.weighted_sums(weighted, centre)
