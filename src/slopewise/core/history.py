"""The record of a descent."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.core.packing import PicklesPacked

MAX_ROWS = 2**14
MAX_VALUES = 2**21
_MIN_ROWS = 8


class Snapshot(NamedTuple):
    """One row of a `History`, which is also what a callback receives."""

    step: int
    epoch: float
    loss: float
    coef: Floats
    intercept: Any
    learning_rate: float
    gradient_norm: float
    seconds: float
    gap: float
    passes: float
    validation_loss: float


@dataclass(frozen=True, eq=False, repr=False)
class History(PicklesPacked):
    """A descent, as arrays of equal length. Row 0 is the start.

    With several targets, `coef` and `intercept` gain an axis and `loss` is their mean.

    Attributes:
        step: The number of updates made.
        epoch: The number of epochs made, fractional within one.
        loss: The objective on all the data.
        coef: The coefficients, in the data's own units.
        intercept: The intercept.
        learning_rate: The rate of the update that led here; in row 0, the first rate.
        gradient_norm: The length of the objective's gradient.
        seconds: The time since the fit began.
        gap: The bound on the relative distance of `loss` from the optimum.
        passes: How often the rows have been read.
        validation_loss: The mean loss on the validation data, or None without any.
        model_row: The row that is the model: the last, unless early stopping went back to its
            best epoch.
    """

    step: Integers
    epoch: Floats
    loss: Floats
    coef: Floats
    intercept: Floats
    learning_rate: Floats
    gradient_norm: Floats
    seconds: Floats
    gap: Floats
    passes: Floats
    validation_loss: Floats | None = None
    model_row: int = -1

    @property
    def columns(self) -> dict[str, Any]:
        """The arrays, by name."""
        arrays = {name: getattr(self, name) for name in Snapshot._fields}
        return {name: array for name, array in arrays.items() if array is not None}

    def take(self, rows: Integers) -> History:
        """Return some of the rows, given in rising order, with the model's among them."""
        own = self.model_row % len(self)
        rows = np.union1d(rows, [own])
        columns = {name: array[rows] for name, array in self.columns.items()}
        return History(**columns, model_row=-1 if own == rows[-1] else int(rows.searchsorted(own)))

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return (
            f"History({len(self):,} rows, {self.step[-1]:,} steps, "
            f"loss {self.loss[0]:.6g} to {self.loss[-1]:.6g})"
        )

    def to_frame(self) -> Any:
        """Return a Polars frame. Each cell of its `coef` column holds one row's coefficients."""
        import polars as pl

        return pl.DataFrame(self.columns)


def capacity(values_per_row: int) -> int:
    """Return how many rows a history keeps."""
    return min(MAX_ROWS, max(MAX_VALUES // values_per_row, _MIN_ROWS))


class Recorder:
    """Collects snapshots in bounded memory: when full, it keeps every second one from then on.

    A tick counts whatever is recorded, steps or epochs.
    """

    def __init__(self, values_per_row: int) -> None:
        self._capacity = capacity(values_per_row)
        self._rows: list[tuple[int, Snapshot]] = []
        self._stride = 1

    def next_tick(self, tick: int) -> int:
        """Return the first tick after this one that would be kept."""
        return tick + self._stride - tick % self._stride

    def wants(self, tick: int) -> bool:
        return tick % self._stride == 0

    def add(self, tick: int, snapshot: Snapshot) -> None:
        self._rows.append((tick, snapshot))
        if len(self._rows) > self._capacity:
            self._stride *= 2
            self._rows = [row for row in self._rows if self.wants(row[0])]

    def finish(self, last: Snapshot, best: Snapshot | None = None) -> History:
        """Return the history up to `last`, with it and any earlier `best` that is the model."""
        own = best or last
        by_step = {row.step: row for row in [*(row for _, row in self._rows), own, last]}
        steps = sorted(step for step in by_step if step <= last.step)
        arrays = map(np.array, zip(*map(by_step.get, steps), strict=True))
        columns: dict[str, Any] = dict(zip(Snapshot._fields, arrays, strict=True))
        if math.isnan(columns["validation_loss"][0]):
            del columns["validation_loss"]
        return History(**columns, model_row=-1 if own.step == last.step else steps.index(own.step))
