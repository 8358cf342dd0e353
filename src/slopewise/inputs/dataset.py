"""What loading the user's data gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from slopewise.design.base import Design
from slopewise.sources.source import Source


class Omissions(NamedTuple):
    """What a fit left out of a table.

    Attributes:
        rows: The number of rows dropped for a missing value.
        missing: For each column that caused any of that, its number of missing values.
        columns: For each column left out unasked, the reason.
        notes: Sentences on lines of a file that were passed over.
    """

    rows: int
    missing: Mapping[str, int]
    columns: Mapping[str, str]
    notes: tuple[str, ...] = ()


class Dataset(NamedTuple):
    """The data of one fit.

    Attributes:
        is_sparse: Whether it came as a sparse matrix, however small.
        is_weighted: Whether the rows came with weights.
        grouping: The kind of label whose rows must be held out together, if there is one.
    """

    source: Source
    design: Design
    omissions: Omissions = Omissions(0, {}, {})
    is_sparse: bool = False
    is_weighted: bool = False
    grouping: str | None = None
