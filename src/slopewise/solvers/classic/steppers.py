"""Ways to feed a walker its gradients: from all rows, or from batches by arrays or by kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from slopewise.data.block import Block
from slopewise.data.source import BLOCK_CELLS
from slopewise.formulas.losses import for_target
from slopewise.numeric import Floats, Integers
from slopewise.problem.objective import Evaluation, Problem, loss_sums
from slopewise.solvers.classic.batches import Batches
from slopewise.solvers.classic.walker import Walker

if TYPE_CHECKING:
    from slopewise.kernels.descent import Examples, Position


class Stepper(ABC):
    """Takes a walker's steps.

    Attributes:
        work: Roughly how many values one step touches.
    """

    def __init__(self, problem: Problem, walker: Walker, batches: Batches[Block]) -> None:
        self.problem, self.walker, self.batches = problem, walker, batches
        source = problem.source
        self.work = source.n_targets * (batches.size * source.cells / source.rows + source.width)
        self._mean_weight = problem.weight / source.rows
        self._anchor: Floats = np.empty((source.n_targets, 0))
        self._anchor_gradient: Floats = self._anchor

    def anchor_at(self, point: Evaluation) -> None:
        """From now on, correct each batch's gradient by its error at `point`. This is SVRG."""
        coordinates = self.walker.coordinates
        self._anchor = coordinates.position(point.params)
        self._anchor_gradient = coordinates.gradient(self.problem, point.data_gradient)

    @abstractmethod
    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        """Take a step for each rate, on the next `rows` rows. `last` is the latest result."""


class FullBatch(Stepper):
    """Steps on all the rows. On narrow data the problem answers from its moments."""

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        walker, coordinates = self.walker, self.walker.coordinates
        if walker.averages:
            last = self.problem.evaluate(coordinates.params(walker.position))
        walker.step(coordinates.gradient(self.problem, last.gradient), rates[0])


class ArrayBatches(Stepper):
    """Steps by array operations, which need no compiling and run on any device."""

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        walker, size = self.walker, self.batches.size
        for rate, first in zip(rates, range(0, rows, size), strict=True):
            batch = [part.take(order) for part, order in self.batches.draw(min(size, rows - first))]
            gradient = self._mean_gradient(batch, walker.position)
            if self._anchor.size:
                gradient += self._anchor_gradient - self._mean_gradient(batch, self._anchor)
            walker.step(gradient + self.problem.penalty.ridge_gradient(walker.position), rate)

    def _mean_gradient(self, batch: list[Block], position: Floats) -> Floats:
        origin = self.walker.coordinates.origin
        sums = np.sum(
            [loss_sums(self.problem.loss, position, origin, part)[1] for part in batch], 0
        )
        return sums / (-self._mean_weight * sum(part.rows for part in batch))


class CompiledBatches(Stepper):
    """The same steps in a kernel, one target at a time."""

    def __init__(self, problem: Problem, walker: Walker, batches: Batches[Block]) -> None:
        super().__init__(problem, walker, batches)
        shape, coordinates = walker.position.shape, walker.coordinates
        self._sums = np.zeros(shape)
        self._pulls, self._pushes = (
            np.broadcast_to(factors, shape).copy()
            for factors in (coordinates.pulls, coordinates.pushes)
        )
        self._prepared: tuple[Block, list[Examples]] | None = None

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        from slopewise.kernels.descent import take_steps

        walker, size, seen = self.walker, self.batches.size, 0
        for each_target in self._runs(rows):
            steps, filled = divmod(seen, size)
            seen += len(each_target[0].order)
            batching = walker.age + steps, size, filled, seen == rows
            for k, examples in enumerate(each_target):
                at, loss = self._position(k), for_target(self.problem.loss, k)
                take_steps(at, examples, loss, walker.rule, rates[steps:], *batching)
        walker.age += len(rates)

    def _position(self, k: int) -> Position:
        from slopewise.kernels.descent import Position

        walker = self.walker
        return Position(
            walker.position[k],
            walker.state[k],
            walker.total[k],
            self._pulls[k],
            self._pushes[k],
            np.empty(0) if walker.l1 is None else walker.l1,
            self.problem.penalty.l2,
            self._anchor[k],
            self._anchor_gradient[k],
            self._sums[k],
        )

    def _runs(self, rows: int) -> Iterator[list[Examples]]:
        """Yield the next rows a run at a time, as examples for each target."""
        for part, order in self.batches.draw(rows):
            if self._prepared is None or self._prepared[0] is not part:
                is_ready = part.features.compiled().has_contiguous_rows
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
        from slopewise.data.compiled import vector
        from slopewise.kernels.descent import Examples

        rows, rest = block.features.compiled().rows(self.walker.coordinates.origin)
        rest, weights = vector(rest if np.any(rest) else None), vector(block.weights)
        return [
            Examples(rows, rest, vector(targets), weights, self._mean_weight, order)
            for targets in block.targets.T
        ]


class LazyBatches(CompiledBatches):
    """Plain steps that cost only as much as the values stored in their batch."""

    def __init__(self, problem: Problem, walker: Walker, batches: Batches[Block]) -> None:
        super().__init__(problem, walker, batches)
        self.work -= problem.source.n_targets * problem.source.width
        self._reach = self._pulls * self._pushes
        self._decay = 2 * problem.penalty.l2[0] * self._reach[:, 0]
        if (self._reach[:, :-1] == 1).all():
            self._reach = self._reach[:, :0]

    def advance(self, rates: Floats, rows: int, last: Evaluation) -> None:
        from slopewise.kernels.descent import take_lazy_steps

        size, room, done = self.batches.size, np.empty(self.batches.size), 0
        for each_target in self._runs(rows):
            steps = -(-len(each_target[0].order) // size)
            for k, examples in enumerate(each_target):
                pace = rates[done : done + steps], size, self._reach[k], self._decay[k]
                loss = for_target(self.problem.loss, k)
                take_lazy_steps(self._position(k), examples, loss, *pace, room)
            done += steps
        self.walker.age += len(rates)
