"""Figures as they go into the report: SVG images, with their legends as text beside them."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.lines import Line2D

from slopewise.views import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A picture of this size can still be read at the width of a phone.
SIZE = (4.4, 3.6)
_MAX_BYTES = 110_000
_ABOVE_DATA = 4
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "slopewise", "axes.titlesize": "medium"}
# Each marker as a character: filled, then hollow.
_GLYPHS = {
    "o": "●○",
    "s": "■□",
    "^": "▲△",
    "D": "◆◇",
    "v": "▼▽",
    "P": "✚✚",
    "X": "✖✖",
    "*": "★☆",
    "+": "++",
    "x": "✕✕",
}


class Key(NamedTuple):
    """One entry of a legend: a line of some width, or a glyph, or both."""

    text: str
    color: str
    opacity: float = 1
    width: float = 0
    dashes: str = "none"
    glyph: str = ""


class Picture(NamedTuple):
    """An image as a data address, with a description for those who cannot see it."""

    source: str
    description: str
    legend: list[Key]


@contextmanager
def report_look() -> Iterator[None]:
    """Set the user's Matplotlib style aside, and leave the text for the browser's fonts to draw."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def new_axes(size: tuple[float, float] = SIZE) -> Axes:
    """Return the axes of a figure that pyplot knows nothing of."""
    return style.prepare(Figure(figsize=size).add_subplot())


def take_legend(ax: Axes) -> list[Key]:
    """Move the legend off a picture, where nothing can cross it and its text can wrap."""
    if (legend := ax.get_legend()) is None:
        return []
    legend.remove()
    return list(map(_key, *ax.get_legend_handles_labels()))


def _key(artist: Any, text: str) -> Key:
    if isinstance(artist, LineCollection):
        return Key(text, to_hex(np.asarray(artist.get_edgecolor())[0]), width=2)
    if not isinstance(artist, Line2D):
        return Key(text, to_hex(artist.get_facecolor()[0]), opacity=0.25, width=10)
    face = artist.get_markerfacecolor()
    is_hollow = face == "none" or to_hex(face) == "#ffffff"
    glyph = _GLYPHS.get(str(artist.get_marker()), "  ")[is_hollow].strip()
    if artist.get_linestyle() == "None":
        return Key(text, to_hex(artist.get_markeredgecolor() if is_hollow else face), glyph=glyph)
    width = artist.get_linewidth()
    return Key(text, to_hex(artist.get_color()), 1, width, dashes(artist, width), glyph)


def dashes(line: Line2D, width: float) -> str:
    """Return a line's dashes as SVG spells them, for a stroke of this width."""
    # Matplotlib has no public way to read a pattern back.
    _, pattern = line._unscaled_dash_pattern  # type: ignore[attr-defined]
    return " ".join(f"{length * width:.3g}" for length in pattern) if pattern else "none"


def picture(ax: Axes, legend: list[Key] | None = None) -> Picture:
    """Render a figure, on no background so that it suits a light page or a dark one."""
    figure, legend = ax.get_figure(), take_legend(ax) if legend is None else legend
    assert isinstance(figure, Figure)
    sizes = (
        len(np.asarray(x.get_xdata())) * (8 if x.get_linestyle() == "None" else 1) for x in ax.lines
    )
    if sum(sizes) > 2_000:  # A mark takes as much room as eight points of a line.
        ax.set_rasterization_zorder(_ABOVE_DATA)  # As pixels, more points take no more room.
        ax.set_axisbelow(False)  # The text must stay text.
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_zorder(_ABOVE_DATA)
    TightLayoutEngine(pad=0.6).execute(figure)  # Left on the figure, it would draw it twice.
    for dpi in (170, 120, 80, 50):
        svg, metadata = io.BytesIO(), {"Date": None, "Creator": None}
        figure.savefig(svg, format="svg", dpi=dpi, metadata=metadata, transparent=True)
        if svg.tell() <= _MAX_BYTES:
            break
        ax.set_rasterization_zorder(_ABOVE_DATA)
    axes = " against ".join(filter(None, [ax.get_ylabel(), ax.get_xlabel()]))
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return Picture(source, f"{ax.get_title('left')}: {axes}", legend)
