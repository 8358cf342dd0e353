"""Runs projected onto a plane, with the limits that show them. The path and the bowl share this."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.views import style
from slopewise.views.landscape import OwnSurface, Surface, choose_plane
from slopewise.views.scene import Scene

# A point further away than this many views is pulled in along its own direction.
_FAR = 100


class Projection:
    """The scene on a plane. With one parameter, the second coordinate is the loss.

    Args:
        points: About how many points to keep of all the paths.

    Attributes:
        surface: The loss over the plane, if it is known.
        rows: By the position of each run that is drawn, the rows of its history that are.
        paths: Their coordinates.
        optima: The coordinates of the optimum, and of any other that a run is heading for.
        truth: Those of the true parameters, if they were given.
        limits: The least and the greatest of each coordinate in view.
    """

    def __init__(
        self, scene: Scene, pair: Any, standardize: bool, truth: Any, points: int = 20_000
    ) -> None:
        self._scene, self.plane = scene, choose_plane(scene, pair, standardize)
        self.is_line, main = len(self.plane.names) == 1, scene.main
        self.surface: Surface | OwnSurface | None = None
        if main.has_objective:
            self.surface = Surface(main.problem, scene.output, self.plane)
        elif scene.objective:
            self.surface = OwnSurface(scene.objective, self.plane)
        elif self.is_line:
            raise InputError(
                "The path of one parameter lies on its loss. Pass the data, or a loss."
            )
        most = max(points // len(scene.runs), 100)
        self.rows = {k: style.thinned(len(scene.trails[k]), most) for k in scene.alike}
        paths = {k: self.place(scene.trails[k][rows]) for k, rows in self.rows.items()}
        true_params = scene.true_params(truth)
        self.truth = None if true_params is None else self.place(true_params[None])[0]
        self.optima = self._optima()
        self.limits = self._limits(paths)
        within = {k: _within_reach(spots, self.limits) for k, spots in paths.items()}
        self.paths = {} if scene.is_bare else within

    def place(self, params: Floats) -> Floats:
        """Return the coordinates of each row of `params`."""
        spots = self.plane.project(params)
        return np.column_stack([spots, self.heights(spots)]) if self.is_line else spots

    def heights(self, spots: Floats) -> Floats:
        """Return the loss at some points, whose coordinates run along the last axis."""
        assert self.surface is not None
        with np.errstate(all="ignore"):
            flat = spots.reshape(-1, spots.shape[-1]) - self.plane.centre
            return self.surface.at(flat).reshape(spots.shape[:-1])

    def _optima(self) -> dict[int, Floats]:
        """Return each distinct optimum, by the position of the first run that has it."""
        scene, found = self._scene, dict[int, Floats]()
        for index in scene.alike:
            if (optimum := scene.references[index].optimum) is not None:
                spot = self.place(optimum[[scene.output]])[0]
                if not any(np.allclose(spot, other, 1e-4, 1e-12) for other in found.values()):
                    found[index] = spot
        return found

    @property
    def marks(self) -> list[Floats]:
        return [*self.optima.values(), *([] if self.truth is None else [self.truth])]

    def _limits(self, paths: dict[int, Floats]) -> Floats:
        """Make room for the marks and the paths, but follow a blow-up only a little way."""
        near = [self._scene.runs[k].near_rows[rows] for k, rows in self.rows.items()]
        if not any(marked[-1] for marked in near):
            near = [marked | (np.arange(len(marked)) < 3) for marked in near]
        elif not all(marked[-1] for marked in near):
            near = [marked if marked[-1] else np.arange(len(marked)) < 1 for marked in near]
        centre = self.place(self.plane.origin[None])[0]
        kept = (spots[marked] for spots, marked in zip(paths.values(), near, strict=True))
        spots = np.vstack([centre, *self.marks, *kept])
        spots = spots[(np.abs(spots) < 1e100).all(axis=1)]
        extent = np.abs(spots - centre).max(axis=0)
        # An axis along which nothing moves still needs a length, and the valley its far side.
        if self.plane.is_standardised:
            extent = np.maximum(extent, 0.6 * extent.max())
        extent = np.where(extent > 1e-9 * np.abs(centre), extent, np.abs(centre))
        share = 1 if self._scene.is_bare else 0.35
        side = np.where(extent > 0, extent, 1) * [share, share * (not self.is_line)]
        spots = np.vstack([spots, centre - side, centre + side])
        return np.array([style.padded(values, 0.1) for values in spots.T])


def _within_reach(spots: Floats, limits: Floats) -> Floats:
    """End a path where it is far outside the view. No renderer copes with 1e300."""
    middle = limits.mean(axis=1)
    with np.errstate(all="ignore"):
        distance = np.abs((spots - middle) / np.ptp(limits, axis=1)).max(axis=1)
    far = np.flatnonzero(~(distance < _FAR))
    if not len(far) or not np.isfinite(distance[last := far[0]]):
        return spots[: far[0] if len(far) else None]
    step = (spots[last] - spots[last - 1]) * (_FAR / distance[last])
    return np.vstack([spots[:last], spots[last - 1] + step])
