"""Read a table for a fit: survey it, settle its features, and wrap it as a source.

`load_table` is the one driver. A `TableRoute` only says where the parts are read, here or on Dask's
workers, and every route reads them with the functions below.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from slopewise.core import progress, threads
from slopewise.core.errors import DataWarning, InputError, KindChanged, warn
from slopewise.design.base import Omissions
from slopewise.design.features import choose_features
from slopewise.design.layout import Layout
from slopewise.design.recipe import Recipe
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.design.usable_rows import check_dropped
from slopewise.inputs.dataset import Dataset, Given
from slopewise.io.columns import IDENTIFIER, Part, level_value
from slopewise.io.labels import GROUPS
from slopewise.io.table import listed
from slopewise.options.checked import Options
from slopewise.sources.moments import Moments, Stats
from slopewise.sources.source import Source
from slopewise.sources.statistics import checked

Result = TypeVar("Result")


class Findings(NamedTuple):
    """What one reading of a whole table learnt.

    Attributes:
        survey: Its kinds, levels and gaps.
        left_out: For each column that was given up on the way, the reason.
        formats: The conventions that its files follow.
        notes: Sentences on anything in them that was passed over.
        beside: The columns that were given apart from it, such as `y`.
    """

    survey: Survey
    left_out: Mapping[str, str]
    formats: Mapping[str, Any]
    notes: Sequence[str]
    beside: Collection[str]


class TableRoute(ABC):
    """A way to read the parts of a table."""

    def __init__(self, given: Given) -> None:
        self.given = given

    @abstractmethod
    def survey(self) -> Findings:
        """Read every row once."""

    @abstractmethod
    def source(self, recipe: Recipe, design: TableDesign) -> tuple[Source, Stats | None]:
        """Return the surveyed rows as features, with any statistics that were gathered of them."""

    @abstractmethod
    def source_for(self, design: TableDesign) -> Source:
        """Return the usable rows as the features of a fitted design, with no survey."""


def load_table(route: TableRoute, options: Options) -> Dataset:
    """Do the work of `load` for a frame, files or a Dask frame."""
    findings = route.survey()
    design, omissions = _settle(findings, options)
    recipe = findings.survey.recipe.without(omissions.columns.keys() - design.levels.keys())
    source, stats = route.source(recipe, design)
    return Dataset(source, design, omissions, stats and checked(stats, source))


def with_kinds_settled(read: Callable[[], Result]) -> Result:
    """Read again whenever later rows overturn a column's kind, which is then known for good."""
    while True:
        with suppress(KindChanged):
            return read()


def survey_parts(
    parts: Iterable[Part], recipe: Recipe, watch: Callable[[Part, Survey], None] | None = None
) -> Survey | None:
    """Survey the parts and gather their moments on other threads, while the next are parsed."""
    total, identifiers = None, frozenset[str]()

    def survey_part(part: Part) -> tuple[Survey, float]:
        survey = Survey.of(part, recipe, gather=True, identifiers=identifiers)
        if watch is not None:
            watch(part, survey)
        return survey, part.fraction

    for survey, fraction in threads.ordered_map(survey_part, parts):
        total = survey if total is None else total + survey
        identifiers = frozenset(name for name, kind in total.kinds.items() if kind == IDENTIFIER)
        progress.report("Reading", fraction)
    return total


def gathered_moments(survey: Survey, recipe: Recipe, layout: Layout) -> Moments | None:
    """Return the features' moments, if the survey gathered them all."""
    if survey.gathered is None or survey.gathered.skipped & set(recipe.terms):
        return None
    return survey.gathered.arranged(layout.keys)


def no_rows_error() -> InputError:
    return InputError("The table has no rows, so there is nothing to fit.")


def _settle(findings: Findings, options: Options) -> tuple[TableDesign, Omissions]:
    """Check a finished survey, and decide which columns and levels become features."""
    survey, left_out, formats, notes, beside = findings
    recipe, gaps = survey.recipe, survey.costly_gaps
    check_dropped(survey.rows, survey.used, gaps, is_fit=True, responses=recipe.responses)
    if not survey.weight:
        raise InputError("Every weight is zero, so there is nothing to fit.")
    weights = None if recipe.weights in beside else recipe.weights
    own = replace(survey, recipe=replace(recipe, weights=weights, labels={}))
    groups = recipe.labels.get(GROUPS)
    if groups is not None and groups not in (*beside, *recipe.inputs, *recipe.responses):
        left_out = {**left_out, groups: "it holds the groups"}
    flags = not options.is_penalised, options.fit_intercept
    design, omissions = choose_features(own, *flags, formats, left_out)
    for name, levels in design.levels.items():
        if name not in recipe.categorical and name not in survey.declared:
            _warn_if_numbers(name, levels)
    return design, omissions._replace(missing=gaps, notes=tuple(notes))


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
