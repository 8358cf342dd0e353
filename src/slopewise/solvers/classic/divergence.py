"""Tell a descent that has blown up from one that is only noisy, and say what rate would work."""

from __future__ import annotations

import numpy as np

from slopewise.options import Options
from slopewise.options.methods import METHODS, SMOOTH_LOSSES
from slopewise.problem.problem import Evaluation, Problem
from slopewise.solvers.classic.optimizer import update_rule
from slopewise.solvers.classic.spectrum import Spectrum
from slopewise.solvers.loop import Diverged, Iterate

# Multiples of the worse of the start's loss and a constant's. A descent may overshoot and come
# back, so it is given far more room on the way than at its end.
HOPELESS, FAR_OFF, _NOISY = 1e12, 100.0, 4.0


class DivergenceCheck:
    """Looks at each iterate of a descent at the user's own rate, and raises `Diverged`."""

    def __init__(
        self,
        problem: Problem,
        curvature: Spectrum,
        start: Evaluation,
        batch_size: int | None,
        options: Options,
    ) -> None:
        self._curvature, self._batch_size, self._options = curvature, batch_size, options
        # With a constant target, one step from the start is the only scale there is.
        self._reference = (
            np.maximum(start.loss, problem.baseline) + problem.roundoff(start.params) ** 2
        )
        self._lowest = start.loss
        self._has_limit = options.loss in SMOOTH_LOSSES and not METHODS[options.method].adaptive

    def __call__(self, iterate: Iterate, is_last: bool) -> None:
        loss = iterate.point.loss
        self._lowest = np.minimum(self._lowest, loss)
        if not (loss <= HOPELESS * self._reference).all() or (
            is_last and self._ends_badly(iterate)
        ):
            raise self._diverged()

    def _ends_badly(self, last: Iterate) -> bool:
        loss, first_rate = last.point.loss, float(self._options.learning_rate)
        if not self._has_limit:
            return bool((loss > FAR_OFF * self._reference).any())
        if self._batch_size is None and self._options.loss == "squared":
            # The limit is exact. Above it growth never ends, however small it is so far; below
            # it, momentum comes back from any overshoot.
            allowed = self._reference
            if (loss > self._lowest * (1 + 1e-9)).any() and last.rate > self._stable_rate():
                return True
        elif (loss > FAR_OFF * self._reference).any():
            return True
        else:
            allowed = _NOISY * self._reference
        # A schedule may have lowered the rate too late to undo the damage.
        return bool((loss > allowed * (1 + 1e-9)).any()) and first_rate > self._stable_rate()

    def _stable_rate(self) -> float:
        return self._curvature.stable_rate(update_rule(self._options), self._batch_size)

    def _diverged(self) -> Diverged:
        rate = self._options.learning_rate
        if not self._has_limit:
            return Diverged(
                f"learning_rate={rate:g} is too large for this data. Lower it tenfold or more, "
                "or use learning_rate='auto'."
            )
        stable = self._stable_rate()
        which = "stable rate" if self._batch_size is None else "rate that is sure to be stable"
        return Diverged(
            f"learning_rate={rate:g} is too large: the largest {which} is {stable:.8g}. Use a "
            "lower one, or learning_rate='auto'. A rate meant for half the MSE must be halved.",
            stable,
        )
