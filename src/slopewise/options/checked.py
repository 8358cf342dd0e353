"""Check the options against each other, and fill in what "auto" means."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.options.declarations.objective import is_chosen
from slopewise.options.formula_syntax import with_intercept_of
from slopewise.options.methods import LOSS_PARAMETERS, METHOD_OPTIONS, METHODS, default_tolerance
from slopewise.options.registry import DEFAULTS, FIELDS, check_value

# The methods that stand in for "auto" when the user chooses the preconditioner, the best first.
_UNTUNED = ("cg", "lbfgs", "gd")
_DEFAULT_DECAY = {"exponential": 0.95, "inverse": 0.5}
_PENALTY_SHAPE = ("l1_ratio", "standardize_penalty", "penalty_factor")
# Each option is an attribute, and this class holds its default.
_Defaults: Any = type("Defaults", (), DEFAULTS)


class Options(_Defaults):
    """Checked options, with every "auto" filled in that does not depend on the data.

    Attributes:
        given: The options that differ from their defaults, as the user gave them. It
            keeps an `alpha` of 0 that excuses an `l1_ratio` or a `standardize_penalty`.
    """

    alpha: Any
    method: str
    batch_size: int | None
    schedule: str
    tol: float | None
    decay: float

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.given: dict[str, Any] = {}
        for name, value in options.items():
            if name not in FIELDS or value is not DEFAULTS[name]:
                check_value(name, value, FIELDS)
                if not FIELDS[name].is_default(value):
                    self.given[name] = value.item() if isinstance(value, np.generic) else value
        self.__dict__.update(self.given)
        if is_chosen(self.alpha):  # Only `given` tells "cv1se" from "cv".
            self.alpha = "cv"
        if "cv" in options and self.alpha != "cv":  # Even the default asks for folds.
            raise InputError("cv has no meaning without alpha='cv'.")
        if "alpha" in options and not self.given.keys().isdisjoint(_PENALTY_SHAPE):
            self.given.setdefault("alpha", self.alpha)
        if self.method == "auto" and self.has_numeric_rate:
            self.method = "gd" if self.batch_size is None else "minibatch"
        elif self.method == "auto" and "precondition" in self.given:
            able = (name for name in _UNTUNED if METHODS[name].serves(self.loss, self.has_kinks))
            self.method = next(able)
        if self.given:
            self._check_method()
            self._check_pairs()
            self._check_search()
        self._fill_in()

    def changed(self, **changes: Any) -> Options:
        """Return these options with some replaced, less any about folds that are now not dealt."""
        options = self.given | changes
        if not is_chosen(options.get("alpha")):
            options.pop("alpha_per_target", None)
            options.pop("cv", None)
            if not isinstance(options.get("validation"), float):
                options.pop("groups", None)
        return Options(options)

    def for_method(self, method: str, **changes: Any) -> Options:
        """Return these options for another method, less those that it does not take."""
        foreign = set(METHOD_OPTIONS) - set(METHODS[method].options)
        return self.changed(**{name: DEFAULTS[name] for name in foreign} | changes, method=method)

    @property
    def has_numeric_rate(self) -> bool:
        return not isinstance(self.learning_rate, str)

    @property
    def has_budget(self) -> bool:
        return self.max_epochs is not None or self.max_steps is not None

    @property
    def is_penalised(self) -> bool:
        return self.alpha != 0

    @property
    def has_l1(self) -> bool:
        return self.is_penalised and self.l1_ratio > 0

    @property
    def is_bounded(self) -> bool:
        return bool(self.positive) or self.bounds is not None

    @property
    def has_kinks(self) -> bool:
        """Whether a step must be followed by a proximal one, for an L1 penalty or bounds."""
        return self.has_l1 or self.is_bounded

    @property
    def asks_for_errors(self) -> bool:
        return self.errors not in ("auto", None) or self.cluster is not None

    @property
    def splits_rows(self) -> bool:
        """Whether the fit deals its own rows into folds or sets a share of them aside."""
        return self.alpha == "cv" or isinstance(self.validation, float)

    @property
    def finds_delta(self) -> bool:
        return self.loss == "huber" and self.delta is None

    @property
    def storable(self) -> dict[str, Any]:
        """The options that were given, as far as a file can hold them."""
        given = self.given.items()
        return {name: value for name, value in given if isinstance(value, str | int | float | None)}

    def generator(self) -> np.random.Generator:
        """Return a fresh stream of random numbers for `random_state`."""
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state)

    def _check_method(self) -> None:
        method = METHODS[self.method]
        for name in METHOD_OPTIONS:
            restates = name == "batch_size" and self.batch_size == method.batch_size
            if name in self.given and name not in method.options and not restates:
                takers = [repr(key) for key, other in METHODS.items() if name in other.options]
                raise InputError(
                    f"method={self.method!r} takes no {name}. Leave it out, or use one of these "
                    f"methods: {', '.join(takers)}."
                )
        if not method.serves(self.loss, self.has_kinks):
            kinks = "an L1 penalty" if self.has_l1 else "bounds or positive=True"
            asked = kinks if self.loss in method.losses else f"loss={self.loss!r}"
            able = [
                repr(key) for key, one in METHODS.items() if one.serves(self.loss, self.has_kinks)
            ]
            raise InputError(
                f"method={self.method!r} does not serve {asked}. These do: {', '.join(able)}."
            )

    def _check_pairs(self) -> None:
        given = self.given
        needs = [
            *(
                (name, self.loss == loss, f"loss={loss!r}")
                for name, loss in LOSS_PARAMETERS.items()
            ),
            *((name, "alpha" in given, "alpha, the penalty's strength") for name in _PENALTY_SHAPE),
            ("groups", self.splits_rows, "alpha='cv' or a validation share"),
            ("decay", self.schedule in _DEFAULT_DECAY, "schedule='exponential' or 'inverse'"),
            ("intercept_init", self.fit_intercept, "fit_intercept=True"),
            ("patience", "validation" in given, "validation"),
            ("cluster", self.errors in ("auto", "clustered"), "errors='clustered' or 'auto'"),
            *((name, self.errors == "hac", "errors='hac'") for name in ("lags", "time")),
        ]
        for name, is_met, need in needs:
            if name in given and not is_met:
                raise InputError(f"{name} has no meaning without {need}.")
        if self.sampling == "random" and not (self.batch_size or METHODS[self.method].batch_size):
            raise InputError("sampling='random' has no meaning without batches. Give a batch_size.")
        if self.errors == "clustered" and "cluster" not in given:
            raise InputError("errors='clustered' needs cluster, the column to cluster by.")
        if self.asks_for_errors and self.loss == "epsilon_insensitive":
            raise InputError("Standard errors need loss='squared', 'huber' or 'quantile'.")
        if self.errors == "classical" and self.loss != "squared":
            raise InputError(
                f"Classical errors need loss='squared', not {self.loss!r}. Use errors='robust'."
            )
        if self.schedule == "exponential" and given.get("decay", 1) > 1:
            raise InputError(f"An exponential decay must be at most 1, not {self.decay}.")
        if self.precondition == "full" and self.is_bounded:
            raise InputError(
                "precondition='full' mixes the columns, so a step could not be projected onto the "
                "bounds. Use precondition='scale'."
            )
        if self.precondition == "full" and self.has_l1:
            raise InputError(
                "precondition='full' mixes the columns, so an L1 penalty could not zero them. "
                "Use precondition='scale'."
            )

    def _check_search(self) -> None:
        if isinstance(self.cv, str) and (self.loss != "squared" or self.l1_ratio):
            raise InputError(
                "cv='loo' is for ridge: loss='squared' and l1_ratio=0. Give cv a number of folds."
            )
        if isinstance(self.cv, str) and self.is_bounded:
            raise InputError(
                "cv='loo' has no exact formula with bounds or positive=True. Give cv a number of "
                "folds."
            )
        if isinstance(self.cv, str) and (self.groups is not None or self.cluster is not None):
            raise InputError(
                "cv='loo' holds out single rows, so it cannot keep groups or clusters together. "
                "Give cv a number of folds."
            )
        if self.alpha_per_target and self.alpha != "cv":
            raise InputError("alpha_per_target has no meaning without alpha='cv'.")
        if self.alpha_per_target and (self.method != "auto" or self.validation is not None):
            raise InputError(
                "alpha_per_target fits the targets apart, so it needs method='auto' and no "
                "validation."
            )

    def _fill_in(self) -> None:
        given = self.given
        if self.batch_size is None:
            self.batch_size = METHODS[self.method].batch_size
        if "decay" not in given:
            self.decay = _DEFAULT_DECAY.get(self.schedule, 1.0)
        if "schedule" not in given and self.has_numeric_rate:
            self.schedule = "constant"
        if "precondition" not in given:
            self.precondition = "none" if self.has_numeric_rate else "scale"
        if "cluster" in given:
            self.errors = "clustered"
        if "validation" in given and "patience" not in given:
            self.patience = 10
        if "tol" not in given:
            is_noisy = self.batch_size is not None or self.average
            reachable = default_tolerance(self.method, self.loss, is_noisy)
            self.tol = None if self.has_numeric_rate and self.has_budget else reachable


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], Options]:
    """Check the options, and separate those that say how to read a table from the rest."""
    table, rest = {}, {}
    for name, value in options.items():
        if name in FIELDS:
            rest[name] = value
        else:
            check_value(name, value)
            table[name] = value
    return table, Options(with_intercept_of(table.get("formula"), rest))
