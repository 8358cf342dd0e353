"""The exact curvature of a table with one large category, without its whole Gram matrix.

No row has two levels of a category, so their block of the Gram matrix is a diagonal D. With B for
their products with the other columns (the intercept's ones among them) and C for those columns',

    inverse([[D, B], [B', C]]) = diag(inverse(D), 0) + L' inverse(C - B' inverse(D) B) L

where `L = [-B' inverse(D), I]` measures each other column from its mean at each level. So only a
matrix as wide as the other columns is factored, however many levels there are.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core.numeric import Floats, ratio
from slopewise.linalg.rank_revealing import factor_gram
from slopewise.matrix.wrapping import compiled
from slopewise.problem.gram_factor import (
    GramFactor,
    curvature_along,
    curvature_scale,
)
from slopewise.problem.problem import Problem
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments


def absorbed_gram(problem: Problem, levels: range) -> GramFactor:
    """H itself, held as the diagonal of a category's `levels` and a factor of what they leave."""
    source, scale, ridge = problem.source, curvature_scale(problem), problem.penalty.l2
    span = slice(levels.start, levels.stop)
    others = np.delete(np.arange(source.width + problem.fit_intercept), span)
    own, crossed = _blocks_of_gram(problem, levels)
    inverse = ratio(np.sign(scale[span]), crossed[:, -1] + ridge[span])
    own, crossed = own[: len(others), : len(others)], crossed[:, : len(others)]
    level_means = crossed.T * inverse

    def lift(directions: Floats) -> Floats:
        """Multiply by L, to get a coefficient for every feature and then the intercept."""
        lifted = np.zeros((len(directions), source.width + 1))
        lifted[:, others], lifted[:, span] = directions, -directions @ level_means
        return lifted

    def remeasure_within_levels(directions: Floats) -> tuple[Floats, Floats]:
        shift = problem.centre.copy()
        shift[span] = 0
        curvature, products = curvature_along(problem, lift(directions), shift)
        # The levels would explain nothing more, but for the rounding in their means.
        left = products[:, span]
        return curvature - (left * inverse) @ left.T, products[:, others] - left @ level_means.T

    within = own + np.diag(ridge[others]) - level_means @ crossed
    whitening, null = factor_gram(
        within, np.append(scale, 1)[others], problem.magnitude[others], remeasure_within_levels
    )
    diagonal = np.zeros(source.width)
    diagonal[span] = inverse
    return GramFactor(
        scale,
        1.0,
        lift(whitening)[:, :-1],
        diagonal,
        lift(null)[:, :-1] if len(null) else None,
    )


def _blocks_of_gram(problem: Problem, levels: range) -> tuple[Floats, Floats]:
    """Return C and B, without the penalty. The ones come last, so B ends with D's diagonal."""
    source, centre = problem.source, np.delete(problem.centre, levels)
    adding_is_cheap = 4 * (len(centre) + 1) * source.width * source.rows // source.cells
    moments, crossed = source.sum(partial(level_sums, levels, centre), adding_is_cheap)
    miss = (moments.shift - centre) + moments.offset
    products = moments.products_about(miss) / problem.weight
    own = np.block([[products, miss[:, None]], [miss, np.ones(1)]])
    return own, crossed / problem.weight


def level_sums(levels: range, centre: Floats, block: Block) -> tuple[Moments, Floats]:
    """Return the other columns' moments, and their sums at each level followed by its weight."""
    others, groups = block.features.split_category(levels)
    moments = Block(others, block.targets[:, :0], block.weights).moments()
    return moments, compiled(others).group_sums(groups, len(levels), centre, block.weights)
