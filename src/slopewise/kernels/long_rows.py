"""The two hottest products again, for long dense rows, with one row from each quarter at a time.

Memory serves four streams faster than one, and the sums are loaded and stored a quarter as often.
"""

from __future__ import annotations

from slopewise.core.numeric import Floats
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.rows import DenseRows, entry, weight_of

Four = tuple[float, float, float, float]
Places = tuple[int, int, int, int]


@inlined
def _values(rows: DenseRows, at: Places, j: int) -> Four:
    p, q, r, s = at
    return entry(rows, p, j)[1], entry(rows, q, j)[1], entry(rows, r, j)[1], entry(rows, s, j)[1]


@inlined
def rows_of_turn(turn: int, targets: Floats, weights: Floats) -> tuple[Places, Four, Four]:
    """Return a turn's rows, targets and weights. A row past the end is the first, unweighted."""
    count, step = len(targets), (len(targets) + 3) // 4
    p, q, r, s = turn, turn + step, turn + 2 * step, turn + 3 * step
    shares = 1.0, 1.0 * (q < count), 1.0 * (r < count), 1.0 * (s < count)
    q, r, s = q * (q < count), r * (r < count), s * (s < count)
    own = weight_of(weights, p), weight_of(weights, q), weight_of(weights, r), weight_of(weights, s)
    return (p, q, r, s), (targets[p], targets[q], targets[r], targets[s]), times(shares, own)


@inlined
def times(a: Four, b: Four) -> Four:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]


@inlined
def _sum(a: Four) -> float:
    return a[0] + a[1] + a[2] + a[3]


@inlined
def four_residuals(rows: DenseRows, at: Places, coef: Floats, offset: float, y: Four) -> Four:
    a = b = c = d = 0.0
    for j in range(len(coef)):
        x, v = _values(rows, at, j), coef[j]
        a, b, c, d = a + x[0] * v, b + x[1] * v, c + x[2] * v, d + x[3] * v
    return (y[0] - offset) - a, (y[1] - offset) - b, (y[2] - offset) - c, (y[3] - offset) - d


@inlined
def add_four(sums: Floats, rows: DenseRows, at: Places, weighted: Four) -> None:
    """Add `weighted @ [rows, 1]` to `sums`."""
    for j in range(len(sums) - 1):
        sums[j] += _sum(times(weighted, _values(rows, at, j)))
    sums[-1] += _sum(weighted)


@kernel
def residual_sums(
    sums: Floats, rows: DenseRows, coef: Floats, offset: float, targets: Floats, weights: Floats
) -> float:
    """`products.residual_sums`."""
    squares = 0.0
    for turn in range((len(targets) + 3) // 4):
        at, y, w = rows_of_turn(turn, targets, weights)
        r = four_residuals(rows, at, coef, offset, y)
        weighted = times(w, r)
        add_four(sums, rows, at, weighted)
        squares += _sum(times(weighted, r))
    return squares


@kernel
def column_sums(sums: Floats, rows: DenseRows, targets: Floats, weights: Floats) -> None:
    """`products.column_sums`."""
    for turn in range((len(targets) + 3) // 4):
        at, y, w = rows_of_turn(turn, targets, weights)
        for j in range(sums.shape[1]):
            x = _values(rows, at, j)
            weighted = times(w, x)
            sums[0, j] += _sum(weighted)
            sums[1, j] += _sum(times(weighted, x))
            sums[2, j] += _sum(times(weighted, y))
