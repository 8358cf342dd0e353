"""A design as JSON values, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from slopewise.core.codec import Damaged, from_json_values, to_json_values
from slopewise.design.base import ArrayDesign, Design

if TYPE_CHECKING:
    from slopewise.design.table_design import TableDesign


class _TableSettings(NamedTuple):
    has_baselines: bool
    has_intercept: bool
    formats: dict[str, Any]


def design_to_dict(design: Design) -> dict[str, Any]:
    """Return a design as JSON values, with its "kind"."""
    if isinstance(design, ArrayDesign):
        return {"kind": "array", **to_json_values(design)}
    from slopewise.design.stored_survey import survey_to_dict

    table = cast("TableDesign", design)
    settings = _TableSettings(table.has_baselines, table.has_intercept, dict(table.formats))
    effects = {"effects": list(map(to_json_values, table.effects))} if table.effects else {}
    return {"kind": "table", **to_json_values(settings), **survey_to_dict(table.survey), **effects}


def design_from_dict(stored: Any) -> Design:
    """Rebuild a design from `design_to_dict`, or raise `ValueError`."""
    kind = stored.get("kind") if isinstance(stored, dict) else None
    if kind not in ("array", "table"):
        raise ValueError(f"there is no kind of design called {kind!r:.60}")
    try:
        settings = from_json_values(stored, ArrayDesign if kind == "array" else _TableSettings)
    except Damaged as error:
        raise ValueError(str(error)) from error
    if kind == "array":
        if min(settings.width, settings.n_targets) < 1 or len(settings.names) not in (
            0,
            settings.n_targets,
        ):
            raise ValueError("it needs some columns and targets, and one name for each target")
        return settings
    from slopewise.design.fixed_effects import FixedEffect
    from slopewise.design.stored_survey import survey_from_dict
    from slopewise.design.table_design import TableDesign

    try:
        effects = from_json_values(stored.get("effects", []), tuple[FixedEffect, ...], "effects")
    except Damaged as error:
        raise ValueError(str(error)) from error
    design = replace(TableDesign(survey_from_dict(stored), *settings), effects=effects)
    if not all(effect.is_sound(len(design.target_names)) for effect in effects):
        raise ValueError("the effects do not have one value for each level and target")
    if not design.width and (design.inputs[len(effects) :] or not design.has_intercept):
        raise ValueError("it has no features")
    return design
