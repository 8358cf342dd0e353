"""The fit against the rows: the fitted curve, predicted against observed, and the residuals."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.io.columns import DATE, NUMBER
from slopewise.views import lettering, style
from slopewise.views.motion import Profile
from slopewise.views.sample import Sample
from slopewise.views.scene import Scene
from slopewise.views.variables import Variables

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 5_000
# The view follows a curve this many times the range of the target away from the rows.
_REACH = 1.0


def fit(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    truth: Any = None,
    max_rows: int = MAX_ROWS,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the data with the fitted curve or, for several columns, predicted against observed.

    Args:
        model: What to draw, as `slopewise.plot` lists. With None, the rows are drawn alone.
        X: An array, a sparse matrix, a dataframe or files.
        y: The target. A table can hold its own.
        truth: `(coef, intercept)` of the model that made the data.
        max_rows: The most rows to draw. Of more, a random sample is drawn.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    scene = _checked(Scene.of(model, X, y, data), max_rows)
    true_params = scene.true_params(truth)
    ax = style.prepare(ax)
    draw_fit(ax, scene, max_rows, true_params)
    return ax


def residuals(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    max_rows: int = MAX_ROWS,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the residuals against the predictions, with their running median and middle 80%.

    A median that bends shows a missing term, and a band that widens shows unequal errors.

    Args:
        model: What to draw, as `slopewise.plot` lists.
        X: An array, a sparse matrix, a dataframe or files.
        y: The target. A table can hold its own.
        max_rows: The most rows to draw. Of more, a random sample is drawn.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    scene = _checked(Scene.of(model, X, y, data), max_rows)
    ax = style.prepare(ax)
    draw_residuals(ax, scene, max_rows)
    return ax


def _checked(scene: Scene, max_rows: int) -> Scene:
    """Meet any bad input before a figure is opened."""
    _ = [reference.sample(max_rows) for reference in scene.references], scene.trails
    return scene


def draw_fit(
    ax: Axes,
    scene: Scene,
    max_rows: int,
    truth: Floats | None,
    named: bool = True,
    moves: bool = False,
) -> list[Profile]:
    """Draw curves if the runs depend on one column, and else clouds.

    A picture that `moves` has room for where they start.
    """
    by_reference = {one: Variables(one, max_rows) for one in scene.references}
    variables = [by_reference[one] for one in scene.references]
    column = _only_column(variables)
    if column is None:
        shapes = _draw_clouds(ax, scene, max_rows, truth)
    else:
        shapes = _draw_curves(ax, scene, variables, column, truth)
    if moves:
        starts = [shape.heights(np.array([0]))[0] for shape in shapes]
        ax.set_ylim(*style.padded(np.concatenate([ax.get_ylim(), *starts]), 0.03))
    for shape in [] if named else shapes:
        shape.line.set_label("")
    lettering.legend(ax, "upper left" if column is None else "best")
    return shapes


def _only_column(variables: list[Variables]) -> str | None:
    first, columns = variables[0], {name for one in variables for name in one.features}
    if len(columns) > 1 or any(one.sample is None for one in variables):
        return None
    return column if first.kind(column := columns.pop()) in (NUMBER, DATE) else None


def _draw_curves(
    ax: Axes, scene: Scene, variables: list[Variables], column: str, truth: Floats | None
) -> list[Profile]:
    first, sample = variables[0], variables[0].sample
    assert sample is not None
    x, observed = first.values(column), sample.target(scene.output)
    ax.plot(x, observed, label=_rows_drawn(scene, sample), **style.dots(len(x), style.GREY))
    is_straight = all(one.is_straight(column) for one in variables)
    main = first.sweep(column, np.array([x.min(), x.max()]) if is_straight else None)
    shapes, is_alone = [], len(scene.runs) == 1
    for index, run in enumerate([] if scene.is_bare else scene.runs):
        sweep = main if variables[index] is first else variables[index].sweep(column, main.x)
        heights = partial(_curve_heights, sweep.rows, scene.trails[index])
        name = "fitted" if is_alone and not run.diverged else run.label
        look, last = scene.series(index, 2.2 if is_alone else 1.6), heights(np.array([run.end]))[0]
        if run.diverged and len(run.history) == 1:  # All that is known of it is where it began.
            last = last * np.nan
        (line,) = ax.plot(main.x, last, label=name, **look)
        if run.diverged and is_alone:  # Its last line is far out of sight.
            early = heights(np.arange(min(len(run.history), 5)))
            faint: style.Look = look | {"linewidth": style.line_width(1), "alpha": 0.5}
            ax.plot(main.x, early.T, **faint)[0].set_label("first steps")
        shapes.append(Profile(index, line, heights))
    if truth is not None:
        ax.plot(main.x, main.rows @ truth, label="true", **style.guide(ax, 1.3))
    settled = [shape.line.get_ydata() for shape in shapes if scene.runs[shape.run].near_rows[-1]]
    drawn = np.concatenate([observed, *settled, [] if truth is None else main.rows @ truth])
    margin = 0.05 if len(settled) == len(shapes) else 0.25
    ax.set_ylim(*style.padded(drawn.clip(*style.padded(observed, _REACH)), margin))
    if first.kind(column) == DATE:
        lettering.date_ticks(ax)
    title = "Data" if scene.is_bare else "Fit"
    lettering.label(ax, lettering.shown(column), scene.target_label, title)
    return shapes


@np.errstate(all="ignore")  # A diverged run may overflow.
def _curve_heights(features: Floats, trail: Floats, rows: Integers) -> Floats:
    return trail[rows] @ features.T


def _cloud_heights(sample: Sample, trail: Floats, rows: Integers) -> Floats:
    return sample.predict(trail[rows])


def _draw_clouds(ax: Axes, scene: Scene, max_rows: int, truth: Floats | None) -> list[Profile]:
    sample, shapes = scene.main.sample(max_rows), []
    spans = [observed := sample.target(scene.output)]
    if truth is not None:
        look = style.dots(sample.rows, style.ink(ax))
        look.update(marker="+", markeredgewidth=style.line_width(0.6))
        ax.plot(observed, sample.predict(truth[None])[0], label="true model", **look)
    for index in scene.settled:
        sample = scene.references[index].sample(max_rows)
        heights = partial(_cloud_heights, sample, scene.trails[index])
        last = heights(np.array([scene.runs[index].end]))[0]
        (cloud,) = ax.plot(sample.target(scene.output), last, **_cloud(scene, sample, index))
        spans.append(last.clip(*style.padded(observed, 3 * _REACH)))
        shapes.append(Profile(index, cloud, heights))
    ends = style.padded(observed, 0.04)
    ax.plot(ends, ends, label="a perfect fit", **style.guide(ax))
    ax.set(xlim=ends, ylim=style.padded(np.concatenate(spans), 0.04))
    name = scene.target_label
    lettering.label(ax, f"observed {name}", f"predicted {name}", "Fit")
    return shapes


def draw_residuals(ax: Axes, scene: Scene, max_rows: int) -> None:
    """Draw a cloud for each run, and the trend of a lone one."""
    for index in scene.settled:
        sample = scene.references[index].sample(max_rows)
        predicted = sample.predict(scene.result(index)[None])[0]
        errors = sample.target(scene.output) - predicted
        ax.plot(predicted, errors, **_cloud(scene, sample, index))
        if len(scene.settled) == 1:
            draw_trend(ax, predicted, errors)
    ax.axhline(0, **style.guide(ax))
    name = scene.target_label
    lettering.label(ax, f"predicted {name}", "residual: observed less predicted", "Residuals")
    lettering.legend(ax, may_cover=False)


def draw_trend(ax: Axes, x: Floats, y: Floats) -> None:
    """Draw the running median and middle 80% of a cloud, if it has enough points."""
    if len(y) < 60 or not np.isfinite(y).all():
        return
    groups, color = np.array_split(np.argsort(x), min(len(y) // 30, 14)), style.color(1)
    middles = [np.median(x[group]) for group in groups]
    low, median, high = np.array([np.quantile(y[group], [0.1, 0.5, 0.9]) for group in groups]).T
    ax.plot(middles, median, color=color, linewidth=style.line_width(2), label="median")
    ax.fill_between(middles, low, high, color=color, alpha=0.16, lw=0, label="middle 80%")


def count_rows(drawn: int, total: int) -> str:
    whole = "" if drawn == total else f" of {total:,}"
    return f"{drawn:,}{whole} row{'' if total == 1 else 's'}"


def _rows_drawn(scene: Scene, sample: Sample) -> str:
    return count_rows(
        sample.rows, sample.rows if sample.is_whole else scene.main.dataset.source.rows
    )


def _cloud(scene: Scene, sample: Sample, index: int) -> style.Look:
    run, count, line = scene.runs[index], len(scene.runs), scene.series(index, 1)
    look = style.dots(sample.rows * count, line["color"])
    return look | {
        "marker": style.marker(index),
        "markersize": look["markersize"] * line["linewidth"] / style.line_width(1),
        "label": _rows_drawn(scene, sample) if count == 1 and not run.diverged else run.label,
    }
