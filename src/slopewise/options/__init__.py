"""The options: `declarations` states each one, and `checked` holds them against each other."""

from slopewise.options.checked import Options, split_options
from slopewise.options.kinds import Kind, Option
from slopewise.options.registry import (
    COLUMN_OPTIONS,
    DEFAULTS,
    FIELDS,
    FIT_GROUPS,
    GROUPS,
    OPTIONS,
    READING_OPTIONS,
    TABLE_OPTIONS,
    check_value,
)

__all__ = [
    "COLUMN_OPTIONS",
    "DEFAULTS",
    "FIELDS",
    "FIT_GROUPS",
    "GROUPS",
    "OPTIONS",
    "READING_OPTIONS",
    "TABLE_OPTIONS",
    "Kind",
    "Option",
    "Options",
    "check_value",
    "split_options",
]
