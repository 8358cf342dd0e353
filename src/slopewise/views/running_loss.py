"""How well a stream predicts rows that it has not yet learnt."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import StrMethodFormatter

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.views import lettering, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slopewise.online.curve import RunningLoss

_POINTS = 200


def running_loss(online: Any, *, log: bool | None = None, ax: Axes | None = None) -> Axes:
    """Plot the loss of the predictions that `Online.run` made, each before learning its row.

    Args:
        online: An `Online`, whose mean loss so far is drawn too; or several, in a dict by name.
        log: Use a log scale. By default, if the loss spans a factor of 20.
        ax: The axes to draw on. By default those of a new figure.
    """
    named = online if isinstance(online, Mapping) else {"recent rows": online}
    curves = {name: getattr(one, "running_loss", None) for name, one in named.items()}
    if not curves or any(curve is None or not len(curve.rows) for curve in curves.values()):
        raise InputError("There is no running loss to plot. Pass an Online that has had a run.")
    ax = style.prepare(ax)
    for index, (name, curve) in enumerate(curves.items()):
        assert curve is not None
        ax.plot(
            *_smoothed(curve), label=lettering.entry(name), **style.series(index, len(curves), 1.4)
        )
    if named is not online:
        whole = online.running_loss
        ax.plot(whole.rows, whole.mean, label="all rows so far", **style.series(1))
    losses = np.concatenate([np.asarray(line.get_ydata()) for line in ax.get_lines()])
    losses = losses[losses > 0]
    if len(losses) and (losses.max() > 20 * losses.min() if log is None else log):
        ax.set_yscale("log")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
    lettering.label(ax, "rows", "mean loss, predicting before learning", "Running loss")
    lettering.legend(ax)
    return ax


def _smoothed(curve: RunningLoss) -> tuple[Floats, Floats]:
    """Average neighbouring points, since one row's loss is mostly noise."""
    points = min(len(curve.rows), _POINTS)
    starts = np.arange(points) * len(curve.rows) // points
    counts = np.diff(curve.rows, prepend=0)
    sizes = np.add.reduceat(counts, starts)
    return np.cumsum(sizes) - (sizes - 1) / 2, np.add.reduceat(curve.loss * counts, starts) / sizes
