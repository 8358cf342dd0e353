"""The exact learner: a triangular root of the Gram matrix, from which the batch fit follows."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from slopewise.api.fitting import fit_dataset
from slopewise.core import threads
from slopewise.core.errors import ConvergenceWarning, warn
from slopewise.core.numeric import EPSILON, Floats, Integers, Numbers
from slopewise.design.base import ArrayDesign, Design, Omissions
from slopewise.inputs.dataset import Dataset
from slopewise.kernels import triangle
from slopewise.matrix.base import BLOCK_CELLS, ArrayMatrix
from slopewise.model.model import Model
from slopewise.model.stream_record import EXACT
from slopewise.online.learner import VALUE_LIMIT, Learner, Levels, Port, UnusableRow
from slopewise.online.settings import START_OPTIONS
from slopewise.options import Options
from slopewise.problem.gram_root import measured_root
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.moments import Moments
from slopewise.sources.root_source import RootSource

# The root takes 8 MB at this width, and a row half a millisecond.
MAX_EXACT_WIDTH = 1024
# A chunk goes through its Gram matrix if it has this many rows, and twice as many as columns.
_GRAM_ROWS = 512
# The places in `totals`. The last two tell how far the moments of an earlier fit can be trusted.
_ROWS, _WEIGHT, _INHERITED_ROUNDING, _IS_UNPROVED = range(4)
_NO_PREDICTIONS = np.empty((0, 0))


@dataclass(frozen=True)
class _Unnamed(ArrayDesign):
    """A table's features by position, of which `marks` are indicators."""

    marks: Numbers | None = None

    @property
    def binary(self) -> Numbers | None:
        return self.marks


class Exact(Learner):
    """Keeps all that a squared loss needs of the rows, as `kernels.triangle` lays it out."""

    name = EXACT

    def _blank(self) -> dict[str, Floats]:
        size = self.width + self.n_targets
        shapes = {"root": (size, size), "columns": (3, size), "totals": (4,)}
        return {name: np.zeros(shape) for name, shape in shapes.items()}

    @cached_property
    def _state(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The first arguments of each kernel, which end with room to work in."""
        root, columns, totals = self.arrays.values()
        return root, columns, totals, np.zeros((len(root) + 3, len(root)))

    def _manner(self, levels: Levels) -> tuple[Integers, float, bool, float, float, float]:
        """The last arguments of the kernel that learns rows."""
        options, categories = self.settings.options, np.full(self.width, triangle.NUMBER)
        if levels.binary is not None:
            categories[levels.binary] = triangle.BOOLEAN
        for category, span in enumerate(levels.indicators):
            categories[span.start : span.stop] = category
        alpha, is_standardised = float(options.alpha), options.standardize_penalty is True
        ridges = (0.0, alpha) if is_standardised else (alpha, 0.0)
        return categories, self.settings.forget, options.fit_intercept, *ridges, VALUE_LIMIT

    def port(self, levels: Levels) -> Port:
        values, weight, prediction = np.zeros((1, self.width + 1)), np.ones(1), np.zeros((1, 1))
        step, manner = partial(triangle.learn, *self._state, values), self._manner(levels)
        predict = partial(step, np.zeros(1), prediction, *manner)
        can_predict = levels.settled is None and not self.settings.options.has_l1
        learn = partial(step, weight, _NO_PREDICTIONS, *manner)
        buffers = values[0, :-1], values[0, -1:], weight, prediction[0]
        return Port(*buffers, learn, predict if can_predict else None)

    def learn(self, block: Block, levels: Levels, predictions: Floats | None = None) -> None:
        before = self.snapshot()
        try:
            if predictions is not None and levels.settled is not None:
                self._run_settled(block, levels, levels.settled, predictions)
                predictions = None
            if predictions is not None and self.settings.options.has_l1:
                self._run_by_solving(block, levels, predictions)
            elif predictions is None and block.rows >= max(_GRAM_ROWS, 2 * self.width):
                self._take_by_gram(block)
            else:
                self._take_by_rotations(block, levels, predictions)
        except BaseException:
            self.restore(before)
            raise

    def _take_by_rotations(self, block: Block, levels: Levels, predictions: Floats | None) -> None:
        size, manner = self.width + self.n_targets, self._manner(levels)
        learn, step = partial(triangle.learn, *self._state), max(BLOCK_CELLS // (16 * size), 1)
        for start in range(0, block.rows, step):
            part = block.take(slice(start, start + step))
            values, weights = np.empty((part.rows, size)), np.empty(part.rows)
            values[:, : self.width], values[:, self.width :] = (
                part.features.to_array(),
                part.targets,
            )
            weights[:] = 1 if part.weights is None else part.weights
            found = _NO_PREDICTIONS if predictions is None else np.empty(part.targets.shape)
            if learn(values, weights, found, *manner) < part.rows:
                raise UnusableRow
            if predictions is not None:
                predictions[:, start : start + step] = found.T

    def _take_by_gram(self, block: Block) -> None:
        # Forgetting spreads the weights so widely that only the kernel can merge the pieces.
        forget = self.settings.forget
        step = block.rows if forget == 1 else BLOCK_CELLS // (self.width + 8)
        for start in range(0, block.rows, step):
            part = block if forget == 1 else block.take(slice(start, start + step))
            rows = part.weighted_rows
            if forget < 1:
                counted = np.ones(part.rows) if part.weights is None else part.weights > 0
                later = rows - np.cumsum(counted, dtype=np.float64)
                part = part.reweighted(np.exp(np.maximum(later * math.log(forget), -600)))
            source = MemorySource(part)
            with threads.limit(), np.errstate(all="ignore"):
                moments = source.sum(Block.moments, 64 * self.width)
                if not np.abs(moments.mean).max() + moments.squares.max() ** 0.5 < VALUE_LIMIT:
                    raise UnusableRow
                if rows:
                    self.merge(measured_root(source, moments), replace(moments, rows=rows))

    def _run_settled(
        self, block: Block, levels: Levels, settled: Integers, predictions: Floats
    ) -> None:
        """Predict without the features that the model leaves out, on a copy."""
        spans = (np.searchsorted(settled, [span.start, span.stop]) for span in levels.indicators)
        binary = None if levels.binary is None else levels.binary[settled]
        fewer = Levels(tuple(range(*span) for span in spans), binary=binary)
        learner, step = self.rearranged(settled), max(BLOCK_CELLS // self.width, 1)
        for start in range(0, block.rows, step):
            part = block.take(slice(start, start + step))
            part = part._replace(features=ArrayMatrix(part.features.to_array()[:, settled]))
            learner.learn(part, fewer, predictions[:, start : start + step])

    def _run_by_solving(self, block: Block, levels: Levels, predictions: Floats) -> None:
        """No rotation can follow a lasso, so solve it again before each row."""
        design, predictions[:] = _Unnamed(self.width, self.n_targets, marks=levels.binary), 0
        for row in range(block.rows):
            one = block.take(slice(row, row + 1))
            params = self.model(design, Omissions(0, {}, {})).params if self.rows else None
            self._take_by_rotations(one, Levels(), None)
            if params is not None:
                predictions[:, row] = params[:, :-1] @ one.features.to_array()[0] + params[:, -1]

    @property
    def rows(self) -> int:
        return int(self.arrays["totals"][_ROWS])

    def merge(self, root: Floats, moments: Moments) -> None:
        """Take in rows that are known by their moments and a root of their products."""
        root, shift, offset = (
            np.array(x, order="C") for x in (root, moments.shift, moments.offset)
        )
        fading = self.settings.forget**moments.rows
        triangle.merge(*self._state, root, shift, offset, float(moments.weight), fading)
        self.arrays["totals"][_ROWS] += moments.rows

    def distrust(self, rounding: float, is_unproved: bool) -> None:
        """Note that the rows so far carry more rounding, or may have lost a real direction."""
        self.arrays["totals"][[_INHERITED_ROUNDING, _IS_UNPROVED]] = rounding, is_unproved

    def rearranged(self, sources: Integers) -> Self:
        kept = np.append(sources, self.width + np.arange(self.n_targets))
        return self._from_columns(np.where(kept >= 0, self._columns()[:, kept], 0))

    def refilled(self, moves: Sequence[tuple[int, int, float]]) -> Self:
        """Add `move` times an indicator to a feature, for each `(feature, indicator, move)`."""
        columns = self._columns()
        for feature, indicator, move in moves:
            columns[:-2, feature] += move * columns[:-2, indicator]
            columns[-1, feature] += move * columns[-2:, indicator].sum()
        return self._from_columns(columns)

    def combined(self, sums: sparse.csr_array) -> Self:
        """Return a learner whose features are `[features, 1] @ sums`."""
        columns = self._columns()
        features = columns[:, : self.width] @ sums[:-1]
        features[-2] += sums[-1:].toarray()[0]
        return self._from_columns(np.hstack([features, columns[:, self.width :]]))

    def _columns(self) -> Floats:
        """The root, and below it the shift and the offset of the mean."""
        return np.vstack([self.arrays["root"], self.arrays["columns"][:2]])

    def _from_columns(self, columns: Floats) -> Self:
        other = type(self)(self.settings, columns.shape[1] - self.n_targets, self.n_targets)
        totals, (shift, offset) = self.arrays["totals"], columns[-2:]
        if self.rows:
            no_products = np.empty(0)
            other.merge(columns[:-2], Moments(0, totals[_WEIGHT], shift, offset, no_products, 0))
        other.arrays["totals"][:] = totals
        return other

    def model(self, design: Design, omissions: Omissions) -> Model:
        began, settings, totals = time.perf_counter(), self.settings, self.arrays["totals"]
        root, (shift, offset, _) = self.arrays["root"], self.arrays["columns"].copy()
        weight = float(totals[_WEIGHT])
        root = root * (np.einsum("ij,ij->j", root, root) > 1e-280 * weight)
        moments = Moments(self.rows, weight, shift, offset, root.T @ root, self.n_targets)
        # Each rotation rounds the root a little, and the errors add up like a random walk.
        rotations = min(self.rows, settings.memory)
        rounding = EPSILON * (64 + math.sqrt(rotations)) + float(totals[_INHERITED_ROUNDING])
        given = {key: x for key, x in settings.options.given.items() if key not in START_OPTIONS}
        source = RootSource(root, moments, rounding)
        options = Options(given | ({"errors": None} if settings.why_no_errors else {}))
        with threads.limit(options.n_threads):
            model = fit_dataset(Dataset(source, design, omissions, moments), options, began)
        if model.status != "converged":
            warn(
                "The columns are so nearly collinear that rounding leaves a gap of "
                f"{model.gap:.2g}. Leave some out, add a small alpha, or fit all the rows at once.",
                ConvergenceWarning,
            )
        return replace(
            model,
            certified=model.certified and not totals[_IS_UNPROVED],
            description=f"{model.description}, updated as the rows arrived",
            passes=1,
            why_no_errors=settings.why_no_errors or model.why_no_errors,
        )
