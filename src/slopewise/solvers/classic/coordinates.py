"""The coordinates that a method works in: raw, standardised or whitened."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from slopewise.core.numeric import Floats, ratio
from slopewise.problem.gram_factor import curvature_scale, whole_gram
from slopewise.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Coordinates:
    """A change of variables that leaves the objective as it is.

    A position is the coefficients followed by the prediction at `origin`. A rule sees
    `scale_gradient(gradient)`, and its direction moves the position by `scale_step(direction)`.

    Attributes:
        origin: What is subtracted from each column.
        gradient_scale: The factor on each entry of a gradient; zero for a fixed parameter.
        step_scale: The factor on each entry of a direction.
        mixing: A matrix that also whitens the coefficients, if any.
    """

    origin: Floats
    gradient_scale: Floats
    step_scale: Floats
    mixing: Floats | None = None

    @classmethod
    def of_units(cls, origin: Floats, units: Floats, intercept: bool) -> Coordinates:
        units = np.append(units, float(intercept))[None]
        return cls(origin, units, units)

    def position(self, params: Floats) -> Floats:
        position = params.copy()
        position[:, -1] += params[:, :-1] @ self.origin
        return position

    def params(self, position: Floats) -> Floats:
        params = position.copy()
        params[:, -1] -= position[:, :-1] @ self.origin
        return params

    def gradient(self, problem: Problem, centred: Floats) -> Floats:
        """Express one of the problem's gradients for a position."""
        if self.origin is problem.centre:
            return centred
        gradient = centred.copy()
        gradient[:, :-1] += centred[:, -1:] * (problem.centre - self.origin)
        return gradient

    def scale_gradient(self, gradient: Floats) -> Floats:
        return (gradient if self.mixing is None else gradient @ self.mixing.T) * self.gradient_scale

    def scale_step(self, direction: Floats) -> Floats:
        step = direction * self.step_scale
        return step if self.mixing is None else step @ self.mixing

    def solve(self, problem: Problem, gradient: Floats) -> Floats:
        """Precondition one of the problem's gradients, giving a step for `Problem.move`."""
        return self.step(problem, self.scale_gradient(self.gradient(problem, gradient)))

    def step(self, problem: Problem, direction: Floats) -> Floats:
        """Turn a direction into a step for `Problem.move`."""
        step = self.scale_step(direction)
        step[:, -1] += step[:, :-1] @ (problem.centre - self.origin)
        return step

    def sized(self, gradients: Floats, steps: Floats) -> Coordinates:
        """Measure each target's gradients and steps in units of their typical sizes."""
        return replace(
            self,
            gradient_scale=self.gradient_scale / gradients[:, None],
            step_scale=self.step_scale * steps[:, None],
        )


def coordinates(problem: Problem, precondition: str) -> Coordinates:
    """Return the coordinates that the `precondition` option names."""
    width, intercept = problem.source.width, problem.fit_intercept
    if precondition == "none":
        return Coordinates.of_units(np.zeros(width), np.ones(width), intercept)
    if precondition == "scale":
        units = ratio(np.ones(1), curvature_scale(problem))
        return Coordinates.of_units(problem.centre, units, intercept)
    exact = whole_gram(problem)
    assert exact.whitening is not None
    mixing = np.zeros((width + 1, width + 1))
    whitening = exact.least_norm(exact.whitening)
    mixing[: len(whitening), :-1], mixing[-1, -1] = whitening, 1
    return replace(Coordinates.of_units(problem.centre, np.ones(width), intercept), mixing=mixing)


def sparse_coordinates(problem: Problem, origin: Floats) -> Coordinates:
    """Scale the columns in a way that lets a step skip those that its batch does not hold.

    Centring would fill sparse columns in, so `origin` shifts the dense ones only. The ridge
    term must shrink all coefficients alike, so under one the penalty's units are kept.
    """
    scale = np.sqrt(problem.variance + (problem.mean - origin) ** 2)
    l2 = problem.penalty.l2[:-1]
    if l2.any():
        scale = np.sqrt(l2 * (1 + (scale**2 / l2).max()))
    return Coordinates.of_units(origin, ratio(np.ones(1), scale), problem.fit_intercept)
