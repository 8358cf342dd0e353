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
from slopewise.core.errors import InputError, KindChanged
from slopewise.design.base import Omissions
from slopewise.design.booleans import with_both_levels
from slopewise.design.checks import check_categories, check_named_columns
from slopewise.design.features import MOSTLY_DISTINCT, choose_features
from slopewise.design.knots import with_knots
from slopewise.design.layout import Layout
from slopewise.design.recipe import Recipe
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.design.usable_rows import check_dropped
from slopewise.inputs.dataset import Dataset, Given
from slopewise.io.columns import IDENTIFIER, Part
from slopewise.io.labels import described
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
    def survey(self, recipe: Recipe | None = None) -> Findings:
        """Read every row once: by the user's options, or later by a revision of their recipe."""

    @abstractmethod
    def fold(self, function: Callable[[Part], Any]) -> Any:
        """Read the surveyed rows again, and add up a function of each part."""

    @abstractmethod
    def source(self, recipe: Recipe, design: TableDesign) -> tuple[Source, Stats | None]:
        """Return the surveyed rows as features, with any statistics that were gathered of them."""

    @abstractmethod
    def source_for(self, design: TableDesign) -> Source:
        """Return the usable rows as the features of a fitted design, with no survey."""


def load_table(route: TableRoute, options: Options) -> Dataset:
    """Do the work of `load` for a frame, files or a Dask frame."""
    findings = route.survey()
    while revised := _revised(findings, route.given.table.get("formula")):
        left_out = {**findings.left_out, **revised[1]}
        findings = route.survey(revised[0])._replace(left_out=left_out)
    _check_rows(findings.survey)
    if findings.survey.recipe.unplaced_splines:
        placed = with_knots(findings.survey, route.fold, options.counts is not None)
        findings = findings._replace(survey=placed)
    design, omissions = _settle(findings, options)
    recipe = findings.survey.recipe.without(omissions.columns.keys() - design.levels.keys())
    source, stats = route.source(recipe, design)
    return Dataset(
        source, design, omissions, stats and checked(stats, source), absorbed=recipe.absorbed
    )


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


def _revised(findings: Findings, formula: str | None) -> tuple[Recipe, dict[str, str]] | None:
    """Return the recipe and the columns left out, if what all the rows show needs a new reading."""
    survey = findings.survey
    recipe = survey.recipe
    if doubtful := {name for name, x in survey.sketches.items() if not x.is_surely_mostly_distinct}:
        return replace(recipe, tracked=recipe.tracked | doubtful), {}
    if (zoned := recipe.with_zones(findings.formats)) != recipe:
        return zoned, {}
    if (coded := with_both_levels(recipe, survey.kinds, formula)) != recipe:
        return coded, {}
    if recipe.missing != "complete":
        return None
    # A gap must not cost its row in a column that is left out anyway.
    lacking = (name for name in recipe.inputs if name in survey.gaps or name in survey.sketches)
    given_up = [x for x in lacking if x in survey.sketches or survey.is_mostly_distinct(x)]
    return (
        (recipe.without(given_up), dict.fromkeys(given_up, MOSTLY_DISTINCT)) if given_up else None
    )


def _check_rows(survey: Survey) -> None:
    recipe = survey.recipe
    if survey.excluded and not survey.rows:
        raise InputError(
            f"where={recipe.where!r:.200} holds for none of the {survey.excluded:,} rows."
        )
    gaps = survey.costly_gaps
    check_dropped(survey.rows, survey.used, gaps, is_fit=True, responses=recipe.responses)
    if not survey.weight:
        raise InputError("Every weight is zero, so there is nothing to fit.")
    check_named_columns(survey)


def _settle(findings: Findings, options: Options) -> tuple[TableDesign, Omissions]:
    """Decide which columns and levels become features."""
    survey, left_out, formats, notes, beside = findings
    recipe, gaps = survey.recipe, survey.costly_gaps
    weights = None if recipe.weights in beside else recipe.weights
    own = survey
    if weights != recipe.weights or recipe.labels or recipe.tracked:
        own = replace(own, recipe=replace(recipe, weights=weights, labels={}, tracked=frozenset()))
    for kind, name in recipe.labels.items():
        if name not in (*beside, *recipe.inputs, *recipe.responses, *recipe.absorbed):
            left_out = {name: f"it holds the {described(kind)}", **left_out}
    flags = not options.is_penalised, options.fit_intercept
    design, omissions = choose_features(own, *flags, formats, left_out)
    check_categories(design)
    return design, omissions._replace(missing=gaps, notes=tuple(notes))
