"""What a model keeps so that a stream can go on from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from slopewise.core.numeric import Floats

EXACT, RENEWABLE = "exact", "renewable"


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

    @property
    def is_exact(self) -> bool:
        return self.learner == EXACT

    def notes(self) -> Iterator[str]:
        """Say what a reader of the model's summary could not guess."""
        if self.learner == RENEWABLE:
            yield "R² and RMSE are estimates, as the earlier rows could not be read again."
        elif not self.is_exact:
            yield "R² and RMSE score the predictions made for each row before it was learnt."
        if self.forget < 1:
            yield f"Old rows fade, with forget={self.forget:g}."
