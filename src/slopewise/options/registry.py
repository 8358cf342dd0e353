"""The declared options by name, and the groups that help and the manual list them in."""

from __future__ import annotations

from typing import Any

from slopewise.core.errors import InputError, did_you_mean
from slopewise.options import declarations as declared
from slopewise.options.kinds import Option


def options_of(*classes: Any) -> dict[str, Option]:
    """Return the options that these typed dictionaries declare or inherit, by name."""
    hints = (hint for one in classes for hint in one.__annotations__.items())
    return {name: hint.__metadata__[0] for name, hint in hints}


FIT_GROUPS = {
    "Method, loss and penalty": options_of(
        declared.MethodOptions, declared.LossOptions, declared.PenaltyOptions
    ),
    "Steps": options_of(declared.StepOptions),
    "Start and stop": options_of(declared.StartOptions, declared.StopOptions),
    "Validation": options_of(declared.ValidationOptions),
    "Standard errors": options_of(declared.ErrorOptions),
    "Running": options_of(declared.RunOptions),
}
COLUMN_OPTIONS = options_of(declared.ColumnOptions)
READING_OPTIONS = options_of(declared.ReadingOptions)
GROUPS = FIT_GROUPS | {"Columns": COLUMN_OPTIONS, "Reading files": READING_OPTIONS}

# The options that say how to fit, those that say how to read a table, and both.
FIELDS = {name: option for group in FIT_GROUPS.values() for name, option in group.items()}
TABLE_OPTIONS = COLUMN_OPTIONS | READING_OPTIONS
OPTIONS = FIELDS | TABLE_OPTIONS
DEFAULTS = {name: option.default for name, option in FIELDS.items()}
# Ours, for the names of other libraries whose spelling leads nowhere near them.
OTHER_NAMES = {
    **dict.fromkeys(["lr", "eta", "eta0", "step_size"], "learning_rate"),
    **dict.fromkeys(["epochs", "n_iter", "max_iter"], "max_epochs"),
    "momentum": "beta1",
}


def check_value(name: str, value: object, among: dict[str, Option] = OPTIONS) -> None:
    """Refuse an unknown option, or a value that it does not accept."""
    if name not in among:
        hint = did_you_mean(OTHER_NAMES.get(name, name), among)
        hint += " It is the strength of method='momentum'." * (name == "momentum")
        raise InputError(f"There is no option {name!r}.{hint}")
    among[name].check(name, value)
