"""Solve `S x = b` for the Schur complement S, for all the columns of b in one sweep.

Where the levels are well connected, conjugate gradients need a few steps with the levels' weights
as their preconditioner. Where they are not, each category's own block of S, a graph Laplacian, is
sparse and has small separators, so it is factored.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from slopewise.core.numeric import Floats, ratio
from slopewise.kernels import level_loops as kernels
from slopewise.kernels.lanes import LANES
from slopewise.problem.absorbed.categories import scaled
from slopewise.problem.absorbed.cells import Cells, HeldCells

Solve: TypeAlias = Callable[[Floats], Floats]

# The steps after which a dearer preconditioner takes over, and those that the last one gets.
_FIRST_STEPS, _SECOND_STEPS, _LAST_STEPS = 25, 300, 20_000
# Within this factor of the noise, an energy that rises this often has begun to follow rounding.
_NEAR_NOISE, _TURN = 1e11, 100
# Levels are poorly connected if under this share of the links join two different ones.
_FEW_MOVES = 0.25
_SAMPLED_CELLS = 2**12
# The multiplications that a factorisation may take for each cell, at first and as a last resort.
_CHEAP_WORK, _DEAR_WORK = 2_000, 2_000_000
# A Laplacian is formed if it has at most this many entries for each cell.
_MAX_ENTRIES = 16
# NumPy is slow along rows this short, so BLAS is quicker even with wasted products.
_SHORT_ROW = 12


class Step(NamedTuple):
    """A solution, its residual, and a rough value of `r' inverse(S) r` for each column.

    It `is_settled` if rounding lets no column get further.
    """

    solution: Floats
    residual: Floats
    energy: Floats
    is_settled: bool


def steps(
    held: HeldCells, solvers: Iterable[tuple[Solve, int]], right: Floats, noise: Floats
) -> Iterator[Step]:
    """Yield ever better solutions, until each column's energy is down to its rounding `noise`.

    S is singular, so steps that followed rounding errors would diverge.
    """
    product, solution = held.whole.schur_product, np.zeros_like(right)
    for attempt, (solve, count) in enumerate(solvers):
        residual = right - product(solution) if attempt else right
        for step in islice(_conjugate_gradients(product, solve, solution, residual, noise), count):
            yield step
            if step.is_settled:
                return
        solution = step.solution


def null_vectors(held: HeldCells, weights: Floats) -> Floats:
    """Return a table whose columns are random vectors that S takes to zero."""
    start = np.random.default_rng(0).normal(size=(len(weights), LANES))
    noise = np.full(LANES, 1e-24 * weights.sum())
    (last,) = deque(
        steps(held, preconditioners(held, weights), held.whole.schur_product(start), noise),
        maxlen=1,
    )
    return start - last.solution


def _conjugate_gradients(
    product: Solve, solve: Solve, solution: Floats, residual: Floats, noise: Floats
) -> Iterator[Step]:
    direction = solve(residual)
    energy = _column_dots(residual, direction)
    least, is_live = energy, energy > noise
    while True:
        least = np.minimum(least, energy)
        has_turned = (least < _NEAR_NOISE * noise) & (energy > _TURN * least)
        is_live &= (energy > noise) & ~has_turned
        yield Step(solution, residual, energy, not is_live.any())
        curved = product(direction)
        lengths = ratio(energy * is_live, _column_dots(direction, curved))
        solution, residual = (
            solution + _times(direction, lengths),
            residual - _times(curved, lengths),
        )
        downhill, before = solve(residual), energy
        energy = _column_dots(residual, downhill)
        direction = downhill + _times(direction, ratio(energy * is_live, before))


def _times(table: Floats, factors: Floats) -> Floats:
    return table @ np.diag(factors) if len(factors) <= _SHORT_ROW else table * factors


def _column_dots(left: Floats, right: Floats) -> Floats:
    if left.shape[1] <= _SHORT_ROW:
        return (left.T @ right).diagonal()
    return np.einsum("ij,ij->j", left, right)


def preconditioners(
    held: HeldCells, weights: Floats, skipped: int = 0
) -> Iterator[tuple[Solve, int]]:
    """Yield ever dearer preconditioners, each with its number of steps."""
    cells, by_weight = held.sample, _scaling(weights)
    if held.whole is not cells:
        yield from [(by_weight, _LAST_STEPS)][skipped:]
        return
    are_stuck = [_moves(cells, k) < _FEW_MOVES for k in range(len(cells.sizes))]
    stages = [(_FIRST_STEPS, 0), (_SECOND_STEPS, _CHEAP_WORK), (_LAST_STEPS, _DEAR_WORK)]
    for count, work in stages[skipped:]:
        solves = [
            _block_solver(cells, k, own, max(work, _CHEAP_WORK))
            if work or is_stuck
            else _scaling(own)
            for k, (own, is_stuck) in enumerate(zip(cells.split(weights), are_stuck, strict=True))
        ]
        yield partial(_by_category, cells, solves) if work or any(are_stuck) else by_weight, count


def _by_category(cells: Cells, solves: list[Solve], table: Floats) -> Floats:
    blocks = [solve(own) for solve, own in zip(solves, cells.split(table), strict=True)]
    return np.concatenate(blocks, out=np.empty(table.shape))  # The kernels need it row by row.


def _scaling(diagonal: Floats) -> Solve:
    return partial(scaled, factors=ratio(np.ones(1), diagonal))


def _moves(cells: Cells, category: int) -> float:
    """Estimate the share of the cells whose level is not that of the first in their group."""
    some = np.arange(0, cells.count, cells.count // _SAMPLED_CELLS + 1)
    firsts, codes = (
        cells.starts[cells.starts.searchsorted(some, "right") - 1],
        cells.codes[category],
    )
    return float(np.mean(codes[some] != codes[np.maximum(some - 1, firsts)]))


def _block_solver(cells: Cells, category: int, weights: Floats, work: int) -> Solve:
    """Invert a category's own block of S if that takes little `work`, and else its diagonal."""
    from scipy.sparse import csgraph
    from scipy.sparse.linalg import splu

    mixed = _mixed_groups(cells, category)
    lengths = np.diff(mixed.indptr)
    shares = mixed.data * np.repeat(cells.inverse_weights, lengths)
    diagonal = 1.0 * np.bincount(mixed.indices, mixed.data * (1 - shares), len(weights))
    if lengths @ lengths.astype(np.float64) > _MAX_ENTRIES * cells.count + 2**22:
        return _scaling(diagonal)
    overlaps = mixed.T.tocsr() @ sparse.csr_array(
        (shares, mixed.indices, mixed.indptr), mixed.shape
    )
    # Tying one level of each component to the ground makes the Laplacian regular.
    components = csgraph.connected_components(overlaps, connection="strong")[1]
    grounded, ties = np.zeros(components.max() + 1, np.intp), np.zeros(len(weights))
    grounded[components] = np.arange(len(weights))
    ties[grounded] = np.where(weights[grounded] > 0, weights[grounded], 1)
    laplacian = sparse.diags_array(overlaps.diagonal() + diagonal + ties) - overlaps
    if _envelope_work(laplacian) > work * cells.count + 1e8:
        return _scaling(diagonal)
    options = {"diag_pivot_thresh": 0, "panel_size": 1, "options": {"SymmetricMode": True}}
    return splu(laplacian.T.tocsc(), "MMD_AT_PLUS_A", relax=1, **options).solve


def _mixed_groups(cells: Cells, category: int) -> sparse.csr_array:
    """Return a category's part of C, less the groups at one level, which add nothing to S."""
    size, ends = cells.sizes[category], np.zeros(len(cells.starts), np.intp)
    levels, totals = np.empty(cells.count, np.intp), np.empty(cells.count)
    by_cell = cells.starts, cells.codes[category], cells.weights
    kernels.mixed_groups(ends, levels, totals, np.full(size, -1), *by_cell)
    return sparse.csr_array((totals[: ends[-1]], levels[: ends[-1]], ends), (len(ends) - 1, size))


def _envelope_work(laplacian: sparse.csr_array) -> float:
    """Count the work of factoring in a banded order. The order that is used rarely takes more."""
    from scipy.sparse import csgraph

    laplacian = laplacian.tocsr()
    places = np.argsort(csgraph.reverse_cuthill_mckee(laplacian, symmetric_mode=True))
    widths = places - np.minimum.reduceat(places[laplacian.indices], laplacian.indptr[:-1])
    return float(widths @ widths.astype(np.float64))
