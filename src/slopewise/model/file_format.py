"""The model file: versioned JSON that holds every field of a `Model`.

A new field needs only an annotation that the codec understands, and a default for the files
written before it. `VERSION` rises when a released reader would misread the new files.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from slopewise.core.atomic import atomic_write
from slopewise.core.codec import (
    Damaged,
    from_json_values,
    register_custom,
    register_tagged,
    spell_out,
    to_json_values,
)
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.core.version import __version__
from slopewise.design.base import ArrayDesign, Design
from slopewise.design.stored_design import design_from_dict, design_to_dict
from slopewise.model.soundness import find_fault
from slopewise.objective.losses import NAMED_LOSSES, Loss

if TYPE_CHECKING:
    from slopewise.design.table_design import TableDesign
    from slopewise.model.model import Model

FORMAT = "slopewise-model"
GROUPS_FORMAT = "slopewise-groups"
VERSION = 2
# The fields whose key in the file is not their name. A renamed field keeps its key here.
STORED_KEYS = {"design": "schema"}

register_tagged(Loss, {name: named.formula for name, named in NAMED_LOSSES.items()})
register_custom(Design, design_to_dict, design_from_dict)


def save(model: Model, path: str | os.PathLike[str], slim: bool = False) -> None:
    """Write a model file atomically, unless it would not load."""
    name, stored = checked_path(path), _slim_dict(model) if slim else model_to_dict(model)
    try:
        if slim:
            predictor_from_dict(stored)
        else:
            model_from_dict(stored, type(model))
    except Damaged as error:
        raise InputError(f"The model was not saved to {name}, since {error}.") from error
    write_file(name, stored)


def write_file(path: str | os.PathLike[str], stored: dict[str, Any]) -> None:
    """Write JSON values atomically."""
    with atomic_write(checked_path(path)) as file:
        # The one thing that UTF-8 lacks, a lone surrogate, gets the escape that JSON uses for it.
        file.writelines(piece.encode("utf-8", "backslashreplace") for piece in _pieces(stored))
        file.write(b"\n")


def heading(kind: str) -> dict[str, Any]:
    """Return the keys that a file of this format starts with."""
    return {"format": kind, "version": VERSION, "written_by": f"slopewise {__version__}"}


def model_to_dict(model: Model) -> dict[str, Any]:
    """Return what a model file holds. The coefficients come first, and always as digits."""
    fields = to_json_values(replace(model, params=np.empty(0)))
    del fields["params"]
    fields["history"] = fields.pop("history")
    return _start(model) | {STORED_KEYS.get(name, name): value for name, value in fields.items()}


def _slim_dict(model: Model) -> dict[str, Any]:
    design = model.design
    if not isinstance(design, ArrayDesign):
        from slopewise.design.slimming import slimmed

        design = slimmed(cast("TableDesign", design))
    return _start(model) | {"slim": True, "schema": design_to_dict(design)}


def _start(model: Model) -> dict[str, Any]:
    return {
        **heading(FORMAT),
        "target_names": model.target_names,
        "feature_names": model.feature_names,
        "coef": spell_out(model.params[:, :-1]),
        "intercept": spell_out(model.params[:, -1]),
    }


class _Header(NamedTuple):
    target_names: list[str]
    feature_names: list[str]
    coef: Floats
    intercept: Floats


class _Slim(NamedTuple):
    schema: Design


def model_from_dict(stored: dict[str, Any], kind: type[Model]) -> Model:
    """Rebuild a model from `model_to_dict`, or raise `Damaged`."""
    header = from_json_values(stored, _Header)
    renamed = {name: stored[key] for name, key in STORED_KEYS.items() if key in stored}
    model: Model = from_json_values(stored | renamed | {"params": []}, kind)
    model = replace(model, params=_params(header, model.design))
    if fault := find_fault(model):
        raise Damaged(fault)
    return model


def predictor_from_dict(stored: dict[str, Any]) -> tuple[Floats, Design]:
    """Return the parameters and the design, which are all of a slim file, or raise `Damaged`."""
    header, (design,) = from_json_values(stored, _Header), from_json_values(stored, _Slim)
    if not np.isfinite(params := _params(header, design)).all():
        raise Damaged("coef or intercept is not finite")
    return params, design


def _params(header: _Header, design: Design) -> Floats:
    targets, features, coef, intercept = header
    if coef.shape != (len(targets), len(features)) or intercept.shape != (len(targets),):
        raise Damaged("coef and intercept do not have one value for each feature and target")
    # An array design's sizes are checked first, as it would make up that many names.
    is_sized = not isinstance(design, ArrayDesign) or (design.n_targets, design.width) == coef.shape
    if not (is_sized and (design.feature_names, design.target_names) == (features, targets)):
        raise Damaged("the schema does not agree with feature_names and target_names")
    return np.column_stack([coef, intercept])


def checked_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A model file is named by a path, not by {path!r:.60}.")
    return os.fspath(path)


def _pieces(value: Any, indent: str = "") -> Iterator[str]:
    """Lay JSON out with a line for each key. `json.dumps` would give one to each number."""
    if not (value and isinstance(value, dict)):
        yield json.dumps(value, ensure_ascii=False, allow_nan=False)
        return
    for position, (key, item) in enumerate(value.items()):
        yield f"{',' if position else '{'}\n{indent}  {json.dumps(key, ensure_ascii=False)}: "
        yield from _pieces(item, indent + "  ")
    yield f"\n{indent}}}"
