"""The one way in: from whatever the user passed to a schema and a source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.data.arrays import as_block, is_sparse
from slopewise.data.dataset import Dataset, Omissions
from slopewise.data.labels import CLUSTER, GROUPS, given_labels
from slopewise.data.remote import is_dask, is_dask_frame, is_remote
from slopewise.data.schema import ArraySchema, Schema, own_source, refuse_table_options
from slopewise.data.source import Source, source_of
from slopewise.data.tables import is_table, target_names
from slopewise.errors import InputError
from slopewise.options import Options

__all__ = ["Dataset", "Omissions", "load", "schema_from_dict"]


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
        return Dataset(source, ArraySchema(source.width, source.n_targets))
    if is_remote(X):
        return _load_remote(X, y, sample_weight, labels, table, options)
    if is_table(X):
        from slopewise.data.tables.loading import load_table

        return load_table(X, y, sample_weight, labels, table, options)
    refuse_table_options(table)
    block = as_block(X, y, sample_weight)
    if labels:
        from slopewise.data.tables.beside import numbered_labels

        numbers = {kind: numbered_labels(kind, one, block.rows)[0] for kind, one in labels.items()}
        block = block._replace(labels=numbers)
    source = source_of(block)
    schema = ArraySchema(source.width, source.n_targets, target_names(y))
    return Dataset(source, schema, is_sparse=is_sparse(X))


def _load_remote(
    X: Any,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any],
    table: Mapping[str, Any],
    options: Options,
) -> Dataset:
    from slopewise.data.remote.arrays import array_source, names_beside
    from slopewise.data.remote.source import refuse_batches

    if options.batch_size is not None:
        refuse_batches()
    if is_dask_frame(X) or not is_dask(X):
        from slopewise.data.remote.tables import load_remote_table

        return load_remote_table(X, y, sample_weight, labels, table, options)
    refuse_table_options(table)
    source = array_source(X, y, sample_weight, labels)
    return Dataset(source, ArraySchema(source.width, source.n_targets, names_beside(y)))


def schema_from_dict(stored: Mapping[str, Any]) -> Schema:
    """Rebuild a schema from `Schema.to_dict`.

    Raises:
        KeyError, TypeError, ValueError: It is damaged.
    """
    if stored["kind"] == "array":
        return ArraySchema.from_dict(stored)
    if stored["kind"] == "table":
        from slopewise.data.tables.schema import TableSchema

        return TableSchema.from_dict(stored)
    raise InputError(f"There is no kind of schema called {stored['kind']!r:.60}.")
