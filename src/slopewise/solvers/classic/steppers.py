"""Feed an optimizer its gradients: from all rows, or from batches by arrays or by kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.matrix.base import BLOCK_CELLS
from slopewise.matrix.wrapping import compiled
from slopewise.objective.losses import for_target
from slopewise.problem.problem import Evaluation, Problem, loss_sums
from slopewise.solvers.classic.batches import Batches
from slopewise.solvers.classic.optimizer import Optimizer
from slopewise.sources.block import Block

if TYPE_CHECKING:
    from slopewise.kernels.descent import Examples, Position


class Stepper(ABC):
    """Takes an optimizer's steps.

    Attributes:
        work: Roughly how many values one step touches.
    """

    def __init__(self, problem: Problem, optimizer: Optimizer, batches: Batches[Block]) -> None:
        self.problem, self.optimizer, self.batches = problem, optimizer, batches
        source = problem.source
        self.work = source.n_targets * (batches.size * source.cells / source.rows + source.width)
        self._mean_weight = problem.weight / source.rows
        self._anchor: Floats = np.empty((source.n_targets, 0))
        self._anchor_gradient: Floats = self._anchor

    def anchor_at(self, point: Evaluation) -> None:
        """From now on, correct each batch's gradient by its error at `point`. This is SVRG."""
        coordinates = self.optimizer.coordinates
        self._anchor = coordinates.position(point.params)
        self._anchor_gradient = coordinates.gradient(self.problem, point.data_gradient)

    @abstractmethod
    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        """Take a step for each rate, on the next `rows` rows. `last` is the latest result."""


class FullBatch(Stepper):
    """Steps on all the rows. On narrow data the problem answers from its moments."""

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        optimizer, coordinates = self.optimizer, self.optimizer.coordinates
        if optimizer.averages:
            last = self.problem.evaluate(coordinates.params(optimizer.position))
        optimizer.step(coordinates.gradient(self.problem, last.gradient), rates[0])


class ArrayBatches(Stepper):
    """Steps by array operations, which need no compiling and run on any device."""

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        optimizer, size = self.optimizer, self.batches.size
        for rate, first in zip(rates, range(0, rows, size), strict=True):
            batch = [part.take(order) for part, order in self.batches.draw(min(size, rows - first))]
            gradient = self._mean_gradient(batch, optimizer.position)
            if self._anchor.size:
                gradient += self._anchor_gradient - self._mean_gradient(batch, self._anchor)
            optimizer.step(gradient + self.problem.penalty.ridge_gradient(optimizer.position), rate)

    def _mean_gradient(self, batch: list[Block], position: Floats) -> Floats:
        origin = self.optimizer.coordinates.origin
        sums = np.sum(
            [loss_sums(self.problem.loss, position, origin, part)[1] for part in batch], 0
        )
        return sums / (-self._mean_weight * sum(part.rows for part in batch))


class CompiledBatches(Stepper):
    """The same steps in a kernel, one target at a time."""

    def __init__(self, problem: Problem, optimizer: Optimizer, batches: Batches[Block]) -> None:
        super().__init__(problem, optimizer, batches)
        shape, coordinates = optimizer.position.shape, optimizer.coordinates
        self._sums = np.zeros(shape)
        self._gradient_scale, self._step_scale = (
            np.broadcast_to(factors, shape).copy()
            for factors in (coordinates.gradient_scale, coordinates.step_scale)
        )
        self._prepared: tuple[Block, list[Examples]] | None = None

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        from slopewise.kernels.descent import take_steps

        optimizer, size, seen = self.optimizer, self.batches.size, 0
        for each_target in self._runs(rows):
            steps, filled = divmod(seen, size)
            seen += len(each_target[0].order)
            batching = optimizer.age + steps, size, filled, seen == rows
            for k, examples in enumerate(each_target):
                at, loss = self._position(k), for_target(self.problem.loss, k)
                take_steps(at, examples, loss, optimizer.rule, rates[steps:], *batching)
        optimizer.age += len(rates)

    def _position(self, k: int) -> Position:
        from slopewise.kernels.descent import Position

        optimizer, limits = self.optimizer, self.problem.penalty.limits
        return Position(
            optimizer.position[k],
            optimizer.state[k],
            optimizer.total[k],
            self._gradient_scale[k],
            self._step_scale[k],
            np.empty(0) if optimizer.penalty is None else optimizer.penalty.l1,
            self.problem.penalty.l2,
            self._anchor[k],
            self._anchor_gradient[k],
            self._sums[k],
            *(np.empty((2, 0)) if limits is None else limits),
        )

    def _runs(self, rows: int) -> Iterator[list[Examples]]:
        """Yield the next rows a run at a time, as examples for each target."""
        for part, order in self.batches.draw(rows):
            if self._prepared is None or self._prepared[0] is not part:
                is_ready = compiled(part.features).has_contiguous_rows
                self._prepared = part, self._examples(part, order) if is_ready else []
            if self._prepared[1]:
                yield [examples._replace(order=order) for examples in self._prepared[1]]
                continue
            # Rows that a kernel cannot read in place are copied, a bounded number at a time.
            whole_batches = max(
                BLOCK_CELLS * part.rows // part.features.cells // self.batches.size, 1
            )
            length = whole_batches * self.batches.size
            for start in range(0, len(order), length):
                copied = part.take(order[start : start + length])
                yield self._examples(copied, np.arange(copied.rows, dtype=order.dtype))

    def _examples(self, block: Block, order: Integers) -> list[Examples]:
        from slopewise.kernels.descent import Examples
        from slopewise.matrix.compiled import vector

        rows, rest = compiled(block.features).rows(self.optimizer.coordinates.origin)
        rest, weights = vector(rest if np.any(rest) else None), vector(block.weights)
        return [
            Examples(rows, rest, vector(targets), weights, self._mean_weight, order)
            for targets in block.targets.T
        ]


class LazyBatches(CompiledBatches):
    """Plain steps that cost only as much as the values stored in their batch."""

    def __init__(self, problem: Problem, optimizer: Optimizer, batches: Batches[Block]) -> None:
        super().__init__(problem, optimizer, batches)
        self.work -= problem.source.n_targets * problem.source.width
        self._rate_scale = self._gradient_scale * self._step_scale
        self._decay = 2 * problem.penalty.l2[0] * self._rate_scale[:, 0]
        if (self._rate_scale[:, :-1] == 1).all():
            self._rate_scale = self._rate_scale[:, :0]

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        from slopewise.kernels.descent import take_lazy_steps

        size, room, done = self.batches.size, np.empty(self.batches.size), 0
        for each_target in self._runs(rows):
            steps = -(-len(each_target[0].order) // size)
            for k, examples in enumerate(each_target):
                learning_rate = (
                    rates[done : done + steps],
                    size,
                    self._rate_scale[k],
                    self._decay[k],
                )
                loss = for_target(self.problem.loss, k)
                take_lazy_steps(self._position(k), examples, loss, *learning_rate, room)
            done += steps
        self.optimizer.age += len(rates)
