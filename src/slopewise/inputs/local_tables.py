"""Frames and files that this process reads: held in memory if they are one part, else streamed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any

from slopewise.core.errors import InputError
from slopewise.core.thresholds import THRESHOLDS
from slopewise.design.features import row_number_columns
from slopewise.design.layout import Effect, Layout
from slopewise.design.levels import warn_of_unseen
from slopewise.design.recipe import Recipe, make_recipe
from slopewise.design.selection import selected_parts
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.design.usable_rows import (
    check_dropped,
    incomplete_rows,
    make_block,
    usable_rows,
    whole_table_labels,
)
from slopewise.inputs.encoded_rows import count_usable
from slopewise.inputs.file_source import FileSource
from slopewise.inputs.tables import (
    Findings,
    TableRoute,
    gathered_moments,
    no_rows_error,
    survey_parts,
    with_kinds_settled,
)
from slopewise.io.columns import CATEGORY, Part
from slopewise.io.table_kinds import open_table
from slopewise.matrix.base import SMALL_CELLS
from slopewise.sources.memory import MemorySource
from slopewise.sources.moments import Stats
from slopewise.sources.source import Source, add
from slopewise.sources.statistics import gather_marginals, gather_moments


class LocalRoute(TableRoute):
    """Reads a table here."""

    _readings = 0
    _whole: Part | None = None
    _numeric: tuple[Source, Stats] | None = None

    def survey(self, recipe: Recipe | None = None) -> Findings:
        if recipe is None:
            X, y, sample_weight, labels, options = self.given
            self._table = open_table(X, options)
            recipe = make_recipe(self._table, y, sample_weight, labels, options)
        self._readings += 1
        return with_kinds_settled(partial(self._survey_once, recipe))

    def fold(self, function: Callable[[Part], Any]) -> Any:
        if self._whole is not None:
            return function(self._whole)
        self._readings += 1
        return reduce(add, map(function, self._parts(self._survey.recipe, self._survey.kinds)))

    def _survey_once(self, recipe: Recipe) -> Findings:
        table, parts = self._table, self._parts(recipe, recipe.fixed_kinds)
        self._whole = self._numeric = None
        head = list(islice(parts, 2))
        if not head:
            raise no_rows_error()
        left_out = row_number_columns(table, head[0], recipe)
        recipe, survey = recipe.without(left_out), None
        if len(head) == 1:
            self._whole = head[0]
            self._numeric = _if_all_numbers(self._whole, recipe)
        else:
            survey = survey_parts(_drained(head, parts), recipe)
        self._survey = survey or Survey.of(head[0], recipe)
        return Findings(self._survey, left_out, table.formats, table.notes, table.beside)

    def _parts(self, recipe: Recipe, kinds: Mapping[str, str]) -> Iterator[Part]:
        columns = {name: name for name in recipe.columns if name not in self._table.beside}
        kinds = {name: kind for name, kind in kinds.items() if name in columns}
        return selected_parts(self._table, columns, kinds, recipe.where)

    def source(self, recipe: Recipe, design: TableDesign) -> tuple[Source, Stats | None]:
        if self._whole is not None:
            return self._numeric or (memory_source(self._whole, recipe, design.layout), None)
        survey, parts = self._survey, partial(self._parts, recipe, self._survey.kinds)
        moments = gathered_moments(survey, recipe, design.layout)
        source = FileSource(parts, recipe, design.layout, survey.used, moments is not None)
        source.passes = self._readings
        return source, moments

    def source_for(self, design: TableDesign) -> Source:
        X, y, sample_weight, labels, options = self.given
        unseen: dict[str, set[str | None]] = {}
        recipe, kinds, read = design.read_to_score(
            X, y, sample_weight, options, unseen, labels=labels
        )
        parts, layout = _counted(read(), recipe, kinds), design.layout_for_new_rows
        head = list(islice(parts, 2))
        if len(head) == 1:
            source = memory_source(head[0], recipe, layout)
        else:
            source = FileSource(partial(_drained, head, parts), recipe, layout)
        warn_of_unseen(unseen)
        return source


def _drained(head: list[Part], rest: Iterator[Part]) -> Iterator[Part]:
    """Yield the parts that were looked at, letting go of each, and then the others."""
    while head:
        yield head.pop(0)
    yield from rest


def _counted(parts: Iterable[Part], recipe: Recipe, kinds: Mapping[str, str]) -> Iterator[Part]:
    """Yield the parts, and then say if too many of their rows could not be used."""
    counts = 0, 0, Counter[str]()
    for part in parts:
        counts = add(counts, count_usable(part, recipe, kinds))
        yield part
    check_dropped(*counts, is_fit=False)


def memory_source(part: Part, recipe: Recipe, layout: Layout) -> Source:
    """Return the usable rows of a table that is one part."""
    rows = usable_rows(part, recipe, layout.kinds)
    block = make_block(layout.encode(part, rows), part, recipe, rows)
    labels, numbering = whole_table_labels(part, recipe, rows)
    source = MemorySource(block._replace(labels=labels))
    source.numbering = numbering
    layout.describe(source, recipe.targets)
    return source


def _if_all_numbers(part: Part, recipe: Recipe) -> tuple[Source, Stats] | None:
    """Wrap a large frame of plain numbers like an array, unless it proves to have gaps.

    The sums that a fit starts with show any gap, which spares a pass in search of them.
    """
    inputs = recipe.inputs
    if recipe.in_terms or recipe.transforms or part.rows * len(inputs) <= SMALL_CELLS:
        return None
    kinds = {name: part[name].kind for name in inputs}
    needed = [*recipe.responses, *recipe.labels.values()]
    if CATEGORY in kinds.values() or incomplete_rows(part, needed) is not None:
        return None
    hopeful = replace(part, known_gaps=dict.fromkeys([*inputs, *needed]))
    layout = Layout((Effect(term, {(None,): 1.0}) for term in recipe.terms), kinds, {})
    source = memory_source(hopeful, recipe, layout)
    is_narrow = source.width <= THRESHOLDS.narrow_width
    try:
        stats = gather_moments(source) if is_narrow else gather_marginals(source)
    except InputError:
        return None
    part.known_gaps |= hopeful.known_gaps
    return source, stats
