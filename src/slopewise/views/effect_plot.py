"""The prediction against one column, with its confidence band."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.inference.distributions import t_margin
from slopewise.inference.results import checked_level
from slopewise.io.columns import DATE
from slopewise.io.input_kinds import is_table
from slopewise.model.summary import NOT_IDENTIFIED
from slopewise.views import lettering, style
from slopewise.views.row_plots import MAX_ROWS
from slopewise.views.runs import as_subject
from slopewise.views.scene import Scene, position
from slopewise.views.variables import Sweep, Variables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RUG_ROWS = 300


class EffectCurve(NamedTuple):
    """One run's predictions along a sweep, NaN where they are not identified, and their margins."""

    run: int
    sweep: Sweep
    prediction: Floats
    margin: Floats | None


def effect(
    model: Any,
    data: Any,
    column: str | int,
    *,
    y: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **shared: Any,
) -> Axes:
    """Plot the prediction against one column, with the confidence band of its mean.

    The other columns are held at their average, a category at its levels' shares. One that
    interacts with this column is held at its median or its commonest level, and the title says so.

    Args:
        model: What to draw, as `slopewise.plot` lists.
        data: The table or the array that was fitted.
        column: The column's name or position. A category gets a mark for each of up to 30 levels.
        y: The target, if it is not in `data` and there is no model to go by.
        level: The confidence level of the band, which needs a model with standard errors.
        ax: The axes to draw on. By default those of a new figure.
        **shared: `target`, `output` and the other arguments that all plots share.
    """
    level = checked_level(level)
    if y is None and not is_table(data) and (fitted := as_subject(model).model) is not None:
        y = np.zeros((np.shape(data)[0], len(fitted.params)))  # Only the columns matter here.
    scene = Scene.of(model, data, y, shared)
    variables = [Variables(reference, MAX_ROWS) for reference in scene.references]
    names = list(variables[0].features)
    name = names[position(column, names, "column")]
    if any(name not in one.features for one in variables):
        raise InputError(f"Some of these models do not use the column {name!r}.")
    effects = [effect_of(scene, index, variables[index], name, level) for index in scene.settled]
    levels = effects[0].sweep.levels
    ax = style.prepare(ax, (6.4, max(0.25 * len(levels) + 1.4, 3) if levels else 4.4))
    draw_effect(ax, scene, variables[0], name, effects, level)
    return ax


def effect_of(
    scene: Scene, index: int, variables: Variables, column: str, level: float = 0.95
) -> EffectCurve:
    """Predict along a column. The variance of the prediction for a row r is `r V r'`."""
    sweep, own, reference = (
        variables.sweep(column),
        scene.runs[index].model,
        scene.references[index],
    )
    judge, changes = own or reference.model, sweep.rows - np.append(reference.means, 1)
    is_settled = judge is None or judge.identified[changes[:, :-1].any(axis=0)].all()
    is_known, margin = np.full(len(changes), is_settled), None
    if own and own.inference and own.inference.covariance.whitening is not None:
        covariance = own.inference.covariance
        has_error = covariance.identifies(changes)
        variance = np.maximum(covariance.of(sweep.rows)[scene.output].diagonal(), 0)
        margin = np.where(has_error, t_margin(level, own.inference.df) * np.sqrt(variance), np.nan)
        is_known |= has_error
    return EffectCurve(
        index, sweep, np.where(is_known, sweep.rows @ scene.result(index), np.nan), margin
    )


def draw_effect(
    ax: Axes,
    scene: Scene,
    variables: Variables,
    column: str,
    effects: list[EffectCurve],
    level: float,
) -> None:
    """Draw a curve for a number, and a row of marks for each level of a category."""
    sweep, band = effects[0].sweep, f"{100 * level:g}% confidence"
    for place, (index, (x, levels, *_), prediction, margin) in enumerate(effects):
        look = scene.series(index, 2.2)
        name = "prediction" if len(scene.runs) == 1 else scene.runs[index].label
        ends = () if margin is None else (prediction - margin, prediction + margin)
        shade: style.Look = {"color": look["color"], "label": "" if place else band}
        if levels is None:
            ax.plot(x, prediction, label=name, **look)
            if ends:
                ax.fill_between(x, *ends, alpha=0.2, linewidth=0, **shade)
            continue
        y = x + (place - (len(effects) - 1) / 2) * min(0.7 / len(effects), 0.3)
        dot: style.Look = {"color": look["color"], "markersize": style.marker_size(5.5)}
        ax.plot(prediction, y, style.marker(index), label=name, **dot)
        if ends:
            ax.hlines(y, *ends, linewidth=style.line_width(1.6), alpha=0.8, **shade)

    unknown = np.isnan([one.prediction for one in effects]).all(axis=0)
    name, predicted = lettering.shown(column), f"predicted {lettering.shown(scene.target_name)}"
    held = ", ".join(
        f"{lettering.shown(x)} = {lettering.shown(at)}" for x, at in sweep.held.items()
    )
    title = f"{name}, at {held}" if held else name
    if sweep.levels is not None:
        for place in sweep.x[unknown]:
            lettering.note(ax, NOT_IDENTIFIED, (0.5, place), ax.get_yaxis_transform())
        lettering.name_rows(ax, sweep.levels)
        lettering.label(ax, predicted, "", title)
    else:
        if unknown.all():
            lettering.note(ax, NOT_IDENTIFIED, (0.5, 0.5), ax.transAxes)
        _draw_rug(ax, variables.values(column))
        if variables.kind(column) == DATE:
            lettering.date_ticks(ax)
        lettering.label(ax, name, predicted, title)
    if unknown.all():
        (ax.yaxis if sweep.levels is None else ax.xaxis).set_ticks([])
    else:
        lettering.legend(ax, may_cover=sweep.levels is None)


def _draw_rug(ax: Axes, values: Floats) -> None:
    """Show along the axis where the rows are, since the curve means little away from them."""
    spots = np.unique(np.quantile(values, np.linspace(0, 1, _RUG_ROWS), method="nearest"))
    look: style.Look = {"color": style.GREY, "alpha": 0.5, "mew": style.line_width(0.8)}
    along = ax.get_xaxis_transform()
    ax.plot(spots, 0 * spots, "|", markersize=style.marker_size(12), transform=along, **look)
