"""What a model keeps so that a stream can go on from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from slopewise.numeric import Floats


class Stream(NamedTuple):
    """Where an `Online` had got to. Only `slopewise.online` looks inside.

    Attributes:
        learner: The name of the algorithm.
        forget: What each row multiplies the weights of earlier ones by.
        weight_unit: What the rows' weights are divided by.
        arrays: The algorithm's state.
        curve: The running loss, in runs of rows: their number, weight and total loss.
        table: For a table, its survey as JSON values. It may hold columns with no feature yet.
    """

    learner: str
    forget: float
    weight_unit: float
    arrays: Mapping[str, Floats]
    curve: Floats
    table: Any = None
