"""The model file: versioned JSON that holds every field of a `Model`.

A new field needs only an annotation that `encoding` understands, and a default for the files
written before it. `VERSION` rises when a released reader would misread the new files.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import slopewise
from slopewise.core.atomic import atomic_write
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.design.base import ArrayDesign
from slopewise.inference.results import Inference
from slopewise.model.encoding import (
    Damaged,
    decode,
    decode_fields,
    field_types,
    spell_out,
    to_json_values,
)
from slopewise.model.model import Model

FORMAT = "slopewise-model"
VERSION = 2
_STATUSES = ("converged", "budget", "stopped")
# Enough of a file's start to tell a model from a huge data file given in its place.
_GLANCE = 4096


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model file atomically, unless it would not load."""
    name, stored = _checked(path), model_to_dict(model)
    try:
        model_from_dict(stored)
    except Damaged as error:
        raise InputError(f"The model was not saved to {name}, since {error}.") from error
    with atomic_write(name) as file:
        # The one thing that UTF-8 lacks, a lone surrogate, gets the escape that JSON uses for it.
        file.writelines(
            piece.to_json_values("utf-8", "backslashreplace") for piece in _pieces(stored)
        )
        file.write(b"\n")


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is ever run as code.

    Raises:
        InputError: The file is absent, damaged, not a model, or from a newer Slopewise.
    """
    name = _checked(path)
    try:
        stored = _read(name)
        _check_version(stored, name)
        return model_from_dict(stored)
    except Damaged as error:
        raise InputError(f"The model file {name} is damaged: {error}.") from error


def model_to_dict(model: Model) -> dict[str, Any]:
    """Return what a model file holds. The coefficients come first, and always as digits."""
    others = {name: kind for name, kind in field_types(Model).items() if name != "params"}
    others["history"] = others.pop("history")
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"slopewise {slopewise.__version__}",
        "target_names": model.target_names,
        "feature_names": model.feature_names,
        "coef": spell_out(model.params[:, :-1]),
        "intercept": spell_out(model.params[:, -1]),
        **{name: to_json_values(getattr(model, name), kind) for name, kind in others.items()},
    }


def model_from_dict(stored: dict[str, Any]) -> Model:
    """Rebuild a model from `model_to_dict`, or raise `Damaged`."""
    coef, intercept = (decode(stored.get(name), Floats, name) for name in ("coef", "intercept"))
    fields = decode_fields(stored | {"params": []}, Model, "")
    design = fields["schema"]
    features = decode(stored.get("feature_names"), list, "feature_names")
    targets = decode(stored.get("target_names"), list, "target_names")
    if coef.shape != (len(targets), len(features)) or intercept.shape != (len(targets),):
        raise Damaged("coef and intercept do not have one value for each feature and target")
    # An array schema's sizes are checked first, as it would make up that many names.
    is_sized = not isinstance(design, ArrayDesign) or (design.n_targets, design.width) == coef.shape
    if not (is_sized and (design.feature_names, design.target_names) == (features, targets)):
        raise Damaged("the schema does not agree with feature_names and target_names")
    fields["params"] = np.column_stack([coef, intercept])
    model = Model(**fields)
    for name, is_sound in _checks(model):
        if not is_sound:
            raise Damaged(f"{name} holds values that are impossible for this model")
    return model


def _checks(model: Model) -> Iterator[tuple[str, Any]]:
    """Tell for each part whether it agrees with the rest."""
    targets, width = model.params[:, :-1].shape
    yield "coef or intercept", np.isfinite(model.params).all()
    yield "status", model.status in _STATUSES
    yield "alpha or l1_ratio", model.alpha >= 0 and 0 <= model.l1_ratio <= 1
    yield "quality", model.quality.mse.shape == model.quality.r2.shape == (targets,)
    yield "collinear or constant", all(0 <= k < width for k in model.collinear + model.constant)
    n_threads = model.options.get("n_threads", 1)
    yield "options", type(n_threads) is int and n_threads > 0
    columns = [column for column in vars(model.history).values() if column is not None]
    yield "history", len(model.history) and len({len(column) for column in columns}) == 1
    yield "history", model.history.coef[0].size == targets * width
    yield "loss", all(np.shape(value) in ((), (targets, 1)) for value in model.loss)
    if (root := model.root) is not None:
        yield "root", root.ndim == 2 and np.isfinite(root).all()
    if (curve := model.validation_curve) is not None:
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


def _is_sound(inference: Inference, targets: int, width: int) -> bool:
    whitening, sandwich = inference.whitening, inference.sandwich
    shapes: list[tuple[Floats | None, tuple[int, ...]]] = [
        (inference.stderr, (targets, width + 1)),
        *((array, (targets,)) for array in (inference.mse, inference.total, inference.wald)),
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
        and inference.kind in ("classical", "robust", "clustered")
        and min(inference.df, inference.residual_df) > 0
        and inference.rank >= inference.has_constant
    )


def _checked(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A model file is named by a path, not by {path!r:.60}.")
    return os.fspath(path)


def _read(name: str) -> Any:
    try:
        with Path(name).expanduser().open("rb") as file:
            start = file.read(_GLANCE)
            if not start.decode("utf-8-sig", "replace").lstrip().startswith("{"):
                return None
            return json.loads(start + file.read())
    except OSError as error:
        raise InputError(f"Cannot read the model file {name}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise Damaged(f"it is not valid JSON ({error})") from error


def _check_version(stored: Any, name: str) -> None:
    if stored is None or stored.get("format") != FORMAT:
        raise InputError(
            f"{name} is not a Slopewise model file. `slopewise fit -o` and Model.save write those."
        )
    version = stored.get("version")
    if type(version) is not int or version < 1:
        raise Damaged(f"{version!r:.60} is not a version")
    if version > VERSION:
        raise InputError(
            f"The model file {name} is from a newer Slopewise: its format has version {version}, "
            f"and this one reads up to version {VERSION}. Upgrade Slopewise to open it."
        )


def _pieces(value: Any, indent: str = "") -> Iterator[str]:
    """Lay JSON out with a line for each key. `json.dumps` would give one to each number."""
    if not (value and isinstance(value, dict)):
        yield json.dumps(value, ensure_ascii=False, allow_nan=False)
        return
    for position, (key, item) in enumerate(value.items()):
        yield f"{',' if position else '{'}\n{indent}  {json.dumps(key, ensure_ascii=False)}: "
        yield from _pieces(item, indent + "  ")
    yield f"\n{indent}}}"
