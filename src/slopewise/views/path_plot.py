"""The path of the parameters over the contours of the loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgba

from slopewise.core.numeric import Floats
from slopewise.model.penalty_paths import RegularisationPath
from slopewise.views import style
from slopewise.views.landscape import Plane, Surface, choose_plane
from slopewise.views.motion import Trail
from slopewise.views.penalty_plots import regularisation_path
from slopewise.views.scene import Scene, loss_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.contour import ContourSet

_ANGLES, _RINGS = 120, 30
# Each contour's share of the way from the optimum to the highest corner of the view.
_CONTOURS = np.array([0.02, 0.045, 0.08, 0.13, 0.2, 0.29, 0.4, 0.53, 0.68, 0.85])
_VALLEY = "#5B87A8"
# A point further away than this many views is pulled in along its own direction.
_FAR = 100
# About where the middle of a legend falls, in shares of the view.
_CORNERS = {
    "upper right": (0.85, 0.87),
    "upper left": (0.15, 0.87),
    "lower right": (0.85, 0.13),
    "lower left": (0.15, 0.13),
}


def path(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    truth: Any = None,
    pair: tuple[str | int, str | int] | None = None,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the path of the parameters over the contours of the loss, from start to optimum.

    With more than two parameters, the contours are those of a plane through the optimum, and the
    path is projected onto it. The result of `slopewise.path` goes to `regularisation_path`.

    Args:
        model: A model, a comparison, a `History` or the result of `descend`.
        X: The data. A least-squares model of up to 512 features does not need it.
        y: The target. A table can hold its own.
        truth: `(coef, intercept)` of the model that made the data.
        pair: The two parameters for the axes: names, positions or "intercept". By default the
            plane in which the path moves most.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    if isinstance(model, RegularisationPath):
        return regularisation_path(model, ax=ax, **data)
    scene = Scene(model, X, y, data)
    plane, true_params = choose_plane(scene, pair), scene.true_params(truth)
    ax = style.prepare(ax)
    draw_path(ax, scene, plane, true_params)
    return ax


def draw_path(
    ax: Axes,
    scene: Scene,
    plane: Plane,
    truth: Floats | None,
    points: int = 20_000,
    named: bool = True,
) -> list[Trail]:
    """Draw the landscape and the runs on it, with about this many points in all."""
    surface, is_line = Surface(scene, plane), len(plane.names) == 1

    def place(params: Floats) -> Floats:
        spots = plane.project(params)
        with np.errstate(all="ignore"):
            return np.column_stack([spots, surface.at(spots - plane.centre)]) if is_line else spots

    rows = [style.thinned(len(t), max(points // len(scene.runs), 100)) for t in scene.trails]
    paths = [place(trail[own]) for trail, own in zip(scene.trails, rows, strict=True)]
    marks = place(np.vstack([plane.origin, *([] if truth is None else [truth])]))
    limits = _limits(scene, paths, rows, marks, plane)
    paths = [_within_reach(spots, limits) for spots in paths]
    busy = _busy_places([*paths, *marks[:, None]], limits)
    corner = max(_CORNERS, key=lambda name: _room(np.array([_CORNERS[name]]), busy)[0])
    if is_line:
        x = np.linspace(limits[0, 0], limits[0, 1], 200)
        ax.plot(x, surface.at(x[:, None] - plane.centre), color=_VALLEY, lw=4, alpha=0.4)
    else:
        _draw_contours(ax, surface, plane.centre, limits, np.vstack([busy, _CORNERS[corner]]))

    trails = []
    for index, (run, spots) in enumerate(zip(scene.runs, paths, strict=True)):
        (line,) = ax.plot(
            *spots.T, label=run.label if named else "", **_look(scene, index, len(spots))
        )
        trails.append(Trail(index, line, rows[index][: len(spots)]))
    mark: style.Look = {"linestyle": "none", "zorder": 5, "color": style.INK}
    ax.plot(*paths[0][0], "o", label="start", markersize=7, markerfacecolor="white", **mark)
    ax.plot(*marks[0], "*", label="optimum", markersize=13, mec="white", mew=0.7, **mark)
    if truth is not None:
        ax.plot(*marks[1], "D", label="true", markersize=10, markerfacecolor="none", **mark)

    ax.set(xlim=limits[0], ylim=limits[1])
    ax.grid(is_line)
    title = f"Path (contours from {count:,} rows)" if (count := surface.sampled_rows) else "Path"
    if scene.runs[0].is_custom and not count:  # The caller's own objective is not known.
        title = f"Path over the {scene.options.loss.replace('_', '-')} loss"
    style.label(ax, plane.names[0], loss_name(scene.model) if is_line else plane.names[1], title)
    style.legend(ax, corner)
    return trails


def _look(scene: Scene, index: int, points: int) -> style.Look:
    """Tell the runs apart by their markers, since dashes would blur a zigzag."""
    is_alone = len(scene.runs) == 1
    is_faint = scene.runs[index].diverged and not is_alone
    return {
        "color": style.VERMILION if is_alone else style.series(index)["color"],
        "linewidth": 0.8 if is_faint else 1.3,
        "alpha": 0.6 if is_faint else 1,
        "marker": "" if is_alone and points > 130 else style.MARKERS[index % len(style.MARKERS)],
        "markevery": slice(130 if points <= 130 else 40),
        "markersize": 3.4,
        "markeredgewidth": 0,
        "zorder": 2.5 if is_faint else 3,
    }


def _limits(
    scene: Scene, paths: list[Floats], rows: list[Any], marks: Floats, plane: Plane
) -> Floats:
    """Make room for the marks and the paths, but follow a run that blows up only a little way."""
    near = [run.near_rows[own] for run, own in zip(scene.runs, rows, strict=True)]
    if not any(marked[-1] for marked in near):
        near = [marked | (np.arange(len(marked)) < 3) for marked in near]
    elif not all(marked[-1] for marked in near):
        near = [marked if marked[-1] else np.arange(len(marked)) < 1 for marked in near]
    spots = np.vstack([marks, *(p[marked] for p, marked in zip(paths, near, strict=True))])
    spots = spots[(np.abs(spots) < 1e100).all(axis=1)]
    centre, extent = marks[0], np.abs(spots - marks[0]).max(axis=0)
    # An axis along which nothing moves still needs a length, and the valley needs its far side.
    if plane.is_standardised:
        extent = np.maximum(extent, 0.6 * extent.max())
    extent = np.where(extent > 1e-9 * np.abs(centre), extent, np.abs(centre))
    side = np.where(extent > 0, extent, 1) * [0.35, 0.35 * (len(plane.names) - 1)]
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


def _busy_places(paths: list[Floats], limits: Floats) -> Floats:
    """Return points all along the paths, in shares of the view, for text to keep clear of."""
    places = []
    for spots in paths:
        spots = spots[style.thinned(len(spots), max(300 // len(paths), 10))]
        places += [spots, np.linspace(spots[:-1], spots[1:], 8).reshape(-1, 2)]
    return (np.vstack(places) - limits[:, 0]) / np.ptp(limits, axis=1)


def _room(spots: Floats, busy: Floats) -> Floats:
    return np.linalg.norm(spots[:, None] - busy, axis=2).min(axis=1)


def _draw_contours(
    ax: Axes, surface: Surface, centre: Floats, limits: Floats, busy: Floats
) -> None:
    """Trace the contours on rings around the optimum that are stretched along the valley.

    A square grid would break a narrow valley into a chain of islands.
    """
    spans = np.ptp(limits, axis=1)
    values, vectors = np.linalg.eigh(surface.curvature * np.outer(spans, spans))
    widths = 1 / np.sqrt(np.maximum(values / (values[-1] or 1), 1e-6))
    to_view = (vectors * widths).T * spans
    corners = np.stack(np.meshgrid(*limits), axis=-1).reshape(4, 2) - centre
    radius = 1.02 * np.linalg.norm(corners @ np.linalg.inv(to_view), axis=1).max()
    angles = np.linspace(0, 2 * np.pi, _ANGLES + 1)
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) @ to_view
    grid = radius * np.linspace(0, 1, _RINGS + 1)[:, None, None] ** 2 * rays
    heights = surface.at(grid.reshape(-1, 2)).reshape(grid.shape[:2])

    corner = corners[surface.at(corners).argmax()]
    levels = np.unique(surface.at(_CONTOURS[:, None] * corner))
    levels = levels[levels > heights.min()]
    if len(levels) < 2:  # The loss is flat here.
        return
    x, y = np.moveaxis(centre + grid, -1, 0)
    shades = [to_rgba(_VALLEY, alpha) for alpha in np.linspace(0.5, 0.03, len(levels))]
    floor = heights.min() - (levels[1] - levels[0])
    ax.contourf(x, y, heights, [floor, *levels], colors=shades, zorder=0.1)
    lines = ax.contour(x, y, heights, levels, colors=_VALLEY, linewidths=0.5, alpha=0.7, zorder=0.2)
    _label_contours(ax, lines, limits, busy)


def _label_contours(ax: Axes, lines: ContourSet, limits: Floats, busy: Floats) -> None:
    """Write the loss on a few contours, clear of the `busy` points."""
    levels, corner, spans = np.asarray(lines.levels), limits[:, 0], np.ptp(limits, axis=1)
    digits = int(np.clip(3 + np.log10(levels[-1] / (levels[-1] - levels[0])), 3, 12))
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.6, "linewidth": 0}
    for level, line in list(zip(levels, lines.get_paths(), strict=True))[-2:3:-2]:
        spots = (np.asarray(line.interpolated(4).vertices) - corner) / spans
        spots = spots[(np.abs(spots - 0.5) < [0.4, 0.45]).all(axis=1)]
        if len(spots):
            room = np.minimum(_room(spots, busy), 0.22)
            spot = spots[np.argmax(room - 0.05 * np.abs(spots[:, 0] - 0.5))]
            busy = np.vstack([busy, spot])
            text = f"{float(f'{level:.{digits}g}'):,.{digits if level > 1e9 else 12}g}"
            x, y = corner + spot * spans
            ax.text(
                x, y, text, size=7, color="#3F6480", ha="center", va="center", bbox=box, zorder=2
            )
