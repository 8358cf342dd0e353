"""Renewable estimation: the old rows are kept as a quadratic, and each chunk is fitted against it.

The quadratic's Hessian is the rows' Gram matrix times the loss's mean curvature. That factor
follows the size of the residuals, so early rows that fitted closely do not hold the model back.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable
from typing import Self

import numpy as np
from scipy import sparse, special

from slopewise.core import threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers
from slopewise.design.base import Design, Omissions
from slopewise.matrix.base import BLOCK_CELLS, ArrayMatrix
from slopewise.model.assembly import OVERFLOW
from slopewise.model.curvature import MAX_DENSE_WIDTH, NORMAL_MEDIAN, Curvature
from slopewise.model.model import Model
from slopewise.model.stream_record import RENEWABLE
from slopewise.objective.losses import Huber, Loss, Squared, for_target
from slopewise.objective.penalties import Penalty, penalty_units
from slopewise.online.chunk_problem import AdmmState, ChunkProblem, Gram
from slopewise.online.learner import HUBER_SPREADS, VALUE_LIMIT, Learner, Levels, Port, UnusableRow
from slopewise.solvers.posing import loss_of
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.statistics import first_bad_value

# The places in `totals`, and the rows of `targets`.
_ROWS, _WEIGHT = range(2)
_MEAN, _SQUARES, _ERROR_SQUARES, _SPREAD, _FAR_WEIGHT = range(5)
# Rows that come a few at a time are fitted together once they are this share of those remembered.
_BATCH_SHARE, _MAX_WAITING = 1 / 16, 1024
# With fewer rows than this for each parameter, residuals understate the noise.
_ROWS_PER_PARAMETER = 4
_MAX_ROUNDS = 12
# A residual of this many medians is four deviations of normal noise.
_FAR = 6
# Threads that predict together may all ask for the model, and only one may learn the waiting rows.
_FLUSHING = threading.Lock()


class Renewable(Learner):
    """Serves any loss and penalty. Beyond `MAX_DENSE_WIDTH` it keeps the Gram matrix's diagonal."""

    name = RENEWABLE

    def _blank(self) -> dict[str, Floats]:
        width, n_targets = self.width, self.n_targets
        self._waiting: list[Floats] = []
        self._waiting_levels = Levels()
        shapes = {
            "params": (n_targets, width + 1),
            "gradient": (n_targets, width),
            "mean": (width,),
            "products": (width, width) if width <= MAX_DENSE_WIDTH else (width,),
            "targets": (5, n_targets),
            "totals": (2,),
        }
        return {name: np.zeros(shape) for name, shape in shapes.items()}

    @property
    def params(self) -> Floats:
        """A row for each target: the coefficients, then the intercept."""
        self.flush()
        return self.arrays["params"].copy()

    @property
    def _gram(self) -> Gram:
        return Gram(self.arrays["totals"][_WEIGHT], self.arrays["mean"], self.arrays["products"])

    def start_at(self, params: Floats, rows: int, mse: Floats, old: Curvature) -> None:
        """Begin from the optimum of some rows."""
        arrays, width, weight = self.arrays, self.width, old.weight
        arrays["params"][:], arrays["totals"][:] = params, (rows, weight)
        arrays["mean"][:] = old.mean[:width]
        self._set_products(
            weight * (old.variance[:width] if old.covariance is None else old.covariance)
        )
        arrays["targets"][:_FAR_WEIGHT] = (
            old.mean[width:],
            weight * old.variance[width:],
            weight * mse,
            old.spread,
        )
        arrays["gradient"][:] = weight * np.asarray(old.gradient)

    def _set_products(self, products: Floats) -> None:
        own = self.arrays["products"]
        own[...] = products if products.ndim == own.ndim else np.diag(products)

    def loss(self) -> Loss:
        if not self.settings.options.finds_delta:
            return loss_of(self.settings.options, self.n_targets)
        deltas = _delta(self.arrays["targets"][_SPREAD, :, None])
        return Huber(deltas.item() if self.n_targets == 1 else deltas)

    @property
    def _batch_size(self) -> int:
        return (
            math.ceil(_BATCH_SHARE * min(self.arrays["totals"][_ROWS], self.settings.memory)) or 1
        )

    def port(self, levels: Levels) -> Port:
        row, prediction, params = np.zeros(self.width + 2), np.zeros(1), self.arrays["params"][0]
        features, values = row[:-2], row[:-1]

        def is_usable() -> bool:
            return bool(np.abs(values).max() < VALUE_LIMIT)

        def learn() -> int:
            if not is_usable():
                return 0
            self._wait([row.copy()], levels)
            return 1

        def predict() -> int:
            if not is_usable():
                return 0
            prediction[0] = features @ params[:-1] + params[-1]
            return 1

        return Port(features, row[-2:-1], row[-1:], prediction, learn, predict)

    @property
    def _most_waiting(self) -> int:
        return min(self._batch_size, _MAX_WAITING, BLOCK_CELLS // self.width)

    def _wait(self, rows: Iterable[Floats], levels: Levels) -> None:
        """Set rows of features, targets and a weight aside, until there are enough for a fit."""
        self._waiting.extend(rows)
        self._waiting_levels = levels
        if len(self._waiting) >= self._most_waiting:
            self._take_waiting()

    def flush(self) -> None:
        with _FLUSHING:
            self._take_waiting()

    def _take_waiting(self) -> None:
        if self._waiting:
            rows, self._waiting, width = np.array(self._waiting), [], self.width
            block = Block(ArrayMatrix(rows[:, :width]), rows[:, width:-1], rows[:, -1])
            self._take(block, self._waiting_levels)

    def learn(self, block: Block, levels: Levels, predictions: Floats | None = None) -> None:
        if MemorySource(block).sum(first_bad_value):
            raise UnusableRow
        if predictions is None and block.rows < self._most_waiting and not block.features.is_sparse:
            weights = block.row_weights()
            values = np.column_stack([block.features.to_array(), block.targets, weights])
            self._wait(values[weights > 0], levels)
            return
        before, start, params = self.snapshot(), 0, self.arrays["params"]
        try:
            while start < block.rows:
                rows = slice(start, None if predictions is None else start + self._batch_size)
                part = block.take(rows)
                if predictions is not None:
                    products = part.features.matvec(params[:, :-1], np.zeros(self.width))
                    predictions[:, rows] = products + params[:, -1:]
                if part.weighted_rows < part.rows:
                    start += part.rows - part.weighted_rows
                    part = part.take(np.flatnonzero(part.weights))  # type: ignore[arg-type]
                if part.rows:
                    self._take(part, levels)
                start += part.rows
        except BaseException:
            self.restore(before)
            raise

    def _take(self, block: Block, levels: Levels) -> None:
        """Fit rows of positive weight. The state changes only once all is known to be finite."""
        arrays, options, forget = self.arrays, self.settings.options, self.settings.forget
        fading, width = forget**block.rows, self.width
        block = block.reweighted(np.maximum(forget ** np.arange(block.rows)[::-1], 1e-200))
        assert block.weights is not None
        old = Gram(fading * self._gram.weight, arrays["mean"], fading * arrays["products"])
        with threads.limit(options.n_threads), np.errstate(all="ignore"):
            is_whole = old.products.ndim == 2
            source = MemorySource(block)
            new = source.sum(Block.moments, 64 * width) if is_whole else source.sum(Block.marginals)
            products = new.products[:width, :width] if is_whole else new.squares[:width]
            total = old + Gram(new.weight, new.mean[:width], products)
            is_standardised = options.standardize_penalty is True
            units = penalty_units(total.squares / total.weight, is_standardised, levels.binary)
            penalty = Penalty(float(options.alpha), options.l1_ratio, units)
            problem = ChunkProblem(
                block.features, block.weights, old, total, penalty, options.fit_intercept
            )
            fits = [self._fit(problem, k, y, fading) for k, y in enumerate(block.targets.T)]
            params, gradient, errors, spreads, far = map(np.array, zip(*fits, strict=True))
            targets = Gram(
                old.weight, arrays["targets"][_MEAN], fading * arrays["targets"][_SQUARES]
            )
            targets += Gram(new.weight, new.mean[width:], new.squares[width:])
        after = {
            "params": params,
            "gradient": gradient,
            "mean": total.mean,
            "products": total.products,
            "targets": np.array([targets.mean, targets.products, errors, spreads, far]),
            "totals": np.array([arrays["totals"][_ROWS] + block.rows, total.weight]),
        }
        if not all(np.isfinite(array).all() for array in after.values()):
            raise InputError(OVERFLOW)
        self.restore(after)

    def _fit(
        self, problem: ChunkProblem, target: int, y: Floats, fading: float
    ) -> tuple[Floats, Floats, float, float, float]:
        """Return a target's parameters and gradient, and its last three entries in `targets`."""
        arrays, options, old = self.arrays, self.settings.options, problem.old
        params, old_spread = arrays["params"][target].copy(), arrays["targets"][_SPREAD, target]
        gradient = np.append(fading * arrays["gradient"][target], 0)
        params[-1] += params[:-1] @ problem.centre
        if not old.weight and options.fit_intercept:
            params[-1] = np.median(y)
        l1 = problem.total.weight * problem.penalty.l1
        l1_slopes = np.where(params, l1 * np.sign(params), np.clip(-gradient, -l1, l1))
        at = AdmmState(0 * params, y - problem.predictions(params), np.zeros(len(y)), l1_slopes)
        # Old rows far beyond the median vote against it, or an exact start would hold it for ever.
        far = fading * arrays["targets"][_FAR_WEIGHT, target]
        votes = max(old.weight - 2 * far, 0)
        spread = _pooled_median(votes, old_spread, at.residuals, problem.weights)
        is_determined = arrays["totals"][_ROWS] + len(y) >= _ROWS_PER_PARAMETER * len(params)
        loss = for_target(loss_of(options, self.n_targets), target)
        for count in range(_MAX_ROUNDS):
            size = spread or float(np.abs(y).max()) or 1.0
            loss = Huber(float(_delta(size))) if options.finds_delta else loss
            curvature = _mean_curvature(loss, size)
            if not count:
                at = at._replace(slopes=loss.slope(at.residuals))
            at = problem.solve(params, gradient, loss, curvature, at)
            moved = max(float(at.step @ old.hessian_product(at.step, problem.centre)), 0)
            if not is_determined:
                break
            widened = math.hypot(old_spread, NORMAL_MEDIAN * (moved / (old.weight or 1)) ** 0.5)
            spread = _pooled_median(votes, widened, at.residuals, problem.weights)
            if isinstance(loss, Squared) or 0.9 * size < spread < 1.1 * size:
                break
        errors = fading * arrays["targets"][_ERROR_SQUARES, target] + moved
        errors += problem.weights @ at.residuals**2
        new_far = problem.weights @ (np.abs(at.residuals) > _FAR * spread)
        if spread > 2 * old_spread:  # It has caught up with as many of the old rows as of the new.
            far *= new_far / problem.weights.sum()
        params += at.step
        params[-1] -= params[:-1] @ problem.centre
        # At the optimum the loss's gradient balances the penalty's.
        gradient = -at.l1_slopes - problem.total.weight * problem.penalty.ridge_gradient(params)
        return params, gradient[:-1], errors, spread, far + new_far

    def rearranged(self, sources: Integers) -> Self:
        places = np.flatnonzero(sources >= 0)
        entries = np.ones(len(places)), (sources[places], places)
        return self.combined(sparse.csr_array(entries, (self.width + 1, len(sources))))

    def combined(self, sums: sparse.csr_array, indicators: tuple[range, ...] = ()) -> Self:
        """Return a learner whose features are `[features, 1] @ sums`.

        A feature that copies an old one takes its coefficient, and the others start at zero.
        """
        self.flush()
        other, arrays, mix = (
            type(self)(self.settings, sums.shape[1], self.n_targets),
            self.arrays,
            sums[:-1],
        )
        is_copy = (abs(sums).sum(axis=0) == 1) & (mix.sum(axis=0) == 1)
        other.arrays["params"][:, :-1] = arrays["params"][:, :-1] @ mix * is_copy
        other.arrays["params"][:, -1] = arrays["params"][:, -1]
        other.arrays["gradient"][:] = arrays["gradient"] @ mix
        other.arrays["mean"][:] = mean = np.append(arrays["mean"], 1) @ sums
        other.arrays["targets"][:], other.arrays["totals"][:] = arrays["targets"], arrays["totals"]
        if (products := arrays["products"]).ndim == 2 and other.width <= MAX_DENSE_WIDTH:
            other._set_products(mix.T @ products @ mix)
            return other
        squares = self._gram.squares @ mix.power(2)
        for span in map(np.asarray, indicators):  # A sum of levels varies less than its parts do.
            squares[span] = self._gram.weight * mean[span] * (1 - mean[span])
        other._set_products(np.maximum(squares, 0))
        return other

    def model(self, design: Design, omissions: Omissions) -> Model:
        return self.model_with(self.params, design, omissions)

    def model_with(self, params: Floats, design: Design, omissions: Omissions) -> Model:
        """Return the model, given its parameters for the features of `design`."""
        targets, (rows, weight) = self.arrays["targets"], self.arrays["totals"]
        return self._unproved_model(
            params,
            design,
            omissions,
            rows=int(rows),
            steps=int(rows),
            sums=(weight, targets[_ERROR_SQUARES], targets[_SQUARES]),
            description="each chunk fitted against the curvature of the earlier rows",
            why_no_errors="the earlier rows are known only by their curvature",
        )


def _delta(spread: Floats | float) -> Floats:
    return HUBER_SPREADS / NORMAL_MEDIAN * np.where(spread > 0, spread, 1)


def _mean_curvature(loss: Loss, spread: float) -> float:
    """Estimate the mean second derivative by a secant across residuals of median size `spread`.

    The geometric mean of the two sides allows for the few residuals near an extreme quantile.
    """
    width = 2 * spread + getattr(loss, "epsilon", 0)
    return float(np.sqrt(loss.slope(width) / width) * np.sqrt(-loss.slope(-width) / width))


def _pooled_median(
    old_weight: float, old_median: float, residuals: Floats, weights: Floats
) -> float:
    """Return the median size of some residuals and of older, normal ones. Zeros do not count."""
    stride = len(residuals) // 4096 + 1
    sizes, weights = np.abs(residuals[::stride]), stride * weights[::stride]
    order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
    sizes, below = np.append(0, sizes[order]), np.append(0, np.cumsum(weights[order]))
    if not old_weight * old_median:
        return float(sizes[np.searchsorted(below, below[-1] / 2)])
    shares = np.clip(((old_weight + below[-1]) / 2 - below) / old_weight, 0, 1)
    return float(
        np.maximum(sizes, old_median / NORMAL_MEDIAN * special.ndtri((1 + shares) / 2)).min()
    )
