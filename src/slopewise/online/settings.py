"""The options of a stream: those of `fit` that need no second look at a row, and `forget`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from slopewise.core.errors import InputError, did_you_mean
from slopewise.model.stream_record import EXACT, RENEWABLE
from slopewise.options import Options, split_options
from slopewise.options.declarations.objective import BY_FEATURE
from slopewise.options.methods import METHOD_OPTIONS, METHODS

EXPERTS, NLMS, TEXTBOOK = "experts", "nlms", "textbook"

STOCHASTIC_METHODS = tuple(
    name for name, method in METHODS.items() if method.takes_steps and name != "svrg"
)
STREAM_METHODS = ("auto", "exact", NLMS, *STOCHASTIC_METHODS)
# These steer a descent over rows that stay put, so they mean nothing to a stream.
BATCH_OPTIONS = (
    *("max_epochs", "max_steps", "tol", "validation", "patience", "cv", "groups"),
    *("alpha_per_target", "sampling", "record", "callback"),
)
SANDWICH_LOST = "robust and clustered errors would need the earlier rows again"
START_OPTIONS = ("coef_init", "intercept_init")
_NOT_FOR_NLMS = ("loss", "alpha", *(name for name in METHOD_OPTIONS if name != "learning_rate"))


@dataclass(frozen=True)
class Settings:
    """What the user asked of a stream, checked.

    Attributes:
        method: The method's name.
        forget: What each row multiplies the weights of earlier ones by.
        options: The options of the descent. For "nlms" their own method is "sgd".
        table: How to read tables.
        had_sandwich: Whether it goes on from robust or clustered errors, and so gives none.
    """

    method: str
    forget: float
    options: Options
    table: Mapping[str, Any]
    had_sandwich: bool = False

    @classmethod
    def of(cls, method: Any, forget: Any, given: Mapping[str, Any]) -> Settings:
        if not isinstance(method, str) or method not in STREAM_METHODS:
            raise InputError(
                f"A stream's method must be one of {', '.join(map(repr, STREAM_METHODS))}, not "
                f"{method!r:.60}.{did_you_mean(method, STREAM_METHODS)}"
            )
        if isinstance(forget, bool) or not (isinstance(forget, Real) and 0 < float(forget) <= 1):
            raise InputError(f"forget must be above 0 and at most 1, not {forget!r:.60}.")
        table, options = split_options({**given, "method": "sgd" if method == NLMS else method})
        settings = cls(method if method == NLMS else options.method, float(forget), options, table)
        settings._check()
        return settings

    @property
    def learner(self) -> str:
        """The algorithm that serves these options, unless the data is too wide for it."""
        options = self.options
        if self.method in ("auto", "exact"):
            return EXACT if options.loss == "squared" else RENEWABLE
        if self.method == "sgd" and not options.given.keys() & set(METHOD_OPTIONS):
            return EXPERTS
        return NLMS if self.method == NLMS else TEXTBOOK

    @property
    def memory(self) -> float:
        """About how many rows are remembered."""
        return max(1 / (1 - self.forget), 2) if self.forget < 1 else float("inf")

    @property
    def why_no_errors(self) -> str | None:
        """Why even an exact stream has no standard errors, if so."""
        if self.forget < 1:
            return "old rows are forgotten"
        return SANDWICH_LOST if self.had_sandwich else None

    def _check(self) -> None:
        options, given = self.options, self.options.given
        refusals = [
            *((name in given, f"{name}, since it sees each row once") for name in BATCH_OPTIONS),
            *((name in given, f"{name}. Fit all the rows together") for name in BY_FEATURE),
            (options.counts is not None, "counts. Use weights, or fit all the rows together"),
            (options.alpha == "cv", "alpha='cv', since it keeps no rows. Give a number"),
            (
                options.errors not in ("auto", "classical", None),
                "robust or clustered errors, since they need the rows again",
            ),
            (
                options.asks_for_errors and (self.learner != EXACT or self.forget < 1),
                "errors with a stochastic method or forget, since it is then no least-squares fit",
            ),
            (
                options.schedule in ("exponential", "cosine"),
                f"schedule={options.schedule!r}, since it has no epochs and no end. Use 'inverse'",
            ),
            (
                options.standardize_penalty is True and self.learner == TEXTBOOK,
                "standardize_penalty with these steps. Use method='auto' or plain 'sgd'",
            ),
            (options.precondition == "full", "precondition='full'. Use method='auto' for that"),
            (self.method not in STREAM_METHODS, "precondition with method='auto'. Leave it out"),
            (
                options.precondition == "none" and not options.has_numeric_rate,
                "precondition='none' without a learning_rate, as it cannot look ahead for one",
            ),
        ]
        for is_asked, what in refusals:
            if is_asked:
                raise InputError(f"A stream takes no {what}.")
        if self.method == NLMS:
            if foreign := [name for name in _NOT_FOR_NLMS if name in given]:
                raise InputError(f"method='nlms' takes no {foreign[0]}. Use 'auto' or 'sgd'.")
            if options.has_numeric_rate and float(options.learning_rate) >= 2:
                raise InputError("method='nlms' is stable only with a learning_rate below 2.")
        elif self.forget < 1 and options.has_numeric_rate:
            raise InputError(
                "forget has no meaning with a numeric learning_rate, which sets how quickly old "
                "rows fade. Leave one of them out."
            )
