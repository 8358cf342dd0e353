"""A plot's labels, ticks and legend: plain text, fitted to the room that the font leaves."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from matplotlib import rcParams
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import AutoLocator, FixedLocator, MaxNLocator, ScalarFormatter
from matplotlib.transforms import ScaledTranslation

from slopewise.views import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Give these to any text that holds the user's words, or `$a_$` would be typeset as a formula.
PLAIN: style.Look = {"parse_math": False, "usetex": False}

_LONGEST_NAME = 40
# The widths of an average letter and of a digit, as shares of the font's size.
_LETTER, _DIGIT = 0.56, 0.64
# A legend that would cover more of the axes than this goes below them.
_LEGEND_SHARE = 0.14


def shown(name: object) -> str:
    """Fit one of the user's names on a short line, keeping both of its ends."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def entry(name: object) -> str:
    """Make a legend label of a user's name. Matplotlib hides one that starts with `_`."""
    text = shown(name)
    return f" {text}" if text.startswith("_") else text


def _points(size: Any) -> float:
    return FontProperties(size=size).get_size_in_points()


def _room(ax: Axes) -> tuple[float, float]:
    """Return the width and the height of the axes, in points."""
    return ax.bbox.width * 72 / ax.figure.dpi, ax.bbox.height * 72 / ax.figure.dpi


def _room_to_be(ax: Axes) -> tuple[float, float]:
    """Estimate the room before a layout has given some of it to the names of the rows."""
    (width, height), letters = _room(ax), 0
    if isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        lines = (line for name in ax.get_yticklabels() for line in name.get_text().split("\n"))
        letters = max(map(len, lines), default=0)
    taken = letters * _LETTER * _points(rcParams["ytick.labelsize"])
    return min(width, max(1.2 * width - taken, 0.4 * width)), height


class SpacedLocator(MaxNLocator):
    """Ticks along the x axis, as many as their own labels leave room for."""

    def __init__(self, integer: bool = False) -> None:
        super().__init__(steps=[1, 2, 5, 10] if integer else [1, 2, 2.5, 5, 10], integer=integer)
        self._size = _points(rcParams["xtick.labelsize"])  # The style may be gone by the drawing.

    def __call__(self) -> Sequence[float]:
        axis: Any = self.axis
        size, span = self._size, abs(axis.axes.viewLim.width)
        for bins in range(8, 0, -1):
            self.set_params(nbins=bins)
            ticks = super().__call__()
            letters = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            if (ticks[1] - ticks[0]) / span * _room(axis.axes)[0] > size * (_DIGIT * letters + 1):
                return ticks
        return [tick for tick in ticks if axis.axes.viewLim.containsx(tick)][:1]


def label(ax: Axes, x: str, y: str, title: str = "") -> None:
    """Name the axes, on as many lines as it takes."""
    (width, height), size = _room_to_be(ax), _points(rcParams["axes.labelsize"])
    ax.set_xlabel(wrapped(x, width, size), **PLAIN)
    ax.set_ylabel(wrapped(y, height, size), **PLAIN)
    weight = "bold" if style.is_unset("axes.titleweight") else rcParams["axes.titleweight"]
    title = wrapped(title, width, 1.1 * _points(rcParams["axes.titlesize"]))
    ax.set_title(title, loc="left", fontweight=weight, **PLAIN)
    if type(ax.xaxis.get_major_locator()) is AutoLocator:
        ax.xaxis.set_major_locator(SpacedLocator())
    for axis in (ax.xaxis, ax.yaxis):  # A shared exponent would run into the label or the title.
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_powerlimits((-6, 9))


def wrapped(text: str, length: float, size: float) -> str:
    """Break text of this size into lines of this length, both in points."""
    letters = max(int(length / (_LETTER * size)), 12)
    return text if len(text) <= letters else textwrap.fill(text, letters, break_on_hyphens=False)


def legend(ax: Axes, loc: Any = "best", may_cover: bool = True) -> None:
    """List the labelled artists: over the data if that hides little, and else below it."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return
    size = _points("small" if style.is_unset("legend.fontsize") else rcParams["legend.fontsize"])
    look: style.Look = {"fontsize": size, "handlelength": 2.4, "columnspacing": 1, "loc": loc}
    (width, height), entry_width = _room_to_be(ax), size * (4 + _LETTER * max(map(len, labels)))
    share = entry_width * size * (1.5 * len(labels) + 0.5) / (width * height)
    # Only a layout engine makes room outside the axes.
    if (share > _LEGEND_SHARE or not may_cover) and ax.figure.get_layout_engine() is not None:
        lines = ax.get_xlabel().count("\n") + 1
        drop = 14 + _points(rcParams["xtick.labelsize"])
        drop += 1.25 * lines * _points(rcParams["axes.labelsize"])
        below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
        look |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
        look |= {"ncols": max(int(width // entry_width), 1), "frameon": False, "borderaxespad": 0}
    else:
        look |= {
            "frameon": True,
            "framealpha": 1,
            "facecolor": style.paper(ax),
            "edgecolor": style.GREY,
        }
        look["ncols"] = 1 + len(labels) // 13
    box = ax.legend(handles, labels, **look)
    box.set_zorder(10)
    box.get_frame().set_linewidth(style.line_width(0.4))
    for text in box.get_texts():
        text.update(PLAIN)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Put one name on each whole number of the y axis, the first at the top."""
    length, size = 0.6 * _room(ax)[0], _points(rcParams["ytick.labelsize"])
    ax.set_yticks(range(len(names)), [wrapped(shown(x), length, size) for x in names], **PLAIN)
    spare = 0.5 + max(4 - len(names), 0) / 2
    ax.set_ylim(len(names) - 1 + spare, -spare)
    ax.grid(False, axis="y")


def date_ticks(ax: Axes) -> None:
    """Label an x axis of days since 1970, which is how Matplotlib counts them too."""
    ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=7, minticks=3))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def note(ax: Axes, text: str, place: tuple[float, float], transform: Any) -> None:
    """Write a few words where a mark would have been."""
    box = {"facecolor": style.paper(ax), "linewidth": 0, "pad": 1}
    look: style.Look = {"color": style.GREY, "style": "italic", "size": "small", "bbox": box}
    ax.text(*place, text, transform=transform, ha="center", va="center", **look)
