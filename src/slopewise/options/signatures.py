"""Which options each public function takes, as type checkers, editors and `help` see them."""

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, Never, TypeVar

import numpy as np

from slopewise.options import declarations as declared
from slopewise.options.registry import OPTIONS

Function = TypeVar("Function", bound=Callable[..., Any])


class TableOptions(declared.ColumnOptions, declared.ReadingOptions):
    """The options that say how to read a table."""


class _CommonOptions(
    declared.LossOptions,
    declared.StartOptions,
    declared.ErrorOptions,
    declared.RunOptions,
    TableOptions,
):
    pass


class _BatchOptions(declared.MethodOptions, declared.StopOptions, declared.ValidationOptions):
    pass


class StreamOptions(_CommonOptions, declared.PenaltyOptions[Never], declared.StepOptions[Never]):
    """The options of `Online`, beside its own `method`."""


class FitOptions(StreamOptions, _BatchOptions):
    """The options of `fit`, `path` and `GDRegressor`."""


class CompareOptions(
    _CommonOptions,
    _BatchOptions,
    declared.PenaltyOptions[Sequence[Any] | np.ndarray],
    declared.StepOptions[Sequence[Any] | np.ndarray],
):
    """The options of `compare`, some of which may be lists."""


class DescendOptions(
    declared.MethodOptions, declared.StepOptions[Never], declared.StopOptions, declared.RunOptions
):
    """The options of `descend`."""


class StabilityOptions(declared.PenaltyOptions[Never], declared.RunOptions, TableOptions):
    """The options of `stability`."""


def lists_options(options: Any, without: Collection[str] = ()) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature, for `help` and for completion.

    The function itself is returned, so a call costs no more than before.

    Args:
        options: The typed dictionary that its `**options` unpacks.
        without: Those of them that it refuses.
    """
    hints = options.__annotations__
    parameters = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in OPTIONS.items()
        if name in hints and name not in without
    ]

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *parameters])
        return function

    return decorate
