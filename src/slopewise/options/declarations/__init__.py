"""Every option, declared once: its type, default, check and help, in the class of its group.

Type checkers read these classes as they stand. The checks, the signatures, the estimator's
parameters, the command line and the manual's tables all read them through `registry`.
"""

from slopewise.options.declarations.descent import (
    MethodOptions,
    RunOptions,
    StartOptions,
    StepOptions,
    StopOptions,
)
from slopewise.options.declarations.file_reading import ReadingOptions
from slopewise.options.declarations.held_out import ValidationOptions
from slopewise.options.declarations.objective import LossOptions, PenaltyOptions
from slopewise.options.declarations.standard_errors import ErrorOptions
from slopewise.options.declarations.table_columns import ColumnOptions

__all__ = [
    "ColumnOptions",
    "ErrorOptions",
    "LossOptions",
    "MethodOptions",
    "PenaltyOptions",
    "ReadingOptions",
    "RunOptions",
    "StartOptions",
    "StepOptions",
    "StopOptions",
    "ValidationOptions",
]
