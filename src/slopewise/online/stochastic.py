"""The learners that take one step for each row or batch, and keep no matrix."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import ClassVar, Self

import numpy as np

from slopewise.core.errors import DivergenceError, InputError
from slopewise.core.numeric import Floats, Integers
from slopewise.design.base import Design, Omissions
from slopewise.kernels import running
from slopewise.kernels.running import StreamRows
from slopewise.matrix.base import BLOCK_CELLS, ArrayMatrix
from slopewise.matrix.compiled import SparseMatrix, vector
from slopewise.matrix.wrapping import compiled
from slopewise.model.model import Model
from slopewise.objective.losses import Huber, Loss, for_target
from slopewise.online.learner import (
    HUBER_SPREADS,
    VALUE_LIMIT,
    Learner,
    Levels,
    Port,
    UnusableRow,
    last_step,
)
from slopewise.options.methods import SMOOTH_LOSSES
from slopewise.solvers.posing import loss_of
from slopewise.sources.block import Block

MAX_WIDTH = 2**24
_ANCHOR = "anchor"
_NO_PREDICTIONS = np.empty(0)


class Stochastic(Learner):
    """Learns each target apart. Every array has an axis for the targets first.

    Steps know nothing of the rows behind a fitted model. So a learner that goes on from one keeps
    it as an anchor, and gives the mean of the two, weighted by their numbers of rows.

    Attributes:
        by_feature: The arrays whose second axis is the features, and may end with the intercept.
    """

    by_feature: ClassVar[tuple[str, ...]]

    @property
    def can_diverge(self) -> bool:
        """Whether a kernel can stop with the state already spoilt."""
        return False

    def _of_target(self, target: int) -> Iterator[Floats]:
        """Yield one target's part of each array that `_blank` made."""
        return (array[target] for name, array in self.arrays.items() if name != _ANCHOR)

    def _zeros(self, **shapes: tuple[int, ...]) -> dict[str, Floats]:
        if self.width * self.n_targets > MAX_WIDTH:
            raise InputError(
                f"A stream can learn {MAX_WIDTH:,} coefficients, and this needs "
                f"{self.width * self.n_targets:,}."
            )
        shapes["totals"] = (running.TOTALS,)
        return {name: np.zeros((self.n_targets, *shape)) for name, shape in shapes.items()}

    @property
    @abstractmethod
    def description(self) -> str:
        """What it does, for a summary."""

    @property
    @abstractmethod
    def params(self) -> Floats:
        """A row for each target: the coefficients, then the intercept."""

    @abstractmethod
    def _set_params(self, params: Floats) -> None: ...

    @abstractmethod
    def _stepper(self, target: int, chunk: StreamRows, levels: Levels) -> Callable[[], int]:
        """Return the call that learns whatever `chunk` then holds."""

    @property
    def _batch_size(self) -> int | None:
        """The rows that one call of the kernel must take together, or None for all."""
        return 1

    def start_at(self, params: Floats, earlier_rows: int) -> None:
        """Begin from these parameters, as if that many rows had led to them."""
        self._set_params(params)
        self.arrays["totals"][:, running.EARLIER_ROWS] = earlier_rows

    def anchor_at(self, params: Floats, earlier_rows: int, variance: Floats) -> None:
        """Go on from the fit of that many rows. A numeric rate asks for its own steps alone."""
        self.start_at(params, earlier_rows)
        if not self.settings.options.has_numeric_rate:
            self.arrays[_ANCHOR] = params.copy()
        if "columns" in self.arrays:  # A few rows may hardly vary, which would call for long steps.
            sizes = [running.SQUARES, running.TYPICAL_SQUARE]
            self.arrays["columns"][..., sizes] = variance[..., None]

    def restore(self, arrays: Mapping[str, Floats]) -> None:
        if _ANCHOR in arrays:
            self.arrays.setdefault(_ANCHOR, np.zeros((self.n_targets, self.width + 1)))
        super().restore(arrays)

    def _anchor_share(self, later: Floats | int = 0) -> Floats:
        """Return the anchor's share of the model, once `later` more rows have been learnt."""
        totals, memory = self.arrays["totals"][0], self.settings.memory
        rows = totals[running.ROWS] + later
        old = min(totals[running.EARLIER_ROWS], memory) * self.settings.forget**rows
        return old / (old + np.minimum(rows, memory))

    def _loss_arguments(self, target: int) -> tuple[Loss, bool, bool]:
        """A target's loss, whether it is smooth, and whether the errors' spread is its unit."""
        options = self.settings.options
        loss = Huber(HUBER_SPREADS) if options.finds_delta else loss_of(options, self.n_targets)
        return for_target(loss, target), options.loss in SMOOTH_LOSSES, options.finds_delta

    def loss(self) -> Loss:
        if not self.settings.options.finds_delta:
            return loss_of(self.settings.options, self.n_targets)
        spreads = self.arrays["totals"][:, [running.SPREAD]]
        deltas = HUBER_SPREADS * np.where(spreads > 0, spreads, 1)
        return Huber(deltas.item() if self.n_targets == 1 else deltas)

    def port(self, levels: Levels) -> Port:
        values, target, weight, prediction = np.zeros((1, self.width)), *np.ones((3, 1))
        rows = compiled(ArrayMatrix(values)).rows(np.zeros(self.width))[0]
        learn = StreamRows(rows, vector(target), vector(weight), _NO_PREDICTIONS, VALUE_LIMIT)
        predict = learn._replace(weights=vector(np.zeros(1)), predictions=prediction)
        step = self._stepper(0, learn, levels)

        def step_or_go_back() -> int:
            before = self.snapshot()
            if not (count := step()):
                self.restore(before)
            return count

        own_prediction = self._stepper(0, predict, levels)

        def predict_with_anchor() -> int:
            if count := own_prediction():
                anchor = self.arrays[_ANCHOR][0]
                fitted = values[0] @ anchor[:-1] + anchor[-1]
                prediction[0] += self._anchor_share() * (fitted - prediction[0])
            return count

        calls = (
            step_or_go_back if self.can_diverge else step,
            predict_with_anchor if _ANCHOR in self.arrays else own_prediction,
        )
        return Port(values[0], target, weight, prediction, *calls)

    def learn(self, block: Block, levels: Levels, predictions: Floats | None = None) -> None:
        # Either keep a copy to go back to, or make sure of the rows first: whichever costs less.
        size = sum(array.size for array in self.arrays.values())
        before = self.snapshot() if self.can_diverge or size < 16 * block.features.cells else None
        if before is None and not all(_is_usable(chunk) for _, chunk in self._chunks(block, None)):
            raise UnusableRow
        try:
            self._take(block, levels, predictions)
        except BaseException:
            if before is not None:
                self.restore(before)
            raise

    def predict(self, block: Block) -> Floats:
        """Return a row of predictions for each target, at a cost that only the rows set."""
        predictions = np.empty((self.n_targets, block.rows))
        self._take(block.reweighted(np.zeros(block.rows)), Levels(), predictions)
        return predictions

    def _take(self, block: Block, levels: Levels, predictions: Floats | None) -> None:
        for target, chunk in self._chunks(block, predictions):
            if self._stepper(target, chunk, levels)() < len(chunk.targets):
                raise self._diverged() if _is_usable(chunk) else UnusableRow
        if predictions is not None and (anchor := self.arrays.get(_ANCHOR)) is not None:
            counted = np.ones(block.rows) if block.weights is None else block.weights > 0
            shares = self._anchor_share(-np.cumsum(counted[::-1], dtype=np.float64)[::-1])
            fitted = block.features.matvec(anchor[:, :-1], np.zeros(self.width)) + anchor[:, -1:]
            predictions += shares * (fitted - predictions)

    def _chunks(self, block: Block, predictions: Floats | None) -> Iterator[tuple[int, StreamRows]]:
        """Yield each target's share of the rows, in whole batches, few enough to allow Ctrl-C."""
        batch = self._batch_size or block.rows
        step = BLOCK_CELLS * block.rows // (block.features.cells + block.rows)
        step = max(step // batch, 1) * batch
        for start in range(0, block.rows, step):
            part = block.take(slice(start, start + step))
            features = compiled(part.features)
            no_shift = features.base if isinstance(features, SparseMatrix) else np.zeros(self.width)
            rows = features.rows(no_shift)[0]
            for k in range(self.n_targets):
                found = _NO_PREDICTIONS if predictions is None else predictions[k, start:]
                targets, weights = vector(part.targets[:, k]), vector(part.weights)
                yield k, StreamRows(rows, targets, weights, found, VALUE_LIMIT)

    def _diverged(self) -> DivergenceError:
        return DivergenceError(
            f"The descent diverged after {self._steps:,} steps. Use a smaller learning_rate, or "
            "leave it out: a stream needs none.",
            last_step(self.params, math.inf, self._steps),
        )

    @property
    def _steps(self) -> int:
        totals = self.arrays["totals"][0]
        return int(totals[running.STEPS] or totals[running.ROWS])

    def rearranged(self, sources: Integers) -> Self:
        other = copy.copy(self)
        other.width = len(sources)
        for name in self.arrays.keys() & {*self.by_feature, _ANCHOR}:
            array = self.arrays[name]
            kept = np.append(sources, np.arange(self.width, array.shape[1]))
            other.arrays[name] = array = array.take(kept, axis=1)
            array[:, kept < 0] = 0
        return other

    def model(self, design: Design, omissions: Omissions) -> Model:
        totals, params = self.arrays["totals"], self.params
        if _ANCHOR in self.arrays:
            params += self._anchor_share() * (self.arrays[_ANCHOR] - params)
        weight, errors = totals[:, running.WEIGHT], totals[:, running.ERROR_SQUARES]
        return self._unproved_model(
            params,
            design,
            omissions,
            rows=int(totals[0, running.ROWS] + totals[0, running.EARLIER_ROWS]),
            steps=self._steps,
            sums=(weight, errors, totals[:, running.TARGET_SQUARES]),
            description=self.description,
            why_no_errors="one pass of stochastic descent does not reach the optimum",
        )


def _is_usable(chunk: StreamRows) -> bool:
    return running.count_usable(chunk) == len(chunk.targets)
