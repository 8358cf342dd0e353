"""Dask frames, and files that workers read. One round surveys them and gathers their moments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

from slopewise.core.errors import InputError
from slopewise.design.features import row_number_columns
from slopewise.design.layout import Layout
from slopewise.design.levels import warn_of_unseen
from slopewise.design.recipe import Recipe, make_recipe
from slopewise.design.selection import count_excluded, selected_parts
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign
from slopewise.design.terms import plain
from slopewise.design.usable_rows import (
    Numbering,
    check_dropped,
    needed_inputs,
    row_labels,
    usable_rows,
)
from slopewise.inputs.dask_alignment import partitioned
from slopewise.inputs.encoded_rows import EncodedRows, count_usable
from slopewise.inputs.tables import (
    Findings,
    TableRoute,
    gathered_moments,
    no_rows_error,
    survey_parts,
    with_kinds_settled,
)
from slopewise.io.beside import find_labels, find_targets, find_weights
from slopewise.io.columns import EMPTY, IDENTIFIER, Part, level_value
from slopewise.io.files.text_dates import are_dated_months
from slopewise.io.input_kinds import RemoteFiles, sample_of
from slopewise.io.table import Table
from slopewise.io.table_kinds import open_table
from slopewise.sources.block import Block
from slopewise.sources.dask_partitions import Partition, Partitions
from slopewise.sources.dask_source import DistinctLabels, RemoteSource
from slopewise.sources.moments import Stats
from slopewise.sources.source import Source, add


@dataclass(frozen=True)
class _Reader:
    """Opens a partition as a table, with the columns given beside it, on a worker."""

    options: Mapping[str, Any]
    formats: Mapping[str, Any]
    label_kinds: tuple[str, ...]

    def open(self, data: Any, y: Any, sample_weight: Any, *labels: Any) -> Table:
        table = open_table(data, self.options, self.formats)
        if y is not None:
            find_targets(table, y, None)
        find_weights(table, sample_weight, None)
        find_labels(table, dict(zip(self.label_kinds, labels, strict=True)))
        return table


def _parts(table: Table, recipe: Recipe, kinds: Mapping[str, str]) -> Iterator[Part]:
    names = (name for name in recipe.columns if name not in table.beside)
    columns = {name: table.find(name, "which the first partition has") for name in names}
    parts = selected_parts(table, columns, kinds, recipe.where)
    return (part for part in parts if part.rows or count_excluded(part))


class _PartitionFacts(NamedTuple):
    """What the client must know of one partition.

    Attributes:
        used: Its usable rows, apart for each set of columns that were empty in some part.
        row_numbers: The unnamed columns that only number its rows. None if it has no rows.
    """

    used: Mapping[frozenset[str], int]
    row_numbers: Mapping[str, str] | None
    formats: Mapping[str, Any]
    notes: tuple[str, ...]


class DaskRoute(TableRoute):
    """Has the workers read a table, a partition each."""

    def _open(self) -> Recipe:
        data, y, sample_weight, labels, options = self.given
        is_files = isinstance(data, RemoteFiles)
        table = open_table(data.paths if is_files else sample_of(data), options)
        samples = {kind: sample_of(given) for kind, given in labels.items()}
        recipe = make_recipe(table, sample_of(y), sample_of(sample_weight), samples, options)
        if is_files:
            rest = None, None, *labels.values()
            members = [Partition(k, (path, *rest)) for k, path in enumerate(data.paths)]
            self._partitions = Partitions(members)
        else:
            self._partitions = partitioned(data, {"y": y, "sample_weight": sample_weight, **labels})
        # No partition can tell whether months repeat, so at first they are all levels.
        formats = {"months": [], "columns": table.names} if is_files else {"months": []}
        self._reader = _Reader(options, formats, tuple(labels))
        self._beside = table.beside
        return recipe

    def survey(self, recipe: Recipe | None = None) -> Findings:
        recipe, data = recipe or self._open(), self.given.X
        is_files = isinstance(data, RemoteFiles)
        facts, survey, self._labels = self._partitions.fold(partial(_survey, self._reader, recipe))
        if survey is None:
            raise no_rows_error()
        if months := _dated_months(survey) - {*self._reader.formats["months"]}:
            formats = {**self._reader.formats, "months": [*self._reader.formats["months"], *months]}
            self._reader = replace(self._reader, formats=formats)
            return self.survey(recipe)
        self._survey = survey if is_files else _with_sorted_levels(survey, sample_of(data))
        needed = needed_inputs(recipe, survey.kinds)
        self._counts = [
            sum(count for empty, count in one.used.items() if empty.isdisjoint(needed))
            for one in facts
        ]
        found = [one.row_numbers for one in facts if one.row_numbers is not None]
        left_out = {name: why for name, why in found[0].items() if all(name in x for x in found)}
        notes = list(dict.fromkeys(note for one in facts for note in one.notes))[:10]
        self._formats = _common_formats(facts)
        return Findings(self._survey, left_out, self._formats, notes, self._beside)

    def fold(self, function: Callable[[Part], Any]) -> Any:
        reader, survey = replace(self._reader, formats=self._formats), self._survey
        return self._partitions.fold(partial(_fold, function, reader, survey.recipe, survey.kinds))

    def source(self, recipe: Recipe, design: TableDesign) -> tuple[Source, Stats | None]:
        reader, layout = replace(self._reader, formats=design.formats), design.layout
        numbering = self._labels.numbering()
        encode = partial(_encode, reader, recipe, layout, numbering)
        source = _source(self._partitions.mapped(encode), recipe, layout, self._counts)
        source.numbering = numbering
        return source, gathered_moments(self._survey, recipe, layout)

    def source_for(self, design: TableDesign) -> Source:
        data, y, sample_weight, labels, options = self.given
        names = {kind: one for kind, one in labels.items() if isinstance(one, str)}
        samples = sample_of(data), sample_of(y), sample_of(sample_weight)
        recipe = design.read_to_score(*samples, options, {}, labels=names)[0]
        partitions = partitioned(data, {"y": y, "sample_weight": sample_weight})
        rows, counts, gaps, news, distinct = partitions.fold(
            partial(_count, design, options, names)
        )
        check_dropped(rows, sum(counts), gaps, is_fit=False)
        unseen: dict[str, set[str | None]] = {}
        for name, levels in news:
            unseen.setdefault(name, set()).update(levels)
        warn_of_unseen(unseen)
        encoded = partitions.mapped(
            partial(_encode_to_score, design, options, names, distinct.numbering())
        )
        return _source(encoded, recipe, design.layout_for_new_rows, counts)


def _survey(reader: _Reader, recipe: Recipe, number: int, *pieces: Any) -> tuple[Any, ...]:
    return with_kinds_settled(partial(_survey_table, reader.open(*pieces), recipe))


def _survey_table(table: Table, recipe: Recipe) -> tuple[Any, ...]:
    row_numbers, used = None, Counter[frozenset[str]]()
    numbering: Numbering = {}

    def watch(part: Part, survey: Survey) -> None:
        nonlocal row_numbers
        if row_numbers is None:
            row_numbers = row_number_columns(table, part, recipe)
        used[frozenset(name for name, kind in survey.kinds.items() if kind == EMPTY)] += survey.used
        row_labels(part, recipe, usable_rows(part, recipe, survey.kinds), numbering)

    total = survey_parts(_parts(table, recipe, recipe.fixed_kinds), recipe, watch)
    facts = _PartitionFacts(used, row_numbers, dict(table.formats), tuple(table.notes))
    distinct = DistinctLabels((kind, frozenset(labels)) for kind, labels in numbering.items())
    return [facts], total, distinct


def _fold(
    function: Callable[[Part], Any],
    reader: _Reader,
    recipe: Recipe,
    kinds: Mapping[str, str],
    number: int,
    *pieces: Any,
) -> Any:
    results = list(map(function, _parts(reader.open(*pieces), recipe, _known(kinds))))
    return reduce(add, results) if results else None


def _known(kinds: Mapping[str, str]) -> dict[str, str]:
    return {name: kind for name, kind in kinds.items() if kind not in (EMPTY, IDENTIFIER)}


def _dated_months(survey: Survey) -> set[str]:
    """Return the categories whose levels prove to be months that rarely repeat."""
    found = set()
    for name in set(survey.recipe.inputs) - survey.declared.keys() - survey.recipe.categorical:
        levels = [level for (level,) in survey.levels.get(plain(name), ()) if level is not None]
        if are_dated_months(levels, survey.rows - survey.gaps.get(name, 0)):
            found.add(name)
    return found


def _with_sorted_levels(survey: Survey, sample: Any) -> Survey:
    """Where Dask does not know a column's categories, each partition declares only its own."""
    from dask.dataframe.utils import UNKNOWN_CATEGORIES

    declared = dict(survey.declared)
    for label, dtype in (sample.dtypes if sample.ndim > 1 else {sample.name: sample.dtype}).items():
        name = str(label)
        if name in declared and UNKNOWN_CATEGORIES in getattr(dtype, "categories", ()):
            seen = (weights for term, weights in survey.levels.items() if term == plain(name))
            levels = [level for (level,) in next(seen) if level is not None]
            values = list(map(level_value, levels))
            declared[name] = sorted(levels, key=None if None in values else level_value)  # type: ignore[arg-type]
    return replace(survey, declared=declared)


def _common_formats(facts: list[_PartitionFacts]) -> dict[str, Any]:
    """Each file settled its conventions alone, so they must turn out the same."""
    formats = reduce(lambda first, other: {**other, **first}, (one.formats for one in facts))
    for name in ("decimal", "date_order"):
        if any(one.formats.get(name) not in (None, formats.get(name)) for one in facts):
            raise InputError(f"The files disagree on {name}. Give that option, or make them alike.")
    return dict(formats)


def _encode(
    reader: _Reader, recipe: Recipe, layout: Layout, numbering: Any, *pieces: Any
) -> list[tuple[Any, ...]]:
    kinds = {name: layout.kinds[name] for name in recipe.columns if name in layout.kinds}
    parts = _parts(reader.open(*pieces), recipe, recipe.fixed_kinds | kinds)
    return [tuple(EncodedRows.of(part, recipe, layout, numbering)) for part in parts]


def _blocks(layout: Layout, runs: list[tuple[Any, ...]]) -> Iterator[Block]:
    """The runs are plain tuples, whose size Dask can tell when memory runs short."""
    encoded = map(EncodedRows._make, runs)
    return (run.to_block(layout) for run in encoded if len(run.targets))


def _source(encoded: Partitions, recipe: Recipe, layout: Layout, counts: list[int]) -> RemoteSource:
    shape, cells = (layout.width, len(recipe.targets)), sum(counts) * layout.cells_per_row
    source = RemoteSource(encoded, partial(_blocks, layout), counts, shape, cells)
    layout.describe(source, recipe.targets)
    return source


def _count(
    design: TableDesign,
    options: Mapping[str, Any],
    labels: Mapping[str, str],
    number: int,
    data: Any,
    y: Any,
    weights: Any,
) -> Any:
    unseen: dict[str, set[str | None]] = {}
    numbering: Numbering = {}
    recipe, kinds, parts = design.read_to_score(data, y, weights, options, unseen, labels=labels)
    (part,) = parts()
    rows, used, gaps = count_usable(part, recipe, kinds)
    if labels:
        row_labels(part, recipe, usable_rows(part, recipe, design.survey.kinds), numbering)
    distinct = DistinctLabels((kind, frozenset(found)) for kind, found in numbering.items())
    return rows, [used], gaps, list(unseen.items()), distinct


def _encode_to_score(
    design: TableDesign,
    options: Mapping[str, Any],
    labels: Mapping[str, str],
    numbering: Any,
    data: Any,
    y: Any,
    weights: Any,
) -> Any:
    recipe, _, parts = design.read_to_score(data, y, weights, options, {}, labels=labels)
    layout = design.layout_for_new_rows
    return [tuple(EncodedRows.of(part, recipe, layout, numbering)) for part in parts()]
