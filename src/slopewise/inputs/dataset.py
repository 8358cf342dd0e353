"""What loading the user's data gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from slopewise.design.base import Design, Omissions
from slopewise.sources.moments import Moments, Stats
from slopewise.sources.source import Source
from slopewise.sources.statistics import gather_marginals, gather_moments


class Given(NamedTuple):
    """The user's data as it was passed, with the labels by kind and the options for a table."""

    X: Any
    y: Any
    sample_weight: Any
    labels: Mapping[str, Any]
    table: Mapping[str, Any]


class Dataset(NamedTuple):
    """The data of one fit.

    Attributes:
        source: The rows.
        design: How they were made from the user's data.
        omissions: The rows and columns that were left out.
        stats: Their moments or marginals, once some pass has gathered them.
        is_sparse: Whether they came as a sparse matrix, however small.
        is_weighted: Whether they came with weights.
        grouping: The kind of label whose rows must be held out together, if there is one.
        absorbed: The columns whose levels the blocks carry as labels, to be fitted as effects.
    """

    source: Source
    design: Design
    omissions: Omissions = Omissions(0, {}, {})
    stats: Stats | None = None
    is_sparse: bool = False
    is_weighted: bool = False
    grouping: str | None = None
    absorbed: tuple[str, ...] = ()

    def on(self, source: Source, stats: Stats | None = None) -> Dataset:
        """Return other rows of the same columns."""
        return self._replace(source=source, stats=stats)

    def with_moments(self) -> Dataset:
        """Return this data with its moments, which takes a pass unless they are known."""
        if isinstance(self.stats, Moments):
            return self
        return self._replace(stats=gather_moments(self.source))

    def with_marginals(self) -> Dataset:
        """Return this data with at least its marginals, which may take a pass."""
        return self if self.stats else self._replace(stats=gather_marginals(self.source))
