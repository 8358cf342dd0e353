"""The three stochastic learners: untuned experts, the NLMS filter and the textbook rules."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.kernels import experts, running
from slopewise.kernels.descent import Position
from slopewise.kernels.nlms import nlms
from slopewise.kernels.running import StreamRows
from slopewise.kernels.textbook import textbook
from slopewise.objective.penalties import Penalty
from slopewise.objective.rules import AdaGrad, Plain, Rule
from slopewise.objective.schedules import Schedule
from slopewise.online.learner import Levels
from slopewise.online.settings import EXPERTS, NLMS, TEXTBOOK
from slopewise.online.stochastic import Stochastic
from slopewise.options.methods import METHODS
from slopewise.solvers.classic.optimizer import update_rule

_NLMS_RATE = 0.5
# NLMS compares a row's energy with its mean over about a hundred rows, or fewer if told to.
_NLMS_FORGET = 0.99
# The head start, in regret, that the gentlest expert gets from a fitted model.
_FITTED_LEAD = 10.0
# An automatic rate of a textbook rule rises over about this many steps, while sizes settle.
_WARM_UP = 10


class Experts(Stochastic):
    """Stochastic descent that needs no scaling and no rate."""

    name, by_feature = EXPERTS, ("coef", "columns")
    description = "stochastic descent at several rates, weighted by their recent losses"

    def _blank(self) -> dict[str, Floats]:
        arrays = self._zeros(
            coef=(self.width, experts.EXPERTS),
            columns=(self.width, experts.COLUMN_FACTS),
            panel=(experts.PANEL_FACTS, experts.EXPERTS),
        )
        arrays["panel"][:, experts.TRUST] = 1 / experts.EXPERTS
        return arrays

    @property
    def params(self) -> Floats:
        panel = self.arrays["panel"]
        each = np.concatenate([self.arrays["coef"], panel[:, [experts.INTERCEPT]]], axis=1)
        return np.einsum("tjk,tk->tj", each, panel[:, experts.TRUST])

    def _set_params(self, params: Floats) -> None:
        self.arrays["coef"][:] = params[:, :-1, None]
        self.arrays["panel"][:, experts.INTERCEPT] = params[:, -1:]
        self.arrays["panel"][:, experts.REGRET, 1:] = _FITTED_LEAD

    def _stepper(self, target: int, chunk: StreamRows, levels: Levels) -> Callable[[], int]:
        options = self.settings.options
        penalty = Penalty(float(options.alpha), options.l1_ratio, np.ones(1))
        (l1,), (l2,) = penalty.l1, penalty.l2
        coef, columns, panel, totals = self._of_target(target)
        standardised = np.ones(self.width if options.standardize_penalty is True else 0)
        if len(standardised) and levels.binary is not None:
            standardised[levels.binary] = 0
        return partial(
            experts.experts,
            *(coef, columns, panel, totals),
            chunk,
            *self._loss_arguments(target),
            float(self.settings.memory),
            options.fit_intercept,
            l1 / 2,
            l2,
            standardised,
        )


class Filter(Stochastic):
    """The normalised least-mean-squares filter."""

    name, by_feature = NLMS, ("params",)
    description = "the normalised least-mean-squares filter"

    def _blank(self) -> dict[str, Floats]:
        return self._zeros(params=(self.width + 1,))

    @property
    def params(self) -> Floats:
        return self.arrays["params"].copy()

    def _set_params(self, params: Floats) -> None:
        self.arrays["params"][:] = params

    def _stepper(self, target: int, chunk: StreamRows, levels: Levels) -> Callable[[], int]:
        options = self.settings.options
        rate = float(options.learning_rate) if options.has_numeric_rate else _NLMS_RATE
        params, totals = self._of_target(target)
        forget = min(self.settings.forget, _NLMS_FORGET)
        return partial(nlms, params, totals, chunk, rate, forget, options.fit_intercept)


class Textbook(Stochastic):
    """A named update rule. With scaling, `params` are for the columns less `centre`."""

    name, by_feature = TEXTBOOK, ("params", "state", "total", "columns", "centre")

    @property
    def can_diverge(self) -> bool:
        return self.settings.options.has_numeric_rate

    def _blank(self) -> dict[str, Floats]:
        size = self.width + 1
        return self._zeros(
            params=(size,),
            state=(size, 2),
            total=(size,),
            columns=(self.width, running.COLUMN_FACTS),
            centre=(self.width,),
        )

    @property
    def description(self) -> str:
        return METHODS[self.settings.method].title

    @property
    def params(self) -> Floats:
        if self.settings.options.average and self._steps:
            return self.arrays["total"] / self._steps
        params = self.arrays["params"].copy()
        params[:, -1] -= np.vecdot(params[:, :-1], self.arrays["centre"])
        return params

    def _set_params(self, params: Floats) -> None:
        self.arrays["params"][:] = params

    @property
    def _batch_size(self) -> int | None:
        return None if self.settings.method == "gd" else self.settings.options.batch_size or 1

    def _rates(self, done: Floats, rule: Rule) -> Floats:
        """Return the rate of each step that follows `done` others."""
        options, size = self.settings.options, self.width + 1
        factors = Schedule(options.schedule, options.decay, 1, math.inf).factor(done)
        if options.has_numeric_rate:
            return np.full(len(done), float(options.learning_rate)) * factors
        batch = self._batch_size or math.inf
        if METHODS[self.settings.method].adaptive:
            rate = (0.5 if isinstance(rule, AdaGrad) else 0.1) / math.sqrt(size)
        else:  # The scaled columns' curvature is at most twice their number.
            rate = 0.25 * min(batch, 2) / size / rule.gain(np.empty(0), 0, 1)
        if options.schedule == "auto" and not isinstance(rule, AdaGrad) and batch < math.inf:
            patience = 20 * (1 if METHODS[self.settings.method].adaptive else size)
            factors = 1 / np.sqrt(1 + np.minimum(done, self.settings.memory) / (patience * batch))
        return rate * factors * np.minimum((done + 1) * batch / _WARM_UP, 1) ** 2

    def _stepper(self, target: int, chunk: StreamRows, levels: Levels) -> Callable[[], int]:
        options, size, rule = (
            self.settings.options,
            self.width + 1,
            update_rule(self.settings.options),
        )
        params, state, total, columns, centre, totals = self._of_target(target)
        units, step_scale, unused = np.ones(size), np.ones(size), np.empty(0)
        units[-1], step_scale[-1] = 0, options.fit_intercept
        penalty = Penalty(float(options.alpha), options.l1_ratio, units)
        l1, l2 = penalty.l1, penalty.l2
        at = Position(
            *(params, state.T, unused, np.ones(size), step_scale),
            *(l1 if options.has_l1 else unused, l2, unused, unused, np.zeros(size)),
        )
        is_scaled, batch = options.precondition == "scale", self._batch_size or len(chunk.targets)
        is_bare = not (is_scaled or options.alpha or options.average or batch > 1)
        steps = np.arange(-(-len(chunk.targets) // batch))
        rates = self._rates(totals[running.STEPS] + steps, rule)
        arguments: tuple[Any, ...] = (
            *(at, total if options.average else unused, columns, centre if is_scaled else unused),
            *(np.zeros(self.width), totals, chunk, rates),
            *self._loss_arguments(target),
            *(rule, batch, options.fit_intercept, not options.has_numeric_rate),
            is_bare and isinstance(rule, Plain),
        )
        step = partial(textbook, *arguments)
        if options.schedule == "constant" and options.has_numeric_rate:
            return step

        def step_on_schedule() -> int:
            rates[:] = self._rates(totals[running.STEPS] + steps, rule)
            return step()

        return step_on_schedule
