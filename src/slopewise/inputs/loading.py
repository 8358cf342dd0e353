"""The one way in: from whatever the user passed to a schema and a source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.design.base import ArrayDesign, Design, own_source, refuse_table_options
from slopewise.inputs.dataset import Dataset, Omissions
from slopewise.io.arrays import as_block, is_sparse
from slopewise.io.dask_kinds import is_dask, is_dask_frame, is_remote
from slopewise.io.frame_kinds import is_table, target_names
from slopewise.io.labels import CLUSTER, GROUPS, given_labels
from slopewise.options import Options
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import Source

__all__ = ["Dataset", "Omissions", "design_from_dict", "load"]


def load(X: Any, y: Any, sample_weight: Any, table: Mapping[str, Any], options: Options) -> Dataset:
    """Check the user's data and wrap it. `table` holds any of `TABLE_OPTIONS`."""
    if isinstance(X, Dataset):  # Loaded already, to serve both a fit and its report.
        return X
    labels = given_labels(options)
    has_weights = not (sample_weight is None or np.isscalar(sample_weight))
    return _load(X, y, sample_weight, labels, table, options)._replace(
        is_weighted=has_weights or table.get("weights") is not None,
        grouping=next((kind for kind in (GROUPS, CLUSTER) if kind in labels), None),
    )


def _load(
    X: Any,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any],
    table: Mapping[str, Any],
    options: Options,
) -> Dataset:
    if isinstance(X, Source):
        source = own_source(X, y=y, sample_weight=sample_weight, **labels, **table)
        return Dataset(source, ArrayDesign(source.width, source.n_targets))
    if is_remote(X):
        return _load_remote(X, y, sample_weight, labels, table, options)
    if is_table(X):
        from slopewise.inputs.tables import load_table

        return load_table(X, y, sample_weight, labels, table, options)
    refuse_table_options(table)
    block = as_block(X, y, sample_weight)
    if labels:
        from slopewise.io.beside import numbered_labels

        numbers = {kind: numbered_labels(kind, one, block.rows)[0] for kind, one in labels.items()}
        block = block._replace(labels=numbers)
    source = source_of(block)
    design = ArrayDesign(source.width, source.n_targets, target_names(y))
    return Dataset(source, design, is_sparse=is_sparse(X))


def _load_remote(
    X: Any,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any],
    table: Mapping[str, Any],
    options: Options,
) -> Dataset:
    from slopewise.inputs.dask_arrays import array_source, names_beside
    from slopewise.sources.dask_source import refuse_batches

    if options.batch_size is not None:
        refuse_batches()
    if is_dask_frame(X) or not is_dask(X):
        from slopewise.inputs.dask_tables import load_remote_table

        return load_remote_table(X, y, sample_weight, labels, table, options)
    refuse_table_options(table)
    source = array_source(X, y, sample_weight, labels)
    return Dataset(source, ArrayDesign(source.width, source.n_targets, names_beside(y)))


def design_from_dict(stored: Mapping[str, Any]) -> Design:
    """Rebuild a schema from `Design.to_dict`.

    Raises:
        KeyError, TypeError, ValueError: It is damaged.
    """
    if stored["kind"] == "array":
        return ArrayDesign.from_dict(stored)
    if stored["kind"] == "table":
        from slopewise.design.table_design import TableDesign

        return TableDesign.from_dict(stored)
    raise InputError(f"There is no kind of schema called {stored['kind']!r:.60}.")


def source_of(whole: Block) -> Source:
    """Wrap all the rows of a fit, in the host's memory or a device's."""
    if whole.features.is_compilable:
        return MemorySource(whole)
    from slopewise.sources.device_source import DeviceSource

    return DeviceSource(whole)
