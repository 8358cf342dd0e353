"""A primal active-set method for a quadratic with an L1 penalty, updating its Cholesky factor.

The *face* lists the coefficients that are free to move: those not held at zero or at a limit.
`root[:size, :size]` is upper triangular, and `root' root` is the curvature on the face. Adding or
dropping a coefficient changes it in `size**2` steps, so a whole path costs a few factorisations.
"""

from __future__ import annotations

import math

from slopewise.core.numeric import EPSILON, Floats, Integers
from slopewise.kernels.compiler import inlined, kernel

# The rows of `terms`, and of `work`.
_CORRELATION, _L1, _L2, _LOWER, _UPPER = range(5)
_SLOPE, _SIGN, _IS_FREE, _VIOLATION, _RIGHT, _STEP = range(6)
WORK_ROWS = 6
# A column that the face explains to within this share is damped by as much. The step along it is
# then huge, and ends at the first zero.
_DEPENDENT = 1e-13


@inlined
def _subtract(total: Floats, values: Floats, factor: float) -> None:
    for k in range(len(total)):
        total[k] -= factor * values[k]


@inlined
def _solve_transposed(root: Floats, vector: Floats, size: int) -> None:
    for i in range(size):
        vector[i] /= root[i, i]
        if vector[i]:
            _subtract(vector[i + 1 : size], root[i, i + 1 : size], vector[i])


@inlined
def _solve(root: Floats, vector: Floats, size: int) -> None:
    for i in range(size - 1, -1, -1):
        row, later, total = root[i, i + 1 : size], vector[i + 1 : size], 0.0
        for k in range(len(row)):
            total += row[k] * later[k]
        vector[i] = (vector[i] - total) / root[i, i]


@inlined
def _append(
    root: Floats, face: Integers, size: int, products: Floats, square: float, column: Floats
) -> bool:
    """Border the factor with one more column. Tell whether that is independent of the face."""
    for i in range(size):
        column[i] = products[face[i]]
    _solve_transposed(root, column, size)
    left = square
    for i in range(size):
        root[i, size] = column[i]
        left -= column[i] * column[i]
    root[size, size] = math.sqrt(max(left, _DEPENDENT * square))
    return left > _DEPENDENT * square


@inlined
def _drop(root: Floats, size: int, place: int) -> None:
    """Delete a column of the factor, and make it triangular again by Givens rotations."""
    for i in range(size):
        row = root[i, max(place, i - 1) : size]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(place, size - 1):
        upper, lower = root[i, i : size - 1], root[i + 1, i : size - 1]
        length = math.hypot(upper[0], lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for k in range(len(upper)):
            above, below = upper[k], lower[k]
            upper[k] = cosine * above + sine * below
            lower[k] = cosine * below - sine * above


@inlined
def _price(coef: Floats, gram: Floats, terms: Floats, alpha: float, work: Floats) -> bool:
    """Find which way each coefficient wants to move, and how much beyond rounding it does.

    Tell whether those on the face are at their best.
    """
    slopes, magnitude, is_level = work[_SLOPE], 0.0, True
    for j in range(len(coef)):
        slopes[j] = terms[_CORRELATION, j] - alpha * terms[_L2, j] * coef[j]
    for j in range(len(coef)):
        if coef[j]:
            _subtract(slopes, gram[j], coef[j])
            magnitude += abs(coef[j]) * math.sqrt(gram[j, j])
    for j in range(len(coef)):
        square, threshold = gram[j, j] + alpha * terms[_L2, j], alpha * terms[_L1, j] / 2
        sign = math.copysign(1.0, coef[j] if coef[j] else slopes[j])
        slope = slopes[j] - sign * threshold
        is_held = coef[j] == terms[_UPPER if slope > 0 else _LOWER, j]
        is_held = is_held or (coef[j] == 0 and slope * sign <= 0)
        noise = abs(terms[_CORRELATION, j]) + threshold + math.sqrt(gram[j, j]) * magnitude
        violation = (abs(slope) - 4 * EPSILON * noise) / math.sqrt(square)
        violation = 0.0 if is_held or not square > 0 else violation
        is_inside = coef[j] != 0 and terms[_LOWER, j] < coef[j] < terms[_UPPER, j]
        if work[_IS_FREE, j]:
            is_level, violation = is_level and violation <= 0, 0.0
        elif is_inside and square > 0:
            violation = math.inf
        slopes[j], work[_SIGN, j], work[_VIOLATION, j] = slope, sign, violation
    return is_level


@inlined
def _admit(
    root: Floats, face: Integers, size: int, gram: Floats, terms: Floats, alpha: float, work: Floats
) -> int:
    """Add the worst violators to the face, and return its size."""
    violations, first, room = work[_VIOLATION], size, 4 + size // 16
    while room and size < len(root):
        j = 0
        for k in range(len(violations)):
            j = k if violations[k] > violations[j] else j
        if not violations[j] > 0:
            break
        square = gram[j, j] + alpha * terms[_L2, j]
        is_independent = _append(root, face, size, gram[j], square, work[_STEP])
        if is_independent or size == first:
            face[size], work[_IS_FREE, j] = j, 1.0
            size += 1
        if not is_independent:
            break
        room -= violations[j] < math.inf
        violations[j] = 0
    return size


@inlined
def _descend(
    coef: Floats, root: Floats, face: Integers, size: int, terms: Floats, work: Floats
) -> int:
    """Follow Newton's step, dropping whatever meets zero or a limit. Return the face's size."""
    right, step = work[_RIGHT], work[_STEP]
    for i in range(size):
        right[i] = work[_SLOPE, face[i]]
    while size:
        for i in range(size):
            step[i] = right[i]
        _solve_transposed(root, step, size)
        _solve(root, step, size)
        length, blocked, stop = 1.0, -1, 0.0
        for i in range(size):
            j = face[i]
            end = terms[_UPPER if step[i] > 0 else _LOWER, j]
            if work[_SIGN, j] * step[i] < 0 and work[_SIGN, j] * end < 0 and terms[_L1, j] > 0:
                end = 0.0
            if step[i] and (end - coef[j]) / step[i] < length:
                length, blocked, stop = max((end - coef[j]) / step[i], 0.0), i, end
        for i in range(size):
            coef[face[i]] += length * step[i]
            right[i] *= 1 - length
        if blocked < 0:
            break
        coef[face[blocked]], work[_IS_FREE, face[blocked]] = stop, 0.0
        _drop(root, size, blocked)
        size -= 1
        for i in range(blocked, size):
            face[i], right[i] = face[i + 1], right[i + 1]
    return size


@kernel
def minimise(
    coef: Floats,
    root: Floats,
    face: Integers,
    size: int,
    gram: Floats,
    terms: Floats,
    alpha: float,
    work: Floats,
    rounds: int,
) -> tuple[int, bool]:
    """Minimise `w' gram w - 2 c' w + alpha * (l1' |w| + l2' w**2)` from `coef`, in place.

    `terms` has the rows c, l1, l2, and the lower and upper limits, which `coef` must respect.
    Returns the new size of the face, and whether that is the end or the `rounds` ran out.
    """
    for j in range(len(coef)):
        work[_IS_FREE, j] = 0
    for i in range(size):
        work[_IS_FREE, face[i]] = 1
    unchanged = 0
    for _ in range(rounds):
        is_level = _price(coef, gram, terms, alpha, work)
        admitted = _admit(root, face, size, gram, terms, alpha, work)
        if admitted == size and (is_level or unchanged >= 2):
            return size, True
        before, size = size, _descend(coef, root, face, admitted, terms, work)
        unchanged = unchanged + 1 if before == admitted == size else 0
    return size, False
