"""What a fit keeps of its rows so that an update can weigh new rows against them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, ratio
from slopewise.core.packing import packed, unpacked
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.loop import Iterate
from slopewise.sources.block import spread_rows
from slopewise.sources.moments import Moments

# The widest moments that a model keeps, and the widest curvature. Files take 22 and 6 MB for them.
MAX_KEPT_WIDTH, MAX_DENSE_WIDTH = 2048, 1024
# The median size of normal noise, in standard deviations.
NORMAL_MEDIAN = 0.6745
# This many rows give a median to within about 7%.
_SAMPLE_ROWS = 255


class Curvature(NamedTuple):
    """A quadratic that stands for the loss of a fit's rows near its optimum.

    Attributes:
        weight: The total weight of the rows.
        mean: The mean of each feature, and then of each target.
        variance: The variance of each.
        covariance: That of the features, if the fit had it.
        spread: The median size of each target's residuals.
        gradient: With an L1 penalty, the gradient of each target's mean loss. Otherwise the
            optimum implies it.
        whitening: If the fit had only a sample's covariance C, a W for which `inverse(W' W)` is C
            plus the ridge term.
    """

    weight: float
    mean: Floats
    variance: Floats
    covariance: Floats | None
    spread: Floats
    gradient: Floats | None = None
    whitening: Floats | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, tuple(map(packed, self))

    @classmethod
    def of_fit(cls, problem: Problem, last: Iterate) -> Curvature:
        """Gather what the fit already knows. It makes no pass."""
        known, width = problem.stats, problem.source.width
        point, used, whitening = last.point, last.factor, None
        gram = known if isinstance(known, Moments) else None
        if gram is None and used and problem.is_squared and not problem.has_l1:
            gram = used.moments
        has_gram = width <= MAX_DENSE_WIDTH
        is_plain = problem.is_squared and problem.fit_intercept and not problem.has_l1
        if is_plain and width <= MAX_DENSE_WIDTH and used and 0 < used.share < 1:
            whitening = used.whitening
        return cls(
            known.weight,
            known.mean,
            known.variance,
            gram.products[:width, :width] / gram.weight if gram and has_gram else None,
            _spread(problem, point),
            point.data_gradient[:, :-1].copy() if problem.has_l1 else None,
            whitening,
        )

    @classmethod
    def of_moments(cls, moments: Moments, params: Floats, mse: Floats) -> Curvature:
        """Describe a least-squares fit by its moments."""
        products, width = moments.products / moments.weight, moments.width
        covariance = products[:width, :width]
        gradient = 2 * (params[:, :-1] @ covariance - products[width:, :width])
        variance, spread = np.maximum(products.diagonal(), 0), NORMAL_MEDIAN * np.sqrt(mse)
        return cls(moments.weight, moments.mean, variance, covariance, spread, gradient)

    def sampled_covariance(self, ridge: Floats) -> Floats:
        """Recover the covariance from `whitening`, given the ridge term's diagonal."""
        assert self.whitening is not None
        sizes = np.sqrt(self.variance[: len(ridge)] + ridge)
        scaled = self.whitening * sizes
        inverse = np.linalg.pinv(scaled.T @ scaled, hermitian=True)
        values, vectors = np.linalg.eigh(inverse - np.diag(ratio(ridge, sizes**2)))
        root = vectors.T * np.sqrt(np.maximum(values, 0))[:, None] * sizes
        return root.T @ root * np.outer(*[self.variance[: len(ridge)] > 0] * 2)


def _unpickled(*parts: Any) -> Curvature:
    return Curvature(*map(unpacked, parts))


def _spread(problem: Problem, point: Evaluation) -> Floats:
    """Measure a sample of the residuals where the rows are at hand, or else go by the loss."""
    source = problem.source
    if problem.is_squared:
        return NORMAL_MEDIAN * np.sqrt(point.data_loss)
    if not source.is_compilable or (whole := source.in_memory()) is None:
        sizes = np.sqrt(problem.target_variance)[:, None] * np.geomspace(1, 1e-12, 100)
        losses = (problem.loss.value(sizes) + problem.loss.value(-sizes)) / 2
        return np.where(losses <= point.data_loss[:, None], sizes, sizes[:, -1:]).max(axis=1)
    sample = whole.take(spread_rows(whole.rows, whole.weights, _SAMPLE_ROWS))
    residuals = sample.features.residuals(point.params, np.zeros(source.width), sample.targets)
    return np.sort(np.abs(residuals))[:, _SAMPLE_ROWS // 2]
