"""A schema turns new data into the columns that a model was fitted on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from slopewise.data.arrays import as_block, as_matrix
from slopewise.data.matrix import Matrix
from slopewise.data.source import MemorySource, Source
from slopewise.errors import InputError
from slopewise.numeric import Numbers


class Encoded(NamedTuple):
    """Some rows to predict for. `incomplete` marks any that lack a number, and hold a filler."""

    features: Matrix
    incomplete: Numbers | None = None


class Schema(ABC):
    """The columns of a fit, and how to make them from the user's kind of data."""

    @property
    @abstractmethod
    def feature_names(self) -> list[str]:
        """One name for each coefficient."""

    @property
    @abstractmethod
    def target_names(self) -> list[str]:
        """One name for each target."""

    @abstractmethod
    def encode(self, data: Any, **reading: Any) -> Iterable[Encoded]:
        """Return the features of every row of `data`, in order, a part at a time."""

    @abstractmethod
    def source(self, data: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Source:
        """Return the usable rows of `data` with their targets, to score, validate or plot."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the schema as JSON values, with its `"kind"`."""


@dataclass(frozen=True)
class ArraySchema(Schema):
    """Columns that are known by position alone."""

    width: int
    n_targets: int

    @property
    def feature_names(self) -> list[str]:
        return [f"x{column}" for column in range(self.width)]

    @property
    def target_names(self) -> list[str]:
        return ["y"] if self.n_targets == 1 else [f"y{k}" for k in range(self.n_targets)]

    def encode(self, data: Any, **reading: Any) -> Iterable[Encoded]:
        features = as_matrix(data)
        if features.shape == (self.width, 1) and self.width > 1 and _is_flat(data):
            features = as_matrix(features.to_array().T)
        self._check_width(features)
        return [Encoded(features)]

    def source(self, data: Any, y: Any = None, sample_weight: Any = None, **table: Any) -> Source:
        block = as_block(data, y, sample_weight)
        self._check_width(block.features)
        if block.targets.shape[1] != self.n_targets:
            raise InputError(
                f"The model has {self.n_targets} targets, but y has {block.targets.shape[1]}."
            )
        return MemorySource(block)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "array", "width": self.width, "n_targets": self.n_targets}

    def _check_width(self, features: Matrix) -> None:
        if features.shape[1] != self.width:
            raise InputError(
                f"The model was fitted on {self.width:,} columns, but X has {features.shape[1]:,}."
            )


def _is_flat(data: Any) -> bool:
    return data.ndim == 1 if hasattr(data, "ndim") else not hasattr(data[0], "__len__")
