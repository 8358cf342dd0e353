"""The look that every plot shares: the user's Matplotlib style, and ours where that is silent.

It is set on each axes, never in Matplotlib's global state.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from matplotlib import colormaps, rcParams, rcParamsDefault
from matplotlib.colors import to_hex, to_rgb, to_rgba

from slopewise.core.numeric import Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Keyword arguments for one of Matplotlib's artists.
Look: TypeAlias = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart, less their faint yellow.
_PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
# Four more, which like those can be seen on white and on black.
_PALETTE_EXTRA = ("#8A5CD0", "#999933", "#A0522D", "#E0245E")
GREY = "#7B8794"
# Colour is never the only difference between two series.
DASHES: tuple[Any, ...] = (
    "-",
    (0, (5, 1.5)),
    (0, (1.2, 1.2)),
    (0, (5, 1.5, 1.2, 1.5)),
    (0, (2.5, 1.2)),
)
_MARKERS = ("o", "s", "^", "D", "v", "P", "X")


def is_unset(setting: str) -> bool:
    """Tell whether the user's style leaves one of Matplotlib's settings at its default."""
    return bool(rcParams[setting] == rcParamsDefault[setting])  # type: ignore[index]


def _scale(setting: str) -> float:
    return float(rcParams[setting] / rcParamsDefault[setting])  # type: ignore[index]


def line_width(usual: float) -> float:
    """Scale a line's width as the user's style scales Matplotlib's own."""
    return usual * (_growth() if is_unset("lines.linewidth") else _scale("lines.linewidth"))


def marker_size(usual: float) -> float:
    """Scale a marker as the user's style scales Matplotlib's own, or its lines if that is more."""
    return usual * max(_scale("lines.markersize"), line_width(1))


def text_scale() -> float:
    return _scale("font.size")


def _growth() -> float:
    """Figures and their marks grow with the text, though by less, unless the style sizes them."""
    return max(text_scale(), 1) ** 0.6


def paper(ax: Axes) -> str:
    """Return the colour behind the data."""
    layers = ax.get_facecolor(), ax.figure.get_facecolor(), "white"
    return next(to_hex(color) for color in layers if to_rgba(color)[3])


def ink(ax: Axes) -> str:
    """Return the colour that stands out most from the paper."""
    return "#1F2933" if np.mean(to_rgb(paper(ax))) > 0.5 else "#F0F3F5"


def color(index: int, count: int = 1) -> str:
    """Return the colour of the `index`th of `count` series. No two of them share one."""
    own = [] if is_unset("axes.prop_cycle") else rcParams["axes.prop_cycle"].by_key().get("color")
    colors = own or _PALETTE + _PALETTE_EXTRA
    if (count := max(count, index + 1)) <= len(colors):
        return to_hex(colors[index])
    return to_hex(colormaps["turbo"](0.06 + 0.9 * index / max(count - 1, 1)))


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def series(index: int, count: int = 1, width: float = 1.8) -> Look:
    """Return the look of a line. Each is thinner than the last, so that none hides another."""
    taper = np.geomspace(min(1.1 + 0.25 * count, 2), 0.8, count)[index] if index < count > 1 else 1
    return {
        "color": color(index, count),
        "linestyle": DASHES[index % len(DASHES)],
        "linewidth": line_width(width * taper),
    }


def guide(ax: Axes, width: float = 1.1) -> Look:
    """Return the look of a line that the data is held against."""
    return {"color": ink(ax), "linewidth": line_width(width), "linestyle": (0, (4, 3))}


def dots(count: int, color: str) -> Look:
    """Return the look of a cloud. The more points there are, the smaller and fainter each is."""
    size, alpha = (
        np.interp(count, [50, 500, 5000], ends) for ends in ([6, 4, 3], [0.8, 0.55, 0.3])
    )
    look = {"marker": "o", "markersize": marker_size(size), "markeredgewidth": 0, "alpha": alpha}
    return look | {"color": color, "linestyle": "none"}


def figure_size(usual: tuple[float, float]) -> tuple[float, float]:
    """Return the user's size of figure, or else the usual one with some room for larger text."""
    if not is_unset("figure.figsize"):
        return tuple(rcParams["figure.figsize"])
    return usual[0] * _growth(), usual[1] * _growth()


def new_figure(size: tuple[float, float] = (6.4, 4.4)) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=figure_size(size), layout="constrained")


def prepare(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, in the shared look."""
    if ax is None:
        ax = new_figure(size).add_subplot()
    if is_unset("axes.edgecolor"):
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(which="both", color=GREY)
    if is_unset("axes.grid"):
        ax.grid(True, color=GREY, alpha=0.18, linewidth=line_width(0.6))
    ax.set_axisbelow(True)
    return ax


def padded(values: Floats, margin: float) -> tuple[float, float]:
    """Return limits that hold the finite values, with this share of their range to spare."""
    values = values[np.abs(values) < 1e200]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    spare = margin * (high - low if high - low > 1e-12 * abs(high) else abs(high) or 1.0)
    return low - spare, high + spare


def thinned(count: int, most: int) -> Integers:
    """Pick at most `most` of `count` rows, most densely at the start, where descent is quick."""
    if count <= most:
        return np.arange(count)
    early = np.geomspace(1, count, most // 2) - 1
    return np.unique(np.r_[early, np.linspace(0, count - 1, most // 2)].round().astype(np.intp))
