"""Where a formula's Boolean needs both its levels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from slopewise.design.expressions import AS_CATEGORY, Expression
from slopewise.design.recipe import Recipe
from slopewise.design.terms import Factor
from slopewise.io.columns import BOOLEAN, CATEGORY
from slopewise.options.formula_syntax import Piece, outline


def with_both_levels(recipe: Recipe, kinds: Mapping[str, str], formula: str | None) -> Recipe:
    """Read a Boolean column b as `C(b)` if some term has it without the rest of that term.

    To R it is a category, which is the same as a 0 or 1 only where False is the baseline. So
    `b:x` has two slopes, and `x + b:x` one beside that of x.
    """
    booleans = {Factor(name) for name in recipe.inputs if kinds[name] == BOOLEAN}
    if formula is None or not booleans:
        return recipe
    present = set(map(frozenset, recipe.terms))
    has_constant = any(all(x.kind(kinds) == CATEGORY for x in term) for term in present)
    if has_constant or outline(formula, Piece._make, ["."]).has_intercept:
        present.add(frozenset())
    # Fixed effects stand in for the parts of a product such as treated:post.
    terms = (term for term in present if not (recipe.absorbed and term <= booleans))
    alone = {one for term in terms for one in term & booleans if term - {one} not in present}
    new = {x: Factor(f"C({x.name})", Expression(AS_CATEGORY, (x.tree,))) for x in alone}
    rewritten = (tuple(new.get(x, x) for x in term) for term in recipe.terms)
    return replace(recipe, terms=tuple(dict.fromkeys(rewritten)))
