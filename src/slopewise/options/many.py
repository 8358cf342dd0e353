"""The options that `fit_groups` and `rolling` take."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from slopewise.core.errors import InputError
from slopewise.options.registry import OPTIONS, check_value
from slopewise.options.signatures import TableOptions


class ManyOptions(TableOptions, total=False):
    """The options of `fit_groups` and `rolling`."""

    alpha: float
    standardize_penalty: bool | str
    fit_intercept: bool
    progress: bool | str
    n_threads: int | None


# Some options for tables serve only a single fit.
GROUP_OPTIONS = ManyOptions.__annotations__.keys() - {"absorb", "counts"}
ROLLING_OPTIONS = GROUP_OPTIONS - {"where"}


def accepted(options: Mapping[str, Any], names: Collection[str], what: str) -> dict[str, Any]:
    """Return the options among `names`. Any other must only restate its default."""
    for name, value in options.items():
        check_value(name, value)
        applies = name in names and not (name == "alpha" and isinstance(value, str))
        restates = OPTIONS[name].is_default(value) or (name, value) == ("errors", "classical")
        if not (applies or restates):
            raise InputError(
                f"{name}={value!r:.40} does not apply to {what}, which are least squares with "
                "classical errors, or ridge with a number for alpha. Leave it out, or call fit "
                "on each set of rows."
            )
    return {name: value for name, value in options.items() if name in names}
