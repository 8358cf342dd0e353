"""The one way in: from whatever the user passed to a dataset, or to features to predict from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from slopewise.core.errors import InputError
from slopewise.design.base import ArrayDesign, Design, Encoded
from slopewise.inputs.dataset import Dataset, Given
from slopewise.io.alignment import refuse_reordered
from slopewise.io.arrays import as_block, as_matrix, as_numbers, refuse_table_options
from slopewise.io.input_kinds import (
    InputKind,
    input_kind,
    is_series,
    is_sparse,
    sample_of,
    target_names,
)
from slopewise.io.labels import CLUSTER, GROUPS, for_an_array, given_labels, with_counts
from slopewise.io.matrix_files import read_matrix_files
from slopewise.options.checked import Options
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import Source

if TYPE_CHECKING:
    from slopewise.design.table_design import TableDesign
    from slopewise.inputs.tables import TableRoute


def load(
    X: Any,
    y: Any,
    sample_weight: Any,
    table: Mapping[str, Any],
    options: Options,
    labels: Mapping[str, Any] = {},
    may_absorb: bool = False,
) -> Dataset:
    """Check the data for a fit, and choose its design.

    `table` holds any of `TABLE_OPTIONS`, and `labels` any beside those that the options give.
    Only a caller that `may_absorb` knows what to do with fixed effects, or with no features.
    """
    if isinstance(X, Dataset):  # Loaded already, to serve both a fit and its report.
        return X
    X, y, first_index = read_matrix_files(X, y, table)
    sample_weight, table = with_counts(options.counts, sample_weight, table)
    kind = input_kind(X)
    if kind is InputKind.ARRAY and options.cluster is not None and hasattr(y, "__len__"):
        options = for_an_array(options, len(y))
    given = Given(X, y, sample_weight, {**given_labels(options), **labels}, table)
    refuse_reordered(X, {"y": y, "sample_weight": sample_weight, **given.labels})
    if kind in (InputKind.DASK_ARRAY, InputKind.DASK_TABLE) and options.batch_size is not None:
        from slopewise.sources.dask_source import refuse_batches

        refuse_batches()
    if kind in (InputKind.TABLE, InputKind.DASK_TABLE):
        from slopewise.inputs.tables import load_table

        dataset = load_table(_table_route(kind)(given), options)
    else:
        dataset = _load_arrays(kind, given, first_index)
    if dataset.absorbed and not may_absorb:
        dataset.source.close()
        raise InputError(
            "Categories can be absorbed only by a single fit. Name them in categorical."
        )
    if not (dataset.source.width or may_absorb):
        dataset.source.close()
        raise InputError("A formula with no features serves only a single fit.")
    has_weights = not (sample_weight is None or np.isscalar(sample_weight))
    if not (has_weights or table or given.labels):
        return dataset
    return dataset._replace(
        is_weighted=has_weights or table.get("weights") is not None,
        grouping=next((kind for kind in (GROUPS, CLUSTER) if kind in given.labels), None),
    )


def load_for(
    design: Design,
    data: Any,
    y: Any = None,
    sample_weight: Any = None,
    labels: Mapping[str, Any] = {},
    /,
    **table: Any,
) -> Dataset:
    """Read the usable rows of `data` as a fitted design does, to score, validate or plot."""
    if isinstance(data, Dataset):  # Read already, such as the sample of a plot.
        return data
    refuse_reordered(data, {"y": y, "sample_weight": sample_weight})
    if isinstance(design, ArrayDesign):
        data, y, _ = read_matrix_files(data, y, table, design)
    kind, given = input_kind(data), Given(data, y, sample_weight, labels, table)
    if table_design := _table_design(design, kind, data, table, y):
        return Dataset(_table_route(kind)(given).source_for(table_design), design)
    dataset = _load_arrays(kind, given)
    _check_width(design, dataset.source.width)
    if (found := dataset.source.n_targets) != (wanted := len(design.target_names)):
        raise InputError(f"The model has {wanted} targets, but y has {found}.")
    return dataset._replace(design=design)


def encode(
    design: Design, data: Any, by: Sequence[str] = (), /, keep: Sequence[str] = (), **reading: Any
) -> Iterable[Encoded]:
    """Return the features of every row of `data`, in order, a part at a time.

    Each part carries the columns of the groups, `by`, and those in `keep`, as they came in.
    """
    if isinstance(design, ArrayDesign):
        data = read_matrix_files(data, None, reading, design).X
    kind = input_kind(data)
    if table_design := _table_design(design, kind, data, reading):
        return table_design.encode(data, by, keep=keep, **reading)
    refuse_table_options({"by": by or None, "keep": keep or None, **reading})
    if kind is InputKind.SOURCE:
        _check_width(design, data.width)
        return (Encoded(block.features) for block in data.blocks())
    features = as_matrix(data)
    if features.shape == (design.width, 1) and design.width > 1 and _is_flat(data):
        features = as_matrix(as_numbers(data, "X")[None])
    _check_width(design, features.shape[1])
    return [Encoded(features)]


def _table_route(kind: InputKind) -> type[TableRoute]:
    if kind in (InputKind.DASK_TABLE, InputKind.DASK_ARRAY):
        from slopewise.inputs.dask_tables import DaskRoute

        return DaskRoute
    from slopewise.inputs.local_tables import LocalRoute

    return LocalRoute


def _table_design(
    design: Design, kind: InputKind, data: Any, options: Mapping[str, Any], y: Any = None
) -> TableDesign | None:
    """Return what reads `data` as a table, unless both it and the design are of plain arrays."""
    if not isinstance(design, ArrayDesign):
        return cast("TableDesign", design)
    if kind is InputKind.DASK_TABLE or (kind is InputKind.TABLE and not is_series(data)):
        from slopewise.design.by_position import design_by_position

        return design_by_position(sample_of(data), options, y, design)
    return None


def _load_arrays(kind: InputKind, given: Given, first_index: int | None = None) -> Dataset:
    X, y, sample_weight, labels, table = given
    source: Source
    stats = None
    if kind is InputKind.SOURCE:
        source = _own_source(X, y=y, sample_weight=sample_weight, **labels, **table)
    elif kind is InputKind.DASK_ARRAY:
        from slopewise.inputs.dask_arrays import array_source

        refuse_table_options(table)
        (source, stats), y = array_source(X, y, sample_weight, labels), sample_of(y)
    else:
        refuse_table_options(table)
        source = _labelled(as_block(X, y, sample_weight), labels)
    design = ArrayDesign(source.width, source.n_targets, target_names(y), first_index)
    return Dataset(source, design, stats=stats, is_sparse=is_sparse(X))


def _labelled(block: Block, labels: Mapping[str, Any]) -> Source:
    if not labels:
        return source_of(block)
    from slopewise.io.beside import numbered_labels

    found = {kind: numbered_labels(kind, one, block.rows) for kind, one in labels.items()}
    source = source_of(block._replace(labels={kind: one[0] for kind, one in found.items()}))
    source.numbering = {
        kind: {level: k for k, level in enumerate(levels)} for kind, (_, levels) in found.items()
    }
    return source


def source_of(whole: Block) -> Source:
    """Wrap all the rows of a fit, in the host's memory or a device's."""
    if whole.features.is_compilable:
        return MemorySource(whole)
    from slopewise.sources.device_source import DeviceSource

    return DeviceSource(whole)


def _own_source(source: Source, **beside: Any) -> Source:
    """Take a source that was passed as `X`. The copy keeps each fit's count of passes apart."""
    for name, value in beside.items():
        if value is not None:
            raise InputError(f"A source brings all its own columns, so leave {name} out.")
    return copy(source)


def _check_width(design: Design, width: int) -> None:
    if width != design.width:
        raise InputError(f"The model was fitted on {design.width:,} columns, but X has {width:,}.")


def _is_flat(data: Any) -> bool:
    return data.ndim == 1 if hasattr(data, "ndim") else not hasattr(data[0], "__len__")
