"""The parts of a plot that move as a descent goes on. The animation and the report drive them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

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
