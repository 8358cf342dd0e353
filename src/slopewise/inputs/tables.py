"""Read a table for a fit: survey it, settle its features, and wrap it as a source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from slopewise.core import progress, threads
from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.core.thresholds import THRESHOLDS
from slopewise.design.layout import Effect, Layout
from slopewise.design.recipe import Recipe, make_recipe
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.design.usable_rows import check_dropped, incomplete_rows
from slopewise.inputs.dataset import Dataset, Omissions
from slopewise.inputs.table_sources import StreamSource, memory_source
from slopewise.io.columns import CATEGORY, EMPTY, IDENTIFIER, NUMBER, Part, Values, level_value
from slopewise.io.files import KindChanged
from slopewise.io.labels import GROUPS
from slopewise.io.table import Table, listed, open_table
from slopewise.matrix.base import SMALL_CELLS
from slopewise.options import Options
from slopewise.sources.source import Source

MOSTLY_DISTINCT = "its text is mostly distinct; categorical keeps it"


def load_table(
    data: Any,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any],
    table_options: Mapping[str, Any],
    options: Options,
) -> Dataset:
    """Do the work of `load` for a frame or files."""
    table = open_table(data, table_options)
    while True:
        with suppress(KindChanged):  # Each time, one more column's kind is known for good.
            table.beside.clear()
            return _load(table, y, sample_weight, labels, table_options, options)


def _load(
    table: Table,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any],
    table_options: Mapping[str, Any],
    options: Options,
) -> Dataset:
    recipe = make_recipe(table, y, sample_weight, labels, table_options)
    columns = {name: name for name in recipe.columns if name not in table.beside}
    kinds = recipe.fixed_kinds
    parts = table.parts(columns, kinds)
    head = list(islice(parts, 2))
    if not head:
        raise InputError("The table has no rows, so there is nothing to fit.")
    left_out = row_number_columns(table, head[0], recipe, table_options)
    recipe = recipe.without(left_out)

    whole = head.pop() if len(head) == 1 else None
    numeric = None if whole is None else _source_if_all_numbers(whole, recipe)
    if whole is not None:
        survey = Survey.of(whole, recipe)
    else:
        survey = survey_stream(chain((head.pop(0) for _ in range(2)), parts), recipe)
    design, omissions = settle(survey, options, table, left_out)

    recipe, layout = recipe.without(omissions.columns.keys() - design.levels.keys()), design.layout
    if whole is not None:
        return Dataset(numeric or memory_source(whole, recipe, layout), design, omissions)
    columns = {name: name for name in recipe.columns if name in columns}
    kinds = {name: survey.kinds[name] for name in columns}
    source = StreamSource(lambda: table.parts(columns, kinds), recipe, layout, survey.used)
    source.passes = 1
    if survey.gathered is not None and not survey.gathered.skipped & set(recipe.terms):
        source.known_moments = source.checked(survey.gathered.arranged(layout.keys))
    return Dataset(source, design, omissions)


def _source_if_all_numbers(part: Part, recipe: Recipe) -> Source | None:
    """Wrap a large frame of plain numbers like an array, unless it proves to have gaps.

    The sums that a fit starts with show any gap, which spares a pass in search of them.
    """
    inputs = recipe.inputs
    if recipe.in_terms or recipe.labels or part.rows * len(inputs) <= SMALL_CELLS:
        return None
    kinds = {name: part[name].kind for name in inputs}
    if CATEGORY in kinds.values() or incomplete_rows(part, recipe.responses) is not None:
        return None
    hopeful = replace(part, known_gaps=dict.fromkeys(inputs))
    layout = Layout((Effect(term, {(None,): 1.0}) for term in recipe.terms), kinds, {})
    source = memory_source(hopeful, recipe, layout)
    try:
        _ = source.moments() if source.width <= THRESHOLDS.narrow_width else source.marginals()
    except InputError:
        return None
    part.known_gaps |= hopeful.known_gaps
    return source


def survey_stream(parts: Iterable[Part], recipe: Recipe) -> Survey:
    """Survey the parts and gather their moments on other threads, while the next are parsed."""
    identifiers: frozenset[str] = frozenset()

    def survey_part(part: Part) -> tuple[Survey, float]:
        return Survey.of(part, recipe, gather=True, identifiers=identifiers), part.fraction

    surveys: Iterator[tuple[Survey, float]] = threads.ordered_map(survey_part, parts)
    total, _ = next(surveys)
    for survey, fraction in surveys:
        total += survey
        identifiers = frozenset(name for name, kind in total.kinds.items() if kind == IDENTIFIER)
        progress.report("Reading", fraction)
    return total


def row_number_columns(
    table: Table, first: Part, recipe: Recipe, table_options: Mapping[str, Any]
) -> dict[str, str]:
    """Find the unnamed columns that only number the rows, unless the user chose them."""
    if table_options.get("features") is not None:
        return {}
    found = {}
    for name in table.unnamed:
        if name in recipe.inputs and name not in recipe.in_terms:
            column = first[name]
            if isinstance(column, Values) and column.kind == NUMBER and _counts_rows(column.array):
                found[name] = "it numbers the rows"
    return found


def _counts_rows(values: Any) -> bool:
    """A saved index may be filtered or shuffled, or start again where tables were joined."""
    if not (np.isfinite(values).all() and (values == np.floor(values)).all()):
        return False
    return len(np.unique(values)) == len(values) or np.mean(np.diff(values) == 1) > 0.5


def settle(
    survey: Survey, options: Options, table: Table, left_out: Mapping[str, str]
) -> tuple[TableDesign, Omissions]:
    """Check a finished survey, and decide which columns and levels become features."""
    recipe, gaps = survey.recipe, survey.costly_gaps
    check_dropped(survey.rows, survey.used, gaps, is_fit=True, responses=recipe.responses)
    if not survey.weight:
        raise InputError("Every weight is zero, so there is nothing to fit.")
    weights = None if recipe.weights in table.beside else recipe.weights
    own = replace(survey, recipe=replace(recipe, weights=weights, labels={}))
    groups = recipe.labels.get(GROUPS)
    if groups is not None and groups not in (*table.beside, *recipe.inputs, *recipe.responses):
        left_out = {**left_out, groups: "it holds the groups"}
    flags = not options.is_penalised, options.fit_intercept
    design, omissions = choose_features(own, *flags, table.formats, left_out)
    for name, levels in design.levels.items():
        if name not in recipe.categorical and name not in survey.declared:
            _warn_if_numbers(name, levels)
    return design, omissions._replace(missing=gaps, notes=tuple(table.notes))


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
    if not design.layout.width:
        causes = "".join(
            f" Column {name!r} is left out, as {why}." for name, why in reasons.items()
        )
        raise InputError(f"The table has no columns to predict from.{causes:.1000}")
    return design, Omissions(survey.rows - survey.used, survey.costly_gaps, reasons)


def _warn_if_numbers(name: str, levels: list[str | None]) -> None:
    """One stray word makes pandas read a column of numbers as text."""
    values = {level: level_value(level) for level in levels[:: len(levels) // 200 + 1] if level}
    words = [level for level, value in values.items() if value is None]
    if len(values) < 10 or 10 * len(words) > len(values):
        return
    words = [level for level in levels if level is not None and level_value(level) is None]
    if words or any(value % 1 for value in values.values() if value):
        stray = f" and {listed(words, 3)}" if words else ""
        warn(
            f"Column {name!r} is text, so it is fitted as a category, but it holds numbers{stray}. "
            "Convert it to numbers, or name it in categorical.",
            DataWarning,
        )
