"""A survey as the model file holds it: column by column, with the levels as short lists."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from slopewise.core.codec import Damaged, from_json_values, omit_defaults, to_json_values
from slopewise.design.recipe import Recipe
from slopewise.design.survey import Filling, Survey
from slopewise.design.terms import LOG, Factor, Level, Term, plain
from slopewise.io.columns import BOOLEAN, CATEGORY, DATE, NUMBER


@dataclass
class _Column:
    kind: str
    categorical: bool = False
    gaps: int = 0
    filling: Filling | None = None
    order: list[str] | None = None
    levels: list[list[Any]] | None = None


@dataclass
class _Term:
    factors: tuple[Factor, ...]
    levels: list[list[Any]] | None = None


@dataclass
class _Stored:
    """A term is a `_Term`, or the name of a plain column."""

    targets: tuple[str, ...]
    weights: str | None
    missing: str
    rows: int
    rows_used: int
    total_weight: float
    columns: dict[str, _Column]
    terms: list[Any]


def survey_to_dict(survey: Survey) -> dict[str, Any]:
    """Write out all but the moments."""
    recipe = survey.recipe
    columns = {
        name: _Column(
            survey.kinds[name],
            name in recipe.categorical,
            survey.gaps.get(name, 0),
            survey.fillings.get(name),
            survey.declared.get(name),
            _listed_levels(survey, plain(name)),
        )
        for name in recipe.columns
    }
    terms = [
        term[0].column
        if term == plain(term[0].column)
        else _Term(term, _listed_levels(survey, term))
        for term in recipe.terms
    ]
    roles, sizes = (recipe.targets, recipe.weights, recipe.missing), (survey.rows, survey.used)
    return to_json_values(_Stored(*roles, *sizes, survey.weight, columns, terms))


def _listed_levels(survey: Survey, term: Term) -> list[list[Any]] | None:
    weights = survey.levels.get(term)
    return None if weights is None else [[*level, weight] for level, weight in weights.items()]


def survey_from_dict(values: Mapping[str, Any], *more_kinds: str) -> Survey:
    """Read `survey_to_dict`'s result, or raise `ValueError`."""
    try:
        stored: _Stored = from_json_values(values, _Stored)
        terms = [_term(entry) for entry in stored.terms]
    except Damaged as error:
        raise ValueError(str(error)) from error
    columns = stored.columns
    kinds = {name: column.kind for name, column in columns.items()}
    categorical = frozenset(name for name, column in columns.items() if column.categorical)
    factors = tuple(term.factors for term in terms)
    recipe = Recipe(stored.targets, factors, categorical, stored.weights, missing=stored.missing)
    categories = [name for name in kinds if kinds[name] == CATEGORY]
    levels = {plain(name): _levels(columns[name].levels, 1) for name in categories}
    for term in terms:
        if term.factors not in levels and any(one.column in categories for one in term.factors):
            levels[term.factors] = _levels(term.levels, len(term.factors))
    survey = Survey(
        recipe,
        stored.rows,
        stored.rows_used,
        stored.total_weight,
        kinds,
        gaps={name: one.gaps for name, one in columns.items() if one.gaps},
        declared={name: one.order for name, one in columns.items() if one.order is not None},
        levels=levels,
        fillings={
            name: fill
            for name in recipe.inputs
            if name in columns and (fill := columns[name].filling)
        },
    )
    if not _is_sound(survey, {NUMBER, BOOLEAN, DATE, CATEGORY, *more_kinds}):
        raise ValueError("the targets, terms and columns do not belong together")
    return survey


def _term(entry: Any) -> _Term:
    return (
        _Term(plain(entry)) if isinstance(entry, str) else from_json_values(entry, _Term, "terms")
    )


def _levels(entries: list[list[Any]] | None, length: int) -> dict[Level, float]:
    weights = {}
    for *level, weight in entries or [[None]]:
        is_level = len(level) == length and all(x is None or type(x) is str for x in level)
        if not (is_level and type(weight) in (int, float) and 0 <= weight < 1e308):
            raise ValueError(f"{level!r:.60} is not a level with a weight")
        weights[tuple(level)] = float(weight)
    return weights


def _is_sound(survey: Survey, known_kinds: set[str]) -> bool:
    recipe, kinds = survey.recipe, survey.kinds
    if not (all(recipe.terms) and recipe.targets and set(recipe.columns) == set(kinds)):
        return False
    factors = [factor for term in recipe.terms for factor in term]
    numeric = {name for name in recipe.inputs if kinds[name] != CATEGORY}
    numbers = [survey.weight, *chain(*survey.fillings.values()), *(one.power for one in factors)]
    return (
        set(kinds.values()) <= known_kinds
        and recipe.missing in ("drop", "mean", "error")
        and all(map(math.isfinite, numbers))
        and survey.weight > 0
        and all(min(one.present, one.absent) >= 0 for one in survey.fillings.values())
        and set(survey.fillings) == (numeric if recipe.missing == "mean" else set())
        and all(kinds[name] != CATEGORY for name in recipe.responses)
        and all(one.function in (None, LOG) for one in factors)
        and all(one.column in numeric or one == Factor(one.column) for one in factors)
    )


for _record in (_Column, _Term):
    omit_defaults(_record)
