"""The one way in: from whatever the user passed to a schema and a source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from slopewise.data.arrays import as_block, is_sparse
from slopewise.data.dataset import Dataset, Omissions
from slopewise.data.remote import is_dask, is_dask_frame, is_remote
from slopewise.data.schema import ArraySchema, Schema, own_source, refuse_table_options
from slopewise.data.source import Source, source_of
from slopewise.data.tables import TABLE_OPTIONS, is_table, target_names
from slopewise.errors import InputError
from slopewise.options import Options

__all__ = ["TABLE_OPTIONS", "Dataset", "Omissions", "load", "schema_from_dict"]


def load(X: Any, y: Any, sample_weight: Any, table: Mapping[str, Any], options: Options) -> Dataset:
    """Check the user's data and wrap it. `table` holds any of `TABLE_OPTIONS`."""
    if isinstance(X, Dataset):  # Loaded already, to serve both a fit and its report.
        return X
    if isinstance(X, Source):
        source = own_source(X, y=y, sample_weight=sample_weight, cluster=options.cluster, **table)
        return Dataset(source, ArraySchema(source.width, source.n_targets))
    if is_remote(X):
        return _load_remote(X, y, sample_weight, table, options)
    if is_table(X):
        from slopewise.data.tables.loading import load_table

        return load_table(X, y, sample_weight, table, options)
    refuse_table_options(table)
    block = as_block(X, y, sample_weight)
    if options.cluster is not None:
        from slopewise.data.tables.beside import cluster_numbers

        block = block._replace(clusters=cluster_numbers(options.cluster, block.rows))
    source = source_of(block)
    schema = ArraySchema(source.width, source.n_targets, target_names(y))
    return Dataset(source, schema, is_sparse=is_sparse(X))


def _load_remote(
    X: Any, y: Any, sample_weight: Any, table: Mapping[str, Any], options: Options
) -> Dataset:
    from slopewise.data.remote.arrays import array_source, names_beside
    from slopewise.data.remote.source import refuse_batches

    if options.batch_size is not None:
        refuse_batches()
    if is_dask_frame(X) or not is_dask(X):
        from slopewise.data.remote.tables import load_remote_table

        return load_remote_table(X, y, sample_weight, table, options)
    refuse_table_options(table)
    source = array_source(X, y, sample_weight, options.cluster)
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
