"""The loss over a plane through the optimum, and which plane shows a path best."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, ratio
from slopewise.objective.losses import Loss, for_target
from slopewise.objective.penalties import Penalty
from slopewise.problem.problem import Problem
from slopewise.sources.block import Block
from slopewise.views import style
from slopewise.views.lettering import shown
from slopewise.views.sample import Sample
from slopewise.views.scene import Scene, position

# Up to this many rows, the contours of a loss other than the squared one use them all.
SURFACE_ROWS = 25_000


class Plane(NamedTuple):
    """A plane, or for a single parameter a line, through the optimum.

    Attributes:
        origin: The optimum or, where that is not known, the end of the first run.
        directions: The change in the parameters for a unit along each axis.
        readers: Rows that turn a change in the parameters into coordinates.
        centre: The coordinates of the optimum.
        names: The axes' labels.
        is_standardised: Whether both axes are in the target's units.
    """

    origin: Floats
    directions: Floats
    readers: Floats
    centre: Floats
    names: list[str]
    is_standardised: bool = False

    def project(self, params: Floats) -> Floats:
        """Return the coordinates of each row of `params`."""
        with np.errstate(all="ignore"):  # A diverged run may overflow.
            return self.centre + (params - self.origin) @ self.readers.T


def choose_plane(scene: Scene, pair: Any = None, standardize: bool = False) -> Plane:
    """Use the chosen parameters, or the only ones that there are, or else the path's main plane."""
    if not scene.main.has_objective and scene.runs[0].is_custom and not standardize:
        return _own_plane(scene, pair)
    problem, optimum = scene.main.problem, scene.main.optimum
    assert optimum is not None  # There is a problem to solve.
    origin, names = optimum[scene.output], [*scene.main.feature_names, "intercept"]
    if pair is None:
        moves = np.any([(scene.trails[k] != origin).any(axis=0) for k in scene.alike], axis=0)
        free = np.flatnonzero(moves | (problem.scale > 0)).tolist() or [0]
        if len(free) > 2:
            return _main_plane(scene, origin)
        places = sorted(free, key=lambda place: place != len(origin) - 1)
    else:
        places = _positions(pair, names)
    axes = np.vstack([np.eye(1, len(origin), place) for place in places])
    word = "standardised " * standardize + ("slope" if len(origin) == 2 else "coefficient")
    intercept = "intercept, with the columns centred" if standardize else "intercept"
    labels = [intercept if k == len(origin) - 1 else f"{word} of {shown(names[k])}" for k in places]
    directions, readers = _standardised(problem, axes) if standardize else (axes, axes)
    return Plane(origin, directions, readers, readers @ origin, labels, standardize)


def _positions(pair: Any, names: list[str]) -> list[int]:
    if isinstance(pair, str) or len(pair := list(np.ravel(np.array(pair, object)))) != 2:
        raise InputError(f"pair must name two parameters, such as ({names[0]!r}, {names[-1]!r}).")
    places = [position(given, names, "Each of pair") for given in pair]
    if places[0] == places[1]:
        raise InputError(f"pair names {names[places[0]]!r:.60} twice.")
    return places


def _own_plane(scene: Scene, pair: Any) -> Plane:
    """With no data, show two of the user's parameters: by default those that move most."""
    trail = scene.trails[0][scene.runs[0].near_rows]
    names = [f"params[{k}]" for k in range(trail.shape[1] - 1)]
    widest = np.argsort(-np.ptp(trail[:, :-1], axis=0), kind="stable")[:2]
    places = sorted(widest) if pair is None else _positions(pair, names)
    axes = np.vstack([np.eye(1, trail.shape[1], place) for place in places])
    return Plane(trail[-1], axes, axes, trail[-1, places], [names[k] for k in places])


def _standardised(problem: Problem, axes: Floats) -> tuple[Floats, Floats]:
    """Return the directions and the readers of axes that belong to centred and scaled columns."""
    readers = axes * problem.scale
    readers[:, :-1] += readers[:, -1:] * problem.centre
    free = problem.with_penalty(Penalty.none(problem.source.width))  # A direction has no limits.
    return free.move(np.zeros(axes.shape), ratio(axes, problem.scale)), readers


def _main_plane(scene: Scene, origin: Floats) -> Plane:
    """Find the path's principal axes in standardised units, so that no column's units decide."""
    problem, parts = scene.main.problem, []
    for index in scene.alike:
        trail, rows = scene.trails[index], np.flatnonzero(scene.runs[index].near_rows)
        parts.append(trail[rows[style.thinned(len(rows), max(160 // len(scene.runs), 8))]])
    moves = problem.centred(np.vstack(parts) - origin) * problem.scale
    # A straight path spans no plane. The way that plain descent would set off completes one.
    start = scene.main.params_of(scene.runs[0])[0]
    downhill = ratio(problem.evaluate(start).gradient[scene.output], problem.scale)
    spares: list[Any] = [
        downhill,
        1.0 * (problem.scale > 0),
        np.arange(len(origin)) * (problem.scale > 0),
    ]
    size = np.linalg.norm(moves) or 1.0
    spares = [
        spare * size * weight / (np.linalg.norm(spare) or 1.0)
        for spare, weight in zip(spares, (1e-5, 1e-8, 1e-8), strict=True)
    ]
    _, lengths, axes = np.linalg.svd(np.vstack([moves, *spares]), full_matrices=False)
    axes = axes[:2] * np.where(axes[:2] @ moves[0] > 0, -1, 1)[:, None]  # Start at the lower left.
    directions, readers = _standardised(problem, axes)
    shares = lengths**2 / np.sum(lengths**2)
    names = [
        f"{which} direction ({share:.0%} of the path)"
        for which, share in zip(("main", "second"), shares, strict=False)
    ]
    return Plane(origin, directions, readers, np.zeros(2), names, is_standardised=True)


class Surface:
    """The objective on a plane.

    The squared loss is exact, from one pass. So is any other on few rows. On many, a sample gives
    its shape, corrected to have the value and the slope of all the rows at the optimum.

    Attributes:
        curvature: The mean products of the changes in the predictions along the axes.
        sampled_rows: The size of the sample, or None if the surface is exact.
    """

    def __init__(self, problem: Problem, output: int, plane: Plane) -> None:
        self._problem, self._plane, self.sampled_rows = problem, plane, None
        loss = self._loss = for_target(problem.loss, output)
        stack = np.vstack([plane.origin, plane.directions])
        columns = partial(_plane_columns, problem.centre, problem.centred(stack), output)
        sums = problem.source.sum(partial(_plane_sums, loss, columns))
        self._products, self._tangent = (part / problem.weight for part in sums)
        self.curvature = self._products[1:, 1:]
        if not problem.is_squared:
            sample = Sample.of(problem.source, SURFACE_ROWS)
            self._rows = np.hstack([columns(block) for block in sample.blocks])
            self._shares = sample.weights / sample.weights.sum()
            self._tangent -= _tangent(loss, self._rows, self._shares)
            self.sampled_rows = None if sample.is_whole else sample.rows

    def at(self, offsets: Floats) -> Floats:
        """Return the objective at each row of coordinates, measured from the optimum."""
        problem, mix = self._problem, np.column_stack([np.ones(len(offsets)), -offsets])
        if problem.is_squared:
            values = np.vecdot(mix @ self._products, mix)
        else:
            parts = _in_parts(mix, self._rows.shape[1])
            means = [self._loss.value(part @ self._rows) @ self._shares for part in parts]
            values = np.concatenate(means) + mix @ self._tangent
        return values + self._penalty(offsets) if problem.alpha else values

    def _penalty(self, offsets: Floats) -> Floats:
        penalty, (origin, directions, *_) = self._problem.penalty, self._plane
        moving = np.count_nonzero(directions, axis=0) > 0
        fixed = penalty.value(np.where(moving, 0, origin))
        penalty = penalty.select(moving)
        origin, directions = origin[moving], directions[:, moving]
        parts = _in_parts(offsets, len(origin))
        return fixed + np.concatenate([penalty.value(origin + part @ directions) for part in parts])


class OwnSurface:
    """A loss that the user wrote, on a plane. Nothing is known of its shape."""

    curvature = sampled_rows = None

    def __init__(self, objective: Callable[[Floats], float], plane: Plane) -> None:
        self._objective, self._plane = objective, plane

    def at(self, offsets: Floats) -> Floats:
        """Return the loss at each row of coordinates, measured from the plane's origin."""
        params = self._plane.origin + offsets @ self._plane.directions
        return np.array([self._objective(row[:-1]) for row in params])


def _in_parts(points: Floats, numbers_each: int) -> list[Floats]:
    """Split points so that what is computed for one part stays in the cache."""
    step = max(2**14 // numbers_each, 1)
    return [points[start : start + step] for start in range(0, len(points), step)]


def _plane_columns(centre: Floats, stack: Floats, output: int, block: Block) -> Floats:
    """Return the residuals at the optimum, then the change in the predictions along each axis."""
    columns = block.features.matvec(stack[:, :-1], centre) + stack[:, -1:]
    columns[0] = block.targets[:, output] - columns[0]
    return columns


def _plane_sums(loss: Loss, columns: Any, block: Block) -> tuple[Floats, Floats]:
    values = columns(block)
    weights = block.row_weights()
    return (values * weights) @ values.T, _tangent(loss, values, weights)


def _tangent(loss: Loss, columns: Floats, weights: Floats) -> Floats:
    """Return the total loss at the optimum, then minus its slope along each axis."""
    value, slope = loss.value(columns[0]), loss.slope(columns[0])
    return np.append(value @ weights, columns[1:] @ (slope * weights))
