"""Loops over the levels of absorbed categories.

A *table* has a row for each level and a multiple of four columns, of which one call treats the
four from `j` on. *Cells* are rows sorted by the largest category: those of its level `g` lie from
`starts[g]` to `starts[g + 1]`, and `codes` holds their levels in each of the other categories.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.kernels.compiler import inlined, kernel
from slopewise.kernels.lanes import LANES, add_scaled, load, store
from slopewise.kernels.panels import add_to, panel_row, zeros
from slopewise.kernels.rows import StoredRows, add_row, dot, weight_of

Codes: TypeAlias = tuple[Integers, ...]
Columns: TypeAlias = tuple[Floats, ...]


@kernel
def add_level_sums(
    tables: Columns, j: int, columns: Columns, shift: Floats, codes: Codes, weights: Floats
) -> None:
    """Add each weighted row of four columns, less `shift`, to its level in each category."""
    centre = load(shift, 0, j)
    for i in range(len(columns[0])):
        row, weight = panel_row(columns, i, centre), weight_of(weights, i)
        for k in range(len(codes)):
            add_to(tables[k], codes[k][i], j, weight, row)


@kernel
def subtract_effects(
    out: Floats, j: int, columns: Columns, shift: Floats, codes: Codes, tables: Columns
) -> None:
    """Write four columns, less `shift` and the effects of each row's levels."""
    centre = load(shift, 0, j)
    for i in range(len(out)):
        row = panel_row(columns, i, centre)
        for k in range(len(codes)):
            row = add_scaled(row, -1.0, load(tables[k], codes[k][i], j))
        store(out, i, j, row)


@kernel
def count_levels(counts: Integers, codes: Integers) -> None:
    """Count the rows of each level: at four places at once, as a run of one waits on itself."""
    quarter = len(codes) // 4
    for i in range(quarter):
        for k in range(4):
            counts[np.uintp(codes[np.uintp(k * quarter + i)])] += 1
    for i in range(4 * quarter, len(codes)):
        counts[codes[i]] += 1


@kernel
def sort_by_level(out: Numbers, values: Numbers, codes: Integers, starts: Integers) -> None:
    """A counting sort, unless the rows are in order. It uses up each level's `starts`."""
    falls = 0
    for i in range(len(codes) - 1):
        falls += codes[i + 1] < codes[i]
    for i in range(0 if falls else len(codes)):
        out[i] = values[i]
    for i in range(len(codes) if falls else 0):
        level = np.uintp(codes[i])
        out[np.uintp(starts[level])] = values[i]
        starts[level] += 1


@inlined
def _effects(tables: Columns, j: int, codes: Codes, i: Any) -> Any:
    total = load(tables[0], codes[0][i], j)
    for k in range(1, len(codes)):
        total = add_scaled(total, 1.0, load(tables[k], codes[k][i], j))
    return total


@inlined
def _total(tables: Columns, j: int, codes: Codes, weights: Floats, start: int, stop: int) -> Any:
    total = zeros()
    for cell in range(start, stop):
        i: Any = np.uintp(cell)
        total = add_scaled(total, weight_of(weights, i), _effects(tables, j, codes, i))
    return total


@kernel
def schur_product(
    out: Columns,
    j: int,
    tables: Columns,
    starts: Integers,
    codes: Codes,
    weights: Floats,
    inverse_weights: Floats,
) -> None:
    """Add to each of a cell's levels its weighted effects, less their mean in its group."""
    for g in range(len(starts) - 1):
        total = _total(tables, j, codes, weights, starts[g], starts[g + 1])
        for cell in range(starts[g], starts[g + 1]):
            i: Any = np.uintp(cell)
            within = add_scaled(_effects(tables, j, codes, i), -inverse_weights[g], total)
            for k in range(len(codes)):
                add_to(out[k], codes[k][i], j, weight_of(weights, i), within)


@kernel
def spread_groups(
    out: Columns, j: int, groups: Floats, starts: Integers, codes: Codes, weights: Floats
) -> None:
    """Add to each of a cell's levels its weight times its group's row of `groups`."""
    for g in range(len(starts) - 1):
        values = load(groups, g, j)
        for cell in range(starts[g], starts[g + 1]):
            i: Any = np.uintp(cell)
            for k in range(len(codes)):
                add_to(out[k], codes[k][i], j, weight_of(weights, i), values)


@kernel
def subtract_group_means(
    groups: Floats,
    j: int,
    tables: Columns,
    starts: Integers,
    codes: Codes,
    weights: Floats,
    inverse_weights: Floats,
) -> None:
    """Take the mean of its cells' effects off each group's row."""
    for g in range(len(starts) - 1):
        total = _total(tables, j, codes, weights, starts[g], starts[g + 1])
        add_to(groups, g, j, -inverse_weights[g], total)


@kernel
def mixed_groups(
    ends: Integers,
    levels: Integers,
    totals: Floats,
    places: Integers,
    starts: Integers,
    codes: Integers,
    weights: Floats,
) -> None:
    """Write the weight of each group at each level as compressed rows, but none for a group with
    one level. `places` is scratch, with -1 for each level."""
    end = 0
    for g in range(len(starts) - 1):
        first, changes = end, 0
        for cell in range(starts[g] + 1, starts[g + 1]):
            changes += codes[np.uintp(cell)] != codes[np.uintp(cell - 1)]
        for i in range(starts[g], starts[g + 1] if changes else 0):
            level = codes[i]
            if places[level] < first:
                places[level], levels[end], totals[end] = end, level, 0.0
                end += 1
            totals[places[level]] += weight_of(weights, i)
        ends[g + 1] = end


@inlined
def _root(parents: Integers, level: Any) -> Any:
    node = np.uintp(level)
    while np.uintp(parents[node]) != node:
        parents[node] = parents[np.uintp(parents[node])]
        node = np.uintp(parents[node])
    return node


@kernel
def spanning_forest(
    chosen: Integers, parents: Integers, starts: Integers, codes: Integers, allowed: Numbers
) -> int:
    """Link the levels of each cell and the one before it in its group, by union and find.

    Writes the cells that join two trees, until `chosen` is full, and returns their number. Unless
    `allowed` is empty, only the cells that it marks are tried.
    """
    count = 0
    for g in range(len(starts) - 1):
        if count == len(chosen):
            break
        for cell in range(starts[g] + 1, starts[g + 1]):
            left, right = codes[np.uintp(cell - 1)], codes[np.uintp(cell)]
            is_linked = parents[np.uintp(left)] == parents[np.uintp(right)]
            if not is_linked and (not len(allowed) or allowed[cell]):
                one, other = _root(parents, left), _root(parents, right)
                if one != other:
                    parents[max(one, other)], chosen[count] = min(one, other), cell
                    count += 1
                parents[left] = parents[right] = min(one, other)
    return count


@kernel
def mark_edges(marks: Integers, edges: Integers, ends: int) -> None:
    """XOR each row of `edges` into the marks of its nodes, which are its first `ends` entries."""
    for edge in range(len(edges)):
        for end in range(ends):
            for j in range(edges.shape[1]):
                marks[edges[edge, end], j] ^= edges[edge, j]


@kernel
def peel(leaves: Integers, marks: Integers, degrees: Integers, ends: int) -> int:
    """Remove, for as long as there is one, an edge that is the only one at some node.

    The marks of such a leaf spell its edge, and are left so. `degrees` counts the edges at each
    node, and is kept up to date. Writes the leaves in order, and returns their number.
    """
    waiting = 0  # The queue lies in `leaves` too, ahead of those that are written for good.
    for node in range(len(degrees)):
        if degrees[node] == 1:
            leaves[waiting] = node
            waiting += 1
    count = turn = 0
    while turn < waiting:
        leaf = leaves[turn]
        turn += 1
        if degrees[leaf] != 1:
            continue
        leaves[count] = leaf
        count += 1
        for end in range(ends):
            node = marks[leaf, end]
            degrees[node] -= 1
            if node != leaf:
                for j in range(marks.shape[1]):
                    marks[node, j] ^= marks[leaf, j]
            if degrees[node] == 1:
                leaves[waiting] = node
                waiting += 1
    return count


@kernel
def add_along(values: Floats, sources: Integers, targets: Integers) -> None:
    """Add row `sources[k]` to row `targets[k]`, for each k in turn."""
    for k in range(len(sources)):
        for j in range(values.shape[1]):
            values[targets[k], j] += values[sources[k], j]


@kernel
def find_owners(owners: Integers, codes: Integers, labels: Integers) -> bool:
    """Note each level's label, where `owners` has -1. Returns False at a level with two."""
    for i in range(len(codes)):
        level = np.uintp(codes[i])
        if owners[level] != labels[i]:
            if owners[level] >= 0:
                return False
            owners[level] = labels[i]
    return True


@kernel
def extremes(values: Integers) -> tuple[int, int]:
    """Return the least and the greatest value, in one read."""
    lowest = highest = values[0]
    for i in range(len(values)):
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    return lowest, highest


@kernel
def mark_levels(seen: Numbers, values: Integers, lowest: int) -> None:
    """Set `seen[values - lowest]`."""
    for i in range(len(values)):
        seen[np.uintp(values[i] - lowest)] = True


@kernel
def number_by_hash(codes: Integers, distinct: Integers, slots: Integers, values: Integers) -> int:
    """Number the values as they first appear, list them in `distinct`, and return how many.

    `slots` is a zeroed hash table whose length is a power of two. Returns -1 if it gets half full.
    """
    count, mask = 0, np.uint64(len(slots) - 1)
    for i in range(len(values)):
        slot = (np.uint64(values[i]) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32) & mask
        while slots[slot] and distinct[slots[slot] - 1] != values[i]:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            if 2 * count >= len(slots):
                return -1
            distinct[count] = values[i]
            count += 1
            slots[slot] = count
        codes[i] = slots[slot] - 1
    return count


@kernel
def add_cluster_scores(
    sums: Floats,
    seen: Numbers,
    rows: StoredRows,
    params: Floats,
    targets: Floats,
    weights: Floats,
    clusters: Integers,
) -> None:
    """Add `[row, 1]` times its weighted residual to its cluster's sums, and mark that as seen."""
    for i in range(len(clusters)):
        weight, cluster = weight_of(weights, i), np.uintp(clusters[i])
        if weight > 0:
            factor = weight * (targets[i] - params[-1] - dot(rows, i, params))
            add_row(sums[cluster], rows, i, factor)
            sums[cluster, -1] += factor
            seen[cluster] = True


@kernel
def scale_rows(out: Floats, table: Floats, factors: Floats) -> None:
    """Multiply each row of a table by its factor, which NumPy does slowly for short rows."""
    for j in range(0, table.shape[1], LANES):
        for i in range(len(table)):
            store(out, i, j, add_scaled(zeros(), factors[i], load(table, i, j)))
