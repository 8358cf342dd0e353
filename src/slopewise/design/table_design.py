"""The design of a table: its features, and how a fitted model reads new rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.errors import InputError, did_you_mean
from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.design.base import Design, Encoded
from slopewise.design.dict_rows import DictReader
from slopewise.design.expressions import Expression, renamed
from slopewise.design.fixed_effects import FixedEffect, total_effects
from slopewise.design.layout import Effect, Layout
from slopewise.design.levels import LevelMatcher, ordered_levels, warn_of_unseen
from slopewise.design.original_scale import inverse_of
from slopewise.design.recipe import Recipe
from slopewise.design.selection import ROW_OPTIONS, selected_parts
from slopewise.design.survey import Survey
from slopewise.design.terms import Factor, Level, Term, columns_of, is_plain
from slopewise.design.usable_rows import incomplete_rows, needed_inputs, usable_rows
from slopewise.io.array_table import open_array
from slopewise.io.arrays import refuse_table_options
from slopewise.io.beside import find_labels, find_targets, find_weights
from slopewise.io.columns import (
    BOOLEAN,
    CATEGORY,
    EMPTY,
    NUMBER,
    Part,
)
from slopewise.io.files.reading import name_key
from slopewise.io.input_kinds import is_series, is_table, series_name
from slopewise.io.table import Table
from slopewise.io.table_kinds import open_table
from slopewise.options import READING_OPTIONS


@dataclass(frozen=True, eq=False)
class TableDesign(Design):
    """Columns that are known by name.

    Attributes:
        survey: The training rows' kinds and levels, from which the features follow.
        has_baselines: Whether a category's first level goes without a column, as it must where
            no penalty tells the levels from the intercept.
        has_intercept: Without one, the first category keeps all its levels in its place.
        formats: The conventions of the files that were fitted.
        effects: Those of the absorbed categories. Targets that are read to score are less these.
    """

    survey: Survey
    has_baselines: bool = True
    has_intercept: bool = True
    formats: Mapping[str, Any] = field(default_factory=dict)
    effects: tuple[FixedEffect, ...] = ()

    @cached_property
    def width(self) -> int:  # type: ignore[override]
        return self.layout.width

    @property
    def feature_names(self) -> list[str]:
        return self.layout.names

    @property
    def target_names(self) -> list[str]:
        return list(self.survey.recipe.targets)

    @property
    def binary(self) -> Numbers:
        return self.layout.binary

    @property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        absorbed = (effect.column for effect in self.effects)
        return list(dict.fromkeys([*self.survey.recipe.inputs, *absorbed]))

    @cached_property
    def categories(self) -> dict[str, Factor]:
        """The columns that are categories, and then the expressions that are."""
        recipe, kinds = self.survey.recipe, self.survey.kinds
        factors = [*map(Factor, recipe.inputs), *recipe.derived]
        return {factor.name: factor for factor in factors if factor.kind(kinds) == CATEGORY}

    @cached_property
    def levels(self) -> dict[str, list[str | None]]:
        """Each category's levels in order, the baseline first. None is the missing level."""
        return {name: ordered_levels(self.survey, one) for name, one in self.categories.items()}

    @property
    def row_options(self) -> dict[str, str]:
        where = self.survey.recipe.where
        return {} if where is None else {"where": where}

    @property
    def baselines(self) -> list[str]:
        based = {term[k].name for term, places in self._based.items() for k in places}
        firsts = {name: levels[0] for name, levels in self.levels.items() if levels[1:]}
        return [f"{name}[{level}]" for name, level in firsts.items() if name in based]

    @property
    def main_effects_first(self) -> Integers:
        return np.argsort([len(term) for term, _ in self.layout.keys], kind="stable")

    def without_effects(self) -> TableDesign:
        return replace(self, effects=()) if self.effects else self

    @np.errstate(over="ignore")
    def on_original_scale(self, predictions: Floats) -> Floats:
        recipe = self.survey.recipe
        inverses = (inverse_of(name, recipe.target_tree(name)) for name in recipe.targets)
        return np.array([undo(row) for undo, row in zip(inverses, predictions, strict=True)])

    @cached_property
    def layout(self) -> Layout:
        """The encoder for the training rows."""
        return Layout(self._effects, self.survey.kinds, self.survey.fills)

    @cached_property
    def idle_columns(self) -> list[str]:
        """The categories with no feature, as their only level is the baseline."""
        encoded = {name for term, shares in self._effects if shares for name in columns_of(term)}
        return [name for name in self.survey.recipe.inputs if name not in encoded]

    @cached_property
    def layout_for_new_rows(self) -> Layout:
        survey = self.survey
        return Layout(self._effects, survey.kinds, survey.fills, self._matcher.seen, survey.levels)

    @cached_property
    def _matcher(self) -> LevelMatcher:
        return LevelMatcher(self.survey, self.categories, self.levels)

    @cached_property
    def _based(self) -> dict[Term, list[int]]:
        """Follow R: a category in a term has a baseline if the rest of the term is there too."""
        recipe, based = self.survey.recipe, {}
        present = {frozenset(term) for term in recipe.terms}
        if self.has_intercept:
            present.add(frozenset())
        for term in recipe.terms:
            categories = [k for k, factor in enumerate(term) if factor.name in self.levels]
            wanted = (
                k for k in categories if self.has_baselines or term[k].name in recipe.baselines
            )
            rests = {k: frozenset(term) - {term[k]} for k in wanted}
            based[term] = [k for k, x in rests.items() if x in present or self._is_absorbed(x)]
            if len(categories) == len(term):
                present.add(frozenset())
        if recipe.absorbed:  # They may span any rest, as in an event study, so a choice holds.
            unmet = recipe.baselines.keys() - {x[k].name for x, ks in based.items() for k in ks}
            for term, places in based.items():
                places += [k for k, factor in enumerate(term) if factor.name in unmet]
        return based

    def _is_absorbed(self, factors: frozenset[Factor]) -> bool:
        """Tell whether they are made of just one column, whose effects are absorbed."""
        columns = set(columns_of(tuple(factors)))
        return len(columns) == 1 and columns <= set(self.survey.recipe.absorbed)

    @cached_property
    def _effects(self) -> list[Effect]:
        ranks = {name: {x: k for k, x in enumerate(order)} for name, order in self.levels.items()}
        terms = [*self.survey.recipe.terms, *self.survey.indicator_terms]
        return [self._effect(term, ranks, self._based.get(term, [])) for term in terms]

    def _effect(self, term: Term, ranks: Mapping[str, Any], based: list[int]) -> Effect:
        survey = self.survey
        if not any(factor.name in ranks for factor in term):
            return Effect(term, {(None,) * len(term): 1.0})
        orders = [ranks.get(factor.name, {None: 0}) for factor in term]
        weights = survey.weights_by_level(term)
        ranked: list[tuple[list[int], Level]] = sorted(
            ([order[item] for order, item in zip(orders, level, strict=True)], level)
            for level, weight in weights.items()
            if weight
        )
        kept = (level for rank, level in ranked if all(rank[k] for k in based))
        return Effect(term, {level: weights[level] / survey.weight for level in kept})

    def dict_reader(self) -> DictReader | None:
        keys, kinds = self.layout.keys, self.survey.kinds
        is_simple = all(kinds[x] in (NUMBER, BOOLEAN, CATEGORY) for x in self.survey.recipe.inputs)
        if self.effects or not (is_simple and all(is_plain(term) for term, _ in self._effects)):
            return None
        return DictReader(keys, kinds, self.levels)

    def encode(
        self, data: Any, by: Sequence[str] = (), /, keep: Sequence[str] = (), **reading: Any
    ) -> Iterator[Encoded]:
        _check_names(reading, READING_OPTIONS)
        table, recipe = self.open_rows(data, reading), self.survey.recipe
        # A model of no columns still reads one, to count the rows.
        columns = self._find_inputs(table) or {name: name for name in table.names[:1]}
        keys = [table.find(name, "which holds the groups") for name in by]
        kept = list(dict.fromkeys([*table.find_all(keep, "keep"), *keys]))
        kinds = {name: self.survey.kinds.get(name, CATEGORY) for name in columns}
        unseen: dict[str, set[str | None]] = {}
        for part, carried in table.parts_to_predict(columns, kinds, kept):
            incomplete = incomplete_rows(part, needed_inputs(recipe, self.survey.kinds))
            rows = slice(None) if incomplete is None else ~incomplete
            offsets = total_effects(self.effects, part, rows, unseen)
            self._matcher.match(part, rows, unseen)
            features = self.layout_for_new_rows.encode_all(part, incomplete)
            yield Encoded(features, incomplete, carried, offsets)
        warn_of_unseen(unseen)

    def read_to_score(
        self,
        data: Any,
        y: Any,
        sample_weight: Any,
        table: Mapping[str, Any],
        unseen: dict[str, set[str | None]],
        learns: bool = False,
        labels: Mapping[str, Any] = {},
    ) -> tuple[Recipe, Mapping[str, str], Callable[[], Iterator[Part]]]:
        """Return a recipe, its columns' kinds, and a reader that notes new levels in `unseen`.

        A model that `learns` the rows keeps 1.1 and 1.10 apart, as a fit of all the rows would,
        unless it was fitted on a frame and they come from a file, or the other way round.
        """
        _check_names(table, ROW_OPTIONS)
        opened = self.open_rows(data, table)
        recipe = self._recipe_to_score(opened, y, sample_weight, table)
        recipe = replace(recipe, labels=find_labels(opened, labels))
        columns = self._find_inputs(opened)
        recipe = recipe.without(set(recipe.inputs) - set(columns))
        kinds = {name: self.survey.kinds.get(name, CATEGORY) for name in columns}
        kinds = recipe.fixed_kinds | {name: kind for name, kind in kinds.items() if kind != EMPTY}
        others = [*recipe.responses, *recipe.labels.values()]
        columns |= {name: name for name in others if name not in opened.beside}
        for own, name in paired_targets(self.survey.recipe, recipe).items():
            kinds.setdefault(name, self.survey.kinds[own])
        if recipe.weights is not None:
            kinds.setdefault(recipe.weights, NUMBER)

        keeps_text = learns and ("columns" in opened.formats) == ("columns" in self.formats)

        def parts() -> Iterator[Part]:
            for part in selected_parts(opened, columns, kinds, recipe.where):
                rows = usable_rows(part, recipe, self.survey.kinds)
                part.offsets = total_effects(self.effects, part, rows, unseen)
                if not learns:
                    self._matcher.match(part, rows, unseen)
                else:
                    self._matcher.respell(part, rows, keeps_text)
                yield part

        return recipe, kinds, parts

    def open_rows(self, data: Any, options: Mapping[str, Any]) -> Table:
        """Open new rows as a table, by the conventions of the fit."""
        if isinstance(data, Table):
            return data
        inputs = self.inputs
        if is_series(data) and inputs[0] in getattr(data, "index", ()):
            data = data.to_frame().T  # One row of a pandas frame.
        elif is_series(data) and series_name(data) is None and len(inputs) == 1:
            data = data.to_frame(name=inputs[0])
        if is_table(data):
            return open_table(data, options, self.formats)
        refuse_table_options(options)
        has_categories = bool(self.effects) or CATEGORY in self.survey.kinds.values()
        return open_array(data, inputs, has_categories=has_categories)

    def _find_inputs(self, table: Table) -> dict[str, str]:
        absent = {name for name in self.idle_columns if not table.matches(name)}
        inputs = (name for name in self.inputs if name not in absent)
        columns = {name: table.find(name, "which the model needs") for name in inputs}
        for name, own in columns.items():
            if own != name and own in columns:  # Names that differ only in case, and one is absent.
                raise InputError(f"The table has no column {name!r}, which the model needs.")
        return columns

    def _recipe_to_score(
        self, table: Table, y: Any, sample_weight: Any, options: Mapping[str, Any]
    ) -> Recipe:
        """Unless told otherwise, use the fit's own target, and its weights if they are there."""
        fitted, target, weights = self.survey.recipe, options.get("target"), options.get("weights")
        targets, transforms = _targets_to_score(fitted, table, y, target)
        if len(targets) != len(fitted.targets):
            raise InputError(
                f"The model has {len(fitted.targets)} targets, but {len(targets)} were given."
            )
        if weights is None and sample_weight is None and fitted.weights is not None:
            weights = fitted.weights if table.matches(fitted.weights) else None
        weights = find_weights(table, sample_weight, weights)
        changes: dict[str, Any] = {
            "transforms": transforms,
            "weights": weights,
            "where": options.get("where"),
        }
        return replace(fitted, targets=targets, labels={}, **changes)


def _targets_to_score(
    fitted: Recipe, table: Table, y: Any, target: Any
) -> tuple[tuple[str, ...], dict[str, Expression]]:
    """Return the targets and their transforms. Any but the fit's own are taken as they are."""
    trees = list(map(fitted.target_tree, fitted.targets))
    own = [name for tree in trees for name in tree.columns]
    if y is not None or target is not None:
        targets = find_targets(table, y, target)
        if y is not None or list(map(name_key, targets)) != list(map(name_key, own)):
            return targets, {}
    else:
        find_targets(table, None, [table.find(name, "the model's target") for name in own])
    found = {name: table.find(name, "the model's target") for name in own}
    transforms = {name: renamed(tree, found) for name, tree in fitted.transforms.items()}
    return tuple(name if name in transforms else found[name] for name in fitted.targets), transforms


def paired_targets(fitted: Recipe, given: Recipe) -> dict[str, str]:
    """Map the columns of a fit's targets to those that stand for them in other rows."""
    pairs: dict[str, str] = {}
    for own, name in zip(fitted.targets, given.targets, strict=True):
        if (own in fitted.transforms) == (name in given.transforms):
            pairs |= zip(
                fitted.target_tree(own).columns, given.target_tree(name).columns, strict=False
            )
    return pairs


def _check_names(options: Mapping[str, Any], allowed: Any) -> None:
    for name, value in options.items():
        if name not in allowed and value is not None:
            hint = did_you_mean(name, allowed)
            raise InputError(f"A fitted model reads a table without the option {name!r}.{hint}")
