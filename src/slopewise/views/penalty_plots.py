"""The coefficients and the held-out loss, over the strength of the penalty."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.model.penalty_paths import RegularisationPath, ValidationCurve
from slopewise.views import lettering, style
from slopewise.views.runs import as_subject
from slopewise.views.scene import position

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LINES = 200


def regularisation_path(
    path: RegularisationPath,
    *,
    standardize: bool | None = None,
    max_features: int = 10,
    output: str | int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot each coefficient against the strength of the penalty.

    Args:
        path: The result of `slopewise.path`.
        standardize: Show each coefficient times its feature's standard deviation. By default, if
            that is what was penalised.
        max_features: How many features to name, of those with the largest effect. The next
            largest are drawn in grey, up to 200 lines.
        output: The name or position of the target to draw, if there are several.
        ax: The axes to draw on. By default those of a new figure.
    """
    if not isinstance(path, RegularisationPath):
        raise InputError(f"This plots the result of slopewise.path, not {type(path).__name__}.")
    if not isinstance(max_features, Integral) or max_features < 1:
        raise InputError(f"max_features must be a whole number from 1, not {max_features!r:.60}.")
    target, order = position(output, path.target_names, "output"), np.argsort(path.alphas)
    standardize = path.standardize_penalty if standardize is None else standardize
    coef, alphas = path.params[:, target, :-1], path.alphas[order]
    effects = np.maximum(coef.max(axis=0), -coef.min(axis=0)) * path.spread
    drawn = np.argsort(-effects, kind="stable")[: max(_MAX_LINES, max_features)]
    lines = coef[:, drawn][order] * (path.spread[drawn] if standardize else 1)

    ax = style.prepare(ax, (7, 5.2))
    ax.axhline(0, color=style.GREY, linewidth=style.line_width(0.9))
    marker = "o" if len(alphas) < 10 else ""
    for index, column in enumerate(drawn[:max_features]):
        name = lettering.entry(path.feature_names[column])
        look = style.series(index) | {"color": style.color(index, min(max_features, len(drawn)))}
        ax.plot(alphas, lines[:, index], label=name, marker=marker, zorder=3, **look)
    if rest := ax.plot(
        alphas, lines[:, max_features:], color=style.GREY, alpha=0.4, lw=style.line_width(0.7)
    ):
        others = len(effects) - max_features
        rest[0].set_label(f"{len(rest)} {f'of the {others:,} ' * (others > len(rest))}more")
    if path.validation_curve is not None:
        _mark_choice(ax, path.validation_curve)
    _scale_alphas(ax, alphas)
    unit = "standard deviation" if standardize else "unit"
    meaning = f"change in {lettering.shown(path.target_names[target])} per {unit}"
    lettering.label(ax, "alpha", meaning, "Regularisation path")
    lettering.legend(ax)
    return ax


def validation_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out loss against the strength of the penalty, and mark the one chosen.

    Args:
        model: A model, an estimator or a path that was made with `alpha="cv"`, or its curve.
        ax: The axes to draw on. By default those of a new figure.
    """
    is_direct = isinstance(model, RegularisationPath | ValidationCurve)
    holder: Any = model if is_direct else as_subject(model).model
    curve = getattr(holder, "validation_curve", holder)
    if curve is None:
        raise InputError("There is no validation curve to plot. Fit with alpha='cv' to get one.")
    ax = style.prepare(ax)
    draw_validation_curve(ax, curve)
    return ax


def draw_validation_curve(ax: Axes, curve: ValidationCurve) -> None:
    """Draw the mean over the folds, within a band of one standard error."""
    alphas, loss, stderr = curve.alphas, curve.loss, curve.stderr
    if curve.folds > 1:
        band = ax.fill_between(alphas, loss - stderr, loss + stderr, label="± 1 standard error")
        band.set(color=style.color(0), alpha=0.18, linewidth=0)
    name, marker = f"mean over the folds ({curve.folds:,})", "o" if len(alphas) <= 40 else ""
    ax.plot(alphas, loss, marker=marker, ms=style.marker_size(3.5), label=name, **style.series(0))
    _mark_choice(ax, curve)
    _scale_alphas(ax, alphas)
    if loss.max() > 30 * loss.min() > 0:
        ax.set_yscale("log", nonpositive="clip")
        ax.set_ylim(loss.min() / 2, loss.max() * 2)
    lettering.label(ax, "alpha", f"held-out {curve.measure}", "Validation curve")
    lettering.legend(ax)


def _mark_choice(ax: Axes, curve: ValidationCurve) -> None:
    if curve.target_alphas is not None:
        chosen, span = np.unique(curve.target_alphas), ax.get_xaxis_transform()
        ax.vlines(chosen, 0, 0.06, color=style.ink(ax), transform=span, label="each target's alpha")
        return
    name = f"chosen alpha, {curve.alpha:.3g}"
    ax.axvline(curve.alpha, label=name, **style.guide(ax))


def _scale_alphas(ax: Axes, alphas: Floats) -> None:
    """Use a log scale, which turns linear below the weakest penalty if zero is on the path."""
    if alphas.all():
        ax.set_xscale("log")
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
