"""Which coefficients the data settles, and how nearly it fails to."""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats, Numbers
from slopewise.core.thresholds import THRESHOLDS
from slopewise.problem.gram_factor import GramFactor, whole_gram
from slopewise.problem.problem import Problem


def exact_factor(problem: Problem, used: GramFactor | None) -> GramFactor | None:
    """Return the exact inverse of the columns' Gram matrix, if it is at hand or nearly so."""
    if used is not None and used.share == 1 and used.whitening is not None:
        return used
    is_cheap = problem.has_moments and problem.source.width <= THRESHOLDS.narrow_width
    return whole_gram(problem) if is_cheap and not problem.alpha else None


def unit_null(factor: GramFactor) -> Floats | None:
    """Return the directions that no row takes, each one standard deviation long."""
    null = factor.null
    return None if null is None else null / np.linalg.norm(null * factor.scale, axis=1)[:, None]


def unidentified(problem: Problem, factor: GramFactor | None) -> Numbers:
    """Mark the parameters that are held at zero, or that others could stand in for."""
    marks = problem.scale == 0
    if factor is None:
        return marks | (np.count_nonzero(problem.scale) > problem.stats.rows)
    if (null := unit_null(factor)) is not None:
        columns = factor.collinear
        marks[columns] = True
        null, centre = null[:, columns], problem.centre[columns]
        marks[-1] |= (np.abs(null @ centre) > 1e-6 + 1e-10 * (np.abs(null) @ np.abs(centre))).any()
    return marks


def variance_inflation(problem: Problem, factor: GramFactor) -> Floats:
    """Return `1 / (1 - R²)` of each feature on the others. A constant one has NaN."""
    scale = problem.scale[:-1]
    inflation = np.where(scale > 0, factor.inverse_diagonal * scale**2, np.nan)
    if factor.null is not None:
        inflation[factor.collinear] = np.inf
    return inflation
