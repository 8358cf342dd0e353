"""A design turns new data into the columns that a model was fitted on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.core.errors import DataWarning, warn
from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.matrix.base import Matrix

if TYPE_CHECKING:
    from slopewise.design.dict_rows import DictReader


class Encoded(NamedTuple):
    """Some rows to predict for.

    Attributes:
        features: The matrix.
        incomplete: Marks any rows that lack a number, and hold a filler.
        kept: The columns named in `keep`, as series of the table's own library (Polars for files).
        offsets: What any absorbed effects add to the predictions, with a row for each target.
    """

    features: Matrix
    incomplete: Numbers | None = None
    kept: Mapping[str, Any] = {}
    offsets: Floats | None = None


def counting_blanks(parts: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Pass on some `Encoded` rows with their predictions, and then warn if any got none."""
    rows = blank = 0
    for part in parts:
        rows += part[0].features.shape[0]
        blank += 0 if part[0].incomplete is None else int(part[0].incomplete.sum())
        yield part
    if blank:
        message = (
            f"No prediction for {blank:,} of {rows:,} rows, for want of a value that it needs."
        )
        warn(message, DataWarning)


class Design(ABC):
    """The columns of a fit, and how to make them from the user's kind of data.

    Attributes:
        width: The number of features.
        effects: A `FixedEffect` for each absorbed category. They are not features.
    """

    width: int
    effects: tuple[Any, ...] = ()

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

    @property
    def row_options(self) -> dict[str, str]:
        """The options that picked the training rows from their table."""
        return {}

    @property
    def baselines(self) -> list[str]:
        """The levels that have no coefficient, named as their features would be."""
        return []

    @property
    def main_effects_first(self) -> Integers:
        """The positions of the features, with interactions after the terms of fewer factors."""
        return np.arange(self.width)

    def without_effects(self) -> Design:
        """Return the design that reads targets as they are, not less the absorbed effects."""
        return self

    def dict_reader(self) -> DictReader | None:
        """Return the quick reader of single rows, if the features are simple enough for it."""
        return None

    def on_original_scale(self, predictions: Floats) -> Floats:
        """Undo any function that a formula puts round the targets, which have a row each."""
        return predictions


@dataclass(frozen=True)
class ArrayDesign(Design):
    """Columns that are known by position alone. The targets may have brought `names`.

    `first_index` is the number by which a LIBSVM file called the first column.
    """

    width: int
    n_targets: int
    names: tuple[str, ...] = ()
    first_index: int | None = None

    @property
    def feature_names(self) -> list[str]:
        return [f"x{column}" for column in range(self.width)]

    @property
    def target_names(self) -> list[str]:
        if self.names:
            return list(self.names)
        return ["y"] if self.n_targets == 1 else [f"y{k}" for k in range(self.n_targets)]


class Omissions(NamedTuple):
    """What a fit left out of a table.

    Attributes:
        rows: The number of rows dropped for a missing value.
        missing: For each column that caused any of that, its number of missing values.
        columns: For each column left out unasked, the reason.
        notes: Sentences on lines of a file that were passed over.
        excluded: The number of rows that `where` left out.
    """

    rows: int
    missing: Mapping[str, int]
    columns: Mapping[str, str]
    notes: tuple[str, ...] = ()
    excluded: int = 0
