"""The coefficients of rolling fits over time, each in its confidence band."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.dates import ConciseDateFormatter

from slopewise.api.many.rolling_fits import RollingFits
from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import Floats, Integers
from slopewise.inference.distributions import t_margin
from slopewise.inference.results import checked_level
from slopewise.io.table import as_list
from slopewise.views import lettering, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANELS = 6
_MAX_POINTS = 4000


def rolling(
    fits: RollingFits,
    features: str | Sequence[str] | None = None,
    *,
    level: float = 0.95,
    output: int | str = 0,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Plot each coefficient against the end of its window, with its confidence band.

    Args:
        fits: The result of `slopewise.rolling`.
        features: The names to draw, which may include "intercept". By default the first six.
        level: The confidence of the bands, each of which holds for one window at a time.
        output: The name or position of the target to draw, if there are several.
        ax: Axes for each feature, or one for them all. By default a new figure, with a panel each.

    Returns:
        The axes, or an array of them if there are several.
    """
    if not isinstance(fits, RollingFits):
        raise InputError(f"This plot takes the result of rolling, not {fits!r:.60}.")
    known, level, found = [*fits.feature_names, "intercept"], checked_level(level), fits.estimates
    names = as_list(features) or known[:-1][:_MAX_PANELS]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no feature {unknown[0]!r}.{did_you_mean(unknown[0], known)}")
    targets = fits.target_names
    if output not in (*targets, *range(len(targets))):
        raise InputError(f"output must be one of {targets} or its position, not {output!r:.60}.")
    target = targets.index(output) if isinstance(output, str) else output
    times = np.arange(len(fits)) if fits.time is None else fits.time
    order = np.argsort(times, kind="stable")
    if np.isnan(found.r2[target]).all():
        raise InputError("No window is full, so there is nothing to draw. Use a shorter window.")

    panels = _panels(ax, len(names))
    is_shared = len(panels) < len(names)
    for index, name in enumerate(names):
        panel, look = (
            panels[0 if is_shared else index],
            style.series(index if is_shared else 0, width=1.3),
        )
        coef, stderr = (x[target, known.index(name)] for x in (found.params, found.stderr))
        rows = order[_extremes(coef[order])]
        margin = stderr[rows] * _critical_values(found.rows[rows] - found.rank[rows], level)
        band = coef[rows] - margin, coef[rows] + margin
        panel.fill_between(times[rows], *band, color=look["color"], alpha=0.2, linewidth=0)
        panel.plot(times[rows], coef[rows], label=lettering.entry(name), **look)
        if not is_shared:
            _frame_most(panel, coef[rows], margin)
        lettering.label(panel, "", "coefficient" if is_shared else lettering.shown(name))
    for panel in panels:
        _mark_zero(panel)
        if times.dtype.kind == "M":
            panel.xaxis.set_major_formatter(ConciseDateFormatter(panel.xaxis.get_major_locator()))
    if is_shared:
        lettering.legend(panels[0])
    bands = f", with {100 * level:g}% bands" if np.isfinite(found.stderr[target]).any() else ""
    title = f"Coefficients for {lettering.shown(targets[target])}{bands}"
    lettering.label(panels[0], "", panels[0].get_ylabel(), title)
    panels[-1].set_xlabel(_axis_name(fits), **lettering.PLAIN)
    return panels[0] if len(panels) == 1 else np.array(panels)


def _panels(ax: Any, count: int) -> list[Axes]:
    if ax is None:
        ax = style.new_figure((7.2, max(1 + 1.5 * count, 3.6))).subplots(count, sharex=True)
    panels = [style.prepare(one) for one in np.ravel(ax)]
    if len(panels) not in (1, count):
        raise InputError(f"ax must be one axes, or one for each of the {count} features.")
    return panels


def _extremes(values: Floats) -> Integers:
    """Thin a long series to the lowest and highest of each run, so that no spike is lost."""
    step = -(-len(values) // _MAX_POINTS)
    runs = np.pad(values, (0, -len(values) % step), "edge").reshape(-1, step)
    picks = np.array([runs.argmin(axis=1), runs.argmax(axis=1)]) + step * np.arange(len(runs))
    return np.unique(np.minimum(picks, len(values) - 1))


def _critical_values(df: Integers, level: float) -> Floats:
    distinct, places = np.unique(np.maximum(df, 1), return_inverse=True)
    return np.array([t_margin(level, int(one)) for one in distinct])[places]


def _frame_most(ax: Axes, coef: Floats, margin: Floats) -> None:
    """Keep the huge bands of the first few rows of an expanding window from setting the scale."""
    if np.isfinite(margin).any():
        is_usual = ~(margin > 5 * np.nanmedian(margin))
        ends = coef[is_usual] + np.outer([-1, 1], margin[is_usual])
        ax.set_ylim(style.padded(ends.ravel(), 0.06))


def _mark_zero(ax: Axes) -> None:
    low, high = ax.get_ylim()
    if low < 0 < high:
        ax.axhline(0, color=style.GREY, linewidth=style.line_width(0.9))


def _axis_name(fits: RollingFits) -> str:
    name = "row" if fits.time is None else lettering.shown(fits.time_name)
    if fits.window is None:
        return f"{name}, at the end of an expanding window"
    unit = " rows" if isinstance(fits.window, int) else ""
    return f"{name}, at the end of a window of {fits.window}{unit}"
