"""What the report's player needs: a backdrop for each panel, and the places on it of what moves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex

from slopewise.core.numeric import Floats, Integers
from slopewise.model.summary import NOT_IDENTIFIED
from slopewise.views import lettering, style
from slopewise.views.coefficient_plot import strengths
from slopewise.views.film import Film, Panel, make_film
from slopewise.views.loss_plot import CLOCKS
from slopewise.views.motion import Profile, Trail
from slopewise.views.report import pictures
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Places on a picture are whole numbers of this unit, which keeps them short.
_UNITS_PER_POINT = 4
# The entries of a basis are whole numbers of this unit.
_BASIS_UNIT = 1e-5
_BASIS_ROWS, _ROWS_AT_ONCE = 200, 1000
_MAX_PRINTED = 3


class Backdrop(NamedTuple):
    """A panel without its moving parts. `window` is the x, y, width and height of its axes."""

    picture: pictures.Picture
    size: list[int]
    window: list[int]


class Player(NamedTuple):
    """One target's player: the backdrops, and the data for the page's script."""

    backdrops: list[Backdrop]
    data: dict[str, Any]


def make_player(scene: Scene, max_rows: int, numbers: int, truth: Any, pair: Any) -> Player:
    """Stage every row of the histories. The moving curves or clouds take this many `numbers`."""
    points = max(len(run.history) for run in scene.runs) * len(scene.runs)
    film = make_film(scene, _new_axes, max_rows, truth, pair, points=points)
    staged = [_stage(film, panel, numbers // len(scene.runs)) for panel in film.panels]
    data = {
        "clock": CLOCKS[film.by],
        "measure": film.measure,
        "runs": [_run_data(scene, film, index) for index in range(len(scene.runs))],
        "panels": [parts for _, parts in staged],
    }
    return Player([backdrop for backdrop, _ in staged], data)


def _new_axes(count: int) -> list[Axes]:
    return [pictures.new_axes() for _ in range(count)]


def _run_data(scene: Scene, film: Film, index: int) -> dict[str, Any]:
    run = scene.runs[index]
    return {
        "name": lettering.shown(run.name),
        "diverged": run.diverged,
        "times": _rounded(film.clocks[index], 9),
        "readings": _rounded(film.readings[index]),
        "parameters": _printed_parameters(scene, index),
    }


def _printed_parameters(scene: Scene, index: int) -> list[tuple[str, Any]]:
    """Return the name and the values of the intercept, and of the slopes that move most."""
    reference, trail = scene.references[index], scene.trails[index]
    names, model = reference.feature_names, reference.model
    is_own = scene.runs[index].is_custom and not reference.has_objective
    settled = np.ones(len(names), bool) if model is None else model.identified
    moves = trail[scene.runs[index].near_rows][-1] - trail[0]
    sizes = strengths(reference, np.where(settled, moves[:-1], np.nan))
    printed: list[tuple[str, Any]] = []
    for place in np.sort(np.argsort(-sizes, kind="stable")[:_MAX_PRINTED]):
        name = "slope" if len(names) == 1 else f"slope of {lettering.shown(names[place])}"
        values = _rounded(trail[:, place]) if settled[place] else NOT_IDENTIFIED
        printed.append((f"params[{place}]" if is_own else name, values))
    if not is_own and reference.options.fit_intercept:
        is_settled = model is None or model.intercept_identified
        printed.append(("intercept", _rounded(trail[:, -1]) if is_settled else NOT_IDENTIFIED))
    return printed


def _rounded(values: Floats, digits: int = 6) -> list[float | None]:
    """JSON has no infinity, so an overflow is null."""
    return [float(f"{x:.{digits}g}") if abs(x) < 1e300 else None for x in values.tolist()]


def _stage(film: Film, panel: Panel, numbers: int) -> tuple[Backdrop, list[dict[str, Any]]]:
    """Return a panel's backdrop, on which trails are faint, and what is drawn over it."""
    ax, parts = panel
    looks, legend = [_look(part) for part in parts], pictures.take_legend(ax)
    for part in parts:
        part.line.set(visible=isinstance(part, Trail), alpha=0.22, marker="")
    picture = pictures.picture(ax, legend)  # This settles the layout.
    for look, part in zip(looks, parts, strict=True):
        x, y = _place(ax, *np.asarray(part.line.get_xydata()).T)
        look["x"] = x.tolist()
        if isinstance(part, Trail):
            look["y"] = y.tolist()
        else:
            look |= _factored(ax, part, len(film.clocks[part.run]), numbers)
    (left, right), (bottom, top) = _place(ax, *np.array([ax.get_xlim(), ax.get_ylim()])).tolist()
    window = [left, top, right - left, bottom - top]
    return Backdrop(picture, _size(ax).round().astype(int).tolist(), window), looks


def _size(ax: Axes) -> Floats:
    return np.array(ax.figure.bbox.size) / ax.figure.dpi * 72 * _UNITS_PER_POINT


def _place(ax: Axes, x: Any, y: Any) -> Integers:
    """From data to the picture, whose y runs downwards. The result's first axis is x or y."""
    points = np.stack(np.broadcast_arrays(x, y), axis=-1)
    shares = ax.transData.transform(points.reshape(-1, 2)) / ax.figure.bbox.size
    units = (np.clip(np.nan_to_num(shares), -1e3, 1e3) * [1, -1] + [0, 1]) * _size(ax)
    return np.moveaxis(units.round().astype(int).reshape(points.shape), -1, 0)


def _factored(ax: Axes, shape: Profile, count: int, numbers: int) -> dict[str, Any]:
    """Write the heights at each row as `weights @ basis`, which the page multiplies out.

    They are linear in the parameters, so few principal components hold them all.
    """

    def heights(rows: Integers) -> Floats:
        return _place(ax, 0, shape.drawable(rows))[1].astype(float)

    some = heights(style.thinned(count, _BASIS_ROWS))
    some /= np.maximum(np.abs(some).max(axis=1, keepdims=True) / _size(ax)[1], 1)
    some[-1] *= 10  # If the components must be few, the end matters most.
    _, lengths, basis = np.linalg.svd(some, full_matrices=False)
    rounding = 2 * np.sqrt(sum(some.shape))
    rank = min(np.count_nonzero(lengths > rounding), numbers // (count + some.shape[1]))
    basis = basis[: max(rank, 2)]
    parts = np.array_split(np.arange(count), -(-count // _ROWS_AT_ONCE))
    weights = np.vstack([heights(rows) @ basis.T for rows in parts])
    return {
        "basis": (basis / _BASIS_UNIT).round().astype(int).tolist(),
        "unit": _BASIS_UNIT,
        "weights": weights.round().astype(int).tolist(),
    }


def _look(part: Trail | Profile) -> dict[str, Any]:
    line = part.line
    is_cloud = line.get_linestyle() == "None"
    width = (line.get_markersize() if is_cloud else line.get_linewidth()) * _UNITS_PER_POINT
    return {
        "run": part.run,
        "isCloud": is_cloud,
        "color": to_hex(line.get_color()),
        "opacity": line.get_alpha() or 1,
        "width": round(width, 1),
        "dashes": pictures.dashes(line, width),
    }
