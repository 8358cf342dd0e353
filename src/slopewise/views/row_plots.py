"""The fit against the rows: the fitted line, predicted against observed, and the residuals."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.views import style
from slopewise.views.motion import Profile
from slopewise.views.sample import Sample
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 5_000
_CURVE_POINTS = 200


def fit(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    truth: Any = None,
    max_rows: int = MAX_ROWS,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the data with the fitted line or, for several features, predicted against observed.

    Args:
        model: A model, a comparison, a `History` or the result of `descend`.
        X: An array, a sparse matrix, a dataframe or files.
        y: The target. A table can hold its own.
        truth: `(coef, intercept)` of the model that made the data.
        max_rows: The most rows to draw. Of more, a random sample is drawn.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    scene = Scene(model, X, y, data)
    sample, true_params = _checked_sample(scene, max_rows), scene.true_params(truth)
    ax = style.prepare(ax)
    draw_fit(ax, scene, sample, true_params)
    return ax


def residuals(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    max_rows: int = MAX_ROWS,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the residuals against the predictions, with their running median and middle 80%.

    A median that bends shows a missing term, and a band that widens shows unequal errors.

    Args:
        model: A model, a comparison, a `History` or the result of `descend`.
        X: An array, a sparse matrix, a dataframe or files.
        y: The target. A table can hold its own.
        max_rows: The most rows to draw. Of more, a random sample is drawn.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    scene = Scene(model, X, y, data)
    sample = _checked_sample(scene, max_rows)
    ax = style.prepare(ax)
    draw_residuals(ax, scene, sample)
    return ax


def _checked_sample(scene: Scene, max_rows: int) -> Sample:
    """Meet any bad input before a figure is opened."""
    sample, _ = scene.sample(max_rows), scene.trails
    return sample


def draw_fit(
    ax: Axes, scene: Scene, sample: Sample, truth: Floats | None, named: bool = True
) -> list[Profile]:
    """Draw a line if the model depends on one column alone, and else a cloud."""
    column = _only_input(scene, sample)
    if column is None:
        shapes, is_rising = _draw_clouds(ax, scene, sample, truth), True
    else:
        shapes = _draw_lines(ax, scene, sample, truth, column)
        is_rising = scene.trails[_runs_in_view(scene)[0]][-1, column] >= 0
    for shape in [] if named else shapes:
        shape.line.set_label("")
    style.legend(ax, "upper left" if is_rising else "upper right")
    return shapes


def _draw_lines(
    ax: Axes, scene: Scene, sample: Sample, truth: Floats | None, column: int
) -> list[Profile]:
    x = sample.predict(np.eye(1, len(scene.feature_names) + 1, column))[0]
    observed = sample.target(scene.output)
    ax.plot(x, observed, label=_rows_drawn(scene, sample), **_dots(len(x), style.GREY))
    along = np.argsort(x)[np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).astype(int))]
    along = along[[0, -1]] if len(scene.feature_names) == 1 else along
    shapes = []
    for index, (run, trail) in enumerate(zip(scene.runs, scene.trails, strict=True)):
        heights = partial(_heights, sample, trail, along)
        name = "fitted" if len(scene.runs) == 1 and not run.diverged else run.label
        look = style.series(index)
        (line,) = ax.plot(x[along], heights(np.array([-1]))[0], label=name, linewidth=2.2, **look)
        if run.diverged and len(scene.runs) == 1:  # Its last line is far out of sight.
            first = heights(np.arange(min(len(trail), 5)))
            ax.plot(x[along], first.T, linewidth=1, alpha=0.5, **look)[0].set_label("first steps")
        shapes.append(Profile(index, line, heights))
    if truth is not None:
        true_line = sample.predict(truth[None])[0, along]
        ax.plot(x[along], true_line, label="true", color=style.INK, lw=1.3, dashes=(4, 3))
    if not all(run.near_rows[-1] for run in scene.runs):
        ax.set_ylim(*style.padded(observed, 0.25))
    names = style.shown(scene.feature_names[column]), style.shown(scene.target_name)
    style.label(ax, *names, "Fit")
    return shapes


def _heights(sample: Sample, trail: Floats, points: Integers | slice, rows: Integers) -> Floats:
    return sample.predict(trail[rows])[:, points]


def _only_input(scene: Scene, sample: Sample) -> int | None:
    """Find the one feature that determines the others, such as x among 1, x and x^2."""
    names = scene.feature_names
    if not sample.rows or len(names) > 16:
        return None
    survey = getattr(scene.dataset.design, "survey", None)
    if survey is not None and len(inputs := survey.recipe.inputs) == 1 and inputs[0] in names:
        return names.index(inputs[0])
    varying = np.flatnonzero(np.ptp(sample.predict(np.eye(len(names), len(names) + 1)), axis=1))
    return int(varying[0]) if len(varying) == 1 else 0 if len(names) == 1 else None


def _draw_clouds(ax: Axes, scene: Scene, sample: Sample, truth: Floats | None) -> list[Profile]:
    observed, shapes = sample.target(scene.output), []
    spans, runs = [observed], _runs_in_view(scene)
    if truth is not None:
        look = _dots(sample.rows, style.INK)
        look.update(marker="+", markeredgewidth=0.6)
        ax.plot(observed, sample.predict(truth[None])[0], label="true model", **look)
    for index in runs:
        heights = partial(_heights, sample, scene.trails[index], slice(None))
        spans.append(heights(np.array([-1]))[0])
        (cloud,) = ax.plot(observed, spans[-1], **_cloud(scene, sample, index))
        shapes.append(Profile(index, cloud, heights))
    ends = style.padded(observed, 0.04)
    ax.plot(ends, ends, color=style.INK, linewidth=1, dashes=(4, 3), label="a perfect fit")
    ax.set(xlim=ends, ylim=style.padded(np.concatenate(spans), 0.04))
    name = style.shown(scene.target_name)
    style.label(ax, f"observed {name}", f"predicted {name}", "Fit")
    return shapes


def draw_residuals(ax: Axes, scene: Scene, sample: Sample) -> None:
    """Draw a cloud for each run, and the trend of a lone one."""
    runs = _runs_in_view(scene)
    for index in runs:
        predicted = sample.predict(scene.trails[index][-1:])[0]
        errors = sample.target(scene.output) - predicted
        ax.plot(predicted, errors, **_cloud(scene, sample, index))
        if len(runs) == 1 and sample.rows >= 60 and np.isfinite(errors).all():
            _draw_trend(ax, predicted, errors)
    ax.axhline(0, color=style.INK, linewidth=1, dashes=(4, 3))
    name = style.shown(scene.target_name)
    style.label(ax, f"predicted {name}", "residual: observed less predicted", "Residuals")
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.1 * (high - low))  # Room for the legend.
    style.legend(ax, "upper left", ncols=3, columnspacing=1)


def _draw_trend(ax: Axes, predicted: Floats, errors: Floats) -> None:
    groups = np.array_split(np.argsort(predicted), min(len(errors) // 30, 14))
    middles = [np.median(predicted[group]) for group in groups]
    low, median, high = np.array([np.quantile(errors[g], [0.1, 0.5, 0.9]) for g in groups]).T
    ax.plot(middles, median, color=style.VERMILION, linewidth=2, label="median")
    ax.fill_between(middles, low, high, color=style.VERMILION, alpha=0.14, lw=0, label="middle 80%")


def _runs_in_view(scene: Scene) -> list[int]:
    """Leave out the runs that blew up, unless all did."""
    near = [index for index, run in enumerate(scene.runs) if not run.diverged]
    return near or list(range(len(scene.runs)))


def _rows_drawn(scene: Scene, sample: Sample) -> str:
    total = "" if sample.is_whole else f" of {scene.dataset.source.rows:,}"
    return f"{sample.rows:,}{total} row{'' if sample.rows == 1 and not total else 's'}"


def _cloud(scene: Scene, sample: Sample, index: int) -> style.Look:
    run, is_alone = scene.runs[index], len(scene.runs) == 1
    return _dots(sample.rows * len(scene.runs), style.series(index)["color"]) | {
        "marker": style.MARKERS[index % len(style.MARKERS)],
        "label": _rows_drawn(scene, sample) if is_alone and not run.diverged else run.label,
    }


def _dots(count: int, color: str) -> style.Look:
    """The more points there are, the smaller and fainter each is."""
    size, alpha = (np.interp(count, [50, 500, 5000], ends) for ends in ([6, 4, 3], [0.8, 0.5, 0.3]))
    look = {"marker": "o", "markersize": size, "markeredgewidth": 0, "alpha": alpha}
    return look | {"color": color, "linestyle": "none"}
