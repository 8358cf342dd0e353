"""The loss as a bowl in three dimensions, with the path on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.ticker import MaxNLocator

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.views import lettering, style
from slopewise.views.path_plot import VALLEY, draw_marks, path_look, path_title
from slopewise.views.projection import Projection
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID = 49


def surface(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    truth: Any = None,
    pair: tuple[str | int, str | int] | None = None,
    standardize: bool = False,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the loss as a bowl over two parameters, with the path on it and the contours below.

    The plane is the one that `path` draws. Turn the picture with the axes' `view_init`.

    Args:
        model: Anything that `path` takes.
        X: The data. A least-squares model of up to 512 features does not need it.
        y: The target. A table can hold its own.
        truth: `(coef, intercept)` of the model that made the data.
        pair: The two parameters for the floor, as in `path`.
        standardize: Use standardised coordinates, as in `path`.
        ax: Axes made with `projection="3d"`. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    if ax is not None and ax.name != "3d":
        raise InputError("A surface needs 3-D axes, such as figure.add_subplot(projection='3d').")
    scene = Scene.of(model, X, y, data)
    view = Projection(scene, pair, standardize, truth, points=3_000)
    if view.is_line:
        raise InputError("A bowl needs two parameters. plot.path draws the loss of one.")
    if view.surface is None:
        raise InputError("This plot needs the loss. Pass the data, or give descend a loss.")
    ax = ax or style.new_figure((7, 5.6)).add_subplot(projection="3d")
    _draw_bowl(ax, scene, view)
    return ax


def _draw_bowl(ax: Any, scene: Scene, view: Projection) -> None:
    # With the optimum in the middle, every wall of the bowl shows.
    radii = np.abs(view.limits - view.plane.centre[:, None]).max(axis=1)
    limits = view.plane.centre[:, None] + radii[:, None] * [-1, 1] if view.optima else view.limits
    x, y = np.meshgrid(*np.linspace(limits[:, 0], limits[:, 1], _GRID, axis=1))
    heights = view.heights(np.stack([x, y], axis=-1))
    low, high = style.padded(heights.ravel(), 1e-9)
    floor = low - 0.25 * (high - low)

    def lifted(spots: Floats) -> Floats:
        return np.column_stack([spots, view.heights(spots)])

    ax.computed_zorder = False  # The paths go on top, wherever the bowl's middle is.
    shades = LinearSegmentedColormap.from_list("bowl", [VALLEY, style.paper(ax)])
    skin = {"cmap": shades, "norm": PowerNorm(0.5, low, low + 1.6 * (high - low)), "alpha": 0.6}
    wires = {"edgecolor": (VALLEY, 0.5), "linewidth": style.line_width(0.25)}
    ax.plot_surface(x, y, heights, rstride=2, cstride=2, zorder=2, **skin, **wires)
    levels = low + (high - low) * np.linspace(0.06, 0.9, 8) ** 2
    rings = {"colors": VALLEY, "linewidths": style.line_width(0.6), "alpha": 0.6}
    ax.contour(x, y, heights, levels, offset=floor, zorder=1, **rings)
    for index, spots in view.paths.items():
        look = path_look(scene, index, len(spots)) | {"axlim_clip": True}
        ax.plot(*spots.T, floor, **look | {"alpha": 0.35, "marker": "", "zorder": 1.5})
        ax.plot(*lifted(spots).T, label=scene.runs[index].label, **look)
    draw_marks(ax, scene, view, lambda spot: lifted(spot[None]).T)

    ax.set(xlim=limits[0], ylim=limits[1], zlim=(floor, high))
    lettering.label(
        ax, view.plane.names[0], view.plane.names[1], path_title(scene, view, "Loss surface")
    )
    ax.set_zlabel(scene.loss_name, **lettering.PLAIN)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_major_locator(MaxNLocator(4))
        axis.set_pane_color((style.GREY, 0.05))
        axis.labelpad = 8 * style.text_scale()
    ax.set_zticks([tick for tick in ax.get_zticks() if min(low, 0) <= tick <= high])
    ax.grid(False)
    ax.set_box_aspect((1, 1, 0.7), zoom=0.88)  # The layout leaves no room for a z label.
    ax.view_init(elev=28, azim=_azimuth(view, limits))
    lettering.legend(ax, "upper left")


def _azimuth(view: Projection, limits: Floats) -> float:
    """Look from the side of the way down, so that the path crosses the picture."""
    starts = [spots[0] for spots in view.paths.values()] or [limits[:, 0]]
    x, y = (starts[0] - limits.mean(axis=1)) / np.ptp(limits, axis=1)
    return -60 if abs(x) >= abs(y) else -30
