"""The parts of a plot that move as a descent goes on. The animation and the report drive them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers

if TYPE_CHECKING:
    from matplotlib.lines import Line2D


class Trail(NamedTuple):
    """A line that grows. Its points belong to these `rows` of the history of the `run`th run."""

    run: int
    line: Line2D
    rows: Integers


class Profile(NamedTuple):
    """A line or a cloud whose heights change. `heights` gives them for some rows of the history."""

    run: int
    line: Line2D
    heights: Callable[[Integers], Floats]

    def drawable(self, rows: Integers) -> Floats:
        """Return the heights at these rows, shrunk where they are too far out to be drawn."""
        assert self.line.axes is not None
        low, high = self.line.axes.get_ylim()
        middle, limit = (low + high) / 2, 100 * (high - low)
        away = np.nan_to_num(self.heights(rows)).clip(-1e300, 1e300) - middle
        return middle + away * (limit / np.maximum(np.abs(away).max(axis=1, keepdims=True), limit))
