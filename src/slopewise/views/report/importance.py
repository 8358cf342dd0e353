"""Which columns matter, by a measure that does not depend on any category's baseline."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.core.thresholds import THRESHOLDS
from slopewise.inference.wald import wald_test
from slopewise.model.model import Model
from slopewise.problem.gram_factor import GramFactor, whole_gram
from slopewise.views.reference import Reference
from slopewise.views.variables import Variables

# A unit vector that reaches no further than this along a direction has no part in it.
_ROUNDING = 1e-6


class Importance(NamedTuple):
    """What one column, or some that repeat each other, do for a fit.

    Attributes:
        columns: Their names.
        loss: The loss that is added without them.
        df: How many of their parameters the other columns cannot stand in for.
        p: The p value of the Wald test of those, or NaN.
    """

    columns: list[str]
    loss: float
    df: int
    p: float


class Ranking(NamedTuple):
    """The most important columns, in order.

    Attributes:
        is_refitted: Whether `loss` is that added by fitting again without them. Otherwise it is
            the variance of their part of the prediction.
        more: How many columns are not listed.
    """

    columns: list[Importance]
    is_refitted: bool
    more: int


def rank_columns(reference: Reference, variables: Variables, output: int, most: int) -> Ranking:
    """Rank the columns of a model that has an objective or a curvature to go by."""
    model = reference.model
    assert model is not None
    groups: dict[tuple[str, ...], list[int]] = {
        (name,): places for name, places in variables.features.items()
    }
    if (factor := _exact_factor(reference, output)) is None:
        coef = model.params[output, :-1]
        losses = {names: _spread(reference, coef, places) for names, places in groups.items()}
    else:
        assert reference.optimum is not None
        coef, groups = reference.optimum[output, :-1], _join_repeats(groups, factor)
        losses = {names: _added_loss(factor, coef, places) for names, places in groups.items()}
    ranked = []
    for names in sorted(losses, key=losses.__getitem__, reverse=True)[:most]:
        contrasts = _contrasts(factor, groups[names])
        p = _p_value(model, groups[names], contrasts, output)
        ranked.append(Importance(list(names), losses[names], len(contrasts), p))
    return Ranking(ranked, factor is not None, len(losses) - len(ranked))


def _exact_factor(reference: Reference, output: int) -> GramFactor | None:
    """Factor the objective if it is one quadratic, with no kink or bound at its optimum."""
    if not reference.has_objective or reference.optimum is None:
        return None
    problem = reference.problem
    is_cheap = problem.has_moments or problem.source.width <= THRESHOLDS.narrow_width
    if not (problem.is_squared and is_cheap) or problem.has_l1:
        return None
    problem = problem.with_moments()
    factor, point = whole_gram(problem), problem.evaluate(reference.optimum)
    is_free = factor.squared_norm(point.gradient) <= _ROUNDING * problem.baseline
    return factor if is_free[output] else None


def _contrasts(factor: GramFactor | None, places: list[int]) -> Floats:
    """Return the combinations of some coefficients that no other coefficients can make up for."""
    if factor is None:
        return np.eye(len(places)) if len(places) <= THRESHOLDS.narrow_width else np.empty((0, 0))
    scale = factor.scale[places]
    free = np.eye(len(places))[scale == 0]
    if factor.null is not None:
        free = np.vstack([free, factor.null_basis[places].T])
    _, lengths, axes = np.linalg.svd(np.vstack([free, 0 * scale]))
    return axes[np.count_nonzero(lengths > _ROUNDING) :] * scale


def _added_loss(factor: GramFactor, coef: Floats, places: list[int]) -> float:
    """Holding the contrasts L of b at zero adds `(L b)' inverse(L inverse(H) L') (L b)`."""
    assert factor.whitening is not None
    contrasts = _contrasts(factor, places)
    root = contrasts @ factor.whitening[:, places].T
    shortest = np.linalg.lstsq(root, contrasts @ coef[places], rcond=1e-14)[0]
    return float(shortest @ shortest)


def _join_repeats(
    groups: dict[tuple[str, ...], list[int]], factor: GramFactor
) -> dict[tuple[str, ...], list[int]]:
    """Take columns together that repeat each other, since dropping any one would add nothing."""
    spare = [names for names, places in groups.items() if not len(_contrasts(factor, places))]
    if factor.null is None or not spare:
        return groups
    blocks = [factor.null_basis[groups[names]] for names in spare]
    starts, stacked = np.cumsum([0, *map(len, blocks[:-1])]), np.vstack(blocks)
    links = np.abs(stacked @ stacked.T)
    links = np.maximum.reduceat(np.maximum.reduceat(links, starts, 0), starts, 1) > _ROUNDING
    count, labels = connected_components(links)
    joined = {names: places for names, places in groups.items() if names not in spare}
    for label in range(count):
        members = [spare[k] for k in np.flatnonzero(labels == label)]
        places = sorted({place for names in members for place in groups[names]})
        joined[tuple(name for (name,) in members)] = places
    return joined


def _spread(reference: Reference, coef: Floats, places: list[int]) -> float:
    """Return the variance of some features' part of the prediction."""
    assert reference.model is not None
    known, own = reference.model.curvature, coef[places]
    if known is not None and known.covariance is not None:
        return float(own @ known.covariance[np.ix_(places, places)] @ own)
    if len(places) > 1 and reference.has_data and (sample := reference.sample(5_000)).rows:
        part = np.zeros((1, len(coef) + 1))
        part[0, places] = own
        return float(np.cov(sample.predict(part)[0], aweights=sample.weights, ddof=0))
    # This is exact for one feature, and for levels, of which a row has only one.
    stats = known or reference.problem
    mean, variance = stats.mean[places], stats.variance[places]
    crossed = (own @ mean) ** 2 - np.sum((own * mean) ** 2)
    return float(own**2 @ variance - crossed)


def _p_value(model: Model, places: list[int], contrasts: Floats, output: int) -> float:
    inference = model.inference
    if inference is None or inference.covariance.whitening is None or not len(contrasts):
        return np.nan
    equations = np.zeros((len(contrasts), model.params.shape[1] + 1))
    equations[:, places] = contrasts
    try:
        test = wald_test("", equations, model.params, inference.covariance, inference.df)
    except InputError:  # Such as more levels than there are clusters.
        return np.nan
    return float(np.ravel(test.p)[output])
