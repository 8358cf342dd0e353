"""What an option is: the kinds of value that it accepts, its default and its help."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

import numpy as np

from slopewise.core.errors import InputError, did_you_mean


class Kind(NamedTuple):
    """A kind of value that an option accepts.

    Attributes:
        description: The kind in words, to follow "must be".
        accepts: Tells whether a value is of this kind.
        parse: Reads one from a command line, if it can be written there.
        metavar: What stands for it in the command line's help.
        repeats: Whether it is a list, which a command line gives by repeating the option.
        gather: Makes the value from those repeated texts.
    """

    description: str
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any] | None = None
    metavar: str = "N"
    repeats: bool = False
    gather: Callable[[list[str]], Any] = list


def _is_number(value: object, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _number(description: str, accepts: Callable[[Any], bool]) -> Kind:
    return Kind(description, lambda x: _is_number(x) and math.isfinite(x) and accepts(x), float)


def whole(least: int) -> Kind:
    description = f"a whole number from {least}"
    return Kind(description, lambda x: _is_number(x, Integral) and x >= least, int)


ANY_NUMBER = _number("a number", lambda x: True)
POSITIVE = _number("a positive number", lambda x: x > 0)
NOT_NEGATIVE = _number("a number from 0", lambda x: x >= 0)
FRACTION = _number("a number between 0 and 1", lambda x: 0 < x < 1)
SHARE = _number("a number from 0 to 1", lambda x: 0 <= x <= 1)
BETA = _number("a number from 0 to below 1", lambda x: 0 <= x < 1)
FLAG = Kind("True or False", lambda x: isinstance(x, bool | np.bool_))
FUNCTION = Kind("a function", callable)
ARRAY = Kind(
    "an array of numbers",
    lambda x: hasattr(x, "__len__") and not isinstance(x, str),
    lambda text: [float(part) for part in text.split(",")],
)
EACH_POSITIVE = Kind(
    "one for each target",
    lambda x: ARRAY.accepts(x) and all(map(POSITIVE.accepts, np.array(x, object).flat)),
)
PAIR = Kind("a pair (X, y)", lambda x: isinstance(x, tuple | list) and len(x) == 2)
SPLITTER = Kind(
    "a scikit-learn splitter",
    lambda x: not isinstance(x, str) and (hasattr(x, "split") or hasattr(x, "__iter__")),
)
GENERATOR = Kind(
    "a NumPy random generator", lambda x: isinstance(x, np.random.Generator | np.random.RandomState)
)
COLUMN = Kind("a column name", lambda x: isinstance(x, str), str, "COL")
TEXT = Kind("text", lambda x: isinstance(x, str), str, "TEXT")
# A frame's labels can be of any type, so only the table itself can tell a wrong one.
LABEL = Kind("a column name", lambda x: True, str, "COL")
LABELS = LABEL._replace(description="a column name or a list of them", repeats=True)
TERMS = LABELS._replace(description="a term or a list of them", metavar="TERM")
TEXTS = LABELS._replace(description="text or a list of texts", metavar="TEXT")


class Option:
    """An option's declaration.

    Args:
        default: Its value when it is left out, which is always accepted.
        *allowed: Kinds of value, and single words.
        help: One or two sentences, for the manual and the command line.
        alias: Another spelling on the command line.
    """

    def __init__(
        self, default: Any, *allowed: Kind | str | None, help: str, alias: str | None = None
    ) -> None:
        self.default, self.allowed, self.help, self.alias = default, allowed, help, alias
        self.kinds = [kind for kind in allowed if isinstance(kind, Kind)]
        self.words = [word for word in allowed if isinstance(word, str)]

    def describe_allowed(self) -> str:
        """List in words what the option accepts."""
        *first, last = (x.description if isinstance(x, Kind) else repr(x) for x in self.allowed)
        return f"{', '.join(first)} or {last}" if first else last

    def is_default(self, value: object) -> bool:
        return value is self.default or (isinstance(value, str | Real) and value == self.default)

    def check(self, name: str, value: object) -> None:
        """Refuse a value that the option does not accept."""
        is_word = isinstance(value, str) and value in self.words
        if is_word or value is self.default or (value is None and None in self.allowed):
            return
        if not any(kind.accepts(value) for kind in self.kinds):
            hint = did_you_mean(value, self.words) if isinstance(value, str) else ""
            raise InputError(f"{name} must be {self.describe_allowed()}, not {value!r:.60}.{hint}")


# `compare` takes a list for an option that is marked with this. Other functions put `Never` here.
Several = TypeVar("Several")
