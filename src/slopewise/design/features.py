"""Decide which of a table's columns and levels become features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.design.base import Omissions
from slopewise.design.recipe import Recipe
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.io.columns import EMPTY, IDENTIFIER, NUMBER, Part, Values
from slopewise.io.table import Table

MOSTLY_DISTINCT = "its text is mostly distinct; categorical keeps it"


def choose_features(
    survey: Survey,
    has_baselines: bool,
    has_intercept: bool,
    formats: Mapping[str, Any],
    left_out: Mapping[str, str],
) -> tuple[TableDesign, Omissions]:
    """Decide which columns and levels become features."""
    recipe, reasons = survey.recipe, dict(left_out)
    for name in recipe.inputs:
        if survey.kinds[name] == EMPTY:
            reasons[name] = "it is empty"
        elif survey.kinds[name] == IDENTIFIER or survey.is_mostly_distinct(name):
            reasons[name] = MOSTLY_DISTINCT
    kept = survey.for_recipe(recipe.without(reasons))
    design = TableDesign(kept, has_baselines, has_intercept, formats)
    reasons |= dict.fromkeys(design.idle_columns, "it has a single level")
    is_null_model = recipe.is_constant and has_intercept and has_baselines
    if not (design.layout.width or is_null_model):
        causes = "".join(
            f" Column {name!r} is left out, as {why}." for name, why in reasons.items()
        )
        raise InputError(f"The table has no columns to predict from.{causes:.1000}")
    return design, Omissions(
        survey.rows - survey.used, survey.costly_gaps, reasons, excluded=survey.excluded
    )


def row_number_columns(table: Table, first: Part, recipe: Recipe) -> dict[str, str]:
    """Find the unnamed columns that only number the rows, unless the user chose them."""
    found = {}
    for name in table.unnamed:
        if name in recipe.inputs and name not in recipe.named | recipe.in_terms:
            column = first[name]
            if isinstance(column, Values) and column.kind == NUMBER and _counts_rows(column.array):
                found[name] = "it numbers the rows"
    return found


def _counts_rows(values: Any) -> bool:
    """A saved index may be filtered or shuffled, or start again where tables were joined."""
    if not (np.isfinite(values).all() and (values == np.floor(values)).all()):
        return False
    return len(np.unique(values)) == len(values) or np.mean(np.diff(values) == 1) > 0.5
