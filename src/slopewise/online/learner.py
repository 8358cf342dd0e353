"""A learner: the state of one algorithm, over columns that it knows only by position."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from slopewise.core.history import History, Recorder, Snapshot
from slopewise.core.numeric import Floats, Integers, Numbers, ratio
from slopewise.design.base import Design, Omissions
from slopewise.model.model import Model
from slopewise.model.quality import Quality
from slopewise.objective.losses import Loss, Squared
from slopewise.online.settings import Settings
from slopewise.sources.block import Block
from slopewise.sources.statistics import LARGEST_VALUE

VALUE_LIMIT = LARGEST_VALUE / 4
# Huber's delta, in standard deviations of the noise, unless it is given.
HUBER_SPREADS = 1.345


class UnusableRow(Exception):
    """A learner met a value that is not finite or is too large. Its caller finds the place."""


class Port(NamedTuple):
    """The quick way in for single rows with one target: fill the buffers, and call.

    Both calls return 0, and change nothing, if the row is unusable.

    Attributes:
        predict: Fills `prediction`. None if only the model can predict.
    """

    features: Floats
    target: Floats
    weight: Floats
    prediction: Floats
    learn: Callable[[], int]
    predict: Callable[[], int] | None


class Levels(NamedTuple):
    """What a table knows of the features that helps to predict as its model would.

    Attributes:
        indicators: For each category, the range of features that mark its levels.
        settled: The features that the model uses for now, unless it uses all.
        binary: Marks the indicators and Booleans, which a penalty does not standardise.
    """

    indicators: tuple[range, ...] = ()
    settled: Integers | None = None
    binary: Numbers | None = None


class Learner(ABC):
    """Takes rows, and gives a model.

    Attributes:
        name: Its name in a model file.
        arrays: Its whole state, which kernels change in place.
    """

    name: ClassVar[str]

    def __init__(self, settings: Settings, width: int, n_targets: int) -> None:
        self.settings, self.width, self.n_targets = settings, width, n_targets
        self.arrays = self._blank()

    @abstractmethod
    def _blank(self) -> dict[str, Floats]:
        """Return the state before any row."""

    @abstractmethod
    def learn(self, block: Block, levels: Levels, predictions: Floats | None = None) -> None:
        """Take in rows, first filling in a row of `predictions` for each target if given.

        If that fails, the state stays as it was.
        """

    @abstractmethod
    def port(self, levels: Levels) -> Port:
        """Return a way in for single rows, which holds for as long as this learner."""

    @abstractmethod
    def rearranged(self, sources: Integers) -> Self:
        """Return a learner whose features are those at `sources`; -1 is one that was all zero."""

    @abstractmethod
    def model(self, design: Design, omissions: Omissions) -> Model:
        """Return the model of the rows so far, which has the same features."""

    def loss(self) -> Loss:
        """Return the loss that it is minimising."""
        return Squared()

    def flush(self) -> None:  # noqa: B027
        """Learn any single rows that were waiting for more."""

    def _unproved_model(
        self,
        params: Floats,
        design: Design,
        omissions: Omissions,
        *,
        rows: int,
        steps: int,
        sums: tuple[Floats, Floats, Floats],
        description: str,
        why_no_errors: str,
    ) -> Model:
        """Make a model with no bound. `sums` are of weights, squared errors and squared targets."""
        options, (weight, errors, squares) = self.settings.options, sums
        mse = ratio(errors, weight)
        return Model(
            params=params,
            status="budget",
            gap=1.0,  # No loss is negative, and nothing more can be proved without the rows.
            certified=False,
            history=last_step(params, float(mse.mean()), steps),
            method=self.settings.method,
            description=description,
            passes=1,
            loss=self.loss(),
            alpha=float(options.alpha),
            l1_ratio=options.l1_ratio,
            standardize_penalty=options.standardize_penalty is True,
            fit_intercept=options.fit_intercept,
            options=options.storable,
            design=design,
            omissions=omissions,
            quality=Quality(
                rows, mse, 1 - np.where(squares > 0, ratio(errors, squares), errors > 0)
            ),
            why_no_errors=why_no_errors,
        )

    def restore(self, arrays: Mapping[str, Floats]) -> None:
        """Overwrite the state in place."""
        for name, array in self.arrays.items():
            array[...] = arrays[name]

    def snapshot(self) -> dict[str, Floats]:
        self.flush()
        return {name: array.copy() for name, array in self.arrays.items()}

    def __reduce__(self) -> tuple[object, ...]:
        self.flush()
        # Arrays may come back from a pickle read-only, so they are copied into fresh ones.
        return type(self), (self.settings, self.width, self.n_targets), self.arrays

    def __setstate__(self, arrays: Mapping[str, Floats]) -> None:
        self.restore(arrays)


def last_step(params: Floats, loss: float, steps: int) -> History:
    """Only the end is known: the loss on all the rows at an earlier step is beyond reach."""
    row, nan = params[0] if len(params) == 1 else params, math.nan
    last = Snapshot(steps, 1.0, loss, row[..., :-1], row[..., -1], nan, nan, nan, 1, 1, nan)
    return Recorder(params.size).finish(last)
