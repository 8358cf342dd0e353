"""Factor a large matrix a panel at a time. One LAPACK call on it would not hear Ctrl-C."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import cycle

import numpy as np
from scipy.linalg import get_lapack_funcs, solve_triangular

from slopewise.core import progress, threads
from slopewise.core.numeric import Floats, Integers

_PANEL = 256


def panels(size: int) -> list[range]:
    """Split the rows of a matrix into the strips that `factor_strips` takes."""
    return [range(start, min(start + _PANEL, size)) for start in range(0, size, _PANEL)]


def factor_strips(strips: Sequence[Floats]) -> bool:
    """Overwrite a matrix with L, where it equals `L L'`. Tell whether it is positive definite.

    Each strip holds some rows, as far as the column of the last of them. Any precision will do.
    """
    potrf = get_lapack_funcs("potrf", strips[:1])
    for done, strip in enumerate(strips):
        start, stop = strip.shape[1] - len(strip), strip.shape[1]
        share = stop / strips[-1].shape[1]
        progress.report("Factoring the Gram matrix", share * share * (3 - 2 * share))
        # `_eliminate` has kept this block up to date, so that little is left for one thread.
        lower, failed = potrf(strip[:, start:], lower=True)
        if failed or not np.isfinite(lower.diagonal()).all():
            return False
        strip[:, start:] = lower
        list(threads.ordered_map(partial(_eliminate, strip, lower), strips[done + 1 :]))
    return True


def _eliminate(pivots: Floats, lower: Floats, strip: Floats) -> None:
    """Finish the columns of a later strip that lie below the diagonal block of `pivots`."""
    start, stop = pivots.shape[1] - len(pivots), pivots.shape[1]
    wanted = strip[:, start:stop] - strip[:, :start] @ pivots[:, :start].T
    found = solve_triangular(lower, wanted.T, lower=True, overwrite_b=True, check_finite=False)
    strip[:, start:stop] = found.T
    strip[:, -len(strip) :] -= found.T @ found


def blocked_inverse_root(matrix: Floats) -> Floats | None:
    """Do the work of `inverse_root` on every thread."""
    lower, strips = np.zeros(matrix.shape), []
    for rows in panels(len(matrix)):
        strips.append(lower[rows.start : rows.stop, : rows.stop])
        strips[-1][:] = matrix[rows.start : rows.stop, : rows.stop]
    return whitening_rows(lower.T) if factor_strips(strips) else None


def pivoted_cholesky(matrix: Floats, least: float) -> tuple[Floats, Integers]:
    """Return the upper factor's rows whose pivots exceed `least`, and the order of its columns.

    The matrix is overwritten.
    """
    size = len(matrix)
    upper, left, chosen = np.zeros((size, size)), np.arange(size), list[int]()
    rooms = cycle([np.empty((size, size)), matrix])  # Fresh memory for each panel would cost more.
    while len(left):
        progress.report("Factoring the Gram matrix", 1 - (len(left) / size) ** 3)
        panel, pivots = _panel(matrix, least)
        upper[len(chosen) : len(chosen) + len(panel), left] = panel
        chosen += left[pivots].tolist()
        kept = np.delete(np.arange(len(left)), pivots)
        left = left[kept]
        if len(panel) < _PANEL:
            break
        matrix = _remainder(matrix, panel, kept, next(rooms))
    order = np.append(chosen, left).astype(np.intp)
    reorder_columns(upper, order)
    return upper[: len(chosen)], order


def reorder_columns(matrix: Floats, order: Integers) -> None:
    """Permute the columns in place."""
    for start in range(0, len(matrix), _PANEL):
        matrix[start : start + _PANEL] = matrix[start : start + _PANEL].take(order, axis=1)


def _panel(matrix: Floats, least: float) -> tuple[Floats, list[int]]:
    """Eliminate the columns with the most curvature left. Only the upper triangle is read."""
    panel, pivots, rest = np.zeros((_PANEL, len(matrix))), list[int](), matrix.diagonal().copy()
    for done, row in enumerate(panel):
        pivot = int(rest.argmax())
        if not rest[pivot] > least:
            break
        row[:pivot], row[pivot:] = matrix[:pivot, pivot], matrix[pivot, pivot:]
        row -= panel[:done, pivot] @ panel[:done]
        row[pivots], row[pivot] = 0, rest[pivot]
        row /= np.sqrt(rest[pivot])
        rest -= row * row
        rest[pivot] = -np.inf
        pivots.append(pivot)
    return panel[: len(pivots)], pivots


def _remainder(matrix: Floats, panel: Floats, kept: Integers, room: Floats) -> Floats:
    """Return the upper triangle of what a panel leaves of the kept columns."""
    result, panel = room[: len(kept), : len(kept)], panel[:, kept]

    def fill(start: int) -> None:
        rows = slice(start, start + _PANEL)
        before = matrix[kept[rows]].take(kept[start:], axis=1)
        np.subtract(before, panel[:, rows].T @ panel[:, start:], out=result[rows, start:])

    list(threads.ordered_map(fill, range(0, len(kept), _PANEL)))
    return result


def whitening_rows(upper: Floats) -> Floats:
    """Invert the transpose of a factor, taking the identity for any rows that it lacks."""
    rows = np.eye(upper.shape[1])
    each = threads.ordered_map if len(upper) > _PANEL else map
    list(each(partial(_substitute, upper, rows), range(0, len(upper), _PANEL)))
    return rows


def _substitute(upper: Floats, rows: Floats, first: int) -> None:
    rank = len(upper)
    columns = rows[:, first : min(first + _PANEL, rank)]
    for start in range(first, rank, _PANEL):
        part = slice(start, min(start + _PANEL, rank))
        wanted = columns[part] - upper[first:start, part].T @ columns[first:start]
        columns[part] = solve_triangular(upper[part, part], wanted, "T", check_finite=False)
    columns[rank:] = -upper[first:, rank:].T @ columns[first:rank]
