"""Figures as they go into the report: SVG images, and the places on them of what moves."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import matplotlib.style
import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from slopewise.core.numeric import Floats
from slopewise.views import style
from slopewise.views.film import Film, Panel
from slopewise.views.motion import Profile, Trail

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Places on a picture are whole numbers of this unit, which keeps them short.
_UNITS_PER_POINT = 4
# A report has up to seven pictures, and 3 MB in all.
_MAX_BYTES = 200_000
_ABOVE_DATA = 4


@contextmanager
def report_look() -> Iterator[None]:
    """Set the user's Matplotlib style aside, and leave the text for the browser's fonts to draw."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "slopewise"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def new_axes(size: tuple[float, float] = (4.3, 3.9)) -> Axes:
    """Return the axes of a figure that pyplot knows nothing of."""
    return style.prepare(Figure(figsize=size).add_subplot())


def picture(ax: Axes) -> dict[str, Any]:
    """Return an image as a data address, with a description for those who cannot see it."""
    figure = ax.get_figure()
    assert isinstance(figure, Figure)
    if sum(len(np.asarray(line.get_xdata())) for line in ax.lines) > 2_000:
        ax.set_rasterization_zorder(_ABOVE_DATA)  # As pixels, more points take no more room.
    TightLayoutEngine(pad=0.5).execute(figure)  # Left on the figure, it would draw it twice.
    for dpi in (170, 120, 80, 50):
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=dpi, metadata={"Date": None, "Creator": None})
        if svg.tell() <= _MAX_BYTES:
            break
        ax.set_rasterization_zorder(_ABOVE_DATA)
    axes = " against ".join(filter(None, [ax.get_ylabel(), ax.get_xlabel()]))
    return {
        "source": f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}",
        "description": f"{ax.get_title('left')}: {axes}",
    }


def stage(film: Film, panel: Panel) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a panel's backdrop, on which trails are faint, and what the player draws over it."""
    ax, parts = panel
    looks = [_look(part) for part in parts]
    for part in parts:
        part.line.set(visible=isinstance(part, Trail), alpha=0.22, marker="")
    backdrop = picture(ax)  # This settles the layout.
    figure = ax.get_figure()
    assert isinstance(figure, Figure)
    size = figure.get_size_inches() * 72 * _UNITS_PER_POINT

    def place(x: Floats, y: Floats) -> Any:
        """From data to the picture, whose y runs downwards. The result's first axis is x or y."""
        points = np.stack(np.broadcast_arrays(x, y), axis=-1)
        shares = (ax.transData - figure.transFigure).transform(points.reshape(-1, 2))
        units = (np.clip(np.nan_to_num(shares), -1e3, 1e3) * [1, -1] + [0, 1]) * size
        return np.moveaxis(units.round().astype(int).reshape(points.shape), -1, 0)

    moving = []
    for index, look in enumerate(looks):
        part = parts[index]
        x, y = np.asarray(part.line.get_xydata()).T
        if isinstance(part, Trail):
            x, y = place(x, y)
            look |= {"x": x.tolist(), "y": y.tolist(), "lengths": film.lengths(part).tolist()}
        else:
            x, y = place(x, film.heights(part))
            look |= {"x": x[0].tolist(), "heights": y.tolist()}
        moving.append(look)
    (left, right), (bottom, top) = place(np.array(ax.get_xlim()), np.array(ax.get_ylim())).tolist()
    window = [left, top, right - left, bottom - top]
    return backdrop | {"size": size.round().tolist(), "window": window}, {"parts": moving}


def _look(part: Trail | Profile) -> dict[str, Any]:
    line = part.line
    is_cloud = line.get_linestyle() == "None"
    width = (line.get_markersize() if is_cloud else line.get_linewidth()) * _UNITS_PER_POINT
    dashes: Any = style.series(part.run)["linestyle"] if line.is_dashed() else "-"
    return {
        "isCloud": is_cloud,
        "color": to_hex(line.get_color()),
        "opacity": line.get_alpha() or 1,
        "width": width,
        "dashes": "none" if dashes == "-" else " ".join(f"{x * width:g}" for x in dashes[1]),
    }
