"""The part that each column plays in a fit, as the user's options say."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from slopewise.core.errors import InputError
from slopewise.design.terms import Term, parse_term, plain
from slopewise.io.beside import find_labels, find_targets, find_weights
from slopewise.io.columns import CATEGORY
from slopewise.io.files.reading import MAX_COLUMNS
from slopewise.io.table import Table, as_list, listed
from slopewise.options import OPTIONS

MISSING_CHOICES = tuple(OPTIONS["missing"].words)


@dataclass(frozen=True)
class Recipe:
    """What to make of a table.

    Attributes:
        targets: The columns to predict.
        terms: The features: plain columns in the table's order, and then any others.
        categorical: The columns that are categories whatever they hold.
        weights: The column of weights.
        labels: The column of each kind of label, such as the cluster.
        missing: One of `MISSING_CHOICES`.
    """

    targets: tuple[str, ...]
    terms: tuple[Term, ...]
    categorical: frozenset[str] = frozenset()
    weights: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    missing: str = "drop"

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        return list(dict.fromkeys(factor.column for term in self.terms for factor in term))

    @cached_property
    def in_terms(self) -> set[str]:
        """The columns that a power, an interaction or a logarithm uses."""
        others = (term for term in self.terms if term != plain(term[0].column))
        return {factor.column for term in others for factor in term}

    @property
    def responses(self) -> list[str]:
        """The numeric columns that no row can do without: the targets and the weights."""
        return [*self.targets, *([] if self.weights is None else [self.weights])]

    @property
    def columns(self) -> list[str]:
        """Every column that a fit reads."""
        return list(dict.fromkeys([*self.inputs, *self.responses, *self.labels.values()]))

    @property
    def fixed_kinds(self) -> dict[str, str]:
        """The kinds that do not depend on what the columns hold."""
        only_labels = {*self.labels.values()} - {*self.inputs, *self.responses}
        return dict.fromkeys([*self.categorical, *only_labels], CATEGORY)

    def without(self, columns: Iterable[str]) -> Recipe:
        """Leave out the terms that use any of these columns."""
        gone = set(columns)
        kept = (term for term in self.terms if not any(factor.column in gone for factor in term))
        return replace(self, terms=tuple(kept), categorical=self.categorical - gone)


def make_recipe(
    table: Table,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any] | None,
    options: Mapping[str, Any],
) -> Recipe:
    """Check the table options against the table, and put separate columns beside it."""
    missing = "drop" if options.get("missing") is None else options["missing"]
    targets = find_targets(table, y, options.get("target"))
    weights = find_weights(table, sample_weight, options.get("weights"))
    labels = find_labels(table, labels or {})

    named = {key: table.find_all(options.get(key), key) for key in ("features", "drop")}
    categorical = table.find_all(options.get("categorical"), "categorical")
    terms = [parse_term(text, table) for text in as_list(options.get("terms"))]
    in_terms = [factor.column for term in terms for factor in term]
    _refuse_overlap("target", targets, **named, categorical=categorical, terms=in_terms)
    _refuse_overlap("target", targets, weights=[weights])
    _refuse_overlap("weights", [weights], categorical=categorical)
    _refuse_overlap("features", named["features"], drop=named["drop"])

    features = named["features"]
    if options.get("features") is None:
        taken = {*targets, weights, *named["drop"], *({*labels.values()} - set(categorical))}
        features = [name for name in table.names if name not in taken]
    if len(features) > MAX_COLUMNS:
        raise InputError(
            f"The table has {len(features):,} columns, and the limit is {MAX_COLUMNS:,}. Choose "
            "some with features, or pass an array or a sparse matrix."
        )
    distinct: dict[object, Term] = {}
    for term in [*map(plain, features), *terms]:
        distinct.setdefault((frozenset(term), len(term)), term)  # a:b is b:a.
    terms = list(distinct.values())
    recipe = Recipe(targets, tuple(terms), frozenset(categorical), weights, labels, missing)
    if unused := sorted(recipe.categorical - {*recipe.inputs}):
        raise InputError(f"categorical names {listed(unused)}, which the features leave out.")
    return recipe


def _refuse_overlap(option: str, names: Iterable[Any], **others: Iterable[Any]) -> None:
    for other, other_names in others.items():
        if both := sorted(set(names) & set(other_names) - {None}):
            raise InputError(f"Both {option} and {other} name {listed(both)}. Choose one.")
