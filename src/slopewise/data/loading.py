"""The one way in: from whatever the user passed to a schema and a source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from slopewise.data.arrays import as_block
from slopewise.data.schema import ArraySchema, Schema
from slopewise.data.source import MemorySource, Source
from slopewise.options import Options

# The arguments of `fit` that say how to read a table.
TABLE_OPTIONS: tuple[str, ...] = ()


class Omissions(NamedTuple):
    """What a fit left out of a table.

    Attributes:
        rows: The number of rows dropped for a missing value.
        missing: For each column that caused any of that, its number of missing values.
        columns: For each column left out unasked, the reason.
    """

    rows: int
    missing: Mapping[str, int]
    columns: Mapping[str, str]


class Dataset(NamedTuple):
    """The data of one fit."""

    source: Source
    schema: Schema
    omissions: Omissions = Omissions(0, {}, {})


def load(X: Any, y: Any, sample_weight: Any, table: Mapping[str, Any], options: Options) -> Dataset:
    """Check the user's data and wrap it. `table` holds any of `TABLE_OPTIONS`."""
    source = MemorySource(as_block(X, y, sample_weight))
    return Dataset(source, ArraySchema(source.width, source.n_targets))


def schema_from_dict(stored: Mapping[str, Any]) -> Schema:
    """Rebuild a schema from `Schema.to_dict`."""
    return ArraySchema(int(stored["width"]), int(stored["n_targets"]))
