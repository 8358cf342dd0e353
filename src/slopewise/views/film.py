"""Fit, path and loss on three panels that move together, for the animation and the report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.views import style
from slopewise.views.loss_plot import choose_clock, default_measure, draw_loss, measure_runs
from slopewise.views.motion import Profile, Trail
from slopewise.views.path_plot import draw_path
from slopewise.views.projection import Projection
from slopewise.views.row_plots import draw_fit
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Panel(NamedTuple):
    """One of a film's plots, drawn at the end of the descent, with the parts of it that move."""

    ax: Axes
    parts: Sequence[Trail | Profile]


class Film(NamedTuple):
    """The panels, and what keeps their time.

    Attributes:
        panels: Those of fit, path and loss that the scene has the means to draw.
        by: The name of the clock.
        clocks: For each run, the time of each row of its history.
        measure: What is known of every run at each row: its "loss", or else its "gradient".
        readings: For each run, that measure.
    """

    panels: list[Panel]
    by: str
    clocks: list[Floats]
    measure: str
    readings: list[Floats]

    def rows(self, run: int, times: Floats) -> Integers:
        """Return the row that a run has reached at each of these times."""
        return np.maximum(np.searchsorted(self.clocks[run], times, side="right") - 1, 0)


def make_film(
    scene: Scene,
    new_axes: Callable[[int], list[Axes]],
    max_rows: int,
    truth: Any = None,
    pair: Any = None,
    by: str | None = None,
    points: int = 3_000,
) -> Film:
    """Draw the panels on `new_axes(count)`, with about this many points on each one's trails."""
    by, measure, main = choose_clock(scene, by), default_measure(scene), scene.main
    is_alone, readings = len(scene.runs) == 1, measure_runs(scene, measure)
    # Near the optimum, only the excess tells runs apart.
    is_close = not is_alone and all(one.optimum is not None for one in scene.references)
    shown = "excess" if is_close else measure
    curves, painters = measure_runs(scene, shown), list[Callable[[Any], Any]]()
    if main.has_data and main.sample(max_rows).rows:  # Several runs are named once, at the end.
        options: dict[str, Any] = {
            "max_rows": max_rows,
            "truth": scene.true_params(truth),
            "moves": True,
        }
        painters.append(partial(draw_fit, scene=scene, named=is_alone, **options))
    if main.has_objective or scene.objective:
        view = Projection(scene, pair, False, truth, points)
        painters.append(partial(draw_path, scene=scene, view=view, named=is_alone))
    painters.append(lambda ax: draw_loss(ax, scene, curves, shown, by, points=points))
    axes = map(style.prepare, new_axes(len(painters)))
    panels = [Panel(ax, paint(ax)) for ax, paint in zip(axes, painters, strict=True)]
    return Film(panels, by, [getattr(run.history, by) for run in scene.runs], measure, readings)
