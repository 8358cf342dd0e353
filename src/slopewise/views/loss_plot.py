"""How the loss, or the distance to the optimum, falls."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import EPSILON, Floats, Integers
from slopewise.views import lettering, style
from slopewise.views.motion import Trail
from slopewise.views.reference import Reference
from slopewise.views.running_loss import running_loss
from slopewise.views.runs import Run
from slopewise.views.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLOCKS = {"step": "step", "epoch": "epoch", "passes": "passes over the rows", "seconds": "seconds"}
_MEASURES = {
    "loss": "",
    "excess": "loss above the optimum",
    "distance": "distance of the parameters from the optimum",
    "gap": "gap: relative bound on the excess loss",
    "gradient": "length of the gradient",
}
# Matplotlib's log axis overflows near the largest float.
_LARGEST = 1e200


def loss(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    measure: str | None = None,
    by: str | None = None,
    log: bool | None = None,
    ax: Axes | None = None,
    **data: Any,
) -> Axes:
    """Plot the loss as the descent goes on, with the validation loss if there is one.

    Args:
        model: What to draw, as `slopewise.plot` lists, or an `Online`.
        X: The data. It is needed only to find an optimum that `model` cannot tell.
        y: The target.
        measure: "loss"; "excess", the loss less the optimum's; "distance" of the parameters from
            the optimum; the certified "gap"; or the length of the "gradient". By default the loss,
            if it is known.
        by: "step", "epoch", "passes" or "seconds". By default steps, or epochs for runs that
            differ in batch size or were recorded by the epoch.
        log: Use a log scale. By default, a loss has one if it spans a factor of 20, and the other
            measures always do.
        ax: The axes to draw on. By default those of a new figure.
        **data: `target`, `sample_weight` and the other arguments that all plots share.
    """
    named = model.values() if isinstance(model, Mapping) else [model]
    if named and all(hasattr(type(one), "running_loss") for one in named):
        if data or any(argument is not None for argument in (X, y, measure, by)):
            raise InputError("The running loss of an Online takes no data, measure or clock.")
        return running_loss(model, log=log, ax=ax)
    scene = Scene.of(model, X, y, data)
    if scene.is_bare:
        raise InputError("There is no descent to draw. Pass a model or its iterates first.")
    by, measure = choose_clock(scene, by), measure or default_measure(scene)
    curves = measure_runs(scene, measure)
    ax = style.prepare(ax)
    draw_loss(ax, scene, curves, measure, by, log)
    return ax


def choose_clock(scene: Scene, by: str | None) -> str:
    """Check `by`, or choose it: steps, unless they differ in size or were not recorded."""
    if by is not None:
        return _chosen("by", {"steps": "step", "epochs": "epoch"}.get(by, by), CLOCKS)
    moved = [run.history for run in scene.runs if run.history.epoch[-1] > 0]
    sizes = {round(history.step[-1] / history.epoch[-1]) for history in moved}
    is_by_epoch = sizes - {1} and all(h.step[1] > 1 and not (h.epoch % 1).any() for h in moved)
    return "epoch" if len(sizes) > 1 or is_by_epoch else "step"


def default_measure(scene: Scene) -> str:
    """`descend` records a loss only if it was given one."""
    return "gradient" if np.isnan(scene.runs[0].history.loss[0]) else "loss"


def _chosen(argument: str, given: str, choices: dict[str, str]) -> str:
    if given not in list(choices):
        hint, listed = did_you_mean(given, choices), ", ".join(map(repr, choices))
        raise InputError(f"{argument} must be one of {listed}, not {given!r:.60}.{hint}")
    return given


def measure_runs(scene: Scene, measure: str) -> list[Floats]:
    """Return the measure at each row of each run's history."""
    recorded = {"loss": "loss", "gap": "gap", "gradient": "gradient_norm"}
    if _chosen("measure", measure, _MEASURES) in recorded:
        curves = [getattr(run.history, recorded[measure]) for run in scene.runs]
    elif any(reference.optimum is None for reference in scene.references):
        raise InputError(
            f"measure={measure!r} needs the optimum. Pass the data, or use measure='gap'."
        )
    else:
        find = partial(_distance if measure == "distance" else _excess, scene.loss_output)
        with np.errstate(all="ignore"):
            curves = list(map(find, scene.runs, scene.references))
    if np.isnan(np.concatenate(curves)).all():
        is_bare = np.isnan(scene.runs[0].history.gradient_norm).all()
        advice = "Pass the data, to draw its loss" if is_bare else "Use measure='gradient'"
        raise InputError(f"This descent recorded no {measure}. {advice}.")
    return curves


def _distance(output: int | None, run: Run, reference: Reference) -> Floats:
    """Measure from the run's own optimum, since runs may differ in their objective."""
    assert reference.optimum is not None
    targets = slice(None) if output is None else [output]
    optimum = reference.optimum[targets]
    distance = np.linalg.norm(reference.params_of(run)[:, targets] - optimum, axis=(1, 2))
    return np.maximum(distance, EPSILON * np.linalg.norm(optimum))


def _excess(output: int | None, run: Run, reference: Reference) -> Floats:
    """Rounding leaves no meaning below about 1e-16 of the loss, so the curve levels off there."""
    best, losses = reference.best_loss(output), run.history.loss
    if run.is_custom:  # Its own loss may be another.
        losses = reference.losses(reference.params_of(run), output)
    return np.maximum(losses - best, EPSILON * max(best, EPSILON * losses[0]))


def draw_loss(
    ax: Axes,
    scene: Scene,
    curves: list[Floats],
    measure: str,
    by: str,
    log: bool | None = None,
    points: int = 20_000,
) -> list[Trail]:
    """Draw the curves, with about this many points in all."""
    trails, alone = [], len(scene.runs) == 1
    for index, (run, curve) in enumerate(zip(scene.runs, curves, strict=True)):
        rows = style.thinned(len(curve), max(points // len(curves), 100))
        rows = rows[np.abs(curve[rows]) < _LARGEST]
        clock, look = getattr(run.history, by)[rows], scene.series(index)
        if len(rows) <= 30:
            size = look["linewidth"] + style.marker_size(2.4)
            look |= {"marker": style.marker(index), "markersize": size, "markeredgewidth": 0}
        is_validated = run.history.validation_loss is not None and measure == "loss"
        name = "training" if alone and is_validated else run.label
        trails.append(Trail(index, ax.plot(clock, curve[rows], label=name, **look)[0], rows))
        if is_validated:
            thin = look | {"linewidth": style.line_width(0.9), "alpha": 0.7, "marker": ""}
            _draw_validation(ax, run, by, rows, style.series(1) if alone else thin)
    _frame(ax, scene, curves, measure != "loss" or None if log is None else log)
    if by != "seconds":
        ax.xaxis.set_major_locator(lettering.SpacedLocator(integer=ax.get_xlim()[1] >= 1))
        ax.xaxis.set_major_formatter("{x:,.10g}")
    title = "Loss" if measure == "loss" else "Convergence"
    lettering.label(ax, CLOCKS[by], _MEASURES[measure] or scene.loss_name, title)
    if len(ax.lines) > 1 or scene.runs[0].diverged:
        lettering.legend(ax)
    return trails


def _draw_validation(ax: Axes, run: Run, by: str, rows: Integers, look: style.Look) -> None:
    """Draw the held-out loss, and mark any earlier epoch that the fit went back to."""
    clock, loss = getattr(run.history, by), run.history.validation_loss
    assert loss is not None
    named = ax.get_legend_handles_labels()[1]
    ax.plot(clock[rows], loss[rows], label="" if "validation" in named else "validation", **look)
    if run.end != -1:
        ring: style.Look = {"mfc": "none", "mec": style.ink(ax), "mew": style.line_width(1.2)}
        name, size = "" if "best epoch" in named else "best epoch", style.marker_size(9)
        ax.plot(clock[run.end], loss[run.end], "o", label=name, markersize=size, zorder=5, **ring)


def _frame(ax: Axes, scene: Scene, curves: list[Floats], log: bool | None) -> None:
    """Choose the scale and the limits. A run that blows up must not flatten the others."""
    values = [curve[run.near_rows] for run, curve in zip(scene.runs, curves, strict=True)]
    is_cut = sum(map(len, values)) < sum(map(len, curves))
    follows_all = not is_cut or all(run.diverged for run in scene.runs) or len(curves) == 1
    shown = np.concatenate(curves if follows_all else values)
    shown = shown[np.abs(shown) < _LARGEST]
    positive = shown[shown > 0]
    if not len(positive):
        return
    low, high = positive.min(), positive.max()
    if (high > 20 * low and shown.min() >= 0) if log is None else log:
        log_scale(ax, low, high)
        if not follows_all:
            ax.set_ylim(low / 2, high * 5)
    elif not follows_all:
        ax.set_ylim(0, high * 1.3)


def log_scale(ax: Axes, low: float, high: float) -> None:
    """Put the y axis on a log scale for values in this range."""
    ax.set_yscale("log", nonpositive="mask")
    if 10 * low < high < 1000 * low and 1e-4 < low < 1e5:  # Powers of ten would be too few.
        ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:,.10g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
