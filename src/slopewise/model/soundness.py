"""Check that the parts of a model agree, before it is saved and after it is read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core.numeric import Floats, Numbers
from slopewise.inference.results import KINDS, Inference

if TYPE_CHECKING:
    from slopewise.model.model import Model

_STATUSES = ("converged", "budget", "stopped")


def find_fault(model: Model) -> str | None:
    """Say which part of a model is impossible, if any is."""
    fault = next((name for name, is_sound in _checks(model) if not is_sound), None)
    return fault and f"{fault} holds values that are impossible for this model"


def _checks(model: Model) -> Iterator[tuple[str, Any]]:
    """Tell for each part whether it agrees with the rest."""
    targets, width = model.params[:, :-1].shape
    yield "coef or intercept", np.isfinite(model.params).all()
    yield "status", model.status in _STATUSES
    yield "alpha or l1_ratio", np.all(model.alpha >= 0) and 0 <= model.l1_ratio <= 1
    yield "alpha", np.shape(model.alpha) in ((), (targets,))
    yield "bounds", model.bounds is None or model.bounds.shape == (2, width)
    yield "penalty_factor", model.penalty_factor is None or model.penalty_factor.shape == (width,)
    yield "quality", model.quality.mse.shape == model.quality.r2.shape == (targets,)
    yield "quality", model.quality.loss is None or model.quality.loss.shape == (targets,)
    within = model.within
    yield "quality", within is None or within.shape == (targets,)
    yield "collinear or constant", _are_below(width, np.append(model.collinear, model.constant))
    yield "unidentified", _are_below(width + 1, np.asarray(model.unidentified or ()))
    n_threads = model.options.get("n_threads", 1)
    yield "options", type(n_threads) is int and n_threads > 0
    columns = model.history.columns.values()
    yield "history", len(model.history) and len({len(column) for column in columns}) == 1
    yield "history", -1 <= model.history.model_row < len(model.history)
    yield "history", model.history.coef[0].size == targets * width
    yield "loss", all(np.shape(value) in ((), (targets, 1)) for value in model.loss)
    if (root := model.root) is not None:
        yield "root", root.ndim == 2 and np.isfinite(root).all()
    if (curve := model.validation_curve) is not None:
        yield (
            "validation_curve",
            curve.row_stderr is None or curve.row_stderr.shape == curve.alphas.shape,
        )
        shape = curve.alphas.shape + curve.fold_weights.shape
        yield (
            "validation_curve",
            curve.fold_losses.shape == shape and len(shape) == 2 and all(shape),
        )
    if (moments := model.moments) is not None:
        size = width + targets
        arrays = moments.shift, moments.offset, moments.products
        yield "moments", [array.shape for array in arrays] == [(size,), (size,), (size, size)]
        yield "moments", moments.n_targets == targets and 0 <= moments.weight < np.inf
        yield "moments", all(np.isfinite(array).all() for array in arrays)
    if (curvature := model.curvature) is not None:
        each, square = (width + targets,), (width, width)
        shapes = (), each, each, square, (targets,), (targets, width), square
        for part, sides in zip(curvature, shapes, strict=True):
            yield "curvature", part is None or (np.shape(part) == sides and np.isfinite(part).all())
        yield "curvature", curvature.weight > 0
    if (inference := model.inference) is not None:
        yield "inference", _is_sound(inference, targets, width)


def _are_below(limit: int, positions: Numbers) -> bool:
    return bool(((positions >= 0) & (positions < limit)).all())


def _is_sound(inference: Inference, targets: int, width: int) -> bool:
    whitening, sandwich = inference.whitening, inference.sandwich
    shapes: list[tuple[Floats | None, tuple[int, ...]]] = [
        (inference.stderr, (targets, width + 1)),
        (inference.vif, (width,)),
        *((array, (targets,)) for array in (inference.mse, inference.total, inference.wald)),
        (inference.whole, (targets,)),
    ]
    if inference.null is not None:
        shapes += [(inference.null, (len(inference.null), width))]
    if whitening is not None:
        size = whitening.size
        shapes += [(whitening.root, (size - 2, width))]
        shapes += [(whitening.centre, (width,)), (whitening.diagonal, (width,))]
        if sandwich is not None:
            shapes += [(sandwich.core, (targets, size, size)), (sandwich.own, (targets, width))]
            shapes += [(sandwich.cross, (targets, size, width))]
    return (
        all(array is None or array.shape == shape for array, shape in shapes)
        and inference.kind in KINDS
        and min(inference.df, inference.residual_df) > 0
        and inference.rank >= inference.has_constant
    )
