"""The look that every plot shares. It is set on each axes, never in Matplotlib's global state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from matplotlib.ticker import AutoLocator

from slopewise.core.numeric import Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Keyword arguments for one of Matplotlib's artists.
Look: TypeAlias = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart, less their faint yellow.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY = "#E69F00", "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
INK, GREY = "#1F2933", "#7B8794"
# Colour is never the only difference between two series.
DASHES: tuple[Any, ...] = (
    "-",
    (0, (5, 1.5)),
    (0, (1.2, 1.2)),
    (0, (5, 1.5, 1.2, 1.5)),
    (0, (2.5, 1.2)),
)
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
# Give these to any text that holds the user's words, or `$a_$` would be typeset as a formula.
PLAIN: Look = {"parse_math": False, "usetex": False}

_LONGEST_NAME, _LONG_LEGEND = 40, 12
_LONG_NUMBERS = 2e4


def prepare(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, in the shared look."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize=9)
    ax.grid(True, color=GREY, alpha=0.18, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def series(index: int) -> Look:
    """Return the colour and dashes of the `index`th line."""
    return {"color": PALETTE[index % len(PALETTE)], "linestyle": DASHES[index % len(DASHES)]}


def shown(name: object) -> str:
    """Fit one of the user's names on a short line, keeping both of its ends."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    """Name the axes, in plain text."""
    ax.set_xlabel(x, fontsize=10, **PLAIN)
    ax.set_ylabel(y, fontsize=10, **PLAIN)
    ax.set_title(title, loc="left", fontsize=11, fontweight="bold", **PLAIN)
    if type(ax.xaxis.get_major_locator()) is AutoLocator and ax.dataLim.width > _LONG_NUMBERS:
        ax.locator_params("x", nbins=5)  # Matplotlib leaves room for short labels only.


def legend(ax: Axes, loc: Any = "best", **placement: Any) -> None:
    """List the labelled artists, in plain text."""
    handles, labels = ax.get_legend_handles_labels()
    if handles:
        look: Look = {"fontsize": 8.5, "framealpha": 0.88, "edgecolor": "none", "handlelength": 2.4}
        if len(handles) > _LONG_LEGEND:
            look |= {"fontsize": 6, "labelspacing": 0.2, "columnspacing": 0.8}
            look["ncols"] = 1 if "bbox_to_anchor" in placement else 2
        box = ax.legend(handles, labels, loc=loc, **(look | placement))
        for text in box.get_texts():
            text.update(PLAIN)


def entry(name: object) -> str:
    """Make a legend label of a user's name. Matplotlib hides one that starts with `_`."""
    text = shown(name)
    return f" {text}" if text.startswith("_") else text


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Put one name on each whole number of the y axis, the first at the top."""
    ax.set_yticks(range(len(names)), [shown(name) for name in names], **PLAIN)
    spare = 0.5 + max(4 - len(names), 0) / 2
    ax.set_ylim(len(names) - 1 + spare, -spare)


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
