"""The exceptions and warnings that Slopewise raises."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slopewise.core.history import History, Snapshot

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the place."""


class DivergenceError(ArithmeticError):
    """The descent blew up.

    Attributes:
        history: The descent up to the point where it was stopped.
        max_learning_rate: The largest stable rate, where one is known.
        reached: The row at which it was stopped. The history lacks it if it overflowed.
    """

    def __init__(
        self,
        message: str,
        history: History,
        max_learning_rate: float | None = None,
        reached: Snapshot | None = None,
    ):
        super().__init__(message)
        self.history = history
        self.max_learning_rate = max_learning_rate
        self.reached = reached

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Worker processes send exceptions back by pickle.
        return type(self), (str(self), self.history, self.max_learning_rate, self.reached)


class ConvergenceWarning(UserWarning):
    """The fit ended before its gap reached the tolerance."""


class DataWarning(UserWarning):
    """The data was usable, but something in it deserves a look."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's own code, however deep the call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def did_you_mean(name: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the {extra!r} extra. In the Slopewise checkout, run: "
            f'pip install ".[{extra}]"'
        ) from error


class KindChanged(InputError):
    """Later rows overturned a column's kind. Reading the same table again will succeed."""
