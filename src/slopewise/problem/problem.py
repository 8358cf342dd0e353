"""The objective of one fit, and the cheapest accurate way to evaluate it.

`params` has a row for each target: the coefficients, then the intercept, in the data's own
units. Gradients and steps have the same shape, but belong to *centred* columns, where the last
entry is the prediction at the columns' means. There the intercept is independent of the rest.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import EPSILON, Floats, Numbers, Rows, ratio, row_dots
from slopewise.core.threads import cached_property
from slopewise.linalg.threaded import product
from slopewise.objective.losses import SQUARED, Loss, Squared
from slopewise.objective.penalties import Penalty
from slopewise.sources.block import Block
from slopewise.sources.moments import Moments, Stats
from slopewise.sources.root_source import RootSource
from slopewise.sources.source import Source
from slopewise.sources.statistics import gather_marginals, gather_moments

# A loss that is this much smaller than the terms it was added up from has lost too many digits.
CANCELLATION = 1e5


class Evaluation(NamedTuple):
    """The objective at one point.

    Attributes:
        params: The point.
        data_loss: Each target's mean loss.
        data_gradient: The gradient of that.
        error_scale: The size, in the target's units, of the terms that were added up to get the
            gradient. Its rounding error is proportional to this.
        loss: The whole objective.
        gradient: The gradient of all but the L1 penalty.
    """

    params: Floats
    data_loss: Floats
    data_gradient: Floats
    error_scale: Floats
    loss: Floats
    gradient: Floats


@dataclass(frozen=True, eq=False)
class Problem:
    """The mean loss over a source's rows, plus a penalty. `Problem.of` makes one.

    Attributes:
        source: The rows.
        stats: Their moments or marginals. With moments, a squared loss needs no further pass.
        loss: The loss of a residual.
        penalty: The penalty on the parameters.
        fit_intercept: Whether the last parameter is free, or else held at zero.
        mean: The mean of each feature.
        variance: The variance of each feature.
        centre: What is subtracted from each feature: its mean, or zero with no intercept.
        scale: The root mean square of each centred feature, then 1 for the intercept, or 0.
        target_mean: The mean of each target.
        target_variance: The variance of each target.
        pilot: A fit that was found while choosing the loss's parameter, if there was one.
        feature_moments: Beside the marginals of very many targets, the moments with only the first.
    """

    source: Source
    stats: Stats
    loss: Loss
    penalty: Penalty
    fit_intercept: bool
    mean: Floats
    variance: Floats
    centre: Floats
    scale: Floats
    target_mean: Floats
    target_variance: Floats
    pilot: Floats | None = None
    feature_moments: Moments | None = None
    # A memo of the latest measurement, from which `evaluate` follows a parabola.
    _measured: list[Evaluation] = field(default_factory=list, repr=False)

    @classmethod
    def of(
        cls,
        source: Source,
        stats: Stats | None = None,
        loss: Loss = SQUARED,
        fit_intercept: bool = True,
        penalty: Penalty | None = None,
    ) -> Problem:
        """State a problem. Without `stats`, this is a pass."""
        stats, width = stats or gather_marginals(source), source.width
        means, variances = stats.mean, stats.variance
        mean, variance = means[:width], variances[:width]
        scale = np.empty(width + 1)
        scale[:-1] = np.sqrt(variance if fit_intercept else variance + mean**2)
        scale[-1] = fit_intercept
        columns = mean, variance, mean if fit_intercept else np.zeros(width), scale
        objective = loss, penalty or Penalty.none(width), fit_intercept
        return cls(source, stats, *objective, *columns, means[width:], variances[width:])

    @classmethod
    def of_moments(cls, moments: Moments, **objective: Any) -> Problem:
        """State a squared loss on rows that are no longer there. `objective` is as for `of`."""
        return cls.of(RootSource.of(moments), moments, **objective)

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        return self.stats.weight

    @property
    def alpha(self) -> float:
        return self.penalty.alpha

    @property
    def has_l1(self) -> bool:
        return self.penalty.has_l1

    @property
    def has_kinks(self) -> bool:
        return self.penalty.has_kinks

    @property
    def is_bounded(self) -> bool:
        return self.penalty.limits is not None

    @property
    def is_squared(self) -> bool:
        return isinstance(self.loss, Squared)

    @property
    def has_moments(self) -> bool:
        return isinstance(self.stats, Moments)

    @property
    def has_covariance(self) -> bool:
        return self.feature_moments is not None or self.has_moments

    @property
    def moments(self) -> Moments:
        """The moments, which must be known. `with_moments` sees to that."""
        assert isinstance(self.stats, Moments)
        return self.stats

    @property
    def unpenalised(self) -> Numbers:
        """Marks the features that a penalty spares."""
        return (self.penalty.units[:-1] == 0) & (self.alpha > 0)

    @property
    def intercept_columns(self) -> Numbers:
        """Marks the constant columns that nothing restrains, which are an intercept."""
        marks = self.unpenalised
        if marks.any():
            marks &= (self.variance == 0) & np.isinf(self.limits).all(axis=0)
        return marks

    @property
    def spares_features(self) -> bool:
        """Whether a penalty spares any feature that is not such an intercept."""
        return bool(self.alpha) and bool((self.unpenalised != self.intercept_columns).any())

    @cached_property
    def baseline(self) -> Floats:
        """The objective of the best constant, for each target. For a robust loss, a bound from
        below: the dual objective of the slopes at the mean, shrunk on the side that outweighs."""
        if self.is_squared:
            return self.target_variance
        slope_sums, loss_sums_by_side = self.source.sum(
            partial(_side_sums, self.loss, self.target_mean)
        )
        return (
            row_dots(ratio(slope_sums.min(axis=1, keepdims=True), slope_sums), loss_sums_by_side)
            / self.weight
        )

    @cached_property
    def magnitude(self) -> Floats:
        """How large each raw column is, the intercept's ones included."""
        magnitude = self.scale * (1 + self.source.rounding / (16 * EPSILON))
        magnitude[:-1] += np.abs(self.centre)
        return magnitude

    @cached_property
    def covariance(self) -> Floats:
        """The mean products of the centred features: half the Hessian of the squared loss."""
        moments, width = self.feature_moments or self.moments, self.source.width
        products = moments.products if self.fit_intercept else moments.products_about(moments.mean)
        return products[:width, :width] / self.weight

    @property
    def limits(self) -> Floats:
        """Two rows: the least and the greatest value of each coefficient."""
        if self.penalty.limits is not None:
            return self.penalty.limits[:, :-1]
        return np.repeat([[-np.inf], [np.inf]], self.source.width, axis=1)

    def with_moments(self, known: Moments | None = None) -> Problem:
        """Return this problem on its moments, which takes a pass unless they are known."""
        if self.has_moments:
            return self
        return replace(
            self, stats=known or gather_moments(self.source), _measured=self._measured[:]
        )

    def with_loss(self, loss: Loss, pilot: Floats | None = None) -> Problem:
        return replace(self, loss=loss, pilot=pilot, _measured=[])

    def with_penalty(self, penalty: Penalty) -> Problem:
        """Return this problem with another penalty, keeping what the data gave."""
        other = copy(self)
        vars(other).update(penalty=penalty, _measured=[])
        other._measured.extend(map(other.repenalised, self._measured))
        return other

    def with_alpha(self, alpha: float) -> Problem:
        return self.with_penalty(self.penalty.with_alpha(alpha))

    def repenalised(self, point: Evaluation) -> Evaluation:
        """Put this problem's penalty on an evaluation of the same loss."""
        return self.evaluation(
            point.params, point.data_loss, point.data_gradient, point.error_scale
        )

    def constant_model(self) -> Floats:
        """Return zero coefficients, with each target's mean as its intercept if there is one."""
        params = np.zeros((self.source.n_targets, self.source.width + 1))
        if self.fit_intercept:
            params[:, -1] = self.target_mean
        return params

    def with_best_intercept(self, coef: Floats, targets: Rows = slice(None)) -> Floats:
        """Return these coefficients with the intercepts that make the mean residuals zero."""
        intercept = self.target_mean[targets] * self.fit_intercept - coef @ self.centre
        return np.column_stack([coef, intercept])

    def centred(self, params: Floats) -> Floats:
        """Express parameters, or a difference of them, for the centred columns."""
        result = params.copy()
        result[:, -1] += params[:, :-1] @ self.centre
        return result

    def move(self, params: Floats, step: Floats) -> Floats:
        """Return the parameters after a step for the centred columns, which stops at a limit."""
        moved = params + step
        if self.penalty.limits is not None:  # A step to a limit must land on it exactly.
            rounding = 2 * EPSILON * (np.abs(params) + np.abs(step))
            lower, upper = self.penalty.limits
            ends = np.where(moved < lower + rounding, lower, moved)
            ends = np.where(moved > upper - rounding, upper, ends)
            step, moved = step + (ends - moved), ends
        moved[:, -1] = params[:, -1] + (step[:, -1] - step[:, :-1] @ self.centre)
        return moved

    def feasible(self, params: Floats) -> Floats:
        """Bring parameters within their limits, keeping the prediction at the columns' means."""
        return self.move(params, 0 * params) if self.is_bounded else params

    def raw_gradient(self, gradient: Floats) -> Floats:
        """Express a gradient for the raw columns."""
        result = gradient.copy()
        result[:, :-1] += gradient[:, -1:] * self.centre
        return result

    def least_subgradient(self, point: Evaluation) -> Floats:
        """Return the shortest subgradient of the whole objective, for the raw columns."""
        return self.penalty.least_subgradient(point.params, self.raw_gradient(point.gradient))

    def roundoff(self, params: Floats) -> Floats:
        """Return how far rounding can move a prediction. No model can be told apart closer."""
        return 2 * EPSILON * (np.abs(params) @ self.magnitude)

    def evaluation(
        self, params: Floats, data_loss: Floats, data_gradient: Floats, error_scale: Floats
    ) -> Evaluation:
        """Add the penalty to what the data gave."""
        if not self.fit_intercept:
            data_gradient[:, -1] = 0
        loss, gradient = data_loss, data_gradient
        if self.alpha:
            loss = loss + self.penalty.value(params)
            gradient = gradient + self.penalty.ridge_gradient(params)
        return Evaluation(params, data_loss, data_gradient, error_scale, loss, gradient)

    def measure(self, params: Floats) -> Evaluation:
        """Evaluate the objective by a pass over the data."""
        total, sums = self.source.sum(
            partial(loss_sums, self.loss, self.centred(params), self.centre)
        )
        loss = total / self.weight
        self._measured[:] = [self.evaluation(params, loss, sums / -self.weight, np.sqrt(loss))]
        return self._measured[0]

    def evaluate(self, params: Floats) -> Evaluation:
        """Evaluate the objective, from the moments if they are known and precise enough."""
        if not self.is_squared:
            return self.measure(params)
        if not self._measured:
            self._measured.append(self.constant_point)
        anchor = self._measured[0]
        difference = params - anchor.params
        if not np.count_nonzero(difference):
            return anchor
        if self.has_covariance:
            step = self.centred(difference)
            return self.extrapolate(anchor, params, step, self.hessian_product(step))
        if np.count_nonzero(difference[:, :-1]):
            return self.measure(params)
        return self.extrapolate(anchor, params, difference, difference)  # Only the intercept moved.

    def hessian_product(self, steps: Floats) -> Floats:
        """Multiply steps by half the Hessian of the mean squared error."""
        if not self.has_covariance:
            return self.source.sum(partial(_hessian_sums, steps, self.centre)) / self.weight
        result = steps.copy()
        result[:, :-1] = product(steps[:, :-1], self.covariance)
        return result

    def extrapolate(
        self, start: Evaluation, params: Floats, step: Floats, hessian_product: Floats
    ) -> Evaluation:
        """Follow the squared loss, a parabola, from `start` along `step` to `params`."""
        loss = start.data_loss + row_dots(start.data_gradient + hessian_product, step)
        scaled = step * self.scale
        error_scale = start.error_scale + np.sqrt(row_dots(scaled, scaled))
        lost = error_scale * error_scale > CANCELLATION * loss
        if np.count_nonzero(lost):
            loss = np.maximum(loss, 0)
            if (error_scale[lost] > self.roundoff(params)[lost]).any():
                return self.measure(params)
        return self.evaluation(params, loss, start.data_gradient + 2 * hessian_product, error_scale)

    @property
    def constant_point(self) -> Evaluation:
        """The marginals give the squared loss of the constant model with no further pass."""
        marginals, width = self.stats, self.source.width
        params = self.constant_model()
        miss = (marginals.shift[width:] - params[:, -1]) + marginals.offset[width:]
        gradient = np.empty(params.shape)
        gradient[:, :-1] = marginals.products[-len(params) :, :width] * (-2 / self.weight)
        gradient[:, -1] = -2 * miss
        if not self.fit_intercept:
            gradient[:, :-1] += gradient[:, -1:] * self.mean
        loss = self.target_variance + miss * miss
        return self.evaluation(params, loss, gradient, np.sqrt(loss))


def loss_sums(loss: Loss, params: Floats, shift: Floats, block: Block) -> tuple[Floats, Floats]:
    """Return a block's total loss, and minus its gradient, for columns less `shift`."""
    if isinstance(loss, Squared):
        total, sums = block.features.residual_sums(params, shift, block.targets, block.weights)
        return total, 2 * sums
    if params[:, :-1].any():
        residuals = block.features.residuals(params, shift, block.targets)
    else:  # A fit starts from a constant, which needs no product.
        residuals = block.targets.T - params[:, -1:]
    total = block.weigh(loss.value(residuals)).sum(axis=1)
    return total, block.features.weighted_sums(block.weigh(loss.slope(residuals)), shift)


def _side_sums(loss: Any, constant: Floats, block: Block) -> tuple[Floats, Floats]:
    """Sum the sizes of the slopes and the loss, apart for the rows above and below a constant."""
    residuals = block.targets.T - constant[:, None]
    slopes = loss.slope(residuals)
    slope_sums, loss_sums_by_side = (
        np.column_stack([row_dots(side, terms) for side in (slopes > 0, slopes < 0)])
        for terms in (block.weigh(np.abs(slopes)), block.weigh(loss.value(residuals)))
    )
    return slope_sums, loss_sums_by_side


def _hessian_sums(steps: Floats, shift: Floats, block: Block) -> Floats:
    no_targets = np.zeros((block.rows, len(steps)))
    return block.features.residual_sums(-steps, shift, no_targets, block.weights)[1]
