"""The design of a table: its features, and how a fitted model reads new rows."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.errors import DataWarning, InputError, did_you_mean, warn
from slopewise.core.numeric import Numbers, Rows
from slopewise.design.base import Design, Encoded
from slopewise.design.layout import Effect, Layout
from slopewise.design.recipe import Recipe
from slopewise.design.survey import Survey
from slopewise.design.terms import Level, Term, plain
from slopewise.design.usable_rows import incomplete_rows, needed_inputs, usable_rows
from slopewise.io.array_table import open_array
from slopewise.io.arrays import refuse_table_options
from slopewise.io.beside import find_labels, find_targets, find_weights
from slopewise.io.columns import (
    CATEGORY,
    EMPTY,
    NUMBER,
    Labels,
    Part,
    as_labels,
    level_value,
    parse_level,
)
from slopewise.io.files.reading import INPUT_OPTIONS, MISSING
from slopewise.io.input_kinds import is_series, is_table, series_name
from slopewise.io.table import Table, open_table
from slopewise.options import READING_OPTIONS

_UNSEEN_SHOWN = 5


@dataclass(frozen=True, eq=False)
class TableDesign(Design):
    """Columns that are known by name.

    Attributes:
        survey: The training rows' kinds and levels, from which the features follow.
        has_baselines: Whether a category's first level goes without a column, as it must where
            no penalty tells the levels from the intercept.
        has_intercept: Without one, the first category keeps all its levels in its place.
        formats: The conventions of the files that were fitted.
    """

    survey: Survey
    has_baselines: bool = True
    has_intercept: bool = True
    formats: Mapping[str, Any] = field(default_factory=dict)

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

    @cached_property
    def levels(self) -> dict[str, list[str | None]]:
        """Each category's levels in order, the baseline first. None is the missing level."""
        inputs, kinds = self.survey.recipe.inputs, self.survey.kinds
        return {name: self._ordered_levels(name) for name in inputs if kinds[name] == CATEGORY}

    @cached_property
    def layout(self) -> Layout:
        """The encoder for the training rows."""
        return Layout(self._effects, self.survey.kinds, self.survey.fills)

    @cached_property
    def idle_columns(self) -> list[str]:
        """The categories with no feature, as their only level is the baseline."""
        encoded = {factor.column for term, shares in self._effects if shares for factor in term}
        return [name for name in self.levels if name not in encoded]

    @cached_property
    def layout_for_new_rows(self) -> Layout:
        return Layout(self._effects, self.survey.kinds, self.survey.fills, self._seen)

    @cached_property
    def _seen(self) -> dict[str, set[str | None]]:
        return {name: set(levels) for name, levels in self.levels.items()}

    def _ordered_levels(self, name: str) -> list[str | None]:
        weights = self.survey.weights_by_level(plain(name))
        levels = sorted(level for (level,), size in weights.items() if size and level is not None)
        if name in self.survey.declared:
            rank = {level: position for position, level in enumerate(self.survey.declared[name])}
            levels.sort(key=lambda level: rank.get(level, len(rank)))
        elif name in self.survey.recipe.categorical and None not in map(level_value, levels):
            levels.sort(key=parse_level)
        return [*levels, None] if weights.get((None,)) else [*levels]

    @cached_property
    def _effects(self) -> list[Effect]:
        """Follow R: a category in a term has a baseline if the rest of the term is there too."""
        survey, effects = self.survey, []
        ranks = {name: {x: k for k, x in enumerate(order)} for name, order in self.levels.items()}
        present = {frozenset(term) for term in survey.recipe.terms}
        if self.has_intercept:
            present.add(frozenset())
        for term in [*survey.recipe.terms, *survey.indicator_terms]:
            categories = [k for k, factor in enumerate(term) if factor.column in ranks]
            based = [k for k in categories if frozenset(term) - {term[k]} in present]
            effects.append(self._effect(term, ranks, based if self.has_baselines else []))
            if len(categories) == len(term):
                present.add(frozenset())
        return effects

    def _effect(self, term: Term, ranks: Mapping[str, Any], based: list[int]) -> Effect:
        survey = self.survey
        if not any(factor.column in ranks for factor in term):
            return Effect(term, {(None,) * len(term): 1.0})
        orders = [ranks.get(factor.column, {None: 0}) for factor in term]
        weights = survey.weights_by_level(term)
        ranked: list[tuple[list[int], Level]] = sorted(
            ([order[item] for order, item in zip(orders, level, strict=True)], level)
            for level, weight in weights.items()
            if weight
        )
        kept = (level for rank, level in ranked if all(rank[k] for k in based))
        return Effect(term, {level: weights[level] / survey.weight for level in kept})

    def encode(self, data: Any, keep: Sequence[str] = (), **reading: Any) -> Iterator[Encoded]:
        _check_names(reading, READING_OPTIONS)
        table, recipe = self._open(data, reading), self.survey.recipe
        columns = self._find_inputs(table)
        kept = table.find_all(keep, "keep")
        kinds = {name: self.survey.kinds[name] for name in columns}
        unseen: dict[str, set[str | None]] = {}
        for part, carried in table.parts_to_predict(columns, kinds, kept):
            incomplete = incomplete_rows(part, needed_inputs(recipe, self.survey.kinds))
            self._match_levels(part, slice(None) if incomplete is None else ~incomplete, unseen)
            features = self.layout_for_new_rows.encode_all(part, incomplete)
            yield Encoded(features, incomplete, carried)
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
        _check_names(table, INPUT_OPTIONS)
        opened = self._open(data, table)
        recipe = self._recipe_to_score(opened, y, sample_weight, table)
        recipe = replace(recipe, labels=find_labels(opened, labels))
        columns = self._find_inputs(opened)
        recipe = recipe.without(set(recipe.inputs) - set(columns))
        kinds = {name: self.survey.kinds[name] for name in columns}
        kinds = recipe.fixed_kinds | {name: kind for name, kind in kinds.items() if kind != EMPTY}
        others = [*recipe.responses, *recipe.labels.values()]
        columns |= {name: name for name in others if name not in opened.beside}
        for own, name in zip(self.target_names, recipe.targets, strict=True):
            kinds.setdefault(name, self.survey.kinds[own])
        if recipe.weights is not None:
            kinds.setdefault(recipe.weights, NUMBER)

        keeps_text = learns and ("columns" in opened.formats) == ("columns" in self.formats)

        def parts() -> Iterator[Part]:
            for part in opened.parts(columns, kinds):
                rows = usable_rows(part, recipe, self.survey.kinds)
                self._match_levels(part, rows, unseen, keeps_text)
                yield part

        return recipe, kinds, parts

    def _open(self, data: Any, options: Mapping[str, Any]) -> Table:
        inputs = self.survey.recipe.inputs
        if is_series(data) and inputs[0] in getattr(data, "index", ()):
            data = data.to_frame().T  # One row of a pandas frame.
        elif is_series(data) and series_name(data) is None and len(inputs) == 1:
            data = data.to_frame(name=inputs[0])
        if is_table(data):
            return open_table(data, options, self.formats)
        refuse_table_options(options)
        return open_array(data, inputs, has_categories=bool(self.levels))

    def _find_inputs(self, table: Table) -> dict[str, str]:
        absent = {name for name in self.idle_columns if not table.matches(name)}
        inputs = (name for name in self.survey.recipe.inputs if name not in absent)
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
        if y is None and target is None:
            target = [table.find(name, "the model's target") for name in fitted.targets]
        targets = find_targets(table, y, target)
        if len(targets) != len(fitted.targets):
            raise InputError(
                f"The model has {len(fitted.targets)} targets, but {len(targets)} were given."
            )
        if weights is None and sample_weight is None and fitted.weights is not None:
            weights = fitted.weights if table.matches(fitted.weights) else None
        weights = find_weights(table, sample_weight, weights)
        return replace(fitted, targets=targets, weights=weights, labels={})

    def _match_levels(
        self, part: Part, rows: Rows, unseen: dict[str, set[str | None]], keeps_text: bool = False
    ) -> None:
        """Respell levels as in training (3.0 as 3, true as True), and note those that are new."""
        for name, seen in self._seen.items():
            if name not in part.kinds:
                continue
            labels = as_labels(part[name])
            levels = list(labels.levels)
            for code in np.flatnonzero(np.bincount(labels.codes[rows])).tolist():
                if (level := levels[code]) not in seen:
                    if not (keeps_text and labels.is_text):
                        levels[code] = level = self._by_meaning[name].get(_meaning(level), level)
                    if level not in seen and len(unseen.setdefault(name, set())) <= _UNSEEN_SHOWN:
                        unseen[name].add(level)
            part.columns[name] = Labels(labels.codes, levels)

    @cached_property
    def _by_meaning(self) -> dict[str, dict[object, str | None]]:
        """For each category, the levels that alone have their meaning."""
        by_meaning: dict[str, dict[object, str | None]] = {}
        for name, levels in self.levels.items():
            values = list(map(_meaning, levels))
            counts = Counter(values)
            pairs = zip(values, levels, strict=True)
            by_meaning[name] = {x: level for x, level in pairs if counts[x] == 1}
        return by_meaning


def _meaning(level: str | None) -> object:
    """Return what a level's spellings share, whether it came from a frame or a file of text."""
    text = unicodedata.normalize("NFC", level or "").strip().replace("\u00a0", " ")
    if text in MISSING:
        return None
    return text if (number := level_value(text)) is None else number


def warn_of_unseen(unseen: Mapping[str, set[str | None]]) -> None:
    if not unseen:
        return
    examples = []
    for name, levels in unseen.items():
        shown = sorted("a missing value" if x is None else f"{x!r:.60}" for x in levels)
        more = " and more" if len(shown) > _UNSEEN_SHOWN else ""
        examples.append(f"{', '.join(shown[:_UNSEEN_SHOWN])}{more} in column {name!r}")
    warn(
        f"Some levels were not seen in training: {'; '.join(examples)}. They are predicted as the "
        "training average of their column's levels.",
        DataWarning,
    )


def _check_names(options: Mapping[str, Any], allowed: Any) -> None:
    for name, value in options.items():
        if name not in allowed and value is not None:
            hint = did_you_mean(name, allowed)
            raise InputError(f"A fitted model reads a table without the option {name!r}.{hint}")
