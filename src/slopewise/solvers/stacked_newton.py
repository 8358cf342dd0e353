"""Newton's steps for a stack of fits that differ in their penalties and their mean curvatures.

Fit `k` takes `c[k] * G + 2 * diag(l2[k])` for its Hessian, where `G` holds the mean products of
the centred columns and the intercept's ones. Under an L1 penalty the step has exact zeros.
"""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers, ratio, row_dots
from slopewise.linalg.quadratic_l1 import minimise_quadratic_l1
from slopewise.problem.problem import Problem

# A Hessian follows the mean curvature when that has changed by this share.
_DRIFT = 0.15
# Added to the standardised Gram matrix, in case columns are collinear and the penalty faint.
_FAINTEST = 1e-12


class StackedNewton:
    """The Hessians of one problem at some strengths.

    Attributes:
        root: A matrix for which `step @ root` is as long as the step's change in the predictions.
        grams: By their places, a `G` of their own for some of the fits.
    """

    def __init__(self, problem: Problem, alphas: Floats, grams: dict[int, Floats]) -> None:
        self._has_l1, self.grams, scale = problem.has_l1, dict(grams), problem.scale
        penalties = [problem.penalty.with_alpha(float(alpha)) for alpha in alphas]
        self._l1 = np.array([penalty.l1 for penalty in penalties])
        self._l2 = np.array([penalty.l2 for penalty in penalties])
        self._gram = np.diag(scale**2)
        self._gram[:-1, :-1] = problem.covariance
        self._is_free, self._unit = scale > 0, ratio(np.ones(1), scale)
        values, vectors = np.linalg.eigh(self._gram * np.outer(self._unit, self._unit))
        self.root = scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))
        self._curvatures = np.zeros(len(alphas))
        self._inverses = np.empty((0 if self._has_l1 else len(alphas), *self._gram.shape))

    def use_grams(self, places: Integers, grams: Floats) -> None:
        self.grams.update(zip(places.tolist(), grams, strict=True))
        self._curvatures[places] = 0

    def penalties(self, places: Integers, params: Floats) -> Floats:
        return row_dots(self._l1[places], np.abs(params)) + row_dots(self._l2[places], params**2)

    def steps(
        self, places: Integers, params: Floats, gradients: Floats, curvatures: Floats
    ) -> tuple[Floats, Numbers]:
        """Given the loss's `gradients`, return the steps and which of them have a new Hessian."""
        is_new = np.abs(curvatures - self._curvatures[places]) > _DRIFT * curvatures
        self._curvatures[places[is_new]] = curvatures[is_new]
        gradients = (gradients + 2 * self._l2[places] * params) * self._is_free
        if self._has_l1:
            return np.array(list(map(self._sparse_step, places, params, gradients))), is_new
        if is_new.any():
            self._invert(places[is_new])
        scaled = (self._unit * gradients)[:, :, None]
        return -self._unit * (self._inverses[places] @ scaled)[:, :, 0], is_new

    def _of_loss(self, place: int) -> Floats:
        gram = self.grams.get(place, self._gram) * np.outer(self._is_free, self._is_free)
        return self._curvatures[place] * gram

    def _sparse_step(self, place: int, params: Floats, gradient: Floats) -> Floats:
        strengths = self._l1[place], self._l2[place]
        return (
            minimise_quadratic_l1(self._of_loss(place) / 2, gradient, params, *strengths) - params
        )

    def _invert(self, places: Integers) -> None:
        unit, diagonal = self._unit, np.arange(len(self._unit))
        hessians = np.array(list(map(self._of_loss, places))) * np.outer(unit, unit)
        faintest = _FAINTEST * self._curvatures[places, None] + ~self._is_free
        hessians[:, diagonal, diagonal] += 2 * self._l2[places] * unit**2 + faintest
        self._inverses[places] = np.linalg.inv(hessians)
