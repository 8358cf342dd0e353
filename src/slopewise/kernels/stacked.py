"""Factor and solve thousands of small matrices at once.

The matrices are stacked along the last axis, so each step of an algorithm is one vector loop over
many of them. LAPACK, called for each matrix, would spend far longer on its own overhead.
"""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats, Numbers
from slopewise.kernels.compiler import inlined, kernel


@inlined
def _add_product(total: Floats, sign: float, left: Floats, right: Floats) -> None:
    for n in range(len(total)):
        total[n] += sign * left[n] * right[n]


@inlined
def _set_product(result: Floats, left: Floats, right: Floats) -> None:
    for n in range(len(result)):
        result[n] = left[n] * right[n]


@kernel
def centred_cholesky(
    roots: Floats, offset: Floats, is_clear: Numbers, grams: Floats, clear: float
) -> None:
    """Factor upper Gram matrices whose first column is of ones, using them up.

    The first row of a factor gives the `offset` of the mean, and the rest is the root of the
    centred products. A zero column stays zero. `is_clear` is unset unless each column keeps the
    share `clear` of its square, once the earlier columns are taken out.
    """
    size, left, scale = len(roots), grams[1, 0], grams[2, 0]  # The lower triangle is spare.
    for j in range(size):
        for n in range(len(scale)):
            offset[j, n] = grams[0, 1 + j, n] / grams[0, 0, n]
    for j in range(size):
        square = grams[1 + j, 1 + j]
        for n in range(len(scale)):
            left[n] = clear * square[n]
        for k in range(j, size):
            entry = grams[1 + j, 1 + k]
            _add_product(entry, -1.0, offset[j], grams[0, 1 + k])
            for i in range(j):
                _add_product(entry, -1.0, roots[i, j], roots[i, k])
        for n in range(len(scale)):
            is_clear[n] &= square[n] >= left[n]
            scale[n] = 1 / np.sqrt(square[n] + (square[n] == 0))
        for k in range(j, size):
            _set_product(roots[j, k], grams[1 + j, 1 + k], scale)


@kernel
def rotate_in(roots: Floats, row: Floats, work: Floats, first: int) -> None:
    """Add `row' row` to each `R' R` by Givens rotations. `row` is zero before `first`."""
    cosine, sine = work[0], work[1]
    for j in range(first, len(roots)):
        for n in range(len(sine)):
            length = np.sqrt(roots[j, j, n] ** 2 + row[j, n] ** 2)
            cosine[n] = roots[j, j, n] / length if length else 1.0
            sine[n] = row[j, n] / length if length else 0.0
        for k in range(j, len(roots)):
            upper, lower = roots[j, k], row[k]
            for n in range(len(sine)):
                above, below = upper[n], lower[n]
                upper[n] = cosine[n] * above + sine[n] * below
                lower[n] = cosine[n] * below - sine[n] * above


@kernel
def add_column_squares(squares: Floats, roots: Floats, first: int) -> None:
    """Add up the squares in each column of upper triangles, from row `first` down."""
    for j in range(len(roots)):
        for i in range(first, j + 1):
            _add_product(squares[j], 1.0, roots[i, j], roots[i, j])


@kernel
def substitute(
    params: Floats, variances: Floats, work: Floats, roots: Floats, mean: Floats
) -> None:
    """For roots `[R, B; 0, C]`, set `params` to `inverse(R) B` and then the intercepts.

    `variances`, which starts as zeros, gets the squared length of each row of `inverse(R)`, and
    then of `mean' inverse(R)`. A zero on the diagonal holds that parameter at zero.
    """
    width = len(variances) - 1
    reciprocals, solved = work[:width], work[width:]
    for j in range(width):
        for n in range(work.shape[1]):
            reciprocals[j, n] = 1 / roots[j, j, n] if roots[j, j, n] else 0.0
    for k in range(len(roots)):
        column, last = solved if k < width else params[k - width], min(k, width - 1)
        at_mean = column[width]
        for n in range(len(at_mean)):
            at_mean[n] = 0.0 if k < width else mean[k, n]
        for j in range(last, -1, -1):
            entry = column[j]
            for n in range(len(entry)):
                entry[n] = roots[j, k, n] if k >= width else 1.0 * (j == k)
            for i in range(j + 1, last + 1):
                _add_product(entry, -1.0, roots[j, i], column[i])
            for n in range(len(entry)):
                entry[n] *= reciprocals[j, n]
            _add_product(at_mean, -1.0, mean[j], entry)
            if k < width:
                _add_product(variances[j], 1.0, entry, entry)
        if k < width:
            _add_product(variances[width], 1.0, at_mean, at_mean)
