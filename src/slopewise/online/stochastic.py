"""The learners that take one step for each row or batch, and keep no matrix."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, Self

import numpy as np

from slopewise.data.block import Block
from slopewise.data.compiled import SparseMatrix, vector
from slopewise.data.dataset import Omissions
from slopewise.data.matrix import ArrayMatrix
from slopewise.data.schema import Schema
from slopewise.data.source import BLOCK_CELLS
from slopewise.errors import DivergenceError, InputError
from slopewise.fitting import loss_of
from slopewise.formulas.losses import Huber, Loss, for_target
from slopewise.history import History, Recorder, Snapshot
from slopewise.kernels import running
from slopewise.kernels.running import Chunk
from slopewise.methods import SMOOTH_LOSSES
from slopewise.model.model import Model
from slopewise.model.quality import Quality
from slopewise.numeric import Floats, Integers, ratio
from slopewise.online.learner import VALUE_LIMIT, Learner, Levels, Port, UnusableRow

MAX_WIDTH = 2**24
_HUBER_SPREADS = 1.345
_NO_PREDICTIONS = np.empty(0)


class Stochastic(Learner):
    """Learns each target apart. Every array has an axis for the targets first.

    Attributes:
        by_feature: The arrays whose second axis is the features, and may end with the intercept.
    """

    by_feature: ClassVar[tuple[str, ...]]

    @property
    def can_diverge(self) -> bool:
        """Whether a kernel can stop with the state already spoilt."""
        return False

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
    def _stepper(self, target: int, chunk: Chunk) -> Callable[[], int]:
        """Return the call that learns whatever `chunk` then holds."""

    @property
    def _batch_size(self) -> int | None:
        """The rows that one call of the kernel must take together, or None for all."""
        return 1

    def start_at(self, params: Floats, earlier_rows: int) -> None:
        """Begin from these parameters, as if that many rows had led to them."""
        self._set_params(params)
        self.arrays["totals"][:, running.EARLIER_ROWS] = earlier_rows

    def _loss_arguments(self, target: int) -> tuple[Loss, bool, bool]:
        """A target's loss, whether it is smooth, and whether the errors' spread is its unit."""
        options = self.settings.options
        loss = Huber(_HUBER_SPREADS) if options.finds_delta else loss_of(options, self.n_targets)
        return for_target(loss, target), options.loss in SMOOTH_LOSSES, options.finds_delta

    def loss(self) -> Loss:
        if not self.settings.options.finds_delta:
            return loss_of(self.settings.options, self.n_targets)
        spreads = self.arrays["totals"][:, [running.SPREAD]]
        deltas = _HUBER_SPREADS * np.where(spreads > 0, spreads, 1)
        return Huber(deltas.item() if self.n_targets == 1 else deltas)

    def port(self, levels: Levels) -> Port:
        values, target, weight, prediction = np.zeros((1, self.width)), *np.ones((3, 1))
        rows = ArrayMatrix(values).compiled().rows(np.zeros(self.width))[0]
        learn = Chunk(rows, vector(target), vector(weight), _NO_PREDICTIONS, VALUE_LIMIT)
        predict = learn._replace(weights=vector(np.zeros(1)), predictions=prediction)
        step = self._stepper(0, learn)

        def step_or_go_back() -> int:
            before = self.snapshot()
            if not (count := step()):
                self.restore(before)
            return count

        calls = step_or_go_back if self.can_diverge else step, self._stepper(0, predict)
        return Port(values[0], target, weight, prediction, *calls)

    def learn(self, block: Block, levels: Levels, predictions: Floats | None = None) -> None:
        # Either keep a copy to go back to, or make sure of the rows first: whichever costs less.
        size = sum(array.size for array in self.arrays.values())
        before = self.snapshot() if self.can_diverge or size < 16 * block.features.cells else None
        if before is None and not all(_is_usable(chunk) for _, chunk in self._chunks(block, None)):
            raise UnusableRow
        try:
            self._take(block, predictions)
        except BaseException:
            if before is not None:
                self.restore(before)
            raise

    def predict(self, block: Block) -> Floats:
        """Return a row of predictions for each target, at a cost that only the rows set."""
        predictions = np.empty((self.n_targets, block.rows))
        self._take(block.reweighted(np.zeros(block.rows)), predictions)
        return predictions

    def _take(self, block: Block, predictions: Floats | None) -> None:
        for target, chunk in self._chunks(block, predictions):
            if self._stepper(target, chunk)() < len(chunk.targets):
                raise self._diverged() if _is_usable(chunk) else UnusableRow

    def _chunks(self, block: Block, predictions: Floats | None) -> Iterator[tuple[int, Chunk]]:
        """Yield each target's share of the rows, in whole batches, few enough to allow Ctrl-C."""
        batch = self._batch_size or block.rows
        step = BLOCK_CELLS * block.rows // (block.features.cells + block.rows)
        step = max(step // batch, 1) * batch
        for start in range(0, block.rows, step):
            part = block.take(slice(start, start + step))
            features = part.features.compiled()
            no_shift = features.base if isinstance(features, SparseMatrix) else np.zeros(self.width)
            rows = features.rows(no_shift)[0]
            for k in range(self.n_targets):
                found = _NO_PREDICTIONS if predictions is None else predictions[k, start:]
                targets, weights = vector(part.targets[:, k]), vector(part.weights)
                yield k, Chunk(rows, targets, weights, found, VALUE_LIMIT)

    def _diverged(self) -> DivergenceError:
        return DivergenceError(
            f"The descent diverged after {self._steps:,} steps. Use a smaller learning_rate, or "
            "leave it out: a stream needs none.",
            self._history(self.params, math.inf),
        )

    @property
    def _steps(self) -> int:
        totals = self.arrays["totals"][0]
        return int(totals[running.STEPS] or totals[running.ROWS])

    def _history(self, params: Floats, loss: float) -> History:
        """Only the end is known: the loss on all the rows at an earlier step is beyond reach."""
        row, nan = params[0] if len(params) == 1 else params, math.nan
        last = Snapshot(
            self._steps, 1.0, loss, row[..., :-1], row[..., -1], nan, nan, nan, 1, 1, nan
        )
        return Recorder(params.size).finish(last)

    def rearranged(self, sources: Integers) -> Self:
        other = copy.copy(self)
        other.width = len(sources)
        for name in self.by_feature:
            array = self.arrays[name]
            kept = np.append(sources, np.arange(self.width, array.shape[1]))
            other.arrays[name] = array = array.take(kept, axis=1)
            array[:, kept < 0] = 0
        return other

    def model(self, schema: Schema, omissions: Omissions) -> Model:
        options, totals, params = self.settings.options, self.arrays["totals"], self.params
        errors, squares = totals[:, running.ERROR_SQUARES], totals[:, running.TARGET_SQUARES]
        mse = ratio(errors, totals[:, running.WEIGHT])
        rows = int(totals[0, running.ROWS] + totals[0, running.EARLIER_ROWS])
        return Model(
            params=params,
            status="budget",
            gap=1.0,  # No loss is negative, and nothing more can be proved without the rows.
            certified=False,
            history=self._history(params, float(mse.mean())),
            method=self.settings.method,
            description=self.description,
            passes=1,
            loss=self.loss(),
            alpha=float(options.alpha),
            l1_ratio=options.l1_ratio,
            standardize_penalty=options.standardize_penalty is True,
            fit_intercept=options.fit_intercept,
            options=options.storable,
            schema=schema,
            omissions=omissions,
            quality=Quality(
                rows, mse, 1 - np.where(squares > 0, ratio(errors, squares), errors > 0)
            ),
            why_no_errors="one pass of stochastic descent does not reach the optimum",
        )


def _is_usable(chunk: Chunk) -> bool:
    return running.count_usable(chunk) == len(chunk.targets)
