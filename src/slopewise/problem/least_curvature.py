"""Prove that standardised sparse columns are far from collinear, without inverting anything.

A matrix has no eigenvalue below `c` if, with `c` taken off its diagonal, it has a Cholesky factor.
Float32 and one triangle are enough for that: an eighth of the time of an inverse, or less.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import EPSILON, Floats, ratio
from slopewise.kernels.products import scaled_gram_rows
from slopewise.linalg.blocked_cholesky import factor_strips, panels
from slopewise.matrix.compiled import SparseMatrix, vector
from slopewise.problem.gram_factor import FLOAT32_ROUNDING, GramFactor, scaling
from slopewise.problem.problem import Problem


def proved_scaling(problem: Problem) -> GramFactor | None:
    """Return the diagonal of H with a share of it that lies below H, if one can be proved."""
    whole = problem.source.in_memory()
    if whole is None or not isinstance(matrix := whole.features, SparseMatrix):
        return None
    factor = scaling(problem)
    unit = ratio(np.ones(1), factor.scale)
    less, more = (problem.mean - matrix.base) * unit, (problem.mean - problem.centre) * unit
    if EPSILON * (less @ less) > FLOAT32_ROUNDING / 1e4:  # Centring would cancel too many digits.
        return None
    rounding = FLOAT32_ROUNDING * np.sqrt(len(unit))
    stored = matrix.stored, matrix.transposed().stored, vector(whole.weights)
    terms = unit / np.sqrt(problem.weight), less, more

    def lowered_strip(rows: range) -> Floats:
        strip = np.empty((len(rows), rows.stop), np.float32)
        scaled_gram_rows(strip, np.empty(len(unit)), rows.start, *stored, *terms)
        np.fill_diagonal(strip[:, rows.start :], 1 - 2 * rounding)
        return strip

    problem.source.passes += 1
    with threads.limit():
        is_definite = factor_strips(list(threads.ordered_map(lowered_strip, panels(len(unit)))))
    return replace(factor, share=float(rounding)) if is_definite else None
