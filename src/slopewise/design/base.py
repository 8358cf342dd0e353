"""A schema turns new data into the columns that a model was fitted on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from slopewise.core.errors import InputError
from slopewise.core.numeric import Numbers
from slopewise.inputs.loading import source_of
from slopewise.io.arrays import as_block, as_matrix, as_numbers
from slopewise.io.dask_kinds import is_dask, is_dask_frame
from slopewise.io.frame_kinds import is_series, is_table
from slopewise.matrix.base import Matrix
from slopewise.sources.source import Source


class Encoded(NamedTuple):
    """Some rows to predict for.

    Attributes:
        features: The matrix.
        incomplete: Marks any rows that lack a number, and hold a filler.
        kept: The columns named in `keep`, as series of the table's own library (Polars for files).
    """

    features: Matrix
    incomplete: Numbers | None = None
    kept: Mapping[str, Any] = {}


class Design(ABC):
    """The columns of a fit, and how to make them from the user's kind of data."""

    @property
    @abstractmethod
    def feature_names(self) -> list[str]:
        """One name for each coefficient."""

    @property
    @abstractmethod
    def target_names(self) -> list[str]:
        """One name for each target."""

    @property
    def binary(self) -> Numbers | None:
        """Marks a table's indicators and Booleans among the features."""
        return None

    @abstractmethod
    def encode(self, data: Any, keep: Sequence[str] = (), **reading: Any) -> Iterable[Encoded]:
        """Return the features of every row of `data`, in order, a part at a time."""

    @abstractmethod
    def source(self, data: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Source:
        """Return the usable rows of `data` with their targets, to score, validate or plot."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the schema as JSON values, with its `"kind"`."""


@dataclass(frozen=True)
class ArrayDesign(Design):
    """Columns that are known by position alone. The targets may have brought `names`."""

    width: int
    n_targets: int
    names: tuple[str, ...] = ()

    @property
    def feature_names(self) -> list[str]:
        return [f"x{column}" for column in range(self.width)]

    @property
    def target_names(self) -> list[str]:
        if self.names:
            return list(self.names)
        return ["y"] if self.n_targets == 1 else [f"y{k}" for k in range(self.n_targets)]

    def encode(self, data: Any, keep: Sequence[str] = (), **reading: Any) -> Iterable[Encoded]:
        if _is_frame_or_files(data):
            return self._for_table(data, reading).encode(data, keep, **reading)
        refuse_table_options({"keep": keep or None, **reading})
        if isinstance(data, Source):
            self._check_width(data.width)
            return (Encoded(block.features) for block in data.blocks())
        features = as_matrix(data)
        if features.shape == (self.width, 1) and self.width > 1 and _is_flat(data):
            features = as_matrix(as_numbers(data, "X")[None])
        self._check_width(features.shape[1])
        return [Encoded(features)]

    def source(self, data: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Source:
        if _is_frame_or_files(data):
            return self._for_table(data, table, y).source(data, y, sample_weight, **table)
        source: Source
        if is_dask_frame(data):
            from slopewise.inputs.dask_arrays import sample_of

            return self._for_table(sample_of(data), table, y).source(
                data, y, sample_weight, **table
            )
        refuse_table_options(table)
        if is_dask(data):
            from slopewise.inputs.dask_arrays import array_source

            source = array_source(data, y, sample_weight)
        elif isinstance(data, Source):
            source = own_source(data, y=y, sample_weight=sample_weight)
        else:
            source = source_of(as_block(data, y, sample_weight))
        self._check_width(source.width)
        if source.n_targets != self.n_targets:
            raise InputError(
                f"The model has {self.n_targets} targets, but y has {source.n_targets}."
            )
        return source

    def to_dict(self) -> dict[str, Any]:
        names = {"names": list(self.names)} if self.names else {}
        return {"kind": "array", "width": self.width, "n_targets": self.n_targets, **names}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> ArrayDesign:
        """Rebuild a schema from `to_dict`, checking it."""
        width, n_targets, names = stored["width"], stored["n_targets"], stored.get("names", [])
        if not all(type(count) is int and count > 0 for count in (width, n_targets)):
            raise ValueError("the numbers of columns and targets must be positive whole numbers")
        if names != [str(name) for name in names] or len(names) not in (0, n_targets):
            raise ValueError("the targets' names must be one text for each")
        return cls(width, n_targets, tuple(names))

    def _for_table(self, data: Any, options: Mapping[str, Any], y: Any = None) -> Design:
        from slopewise.design.table_design import design_by_position

        return design_by_position(data, options, y, self)

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise InputError(
                f"The model was fitted on {self.width:,} columns, but X has {width:,}."
            )


def own_source(source: Source, **beside: Any) -> Source:
    """Take a source that was passed as `X`. The copy keeps each fit's sums to that fit."""
    for name, value in beside.items():
        if value is not None:
            raise InputError(f"A source brings all its own columns, so leave {name} out.")
    return copy(source)


def refuse_table_options(options: Mapping[str, Any]) -> None:
    """Refuse options that mean nothing for a plain array."""
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"{name} applies to a table, but X is a plain array. Pass a dataframe or a file, "
                f"or leave {name} out."
            )


def _is_frame_or_files(data: Any) -> bool:
    return is_table(data) and not is_series(data)


def _is_flat(data: Any) -> bool:
    return data.ndim == 1 if hasattr(data, "ndim") else not hasattr(data[0], "__len__")
