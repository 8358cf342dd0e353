"""How a model of plain arrays reads a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from slopewise.core.errors import InputError
from slopewise.design.base import ArrayDesign
from slopewise.design.recipe import Recipe
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.design.terms import plain
from slopewise.io.columns import NUMBER
from slopewise.io.table_kinds import open_table


def design_by_position(
    data: Any, options: Mapping[str, Any], y: Any, fitted: ArrayDesign
) -> TableDesign:
    """Describe a table to a model of plain arrays: by the model's names, else in order."""
    table = open_table(data, options)
    targets = fitted.target_names
    if y is None:
        targets = table.find_all(options.get("target"), "target") or targets
    others = {*targets, options.get("weights")} if y is None else set()
    inputs = fitted.feature_names
    if not all(map(table.matches, inputs)):
        inputs = table.names
        if len(inputs) != fitted.width:
            inputs = [name for name in inputs if name not in others]
    if len(inputs) != fitted.width:
        raise InputError(
            f"The model was fitted on {fitted.width:,} columns, but X has {len(inputs):,}."
        )
    recipe = Recipe(tuple(fitted.target_names), tuple(map(plain, inputs)))
    return TableDesign(Survey(recipe, 1, 1, 1.0, dict.fromkeys(recipe.columns, NUMBER)))
