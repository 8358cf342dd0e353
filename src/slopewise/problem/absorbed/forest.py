"""A bound on `g' inverse(S) g` for the Schur complement S, and its rank, from a spanning forest.

Two cells i and j of one group, of weight V, form a *link* with the conductance `c = w_i w_j / V`
and the vector `e = d_i - d_j` of their indicators. S is the sum of `c e e'` over all links. So any
flow f along some links that meets the demand, `sum(f e) = g`, proves

    g' inverse(S) g <= sum(f**2 / c)

With one category beside the largest, e is an edge between two levels, and a spanning forest has
just one such flow. Further categories add demands that it does not meet. Each link outside the
forest closes a cycle, whose *signature* is the sum of e round it, and flows round a few cycles make
up the rest. That takes a dense matrix as wide as those categories, so they must be small.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from slopewise.core.numeric import Floats, Integers
from slopewise.kernels import level_loops as kernels
from slopewise.kernels.panels import padded
from slopewise.problem.absorbed.cells import Cells, HeldCells

# The most levels that cycles can serve, and the most values in a matrix that is as wide.
_MAX_SMALL_LEVELS, _MAX_VALUES = 1500, 2**24
_FIRST_CYCLES = 1024
# Signatures are small whole numbers, so a direction that they span has far more than this.
_NULL_EIGENVALUE = 1e-11
# Every cycle keeps this share of the best one's say, so that the flows are found accurately.
_LEAST_PREFERENCE = 1e-9
# Without a proof, the categories are taken to overlap so much that their bounds grow this often.
_ASSUMED_OVERLAP = 1e3


class _Links(NamedTuple):
    """Links, each from the cell before one of `cells` to that cell."""

    cells: Integers
    root_resistances: Floats

    @classmethod
    def of(cls, held: Cells, cells: Integers) -> _Links:
        order, groups = np.argsort(cells), np.empty_like(cells)
        groups[order] = held.starts.searchsorted(cells[order], "right") - 1  # Quicker in order.
        shares = held.weights_at(cells - 1) * held.inverse_weights[groups]
        return cls(cells, (shares * held.weights_at(cells))[:, None] ** -0.5)

    def vectors(self, held: Cells, categories: range) -> sparse.csr_array:
        """Return e for each link, over some of the categories."""
        offsets = np.cumsum([0, *(held.sizes[k] for k in categories)])
        ends = [
            held.codes[k][cells] + offset
            for k, offset in zip(categories, offsets, strict=False)
            for cells in (self.cells, self.cells - 1)
        ]
        count = len(self.cells)
        signs, starts = np.tile([1.0, -1.0], count * len(categories)), np.arange(count + 1)
        stored = signs, np.column_stack(ends).ravel(), starts * len(ends)
        return sparse.csr_array(stored, (count, offsets[-1]))


@dataclass(frozen=True, eq=False)
class _Tree:
    """A spanning forest of one category's levels, as links from leaves to their parents.

    A leaf comes before its parent. Its sign is 1 if it is at the later cell of its link.
    """

    links: _Links
    leaves: Integers
    parents: Integers
    signs: Floats
    size: int

    @classmethod
    def of(cls, held: Cells, category: int, levels: int) -> _Tree:
        cells, codes, size = (
            held.forest(category, levels - 1),
            held.codes[category],
            held.sizes[category],
        )
        edges = np.column_stack([codes[cells], codes[cells - 1], cells])
        marks, leaves = np.zeros((size, 3), np.intp), np.empty(size, np.intp)
        kernels.mark_edges(marks, edges, 2)
        degrees = np.bincount(edges[:, :2].ravel(), minlength=size)
        leaves = leaves[: kernels.peel(leaves, marks, degrees, 2)]
        later, earlier, cells = marks[leaves].T
        signs = np.where(later == leaves, 1.0, -1.0)[:, None]
        return cls(_Links.of(held, cells), leaves, later + earlier - leaves, signs, size)

    def flows(self, demands: Floats) -> Floats:
        """Return the flows that meet the demands, each over the root of its conductance."""
        totals = demands.copy()
        kernels.add_along(totals, self.leaves, self.parents)
        return totals[self.leaves] * self.links.root_resistances

    def potentials(self, rises: Floats) -> Floats:
        """Return values for the levels that rise by this much along each link."""
        values = np.zeros((self.size, rises.shape[1]))
        values[self.leaves] = self.signs * rises
        kernels.add_along(values, self.parents[::-1].copy(), self.leaves[::-1].copy())
        return values


@dataclass(frozen=True, eq=False)
class _Cycles:
    """Links outside a forest, which meet the demands of the small categories.

    Attributes:
        links: The links.
        edges: Their e over the forest's own category.
        potentials: What the forest alone makes of each small level.
        units: A column for each direction that the signatures span.
        circling: For each of those, the flows on the links that meet a unit demand along it.
        null: As columns, the directions that no signature has.
    """

    links: _Links
    edges: sparse.csr_array
    potentials: Floats
    units: Floats
    circling: Floats
    null: Floats

    @classmethod
    def of(cls, held: Cells, potentials: Floats, cells: Integers) -> _Cycles:
        is_first = held.starts[held.starts.searchsorted(cells)] == cells
        links = _Links.of(held, cells[~is_first])
        edges, small = links.vectors(held, range(1)), range(1, len(held.sizes))
        signatures = links.vectors(held, small).toarray() - edges @ potentials
        values, vectors = np.linalg.eigh(signatures.T @ signatures)
        is_null = values <= _NULL_EIGENVALUE * max(values[-1], 1)
        units = vectors[:, ~is_null] / np.sqrt(values[~is_null])
        # Any flow that meets the demand gives a proof, and one through good conductors a close one.
        conductances, basis = links.root_resistances**-2, signatures @ units
        preferred = basis * (conductances + _LEAST_PREFERENCE * conductances.max(initial=0))
        circling = preferred @ np.linalg.inv(basis.T @ preferred)
        return cls(links, edges, potentials, units, circling, vectors[:, is_null])

    def flows(self, own: Floats, small: Floats) -> Floats:
        unmet = small - self.potentials.T @ own
        return self.circling @ (self.units.T @ unmet)

    def misses_nothing(self, product: Callable[[Floats], Floats], weights: Floats) -> bool:
        """Tell whether S itself is zero along the null directions, judging by mixtures of them."""
        small = self.null @ np.random.default_rng(0).normal(size=(self.null.shape[1], padded(1)))
        directions = np.vstack([-self.potentials @ small, small])
        size = np.abs(directions).max()
        return bool((np.abs(product(directions)) <= 1e-9 * size * weights[:, None]).all())


@dataclass(frozen=True, eq=False)
class Forest:
    """What bounds `g' inverse(S) g`.

    Attributes:
        trees: One for the second category. Without a proof, one for each but the largest.
        cycles: For any further categories.
    """

    trees: tuple[_Tree, ...]
    cycles: _Cycles | None = None

    @classmethod
    def of(cls, held: HeldCells, weights: Floats) -> Forest:
        """Grow the forest. `weights` is a table's column of the levels' weights."""
        cells = held.sample
        levels = [int(np.count_nonzero(one)) for one in cells.split(weights)]
        tree = _Tree.of(cells, 0, levels[0])
        if len(levels) == 1:
            return cls((tree,))
        if cycles := _spanning_cycles(held, tree, weights, sum(levels[1:]) - len(levels[1:])):
            return cls((tree,), cycles)
        return cls((tree, *(_Tree.of(cells, k, levels[k]) for k in range(1, len(levels)))))

    @property
    def is_proof(self) -> bool:
        return len(self.trees) == 1

    @property
    def rank(self) -> int:
        """The rank of S. Without a proof it may be less, if three categories overlap."""
        rank = sum(len(tree.leaves) for tree in self.trees)
        return rank + (self.cycles.units.shape[1] if self.cycles else 0)

    def bound(self, demands: Floats) -> Floats:
        """Return a matrix above `demands' inverse(S) demands`."""
        by_category = np.split(demands, np.cumsum([tree.size for tree in self.trees]))
        flows: list[Floats] = []
        if self.cycles:
            circling = self.cycles.flows(*by_category)
            by_category[0] = by_category[0] - self.cycles.edges.T @ circling
            flows.append(circling * self.cycles.links.root_resistances)
        flows += [tree.flows(own) for tree, own in zip(self.trees, by_category, strict=False)]
        squares: Floats = np.add.reduce([flow.T @ flow for flow in flows])
        return squares if self.is_proof else _ASSUMED_OVERLAP * squares


def _spanning_cycles(held: HeldCells, tree: _Tree, weights: Floats, most: int) -> _Cycles | None:
    """Find cycles that span all that the links do, which is at `most` this many directions."""
    cells = held.sample
    width = sum(cells.sizes[1:])
    if width > _MAX_SMALL_LEVELS or width * tree.size > _MAX_VALUES:
        return None
    potentials = tree.potentials(tree.links.vectors(cells, range(1, len(cells.sizes))).toarray())
    for count in (_FIRST_CYCLES + 4 * width, _MAX_VALUES // width):
        chosen = _some_cells(cells, count, covering=count > _FIRST_CYCLES + 4 * width)
        cycles = _Cycles.of(cells, potentials, chosen)
        if cycles.units.shape[1] == most or cycles.misses_nothing(
            held.whole.schur_product, weights
        ):
            return cycles
    return None


def _some_cells(cells: Cells, count: int, covering: bool) -> Integers:
    """Pick about `count` cells. If `covering`, add one of each small level and the next cell."""
    if count >= cells.count:
        return np.arange(cells.count)
    chosen = [np.random.default_rng(0).integers(cells.count, size=count)]
    for codes, size in zip(cells.codes[1:], cells.sizes[1:], strict=True) if covering else ():
        last = np.zeros(size, np.intp)
        last[codes] = np.arange(cells.count)
        chosen += [last, np.minimum(last + 1, cells.count - 1)]
    return np.unique(np.concatenate(chosen))
