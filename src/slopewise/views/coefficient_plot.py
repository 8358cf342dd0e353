"""The coefficients with their intervals, beside the exact ones and any others."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.design.table_design import TableDesign
from slopewise.inference.distributions import t_margin
from slopewise.model.model import Model
from slopewise.model.summary import NOT_IDENTIFIED
from slopewise.views import lettering, style
from slopewise.views.reference import Reference
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_FEATURES = 20


class Series(NamedTuple):
    """One set of coefficients, by the features of the plot. NaN is a figure that it lacks."""

    name: str
    place: int
    coef: Floats
    interval: Floats | None = None


def coefficients(
    model: Any = None,
    X: Any = None,
    y: Any = None,
    *,
    others: Mapping[str, Any] | None = None,
    truth: Any = None,
    standardize: bool = False,
    max_features: int = MAX_FEATURES,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the coefficients with their 95% intervals, and a ring at each exact one.

    A coefficient that the data cannot settle gets the words "not identified" in place of a mark.

    Args:
        model: What to draw, as `slopewise.plot` lists.
        X: The data. It is needed only to find an exact solution that `model` cannot tell.
        y: The target.
        others: More coefficients to show, by name. Each is an array, a model or an estimator.
        truth: `(coef, intercept)` of the model that made the data.
        standardize: Show each coefficient times its feature's standard deviation.
        max_features: The most features to show. Of more, those of the largest effect are kept.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    if not isinstance(max_features, Integral) or max_features < 1:
        raise InputError(f"max_features must be a whole number from 1, not {max_features!r:.60}.")
    if not isinstance(others, Mapping | None):
        raise InputError("others must map each name to its coefficients, as in {'mine': coef}.")
    scene = Scene.of(model, X, y, data)
    extra = {
        lettering.entry(name): scene.coefficients(coef, f"others[{name!r:.60}]")
        for name, coef in (others or {}).items()
    }
    true_params, _ = scene.true_params(truth), scene.trails
    if standardize and not all(reference.has_objective for reference in scene.references):
        raise InputError("standardize needs the features' spreads. Pass the data.")
    ax = style.prepare(ax, figure_size(scene, max_features, len(extra)))
    draw_coefficients(ax, scene, extra, true_params, standardize, max_features)
    return ax


def figure_size(
    scene: Scene, most: int = MAX_FEATURES, more_series: int = 0
) -> tuple[float, float]:
    """Leave each feature room for all its marks."""
    row = min(0.16 + 0.09 * (len(scene.runs) + more_series), 0.6) * style.text_scale() ** 0.4
    return 6.4, float(np.clip(1.6 + row * min(len(_names(scene)), most), 2.8, 40))


def _names(scene: Scene) -> dict[str, int]:
    """Number the features of all the runs. Those of the first keep their places."""
    names = dict.fromkeys(x for one in dict.fromkeys(scene.references) for x in one.feature_names)
    return {name: place for place, name in enumerate(names)}


def draw_coefficients(
    ax: Axes,
    scene: Scene,
    extra: Mapping[str, Floats],
    truth: Floats | None,
    standardize: bool,
    most: int = MAX_FEATURES,
) -> None:
    """Draw a row of marks for each feature."""
    names = _names(scene)
    series, exact = zip(*(_of_run(scene, k, names) for k in scene.settled), strict=True)
    own = partial(_spread_over, names, scene.main.feature_names)
    given = enumerate(extra.items(), len(scene.runs))
    series += tuple(Series(name, place, own(coef)) for place, (name, coef) in given)
    spread = np.ones(len(names))
    for one in dict.fromkeys(x for x in reversed(scene.references) if x.has_objective):
        spread[[names[name] for name in one.feature_names]] = np.sqrt(one.problem.variance)
    kept = np.arange(len(names))
    if len(names) > most:
        leader = series[0].coef if np.isnan(exact[0]).all() else exact[0]
        sizes = strengths(scene.main, leader[: len(scene.main.feature_names)])
        kept = np.argsort(-sizes, kind="stable")[:most]
    unit, places = spread[kept] if standardize else 1.0, np.arange(len(kept))

    ax.axvline(0, color=style.GREY, linewidth=style.line_width(0.9))
    count = len(scene.runs) + len(extra)
    offsets = (np.arange(len(series)) - (len(series) - 1) / 2) * min(0.75 / len(series), 0.3)
    for offset, (name, place, coef, interval) in zip(offsets, series, strict=True):
        color, y = style.color(place, count), places + offset
        if interval is not None:
            line: style.Look = {"color": color, "linewidth": style.line_width(1.6), "alpha": 0.8}
            ax.hlines(y, *interval[:, kept] * unit, label=_once(ax, "95% interval"), **line)
        dot: style.Look = {"color": color, "markersize": style.marker_size(5.5), "mew": 0}
        ax.plot(coef[kept] * unit, y, style.marker(place), label=name, zorder=3, **dot)
    ring: style.Look = {
        "mfc": "none",
        "mec": style.ink(ax),
        "mew": style.line_width(1),
        "zorder": 4,
    }
    is_shared = all(np.allclose(best, exact[0], 1e-4, 0, equal_nan=True) for best in exact)
    for offset, best in [(0, exact[0])] if is_shared else zip(offsets, exact, strict=False):
        if not np.isnan(best).all():
            size, name = style.marker_size(9.5), _once(ax, "exact")
            ax.plot(best[kept] * unit, places + offset, "o", label=name, markersize=size, **ring)
    if truth is not None:
        true_coef = own(truth[:-1])[kept] * unit
        ax.plot(true_coef, places, "x", label="true", markersize=style.marker_size(8), **ring)
    for place in places[np.isnan([one.coef[kept] for one in series]).all(axis=0)]:
        lettering.note(ax, NOT_IDENTIFIED, (0.5, place), ax.get_yaxis_transform())

    listed = list(names)
    lettering.name_rows(ax, [listed[column] for column in kept])
    ax.xaxis.set_major_formatter("{x:,.6g}")  # A shared exponent would run into the label.
    target = lettering.shown(scene.target_name)
    meaning = f"change in {target} per {'standard deviation' if standardize else 'unit'}"
    title = f"The {most} strongest of {len(names):,}" if len(names) > most else "Coefficients"
    lettering.label(ax, meaning, "", title)
    lettering.legend(ax, may_cover=False)


def _once(ax: Axes, label: str) -> str:
    return "" if label in ax.get_legend_handles_labels()[1] else label


def _spread_over(names: Mapping[str, int], own: list[str], values: Floats) -> Floats:
    """Put values that belong to `own` features in their places among all the `names`."""
    spread = np.full((*values.shape[:-1], len(names)), np.nan)
    spread[..., [names[name] for name in own]] = values
    return spread


def _of_run(scene: Scene, index: int, names: Mapping[str, int]) -> tuple[Series, Floats]:
    """Return a run's coefficients and the exact ones, less any that are not identified."""
    run, reference = scene.runs[index], scene.references[index]
    judge = reference.solution if reference.model is None else reference.model
    mask = 1.0 if judge is None else np.where(judge.identified, 1.0, np.nan)
    own = partial(_spread_over, names, reference.feature_names)
    coef, best = own(scene.result(index)[:-1] * mask), reference.optimum
    interval = None if run.model is None else _interval(run.model, scene.output)
    exact = coef * np.nan if best is None or scene.is_bare else own(best[scene.output, :-1] * mask)
    return Series(run.label, index, coef, None if interval is None else own(interval)), exact


def _interval(model: Model, output: int) -> Floats | None:
    if model.inference is None:
        return None
    coef, stderr = model.params[output, :-1], model.inference.stderr[output, :-1]
    return coef + t_margin(0.95, model.inference.df) * stderr * np.array([[-1], [1]])


def strengths(reference: Reference, coef: Floats) -> Floats:
    """Return how much each feature moves the prediction, or -1 for a NaN.

    A level is measured from its category's average. From a rare baseline, all would look large.
    """
    coef = coef.copy()
    if reference.has_objective:
        design, problem = reference.design, reference.problem
        for levels in design.layout.indicators if isinstance(design, TableDesign) else ():
            coef[levels] -= np.nansum(coef[levels] * problem.mean[levels])
        coef *= np.sqrt(problem.variance)
    return np.nan_to_num(np.abs(coef), nan=-1)
