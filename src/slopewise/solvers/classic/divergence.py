"""Tell a descent that has blown up from one that is only noisy, and say what rate would work."""

from __future__ import annotations

import numpy as np

from slopewise.methods import METHODS, SMOOTH_LOSSES
from slopewise.options import Options
from slopewise.problem.objective import Evaluation, Problem
from slopewise.solvers.classic.curvature import Curvature
from slopewise.solvers.classic.walker import update_rule
from slopewise.solvers.loop import Diverged, Iterate

# Multiples of the worse of the start's loss and a constant's. A descent may overshoot and come
# back, so it is given far more room on the way than at its end.
HOPELESS, FAR_OFF, _NOISY = 1e12, 100.0, 4.0


class DivergenceCheck:
    """Looks at each iterate of a descent at the user's own rate, and raises `Diverged`."""

    def __init__(
        self,
        problem: Problem,
        curvature: Curvature,
        start: Evaluation,
        batch_size: int | None,
        options: Options,
    ) -> None:
        self._curvature, self._batch_size, self._options = curvature, batch_size, options
        # With a constant target, one step from the start is the only scale there is.
        self._reference = np.maximum(start.loss, problem.baseline) + problem.blur(start.params) ** 2
        self._lowest = start.loss
        self._has_limit = options.loss in SMOOTH_LOSSES and not METHODS[options.method].adaptive

    def __call__(self, iterate: Iterate, is_last: bool) -> None:
        loss = iterate.point.loss
        self._lowest = np.minimum(self._lowest, loss)
        if not (loss <= (FAR_OFF if is_last else HOPELESS) * self._reference).all():
            raise self._diverged()
        if is_last and self._has_limit:
            # On all rows, growth at an unstable rate never ends, however small it is so far.
            is_exact = self._batch_size is None and self._options.loss == "squared"
            allowed = self._lowest * (1 + 1e-9) if is_exact else _NOISY * self._reference
            if (loss > allowed).any() and iterate.rate > self._stable_rate():
                raise self._diverged()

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
            "lower one, or learning_rate='auto'.",
            stable,
        )
