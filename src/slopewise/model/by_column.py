"""A model of a table, seen by the table's own columns and not by the features made from them.

A column's slope is how much the prediction changes, in root mean square, for a unit of change in
that column alone. With x and x' two training rows, and f the model:

    slope_j^2 = E[(f(x) - f(x with x'_j for x_j))^2] / E[d(x_j, x'_j)^2]

For a number d is the difference, and for a category it is 1 between different levels. The sign is
that of the trend, and positive among more than two levels. So a plain number's slope is its
coefficient, and that of a category of two levels is the second's effect less the first's.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, ratio
from slopewise.design.selection import selected_parts
from slopewise.design.survey import Filling
from slopewise.design.table_design import TableDesign
from slopewise.design.terms import plain
from slopewise.design.usable_rows import incomplete_rows, needed_inputs
from slopewise.io.columns import Column, Part, Values, taken
from slopewise.io.table_kinds import open_table
from slopewise.model.model import Model

# The pairs of rows that measure a slope through terms, to within a few percent.
_PAIRS = 4096


def inputs_of(model: Model) -> list[str]:
    """Return the columns that a prediction needs."""
    return _design(model).inputs


def measure(model: Model, frame: Any) -> tuple[dict[str, float], dict[str, Floats]]:
    """Take from the training frame what the model itself cannot tell.

    Returns:
        The numeric columns' means, unless the model's moments hold them, and the slopes, one for
        each target, of the columns that terms use.
    """
    design = _design(model)
    recipe, kinds = design.survey.recipe, design.survey.kinds
    if model.moments is not None and not recipe.in_terms:
        return {}, {}
    columns = {name: name for name in recipe.inputs}
    wanted = {name: kinds[name] for name in columns}
    part = next(selected_parts(open_table(frame, {}), columns, wanted, recipe.where))
    numeric = _needed_numbers(design)
    incomplete = incomplete_rows(part, needed_inputs(recipe, kinds))
    rows = np.arange(part.rows) if incomplete is None else np.flatnonzero(~incomplete)
    means = {name: float(part.numbers(name)[rows].mean(dtype=float)) for name in numeric}
    # A term can be undefined where rows are mixed, as log(a - b) is. The slopes are then unknown.
    with suppress(InputError):
        return means, _slopes_through_terms(model, part, rows) if recipe.in_terms else {}
    return means, {}


def _needed_numbers(design: TableDesign) -> list[str]:
    needed = needed_inputs(design.survey.recipe, design.survey.kinds)
    return [name for name in needed if name not in design.levels]


def filling_gaps(model: Model, means: Mapping[str, float]) -> Model:
    """Return the model that reads a missing number as its column's mean, if the means are known."""
    design = _design(model)
    survey, known = design.survey, dict(means)
    if model.moments is not None:
        by_term = dict(
            zip((term for term, _ in design.layout.keys), model.moments.mean, strict=False)
        )
        known |= {name: by_term[plain(name)] for name in inputs_of(model) if plain(name) in by_term}
    needed = _needed_numbers(design)
    if survey.recipe.missing not in ("drop", "complete") or not known.keys() >= set(needed):
        return model
    fillings = {name: Filling(float(known[name]), survey.weight) for name in needed}
    survey = replace(survey, recipe=replace(survey.recipe, missing="mean"), fillings=fillings)
    return replace(model, design=replace(design, survey=survey))


def slopes(model: Model, columns: Sequence[str], measured: Mapping[str, Floats]) -> Floats:
    """Return the slopes as targets x columns: 0 for an unused column, NaN for an unknown slope."""
    design = _design(model)
    survey = design.survey
    coef = dict(zip(design.layout.keys, model.params.T, strict=False))
    zero, absorbed = np.zeros(len(model.params)), {one.column: one for one in design.effects}

    def slope(name: str) -> Floats:
        term = plain(name)
        if name in survey.recipe.in_terms:
            return measured.get(name, zero + np.nan)
        if effect := absorbed.get(name):
            return _between_levels(effect.values.T, effect.rows / effect.rows.sum())
        if name not in design.levels:
            return coef.get((term, (None,)), zero)
        levels, weights = [(level,) for level in design.levels[name]], survey.weights_by_level(term)
        effects = np.array([coef.get((term, level), zero) for level in levels])
        return _between_levels(effects, np.array([weights[x] for x in levels]) / survey.weight)

    return np.column_stack([slope(name) for name in columns])


def _between_levels(effects: Floats, shares: Floats) -> Floats:
    """Return the difference of two levels, or its root mean square over pairs of more."""
    if len(effects) <= 2:
        return effects[-1] - effects[0]
    variance = shares @ (effects - shares @ effects) ** 2
    return np.sqrt(2 * variance / (1 - shares @ shares))


def _slopes_through_terms(model: Model, part: Part, rows: Integers) -> dict[str, Floats]:
    design = _design(model)
    recipe, layout = design.survey.recipe, design.layout_for_new_rows
    first, second = np.random.default_rng(0).choice(rows, (2, _PAIRS))
    sample = {name: taken(part[name], first) for name in recipe.inputs}

    def predict(columns: Mapping[str, Column]) -> Floats:
        features = layout.encode(
            Part(_PAIRS, columns.__getitem__, columns.__getitem__), slice(None)
        )
        return features.matvec(model.params[:, :-1], np.zeros(layout.width))

    before, found = predict(sample), {}
    for name in recipe.in_terms:
        other = taken(part[name], second)
        step = _positions(design, name, other) - _positions(design, name, sample[name])
        change = predict(sample | {name: other}) - before
        is_ordered = len(design.levels.get(name, ())) <= 2
        size = np.sum(step**2) if is_ordered else np.count_nonzero(step)
        slope = np.sqrt(ratio(np.sum(change**2, axis=1), np.full(len(change), float(size))))
        found[name] = np.copysign(slope, change @ step) if is_ordered else slope
    return found


def _positions(design: TableDesign, name: str, column: Column) -> Floats:
    """Return a column's numbers with any gaps filled, or its levels' ranks."""
    if isinstance(column, Values):
        return np.nan_to_num(column.array.astype(float), nan=design.survey.fills.get(name, 0))
    ranks = {level: rank for rank, level in enumerate(design.levels.get(name, ()))}
    return np.array([ranks.get(level, 0) for level in column.levels], float)[column.codes]


def _design(model: Model) -> TableDesign:
    return cast(TableDesign, model.design)
