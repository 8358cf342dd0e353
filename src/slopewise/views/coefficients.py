"""The coefficients, beside the exact ones and any others."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.views import style
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_FEATURES = 20


def coefficients(
    model: Any,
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
    """Plot the coefficients beside the exact ones.

    Args:
        model: A model, a comparison, a `History` or the result of `descend`.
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
    scene = Scene(model, X, y, data)
    extra = {
        style.entry(name): scene.coefficients(coef, f"others[{name!r:.60}]")
        for name, coef in (others or {}).items()
    }
    true_params, _ = scene.true_params(truth), scene.trails
    if standardize and not scene.has_objective:
        raise InputError("standardize needs the features' spreads. Pass the data.")
    ax = style.prepare(ax, figure_size(scene, max_features, len(extra)))
    draw_coefficients(ax, scene, extra, true_params, standardize, max_features)
    return ax


def figure_size(
    scene: Scene, most: int = MAX_FEATURES, more_series: int = 0
) -> tuple[float, float]:
    """Leave each feature room for all its marks."""
    row = min(0.2 + 0.05 * (len(scene.runs) + more_series), 0.5)
    return 6.4, float(np.clip(1.4 + row * min(len(scene.feature_names), most), 2.6, 40))


def draw_coefficients(
    ax: Axes,
    scene: Scene,
    extra: Mapping[str, Floats],
    truth: Floats | None,
    standardize: bool,
    most: int = MAX_FEATURES,
) -> None:
    """Draw a row of marks for each feature."""
    pairs = list(enumerate(zip(scene.runs, scene.trails, strict=True)))
    pairs = [pair for pair in pairs if not pair[1][0].diverged] or pairs
    dots = [(index, run.label, trail[-1, :-1]) for index, (run, trail) in pairs]
    dots += [(index, *item) for index, item in enumerate(extra.items(), len(scene.runs))]
    exact = None if scene.optimum is None else scene.optimum[scene.output, :-1]
    width = len(scene.feature_names)
    spread = np.sqrt(scene.problem.variance) if scene.has_objective else np.ones(width)
    effect = np.abs(dots[0][2] if exact is None else exact) * spread
    kept = np.argsort(-effect, kind="stable")[:most] if width > most else np.arange(width)
    unit, places = spread[kept] if standardize else 1.0, np.arange(len(kept))

    ax.axvline(0, color=style.GREY, linewidth=0.9)
    offsets = (np.arange(len(dots)) - (len(dots) - 1) / 2) * min(0.7 / len(dots), 0.3)
    for offset, (index, name, coef) in zip(offsets, dots, strict=True):
        color, marker = style.series(index)["color"], style.MARKERS[index % len(style.MARKERS)]
        values = coef[kept] * unit
        ax.hlines(places + offset, 0, values, color=color, linewidth=2, alpha=0.35)
        ax.plot(values, places + offset, marker, color=color, markersize=5.5, label=name)
    if exact is not None:
        _draw_bars(ax, exact[kept] * unit, "exact", color=style.INK, linewidth=1.4)
    if truth is not None:
        _draw_bars(ax, truth[kept] * unit, "true", color=style.GREY, linewidth=1.6, linestyle=":")

    style.name_rows(ax, [scene.feature_names[column] for column in kept])
    ax.grid(False, axis="y")
    ax.locator_params(axis="x", nbins=5)
    ax.xaxis.set_major_formatter("{x:,.6g}")  # A shared exponent would run into the label.
    target = style.shown(scene.target_name)
    meaning = f"change in {target} per {'standard deviation' if standardize else 'unit'}"
    title = f"The {most} strongest of {width:,} features" if width > most else "Coefficients"
    style.label(ax, meaning, "", title)
    style.legend(ax, "upper left", bbox_to_anchor=(1, 1))


def _draw_bars(ax: Axes, values: Floats, name: str, **look: Any) -> None:
    """Draw an upright bar across each feature's row, all as one broken line."""
    heights = np.arange(len(values))[:, None] + [-0.4, 0.4, np.nan]
    ax.plot(np.repeat(values, 3), heights.ravel(), label=name, **look)
