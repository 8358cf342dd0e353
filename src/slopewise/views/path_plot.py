"""The path of the parameters over the contours of the loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import to_rgba

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.model.penalty_paths import RegularisationPath
from slopewise.views import lettering, style
from slopewise.views.motion import Trail
from slopewise.views.penalty_plots import regularisation_path
from slopewise.views.projection import Projection
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.contour import ContourSet

_ANGLES, _RINGS = 120, 30
# Each contour's share of the way from the optimum to the highest corner of the view.
_CONTOURS = np.array([0.02, 0.045, 0.08, 0.13, 0.2, 0.29, 0.4, 0.53, 0.68, 0.85])
VALLEY = "#5B87A8"
# About where the middle of a legend falls, in shares of the view.
_CORNERS = {
    "upper right": (0.85, 0.87),
    "upper left": (0.15, 0.87),
    "lower right": (0.85, 0.13),
    "lower left": (0.15, 0.13),
}


def path(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    truth: Any = None,
    pair: tuple[str | int, str | int] | None = None,
    standardize: bool | None = None,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the path of the parameters over the contours of the loss, from start to optimum.

    With more than two parameters, the contours are those of a plane through the optimum, and the
    path is projected onto it. The result of `slopewise.path` goes to `regularisation_path`.

    Args:
        model: What to draw, as `slopewise.plot` lists. With None, only the data's contours.
        X: The data. A least-squares model of up to 512 features does not need it.
        y: The target. A table can hold its own.
        truth: `(coef, intercept)` of the model that made the data.
        pair: The two parameters for the axes: names, positions or "intercept". By default the
            plane in which the path moves most.
        standardize: Draw the same descent as it looks for centred and scaled columns, with both
            axes on one scale.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    if isinstance(model, RegularisationPath):
        return regularisation_path(model, standardize=standardize, ax=ax, **data)
    scene = Scene.of(model, X, y, data)
    if len(scene.alike) < len(scene.runs):
        raise InputError("These runs have different features, so their paths share no axes.")
    view = Projection(scene, pair, bool(standardize), truth)
    ax = style.prepare(ax)
    if standardize and not view.is_line:  # Only on one scale does a round bowl look round.
        box = np.array([ax.bbox.width, ax.bbox.height])
        half = box * (np.ptp(view.limits, axis=1) / box).max() / 2
        view.limits = view.limits.mean(axis=1, keepdims=True) + half[:, None] * [-1, 1]
        ax.set_aspect("equal")
    draw_path(ax, scene, view)
    return ax


def draw_path(ax: Axes, scene: Scene, view: Projection, named: bool = True) -> list[Trail]:
    """Draw the landscape and the runs on it."""
    limits, names = view.limits, view.plane.names
    busy = _busy_places([*view.paths.values(), *(mark[None] for mark in view.marks)], limits)
    corner = max(_CORNERS, key=lambda name: _room(np.array([_CORNERS[name]]), busy)[0])
    if view.is_line:
        x = np.linspace(limits[0, 0], limits[0, 1], 200)
        ax.plot(x, view.heights(x[:, None]), color=VALLEY, lw=style.line_width(4), alpha=0.4)
    elif view.surface is not None:
        _draw_contours(ax, view, np.vstack([busy, _CORNERS[corner]]))

    trails = []
    for index, spots in view.paths.items():
        name = scene.runs[index].label if named else ""
        (line,) = ax.plot(*spots.T, label=name, **path_look(scene, index, len(spots)))
        trails.append(Trail(index, line, view.rows[index][: len(spots)]))
    draw_marks(ax, scene, view)

    ax.set(xlim=limits[0], ylim=limits[1])
    ax.grid(view.is_line or view.surface is None)
    title = path_title(scene, view, "Contours" if scene.is_bare else "Path")
    lettering.label(ax, names[0], scene.loss_name if view.is_line else names[1], title)
    lettering.legend(ax, corner)
    return trails


def path_title(scene: Scene, view: Projection, title: str) -> str:
    """Say whose loss is drawn, wherever that is not plain."""
    if view.surface and view.surface.sampled_rows:
        return f"{title} (contours from {view.surface.sampled_rows:,} rows)"
    if len(view.optima) > 1:
        return f"{title}, over the loss of {lettering.shown(scene.runs[0].name)}"
    if scene.runs[0].is_custom and scene.main.has_objective:  # Its own objective is not known.
        return f"{title} over the {scene.main.options.loss.replace('_', '-')} loss"
    return title


def draw_marks(
    ax: Axes, scene: Scene, view: Projection, place: Callable[[Floats], Any] = tuple
) -> None:
    """Mark the start, each optimum, the truth, and any epoch that early stopping went back to."""
    ink, paper = style.ink(ax), style.paper(ax)

    def mark(spot: Floats, marker: str, name: str, size: float, face: str, edge: str) -> None:
        look: style.Look = {"mfc": face, "mec": edge, "mew": style.line_width(0.9), "zorder": 5}
        ax.plot(*place(spot), marker, label=name, markersize=style.marker_size(size), **look)

    starts = {tuple(spots[0]) for spots in view.paths.values()}
    for count, start in enumerate(starts):
        mark(np.array(start), "o", "" if count else "start", 7, paper, ink)
    for count, (index, spot) in enumerate(view.optima.items()):
        face = scene.series(index)["color"] if len(view.optima) > 1 else ink
        mark(spot, "*", "" if count else "optimum", 13, face, paper if face == ink else ink)
    stopped = [index for index in view.paths if scene.runs[index].end != -1]
    for count, index in enumerate(stopped):
        spot = view.place(scene.result(index)[None])[0]
        mark(spot, "s", "" if count else "best epoch", 8, "none", ink)
    if view.truth is not None:
        mark(view.truth, "D", "true", 10, "none", ink)


def path_look(scene: Scene, index: int, points: int) -> style.Look:
    """Dashes would blur a zigzag, so only a run that would hide an earlier one has them."""
    is_alone = len(scene.runs) == 1
    is_faint = scene.runs[index].diverged and not is_alone
    look, trails = scene.series(index, 1.3), scene.trails
    twins = sum(
        x.shape == trails[index].shape and np.allclose(x, trails[index]) for x in trails[:index]
    )
    return look | {
        "color": style.color(1) if is_alone else look["color"],
        "linestyle": style.DASHES[twins % len(style.DASHES)],
        "alpha": 0.6 if is_faint else 1,
        "marker": "" if is_alone and points > 130 else style.marker(index),
        "markevery": slice(twins, 130 if points <= 130 else 40, 1 + twins),
        "markersize": look["linewidth"] + style.marker_size(2.6),
        "markeredgewidth": 0,
        "zorder": 2.5 if is_faint else 3,
    }


def _busy_places(paths: list[Floats], limits: Floats) -> Floats:
    """Return points all along the paths, in shares of the view, for text to keep clear of."""
    places = []
    for spots in paths:
        spots = spots[style.thinned(len(spots), max(300 // len(paths), 10))]
        places += [spots, np.linspace(spots[:-1], spots[1:], 8).reshape(-1, 2)]
    return (np.vstack(places) - limits[:, 0]) / np.ptp(limits, axis=1)


def _room(spots: Floats, busy: Floats) -> Floats:
    return np.linalg.norm(spots[:, None] - busy, axis=2).min(axis=1)


def _draw_contours(ax: Axes, view: Projection, busy: Floats) -> None:
    grid, levels = _rings(view) if view.optima else _square_grid(view)
    heights = view.heights(grid)
    if levels is None:
        levels = np.nanquantile(heights, _CONTOURS)
    levels = np.unique(levels[levels > np.nanmin(heights)])
    if len(levels) < 2:  # The loss is flat here.
        return
    x, y = np.moveaxis(grid, -1, 0)
    shades = [to_rgba(VALLEY, alpha) for alpha in np.linspace(0.5, 0.03, len(levels))]
    floor = np.nanmin(heights) - (levels[1] - levels[0])
    ax.contourf(x, y, heights, [floor, *levels], colors=shades, zorder=0.1)
    look: style.Look = {"colors": VALLEY, "linewidths": style.line_width(0.5), "alpha": 0.7}
    lines = ax.contour(x, y, heights, levels, linestyles="-", zorder=0.2, **look)
    _label_contours(ax, lines, view.limits, busy)


def _square_grid(view: Projection) -> tuple[Floats, None]:
    lines = np.linspace(view.limits[:, 0], view.limits[:, 1], 90, axis=1)
    return np.stack(np.meshgrid(*lines), axis=-1), None


def _rings(view: Projection) -> tuple[Floats, Floats]:
    """Return rings around the optimum that are stretched along the valley, and the levels.

    A square grid would break a narrow valley into a chain of islands.
    """
    assert view.surface is not None
    assert view.surface.curvature is not None
    centre, spans = view.plane.centre, np.ptp(view.limits, axis=1)
    values, vectors = np.linalg.eigh(view.surface.curvature * np.outer(spans, spans))
    widths = 1 / np.sqrt(np.maximum(values / (values[-1] or 1), 1e-6))
    to_view = (vectors * widths).T * spans
    corners = np.stack(np.meshgrid(*view.limits), axis=-1).reshape(4, 2) - centre
    radius = 1.02 * np.linalg.norm(corners @ np.linalg.inv(to_view), axis=1).max()
    angles = np.linspace(0, 2 * np.pi, _ANGLES + 1)
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) @ to_view
    grid = radius * np.linspace(0, 1, _RINGS + 1)[:, None, None] ** 2 * rays
    highest = corners[view.heights(centre + corners).argmax()]
    return centre + grid, view.heights(centre + _CONTOURS[:, None] * highest)


def _label_contours(ax: Axes, lines: ContourSet, limits: Floats, busy: Floats) -> None:
    """Write the loss on a few contours, clear of the `busy` points."""
    levels, corner, spans = np.asarray(lines.levels), limits[:, 0], np.ptp(limits, axis=1)
    digits = int(np.clip(3 + np.log10(abs(levels).max() / np.ptp(levels)), 3, 12))
    box = {"boxstyle": "round,pad=0.15", "facecolor": style.paper(ax), "alpha": 0.6, "linewidth": 0}
    look: style.Look = {"size": "x-small", "color": style.ink(ax), "alpha": 0.75, "bbox": box}
    for level, line in list(zip(levels, lines.get_paths(), strict=True))[-2:3:-2]:
        spots = (np.asarray(line.interpolated(4).vertices) - corner) / spans
        spots = spots[(np.abs(spots - 0.5) < [0.4, 0.45]).all(axis=1)]
        if len(spots):
            room = np.minimum(_room(spots, busy), 0.22)
            spot = spots[np.argmax(room - 0.05 * np.abs(spots[:, 0] - 0.5))]
            busy = np.vstack([busy, spot])
            text = f"{float(f'{level:.{digits}g}'):,.{digits if level > 1e9 else 12}g}"
            x, y = corner + spot * spans
            ax.text(x, y, text, ha="center", va="center", zorder=2, **look)
