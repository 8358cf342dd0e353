"""Fit, path and loss on three panels that move together, for the animation and the report."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.views import style
from slopewise.views.landscape import choose_plane
from slopewise.views.loss_plot import CLOCKS, choose_clock, default_measure, draw_loss, measure_runs
from slopewise.views.motion import Profile, Trail
from slopewise.views.path_plot import draw_path
from slopewise.views.row_plots import draw_fit
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 3_000


class Panel(NamedTuple):
    """One of a film's plots, drawn at the end of the descent, with the parts of it that move."""

    ax: Axes
    parts: list[Trail] | list[Profile]


class Film(NamedTuple):
    """The panels, and what each frame shows.

    Attributes:
        panels: Those of fit, path and loss that the scene has the means to draw.
        rows: For each run, the row of its history in each frame.
        captions: A line of text for each frame.
    """

    panels: list[Panel]
    rows: list[Integers]
    captions: list[str]

    def lengths(self, trail: Trail) -> Integers:
        """Return how many of a trail's points each frame shows."""
        return np.maximum(np.searchsorted(trail.rows, self.rows[trail.run], side="right"), 1)

    def heights(self, shape: Profile) -> Floats:
        """Return a row of a shape's heights for each frame, never too far out to be drawn."""
        rows, frames = np.unique(self.rows[shape.run], return_inverse=True)
        assert shape.line.axes is not None
        low, high = shape.line.axes.get_ylim()
        extent = 1e3 * (high - low)
        return np.clip(np.nan_to_num(shape.heights(rows)), low - extent, high + extent)[frames]


def make_film(
    scene: Scene,
    new_axes: Callable[[int], list[Axes]],
    frames: int,
    max_rows: int,
    truth: Any = None,
    pair: Any = None,
    by: str | None = None,
) -> Film:
    """Draw the panels on `new_axes(count)`, and choose at most `frames` moments of the descent."""
    by, measure = choose_clock(scene, by), default_measure(scene)
    is_alone = len(scene.runs) == 1
    measure = measure if is_alone else "excess"  # Near the optimum, only this tells runs apart.
    curves = measure_runs(scene, measure)
    painters: list[Callable[[Axes], Any]] = []
    if scene.has_objective:  # Several runs are named once, in the last panel.
        plane = choose_plane(scene, pair)
        shared: dict[str, Any] = {"scene": scene, "truth": scene.true_params(truth)}
        if scene.has_data and (sample := scene.sample(max_rows)).rows:
            painters.append(partial(draw_fit, sample=sample, named=is_alone, **shared))
        painters.append(partial(draw_path, plane=plane, points=_POINTS, named=is_alone, **shared))
    painters.append(lambda ax: draw_loss(ax, scene, curves, measure, by, points=_POINTS))
    axes = map(style.prepare, new_axes(len(painters)))
    panels = [Panel(ax, paint(ax)) for ax, paint in zip(axes, painters, strict=True)]

    clocks = [getattr(run.history, by) for run in scene.runs]
    times = _moments(np.unique(np.concatenate(clocks)), frames)
    rows = [np.maximum(np.searchsorted(clock, times, side="right") - 1, 0) for clock in clocks]
    captions = [f"{CLOCKS[by]} {time:,.6g} of {times[-1]:,.6g}" for time in times]
    if is_alone:
        values = curves[0][rows[0]]
        captions = [f"{x}, {measure} {y:.6g}" for x, y in zip(captions, values, strict=True)]
    return Film(panels, rows, captions)


def _moments(times: Floats, most: int) -> Floats:
    """Keep at most this many of the recorded times, most densely at the start."""
    if len(times) <= most:
        return times
    wanted = times[0] + (times[-1] - times[0]) * np.linspace(0, 1, 8 * most) ** 2.5
    times = np.unique(times[np.minimum(np.searchsorted(times, wanted), len(times) - 1)])
    return times[np.linspace(0, len(times) - 1, min(most, len(times))).round().astype(int)]
