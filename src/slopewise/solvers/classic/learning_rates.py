"""Learning rates: the user's as they are, or derived from the data and lowered when need be."""

from __future__ import annotations

import math

import numpy as np

from slopewise.certify.bounds import Bound
from slopewise.core.numeric import Floats
from slopewise.objective.rules import RULES, AdaGrad, Momentum, Nesterov, Rule
from slopewise.objective.schedules import Schedule
from slopewise.problem.problem import Evaluation
from slopewise.solvers.classic.spectrum import Spectrum

_ADAPTIVE_RATES = {one.formula: one.adaptive_rate for one in RULES.values() if one.adaptive_rate}
# An epoch need shrink the slowest error by no more than this power of e. Faster only adds noise.
_DECAYS_PER_EPOCH = 8
# A step forward removes at least this share of the distance to the optimum.
_PROGRESS = 1e-4


class LearningRate:
    """A rate under a schedule."""

    def __init__(self, rate: float, schedule: Schedule) -> None:
        self.rate, self._schedule = rate, schedule

    def rates(self, done: int, steps: int, last_share: float = 1.0) -> Floats:
        """Return the rates of the steps after `done`. The last batch is `last_share` full."""
        rates = np.empty(steps)
        varies = self._schedule.varies_by_step and steps > 1
        rates[:] = self.rate * self._schedule.factor(done + np.arange(steps) if varies else done)
        return rates

    def review(self, point: Evaluation, bound: Bound) -> tuple[Evaluation, Bound] | None:
        """Look at the end of an epoch. Returns the point to go back to, if any."""
        return None


class AutomaticRate(LearningRate):
    """A rate that halves when the loss stalls, and retreats if it passes its starting value."""

    def __init__(
        self,
        rate: float,
        schedule: Schedule,
        start: tuple[Evaluation, Bound],
        memory: float | None,
        is_adaptive: bool,
    ) -> None:
        """`memory / rate` epochs cure the slowest error. With no `memory`, stalls are ignored."""
        super().__init__(rate, schedule)
        self._start, self._best = start[0], start
        self._memory, self._is_adaptive = memory, is_adaptive
        self._to_beat, self._stalled, self._halvings = start[0].loss, 0, 0

    def rates(self, done: int, steps: int, last_share: float = 1.0) -> Floats:
        rates = super().rates(done, steps)
        rates[-1] *= last_share  # A few rows, averaged alone, are as steep as the steepest.
        return rates

    def review(self, point: Evaluation, bound: Bound) -> tuple[Evaluation, Bound] | None:
        if not (point.loss <= self._start.loss).all():
            self._halve()
            return self._best
        if (point.loss <= self._best[0].loss).all():
            self._best = point, bound
        if self._memory is not None:
            worst = (bound.excess / np.maximum(point.loss, 1e-300)).argmax()
            if point.loss[worst] < self._to_beat[worst] - _PROGRESS * bound.excess[worst]:
                self._to_beat, self._stalled = np.minimum(point.loss, self._to_beat), 0
            else:
                self._stalled += 1
            # Progress slows with the rate, so it is given longer to show.
            patience = self._memory / self.rate
            if self._is_adaptive:  # Dividing by a gradient that has shrunk speeds the rule up.
                patience *= np.sqrt(point.loss[worst] / self._start.loss[worst])
            if self._stalled >= min(2.0**self._halvings, patience):
                self._halve()
                self._to_beat = point.loss
        return None

    def _halve(self) -> None:
        if self._halvings < 200:
            self.rate, self._stalled, self._halvings = self.rate / 2, 0, self._halvings + 1


def epoch_memory(curvature: Spectrum, rule: Rule, steps_per_epoch: int) -> float:
    """Return the rate at which one epoch shrinks the slowest error by a factor of e."""
    gain = 1 / (1 - rule.beta1) if isinstance(rule, Momentum | Nesterov) else 1.0
    shrinkage = curvature.smallest * gain * steps_per_epoch
    return 1 / shrinkage if shrinkage else math.inf


def automatic_rate(
    curvature: Spectrum, rule: Rule, batch_size: int | None, steps_per_epoch: int
) -> float:
    """Return half the stable rate, or less where an epoch has steps to spare."""
    enough = _DECAYS_PER_EPOCH * epoch_memory(curvature, rule, steps_per_epoch)
    if isinstance(rule, AdaGrad):
        return _ADAPTIVE_RATES[AdaGrad]
    if type(rule) in _ADAPTIVE_RATES:
        return min(_ADAPTIVE_RATES[type(rule)], enough)
    rate = min(curvature.stable_rate(rule, batch_size) / 2, 1 / (curvature.largest or 1))
    return rate if batch_size is None else min(rate, enough)
