"""A survey as JSON values, and back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from slopewise.design.recipe import MISSING_CHOICES, Recipe
from slopewise.design.survey import Filling, Survey
from slopewise.design.terms import LOG, Factor, Level, Term, plain
from slopewise.io.columns import BOOLEAN, CATEGORY, DATE, NUMBER

Value = TypeVar("Value")


def survey_to_dict(survey: Survey) -> dict[str, Any]:
    """Write out all but the moments."""
    recipe = survey.recipe
    return {
        "targets": list(recipe.targets),
        "weights": recipe.weights,
        "missing": recipe.missing,
        "rows": survey.rows,
        "rows_used": survey.used,
        "total_weight": survey.weight,
        "columns": {name: _column_to_dict(survey, name) for name in recipe.columns},
        "terms": [_term_to_json(survey, term) for term in recipe.terms],
    }


def _column_to_dict(survey: Survey, name: str) -> dict[str, Any]:
    column: dict[str, Any] = {"kind": survey.kinds[name]}
    if name in survey.recipe.categorical:
        column["categorical"] = True
    if name in survey.gaps:
        column["gaps"] = survey.gaps[name]
    if name in survey.fillings:
        column["filling"] = survey.fillings[name]._asdict()
    if name in survey.declared:
        column["order"] = survey.declared[name]
    if plain(name) in survey.levels:
        column["levels"] = _levels_to_list(survey.levels[plain(name)])
    return column


def _term_to_json(survey: Survey, term: Term) -> Any:
    if term == plain(term[0].column):
        return term[0].column
    levels = {"levels": _levels_to_list(survey.levels[term])} if term in survey.levels else {}
    return {"factors": [factor._asdict() for factor in term], **levels}


def _levels_to_list(weights: Mapping[Level, float]) -> list[list[Any]]:
    return [[*level, weight] for level, weight in weights.items()]


def survey_from_dict(stored: Mapping[str, Any], *more_kinds: str) -> Survey:
    """Read `survey_to_dict`'s result. Damage raises `KeyError`, `TypeError` or `ValueError`."""
    columns = {name: _typed(one, dict) for name, one in _typed(stored["columns"], dict).items()}
    choices = NUMBER, BOOLEAN, DATE, CATEGORY, *more_kinds
    kinds = {name: _one_of(column["kind"], choices) for name, column in columns.items()}
    recipe = Recipe(
        targets=tuple(_typed(name, str) for name in _typed(stored["targets"], list)),
        terms=tuple(_term(term, kinds) for term in _typed(stored["terms"], list)),
        categorical=frozenset(name for name, column in columns.items() if "categorical" in column),
        weights=None if stored["weights"] is None else _typed(stored["weights"], str),
        missing=_one_of(stored["missing"], MISSING_CHOICES),
    )
    categories = [name for name in kinds if kinds[name] == CATEGORY]
    filled = [name for name in recipe.inputs if name not in categories and recipe.missing == "mean"]
    levels = {plain(name): _levels(columns[name]["levels"], 1) for name in categories}
    for term, entry in zip(recipe.terms, stored["terms"], strict=True):
        if term not in levels and any(factor.column in categories for factor in term):
            levels[term] = _levels(entry["levels"], len(term))
    survey = Survey(
        recipe,
        rows=_typed(stored["rows"], int),
        used=_typed(stored["rows_used"], int),
        weight=_number(stored["total_weight"], least=0),
        kinds=kinds,
        gaps={name: _typed(one["gaps"], int) for name, one in columns.items() if "gaps" in one},
        declared={
            name: [_typed(level, str) for level in _typed(column["order"], list)]
            for name, column in columns.items()
            if "order" in column
        },
        levels=levels,
        fillings={name: _filling(columns[name]["filling"]) for name in filled},
    )
    responses_are_numeric = recipe.targets and not set(recipe.responses) & set(categories)
    if not (responses_are_numeric and survey.weight and set(recipe.columns) == set(kinds)):
        raise ValueError("the schema's targets, terms and columns do not belong together")
    return survey


def _term(stored: Any, kinds: Mapping[str, str]) -> Term:
    if isinstance(stored, str):
        return plain(stored)
    term = tuple(
        Factor(one["column"], _one_of(one["function"], (None, LOG)), _number(one["power"]))
        for one in _typed(stored["factors"], list)
    )
    if not term or any(kinds[f.column] == CATEGORY and f != Factor(f.column) for f in term):
        raise ValueError("a term has no factors, or takes a function of a category")
    return term


def _levels(stored: Any, length: int) -> dict[Level, float]:
    weights = {}
    for entry in _typed(stored, list):
        *level, weight = _typed(entry, list)
        if len(level) != length or not all(item is None or type(item) is str for item in level):
            raise ValueError(f"{level!r:.60} is not a level")
        weights[tuple(level)] = _number(weight, least=0)
    return weights


def _filling(stored: Any) -> Filling:
    sizes = (_number(stored[name], least=0) for name in ("present", "absent"))
    return Filling(_number(stored["mean"]), *sizes)


def _typed(value: Any, kind: type[Value]) -> Value:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {value!r:.60}")
    return value


def _one_of(value: Any, choices: tuple[Value, ...]) -> Value:
    if value not in choices:
        raise ValueError(f"{value!r:.60} is not one of {choices}")
    return value


def _number(value: Any, least: float = -math.inf) -> float:
    if type(value) not in (int, float) or not (value >= least and abs(value) < 1e308):
        raise ValueError(f"{value!r:.60} is not a usable number")
    return float(value)
