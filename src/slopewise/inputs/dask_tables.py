"""Dask frames, and files that workers read. One round surveys them and gathers their moments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

from slopewise.core.errors import InputError
from slopewise.design.layout import Layout
from slopewise.design.recipe import Recipe, make_recipe
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign, warn_of_unseen
from slopewise.design.usable_rows import (
    Numbering,
    check_dropped,
    count_rows,
    needed_columns,
    needed_inputs,
    row_labels,
    row_targets,
    row_weights,
    usable_rows,
)
from slopewise.inputs.dask_alignment import partitioned
from slopewise.inputs.dask_arrays import sample_of
from slopewise.inputs.dataset import Dataset
from slopewise.inputs.tables import row_number_columns, settle
from slopewise.io.beside import find_labels, find_targets, find_weights
from slopewise.io.columns import EMPTY, Part, level_value
from slopewise.io.dask_kinds import RemoteFiles
from slopewise.io.files import KindChanged
from slopewise.io.table import Table, open_table
from slopewise.options import Options
from slopewise.sources.block import Block
from slopewise.sources.dask_partitions import Partition, Partitions
from slopewise.sources.dask_source import DistinctLabels, RemoteSource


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
    return (part for part in table.parts(columns, kinds) if part.rows)


class _Findings(NamedTuple):
    """What the client must know of one partition.

    Attributes:
        used: Its usable rows, apart for each set of columns that were empty in some part.
        row_numbers: The unnamed columns that only number its rows. None if it has no rows.
    """

    used: Mapping[frozenset[str], int]
    row_numbers: Mapping[str, str] | None
    formats: Mapping[str, Any]
    notes: tuple[str, ...]


def load_remote_table(
    data: Any,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any],
    table_options: Mapping[str, Any],
    options: Options,
) -> Dataset:
    """Do the work of `load` for a Dask frame or `RemoteFiles`."""
    beside = {"y": y, "sample_weight": sample_weight, **labels}
    is_files = isinstance(data, RemoteFiles)
    table = open_table(data.paths[0] if is_files else sample_of(data), table_options)
    samples = {kind: sample_of(given) for kind, given in labels.items()}
    recipe = make_recipe(table, sample_of(y), sample_of(sample_weight), samples, table_options)
    if is_files:
        rest = None, None, *labels.values()
        members = [Partition(k, (path, *rest)) for k, path in enumerate(data.paths)]
        partitions = Partitions(members)
    else:
        partitions = partitioned(data, beside)
    reader = _Reader(table_options, {"columns": table.names} if is_files else {}, tuple(labels))
    findings, survey, distinct = partitions.fold(partial(_survey, reader, recipe))
    if survey is None:
        raise InputError("The table has no rows, so there is nothing to fit.")
    if not is_files:
        survey = _with_sorted_levels(survey, sample_of(data))

    found = [one.row_numbers for one in findings if one.row_numbers is not None]
    left_out = {name: why for name, why in found[0].items() if all(name in x for x in found)}
    design, omissions = settle(survey, options, table, left_out)
    design = replace(design, formats=_common_formats(findings))
    omissions = omissions._replace(notes=tuple(x for one in findings for x in one.notes)[:10])

    needed = needed_inputs(recipe, survey.kinds)
    counts = [sum(n for gone, n in one.used.items() if gone.isdisjoint(needed)) for one in findings]
    recipe = recipe.without(omissions.columns.keys() - design.levels.keys())
    reader = replace(reader, formats=design.formats)
    encode = partial(_encode, reader, recipe, design.layout, distinct.numbering())
    source = _source(partitions.mapped(encode), recipe, design.layout, counts)
    if survey.gathered is not None and not survey.gathered.skipped & set(recipe.terms):
        source.remember(survey.gathered.arranged(design.layout.keys))
    return Dataset(source, design, omissions)


def _survey(reader: _Reader, recipe: Recipe, number: int, *pieces: Any) -> tuple[Any, ...]:
    table = reader.open(*pieces)
    while True:
        with suppress(KindChanged):  # Each time, one more column's kind is known for good.
            return _survey_table(table, recipe, reader.options)


def _survey_table(table: Table, recipe: Recipe, options: Mapping[str, Any]) -> tuple[Any, ...]:
    total, row_numbers, used = None, None, Counter[frozenset[str]]()
    numbering: Numbering = {}
    for part in _parts(table, recipe, recipe.fixed_kinds):
        if row_numbers is None:
            row_numbers = row_number_columns(table, part, recipe, options)
        survey = Survey.of(part, recipe, gather=True)
        empty = frozenset(name for name, kind in survey.kinds.items() if kind == EMPTY)
        used[empty] += survey.used
        row_labels(part, recipe, usable_rows(part, recipe, survey.kinds), numbering)
        total = survey if total is None else total + survey
    findings = _Findings(used, row_numbers, dict(table.formats), tuple(table.notes))
    distinct = DistinctLabels((kind, frozenset(labels)) for kind, labels in numbering.items())
    return [findings], total, distinct


def _with_sorted_levels(survey: Survey, sample: Any) -> Survey:
    """Where Dask does not know a column's categories, each partition declares only its own."""
    from dask.dataframe.utils import UNKNOWN_CATEGORIES

    declared = dict(survey.declared)
    for label, dtype in (sample.dtypes if sample.ndim > 1 else {sample.name: sample.dtype}).items():
        name = str(label)
        if name in declared and UNKNOWN_CATEGORIES in getattr(dtype, "categories", ()):
            seen = (weights for term, weights in survey.levels.items() if term[0].column == name)
            levels = [level for (level,) in next(seen) if level is not None]
            values = list(map(level_value, levels))
            declared[name] = sorted(levels, key=None if None in values else level_value)  # type: ignore[arg-type]
    return replace(survey, declared=declared)


def _common_formats(findings: list[_Findings]) -> dict[str, Any]:
    """Each file settled its conventions alone, so they must turn out the same."""
    formats = reduce(lambda first, other: {**other, **first}, (one.formats for one in findings))
    for name in ("decimal", "date_order"):
        if any(one.formats.get(name) not in (None, formats.get(name)) for one in findings):
            raise InputError(f"The files disagree on {name}. Give that option, or make them alike.")
    return dict(formats)


def _encode(
    reader: _Reader, recipe: Recipe, layout: Layout, numbering: Any, *pieces: Any
) -> list[tuple[Any, ...]]:
    kinds = {name: layout.kinds[name] for name in recipe.columns if name in layout.kinds}
    parts = _parts(reader.open(*pieces), recipe, recipe.fixed_kinds | kinds)
    return [_cells(part, recipe, layout, numbering) for part in parts]


def _cells(part: Part, recipe: Recipe, layout: Layout, numbering: Any) -> tuple[Any, ...]:
    """Encode a part as plain arrays, whose size Dask can tell when memory runs short."""
    rows = usable_rows(part, recipe, layout.kinds)
    return (
        *layout.cells(part, rows),
        row_targets(part, recipe, rows),
        row_weights(part, recipe, rows),
        row_labels(part, recipe, rows, numbering),
    )


def _blocks(layout: Layout, runs: list[tuple[Any, ...]]) -> Iterator[Block]:
    for numbers, codes, targets, weights, labels in runs:
        if len(targets):
            yield Block(layout.matrix(numbers, codes), targets, weights, labels=labels)


def _source(encoded: Partitions, recipe: Recipe, layout: Layout, counts: list[int]) -> RemoteSource:
    shape, cells = (layout.width, len(recipe.targets)), sum(counts) * layout.cells_per_row
    source = RemoteSource(encoded, partial(_blocks, layout), counts, shape, cells)
    layout.describe(source, recipe.targets)
    return source


def source_to_score(
    design: TableDesign, data: Any, y: Any, sample_weight: Any, options: Mapping[str, Any]
) -> RemoteSource:
    """Do the work of `TableDesign.source` for a Dask frame or array."""
    samples = sample_of(data), sample_of(y), sample_of(sample_weight)
    recipe = design.read_to_score(*samples, options, {})[0]
    partitions = partitioned(data, {"y": y, "sample_weight": sample_weight})
    rows, counts, gaps, news = partitions.fold(partial(_count, design, options))
    check_dropped(rows, sum(counts), gaps, is_fit=False)
    unseen: dict[str, set[str | None]] = {}
    for name, levels in news:
        unseen.setdefault(name, set()).update(levels)
    warn_of_unseen(unseen)
    encoded = partitions.mapped(partial(_encode_to_score, design, options))
    return _source(encoded, recipe, design.layout_for_new_rows, counts)


def _count(
    design: TableDesign, options: Mapping[str, Any], number: int, data: Any, y: Any, weights: Any
) -> Any:
    unseen: dict[str, set[str | None]] = {}
    recipe, kinds, parts = design.read_to_score(data, y, weights, options, unseen)
    (part,) = parts()
    gaps = Counter({name: part.count_gaps(name) for name in needed_columns(recipe, kinds)})
    used = count_rows(part, usable_rows(part, recipe, kinds))
    return part.rows, [used], +gaps, list(unseen.items())


def _encode_to_score(
    design: TableDesign, options: Mapping[str, Any], data: Any, y: Any, weights: Any
) -> Any:
    recipe, _, parts = design.read_to_score(data, y, weights, options, {})
    return [_cells(part, recipe, design.layout_for_new_rows, {}) for part in parts()]
