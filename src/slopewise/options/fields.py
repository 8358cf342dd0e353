"""Every option, with its check and its help, for `fit`, the estimator and the command line."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from slopewise.errors import InputError, did_you_mean
from slopewise.methods import (
    LOSSES,
    METHODS,
)


class Kind(NamedTuple):
    """A kind of value that an option accepts. `parse` reads one from a command line."""

    description: str
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any] | None = None


def _is_number(value: object, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _number(description: str, accepts: Callable[[Any], bool]) -> Kind:
    return Kind(description, lambda x: _is_number(x) and math.isfinite(x) and accepts(x), float)


def _whole(least: int) -> Kind:
    description = f"a whole number from {least}"
    return Kind(description, lambda x: _is_number(x, Integral) and x >= least, int)


_ANY_NUMBER = _number("a number", lambda x: True)
_POSITIVE = _number("a positive number", lambda x: x > 0)
_NOT_NEGATIVE = _number("a number from 0", lambda x: x >= 0)
_FRACTION = _number("a number between 0 and 1", lambda x: 0 < x < 1)
_SHARE = _number("a number from 0 to 1", lambda x: 0 <= x <= 1)
_BETA = _number("a number from 0 to below 1", lambda x: 0 <= x < 1)
_FLAG = Kind("True or False", lambda x: isinstance(x, bool | np.bool_))
_FUNCTION = Kind("a function", callable)
_ARRAY = Kind(
    "an array of numbers",
    lambda x: hasattr(x, "__len__") and not isinstance(x, str),
    lambda text: [float(part) for part in text.split(",")],
)
_EACH_POSITIVE = Kind(
    "one for each target",
    lambda x: _ARRAY.accepts(x) and all(map(_POSITIVE.accepts, np.array(x, object).flat)),
)
_PAIR = Kind("a pair (X, y)", lambda x: isinstance(x, tuple | list) and len(x) == 2)
_SPLITTER = Kind(
    "a scikit-learn splitter",
    lambda x: not isinstance(x, str) and (hasattr(x, "split") or hasattr(x, "__iter__")),
)
_GENERATOR = Kind(
    "a NumPy random generator", lambda x: isinstance(x, np.random.Generator | np.random.RandomState)
)
_COLUMN = Kind("a column name", lambda x: isinstance(x, str), str)


def _option(default: Any, *allowed: Kind | str | None, help: str) -> Any:
    """Declare an option. `allowed` lists kinds of values and single words; the default is one."""
    return field(default=default, metadata={"allowed": allowed, "help": help})


@dataclass(kw_only=True, eq=False, repr=False)
class OptionFields:
    """The options as the user gave them, unchecked. The estimator inherits these."""

    method: str = _option(
        "auto", *METHODS, help="How to descend. 'auto' preconditions to suit the data."
    )
    loss: str = _option("squared", *LOSSES, help="What to minimise the mean of.")
    delta: Any = _option(
        None,
        _POSITIVE,
        _EACH_POSITIVE,
        None,
        help="Where Huber's loss turns linear, in the target's units. By default 1.345 times a "
        "robust scale of the residuals.",
    )
    quantile: float | None = _option(
        None, _FRACTION, None, help="The quantile that the quantile loss fits. By default 0.5."
    )
    epsilon: float | None = _option(
        None,
        _NOT_NEGATIVE,
        None,
        help="The largest residual that the epsilon-insensitive loss ignores. By default 0.",
    )
    alpha: float | str = _option(
        0.0, _NOT_NEGATIVE, "cv", help="The strength of the penalty. 'cv' cross-validates it."
    )
    l1_ratio: float = _option(0.0, _SHARE, help="The penalty's mix: 0 is ridge, 1 the lasso.")
    standardize_penalty: bool | str = _option(
        "auto",
        _FLAG,
        "auto",
        help="Penalise standardised coefficients, not raw ones. 'auto' does so where Slopewise "
        "chooses alpha, except on a sparse matrix.",
    )
    cv: Any = _option(
        5,
        _whole(2),
        _SPLITTER,
        help="The folds for alpha='cv': how many, a splitter, or a fold number for each row.",
    )
    groups: Any = _option(
        None,
        _COLUMN,
        _ARRAY,
        None,
        help="The column, or the labels, whose rows stay together in folds and in a validation "
        "share. By default the cluster.",
    )
    fit_intercept: bool = _option(True, _FLAG, help="Fit an intercept. It is never penalised.")
    learning_rate: float | str = _option(
        "auto",
        _POSITIVE,
        "auto",
        help="The step length. 'auto' derives a stable one. A number with no method means 'gd'.",
    )
    batch_size: int | None = _option(
        None,
        _whole(1),
        None,
        help="Rows per step. By default 32 for 'minibatch', 1 for 'sgd' and 'svrg', else all.",
    )
    beta1: float | None = _option(
        None, _BETA, None, help="The decay of the running gradient. By default 0.9."
    )
    beta2: float | None = _option(
        None,
        _BETA,
        None,
        help="The decay of the gradient's running square. By default 0.999 for Adam and 0.99 for "
        "RMSProp.",
    )
    schedule: str = _option(
        "auto",
        *("auto", "constant", "exponential", "inverse", "cosine"),
        help="How the rate falls. 'auto' keeps a numeric rate constant, and halves an automatic "
        "one when the loss stalls.",
    )
    decay: float | str = _option(
        "auto",
        _POSITIVE,
        "auto",
        help="The exponential schedule's factor for each epoch (0.95), or the inverse schedule's "
        "power of the step (0.5).",
    )
    precondition: str = _option(
        "auto",
        *("auto", "none", "scale", "full"),
        help="Descend on raw, standardised or whitened columns. 'auto' is 'none' with a numeric "
        "rate, else 'scale'. With no method, a choice means 'cg', or failing that 'lbfgs' or 'gd'. "
        "Results are always in the data's own units.",
    )
    sampling: str = _option(
        "shuffle",
        *("shuffle", "random", "sequential"),
        help="A new order every epoch, each batch drawn afresh, or the rows as they come.",
    )
    average: bool = _option(False, _FLAG, help="Return the average of the iterates.")
    max_epochs: int | None = _option(None, _whole(0), None, help="Stop after this many epochs.")
    max_steps: int | None = _option(None, _whole(0), None, help="Stop after this many updates.")
    tol: float | str | None = _option(
        "auto",
        *(_NOT_NEGATIVE, "auto", None),
        help="Stop once the gap to the optimum is this small. None runs the whole budget.",
    )
    coef_init: Any = _option(
        None, _ANY_NUMBER, _ARRAY, "random", None, help="The coefficients to start from."
    )
    intercept_init: Any = _option(
        None, _ANY_NUMBER, _ARRAY, None, help="The intercept to start from."
    )
    validation: Any = _option(
        None, _FRACTION, _PAIR, None, help="Stop early on (X, y), or on this share of the rows."
    )
    patience: int | None = _option(
        None,
        _whole(1),
        None,
        help="Epochs to wait for a better validation loss before stopping. By default 10.",
    )
    errors: str | None = _option(
        "auto",
        *("auto", "classical", "robust", "clustered", None),
        help="Standard errors. 'auto' gives classical ones where they cost no extra pass; "
        "'robust' is HC3.",
    )
    cluster: Any = _option(
        None, _COLUMN, _ARRAY, None, help="The column, or the labels, to cluster the errors by."
    )
    record: str = _option("epoch", "epoch", "step", help="How often the history takes a row.")
    callback: Callable[[Any], Any] | None = _option(
        None, _FUNCTION, None, help="Called with each row of the history. True stops the fit."
    )
    progress: Any = _option(
        "auto", _FLAG, "auto", help="Show a bar. 'auto' does on long work in a terminal."
    )
    n_threads: int | None = _option(
        None, _whole(1), None, help="The most threads to use. By default all cores."
    )
    random_state: Any = _option(
        0, _whole(0), _GENERATOR, None, help="The seed for shuffling and for random starts."
    )


FIELDS = {option.name: option for option in fields(OptionFields)}
DEFAULTS = {name: option.default for name, option in FIELDS.items()}


def describe_allowed(name: str) -> str:
    """List in words what an option accepts."""
    *first, last = (
        kind.description if isinstance(kind, Kind) else repr(kind)
        for kind in FIELDS[name].metadata["allowed"]
    )
    return f"{', '.join(first)} or {last}" if first else last


def check_value(name: str, value: object) -> None:
    if name not in FIELDS:
        raise InputError(f"There is no option {name!r}.{did_you_mean(name, FIELDS)}")
    allowed = FIELDS[name].metadata["allowed"]
    words = [kind for kind in allowed if isinstance(kind, str)]
    if (value is None and None in allowed) or (isinstance(value, str) and value in words):
        return
    if not any(kind.accepts(value) for kind in allowed if isinstance(kind, Kind)):
        hint = did_you_mean(value, words) if isinstance(value, str) else ""
        raise InputError(f"{name} must be {describe_allowed(name)}, not {value!r:.60}.{hint}")


def is_default(name: str, value: object) -> bool:
    default = DEFAULTS[name]
    return value is default or (isinstance(value, str | Real) and value == default)
