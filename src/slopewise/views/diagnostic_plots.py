"""The four classic checks of a fit: residuals, normal quantiles, scale and leverage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.model.diagnostics import row_diagnostics
from slopewise.views import lettering, style
from slopewise.views.row_plots import MAX_ROWS, count_rows, draw_trend
from slopewise.views.sample import Sample
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# This many rows are examined, so that the few that stand out are among those drawn.
_EXAMINED_ROWS = 200_000
_COOKS_LINES = (0.5, 1.0)


class Checks(NamedTuple):
    """The figures of the rows that were examined.

    Attributes:
        standard: The studentised residuals or, for a model with none, the residuals over their RMS.
        drawn: The positions of the rows to draw.
        total: How many rows the data has.
        rank: The number of parameters, if Cook's distance is known.
    """

    fitted: Floats
    residual: Floats
    standard: Floats
    leverage: Floats
    drawn: Integers
    total: int
    rank: int | None


def diagnostics(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    max_rows: int = MAX_ROWS,
    ax: Any = None,
    **data: Any,
) -> Any:
    """Plot the residuals, their normal quantiles, their scale and the rows' leverage.

    A model with no standard errors has no leverage, so its last panel has the rows in order.

    Args:
        model: One fitted model.
        X: An array, a sparse matrix, a dataframe or files.
        y: The target. A table can hold its own.
        max_rows: The most rows to draw. Of more, those that stand out most and a random sample.
        ax: Four axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.

    Returns:
        An array of the four axes.
    """
    if ax is not None and np.size(ax) != 4:
        raise InputError("The diagnostics need four axes, such as those of subplots(2, 2).")
    scene = Scene.of(model, X, y, data)
    if len(scene.runs) > 1 or scene.runs[0].model is None:
        raise InputError("The diagnostics are of one fitted model. plot.residuals takes any runs.")
    checks = examine(scene, max_rows)
    axes = style.new_figure((9.6, 7.4)).subplots(2, 2) if ax is None else np.asarray(ax)
    draw_checks(list(map(style.prepare, axes.flat)), scene, checks)
    return axes


def examine(scene: Scene, max_rows: int) -> Checks:
    """Work out the figures of the first run's model, and choose the rows to draw."""
    model, reference = scene.runs[0].model, scene.main
    assert model is not None
    # With fixed effects, the errors and so the leverage belong to the within rows.
    whole = reference.fitted_rows if model.design.effects else reference.dataset
    count, sample = reference.sample(max_rows).rows, Sample.of(whole.source, _EXAMINED_ROWS)
    rows = whole.on(sample.source(whole.source))
    figures = row_diagnostics(model, rows, None, None, {})[scene.output]
    residual, standard, rank = figures["residual"], figures["studentized"], None
    if np.isnan(standard).all():
        standard = ratio(residual, np.sqrt(np.mean(residual**2)))
    elif model.inference:
        rank = model.inference.rank
    priority = np.random.default_rng(0).random(len(residual))
    for sizes in (np.abs(standard), figures["cooks"], figures["leverage"]):
        if not np.isnan(sizes).all():
            priority[np.argsort(-sizes)[: count // 50]] = -1
    drawn = np.sort(np.argsort(priority)[:count])
    total = sample.rows if sample.is_whole else whole.source.rows
    return Checks(figures["fitted"], residual, standard, figures["leverage"], drawn, total, rank)


def draw_checks(axes: Sequence[Axes], scene: Scene, checks: Checks) -> None:
    """Draw the four panels. Trends and quantiles are of all the rows that were examined."""
    fitted, residual, standard, leverage, drawn, total, rank = checks
    kind = "standardised residual" if rank is None else "studentised residual"
    predicted, dots = (
        f"predicted {scene.target_label}",
        style.dots(len(drawn), style.color(0)),
    )
    is_known = np.isfinite(standard)  # A row with a level of its own has no residual to scale.

    ax = axes[0]
    ax.plot(fitted[drawn], residual[drawn], label=count_rows(len(drawn), total), **dots)
    draw_trend(ax, fitted, residual)
    ax.axhline(0, **style.guide(ax))
    lettering.label(ax, predicted, "residual", "Residuals")

    ax, order = axes[1], np.argsort(np.argsort(np.where(is_known, standard, np.inf)))
    normal = np.where(is_known, ndtri((order + 0.5) / max(is_known.sum(), 1)), np.nan)
    ax.plot(normal[drawn], standard[drawn], **dots)
    ax.axline((0, 0), slope=1, label="normal errors", **style.guide(ax))
    lettering.label(ax, "normal quantile", kind, "Normal quantiles")

    ax, size = axes[2], np.sqrt(np.abs(standard))
    ax.plot(fitted[drawn], size[drawn], **dots)
    draw_trend(ax, fitted[is_known], size[is_known])
    lettering.label(ax, predicted, f"√|{kind}|", "Scale")

    ax, has_leverage = axes[3], not np.isnan(leverage).all()
    ax.plot(leverage[drawn] if has_leverage else drawn, standard[drawn], **dots)
    ax.axhline(0, **style.guide(ax))
    if rank is not None and (saturated := int(np.sum(~is_known & (leverage > 0.5)))):
        look: style.Look = dots | {
            "marker": "x",
            "markeredgewidth": style.line_width(1.5),
            "alpha": 1,
        }
        ax.plot(1, 0, label=f"{count_rows(saturated, saturated)} fitted exactly", **look)
    if rank is not None:
        _draw_cooks_lines(ax, rank, total - rank)
    within = " within the effects" * bool(scene.main.design.effects)
    names = (f"leverage{within}", kind, "Leverage") if has_leverage else ("row", kind, "In order")
    lettering.label(ax, *names)
    for ax in axes:
        lettering.legend(ax)


def _draw_cooks_lines(ax: Axes, rank: int, df: int) -> None:
    """Cook's distance is `t^2 h / (k (1 - h))`, for the internally studentised residual t."""
    (_, right), limits = ax.get_xlim(), ax.get_ylim()
    leverage = np.linspace(0, min(right, 1), 201)[1:-1]
    for index, distance in enumerate(_COOKS_LINES):
        squares = distance * rank * (1 - leverage) / leverage
        external = np.sqrt(squares * (df - 1) / np.where(squares < df, df - squares, np.nan))
        if (external < np.abs(limits).max()).any():
            x, y = np.r_[leverage, np.nan, leverage], np.r_[external, np.nan, -external]
            look: style.Look = style.guide(ax) | {
                "color": style.color(1),
                "linestyle": style.DASHES[2 - index],
            }
            ax.plot(x, y, label=f"Cook's distance {distance:g}", **look)
    ax.set(xlim=(0, right), ylim=limits)
