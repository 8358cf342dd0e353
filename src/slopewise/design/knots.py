"""Place the knots of splines, by the rows that a fit uses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.design.expressions import Expression
from slopewise.design.layout import Layout
from slopewise.design.quantiles import Histogram, quantiles
from slopewise.design.recipe import Recipe
from slopewise.design.splines import DEGREE, Spline
from slopewise.design.survey import Survey
from slopewise.design.terms import Factor, Term
from slopewise.design.usable_rows import row_weights, usable_rows
from slopewise.io.columns import Part

# Adds up a function of each part of the table.
Fold: TypeAlias = Callable[[Callable[[Part], Any]], Any]


def with_knots(survey: Survey, fold: Fold, has_counts: bool) -> Survey:
    """Return the survey with every spline placed, which takes a reading or two for each.

    Only weights that are counts move a quantile, as the rows would if they were repeated.
    """
    recipe = survey.recipe
    layout = Layout((), survey.kinds, survey.fills)
    bases: dict[Expression, Spline] = {}
    placed: dict[Factor, Factor | None] = {}
    for factor in survey.recipe.unplaced_splines:
        tree, position = factor.tree, factor.tree.value.position
        if (basis := tree._replace(value=tree.value._replace(position=0))) not in bases:
            operand = Factor(factor.stem, tree.operands[0])
            read = partial(_read, fold, partial(_values, recipe, layout, operand, has_counts))
            bases[basis] = _placed(operand.name, basis.value, partial(quantiles, read))
        tree = tree._replace(value=bases[basis]._replace(position=position))
        placed[factor] = Factor(factor.name, tree) if position <= tree.value.df else None

    renamed: dict[Term, Any] = {
        term: tuple(placed.get(factor, factor) for factor in term) for term in survey.recipe.terms
    }
    terms = tuple(term for term in renamed.values() if None not in term)
    levels = {renamed.get(term, term): weights for term, weights in survey.levels.items()}
    levels = {term: weights for term, weights in levels.items() if None not in term}
    return replace(survey, recipe=replace(survey.recipe, terms=terms), levels=levels)


def _placed(name: str, spline: Spline, find: Callable[[Floats], Floats]) -> Spline:
    count = spline.df - DEGREE if spline.knots is None else 0
    least, *inner, greatest = find(np.linspace(0, 1, count + 2)).tolist()
    lower = least if spline.lower is None else spline.lower
    upper = greatest if spline.upper is None else spline.upper
    if lower >= upper:
        raise InputError(f"The term {name!r} needs values that vary, but its ends are {lower:g}.")
    given = spline.knots or ()
    if outside := [knot for knot in given if not lower <= knot <= upper]:
        raise InputError(
            f"The term {name!r} has a knot at {outside[0]:g}, but its values run from {lower:g} to "
            f"{upper:g}. Move the knot between them."
        )
    # Ties can put a quantile on an end, where it would add only a column of zeros.
    knots = tuple(knot for knot in given or inner if lower < knot < upper)
    return Spline(0, len(knots) + DEGREE, knots, lower, upper)


def _read(fold: Fold, values: Callable[[Part], Any], tally: Callable[..., Histogram]) -> Histogram:
    return fold(lambda part: tally(*values(part)))


def _values(
    recipe: Recipe, layout: Layout, operand: Factor, has_counts: bool, part: Part
) -> tuple[Floats, Floats]:
    rows = usable_rows(part, recipe, layout.kinds)
    values = layout.product(part, (operand,), rows)[rows]
    counts = row_weights(part, recipe, rows) if has_counts else None
    return values, np.ones(len(values)) if counts is None else counts
