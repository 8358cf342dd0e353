"""A survey as the model file holds it: column by column, with the levels as short lists."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from slopewise.core.codec import Damaged, from_json_values, omit_defaults, to_json_values
from slopewise.design.expressions import check_kinds
from slopewise.design.recipe import MISSING_CHOICES, Recipe
from slopewise.design.stored_terms import factor_from_dict, factor_to_dict
from slopewise.design.survey import Filling, Survey
from slopewise.design.terms import Factor, Level, Term, is_plain, plain
from slopewise.io.columns import BOOLEAN, CATEGORY, DATE, NUMBER

_MISMATCH = "the targets, terms and columns do not belong together"


@dataclass
class _Column:
    kind: str
    categorical: bool = False
    named: bool = False
    gaps: int = 0
    filling: Filling | None = None
    order: list[str] | None = None
    levels: list[list[Any]] | None = None


@dataclass
class _Term:
    factors: list[Any]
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
    transforms: list[Any] = field(default_factory=list)
    baselines: dict[str, str] = field(default_factory=dict)
    absorbed: tuple[str, ...] = ()
    where: str | None = None
    rows_excluded: int = 0


def survey_to_dict(survey: Survey) -> dict[str, Any]:
    """Write out all but the moments."""
    recipe = survey.recipe
    columns = {
        name: _Column(
            survey.kinds[name],
            name in recipe.categorical,
            name in recipe.named,
            survey.gaps.get(name, 0),
            survey.fillings.get(name),
            survey.declared.get(name),
            _listed_levels(survey, plain(name)),
        )
        for name in recipe.columns
    }
    terms = [
        term[0].name
        if is_plain(term)
        else _Term(list(map(factor_to_dict, term)), _listed_levels(survey, term))
        for term in recipe.terms
    ]
    roles, sizes = (recipe.targets, recipe.weights, recipe.missing), (survey.rows, survey.used)
    transforms = [factor_to_dict(Factor(*item)) for item in recipe.transforms.items()]
    stored = _Stored(*roles, *sizes, survey.weight, columns, terms, transforms)
    return to_json_values(
        replace(
            stored,
            baselines=dict(recipe.baselines),
            absorbed=recipe.absorbed,
            where=recipe.where,
            rows_excluded=survey.excluded,
        )
    )


def _listed_levels(survey: Survey, term: Term) -> list[list[Any]] | None:
    weights = survey.levels.get(term)
    return None if weights is None else [[*level, weight] for level, weight in weights.items()]


def survey_from_dict(values: Mapping[str, Any], *more_kinds: str) -> Survey:
    """Read `survey_to_dict`'s result, or raise `ValueError`."""
    try:
        stored: _Stored = from_json_values(values, _Stored)
        terms = dict(map(_term, stored.terms))
        transforms = {one.name: one.tree for one in map(factor_from_dict, stored.transforms)}
    except Damaged as error:
        raise ValueError(str(error)) from error
    columns = stored.columns
    kinds = {name: column.kind for name, column in columns.items()}
    categorical = frozenset(name for name, column in columns.items() if column.categorical)
    recipe = Recipe(
        stored.targets,
        tuple(terms),
        categorical,
        stored.weights,
        missing=stored.missing,
        transforms=transforms,
        named=frozenset(name for name, column in columns.items() if column.named),
        baselines=stored.baselines,
        absorbed=stored.absorbed,
        where=stored.where,
    )
    if not (all(recipe.terms) and recipe.targets and set(recipe.columns) == set(kinds)):
        raise ValueError(_MISMATCH)
    for factor in [*recipe.derived, *(Factor(*item) for item in transforms.items())]:
        check_kinds(factor.name, factor.tree, kinds)
    categories = [name for name in kinds if kinds[name] == CATEGORY]
    levels = {plain(name): _levels(columns[name].levels, 1) for name in categories}
    for term, entries in terms.items():
        if term not in levels and any(factor.kind(kinds) == CATEGORY for factor in term):
            levels[term] = _levels(entries, len(term))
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
        excluded=stored.rows_excluded,
    )
    if not _is_sound(survey, {NUMBER, BOOLEAN, DATE, CATEGORY, *more_kinds}):
        raise ValueError(_MISMATCH)
    return survey


def _term(entry: Any) -> tuple[Term, list[list[Any]] | None]:
    if isinstance(entry, str):
        return plain(entry), None
    stored: _Term = from_json_values(entry, _Term, "terms")
    return tuple(map(factor_from_dict, stored.factors)), stored.levels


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
    numeric = {name for name in recipe.inputs if kinds[name] != CATEGORY}
    numbers = [survey.weight, *chain(*survey.fillings.values())]
    return (
        set(kinds.values()) <= known_kinds
        and recipe.missing in MISSING_CHOICES
        and all(map(math.isfinite, numbers))
        and survey.weight > 0
        and all(min(one.present, one.absent) >= 0 for one in survey.fillings.values())
        and set(survey.fillings) == (numeric if recipe.missing == "mean" else set())
        and all(kinds[name] != CATEGORY for name in recipe.responses)
        and recipe.transforms.keys() <= set(recipe.targets)
        and all(Factor(*item).kind(kinds) != CATEGORY for item in recipe.transforms.items())
        and survey.excluded >= 0
    )


for _record in (_Column, _Term, _Stored):
    omit_defaults(_record)
