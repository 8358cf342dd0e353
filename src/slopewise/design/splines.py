"""Cubic B-splines that go on as straight lines beyond their ends."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats

DEGREE = 3


class Spline(NamedTuple):
    """One function of a basis. The basis lacks its first, since an intercept spans that.

    Attributes:
        position: Which function, from 1 to `df`.
        df: How many there are: `DEGREE` more than the knots.
        knots: The inner knots in order, or None until the rows' quantiles are known.
        lower: The lower end, or None until the least value is known.
        upper: The upper end, likewise.
    """

    position: int
    df: int
    knots: tuple[float, ...] | None = None
    lower: float | None = None
    upper: float | None = None

    @property
    def is_placed(self) -> bool:
        return None not in self

    def between_ends(self) -> Any:
        """Return the function B as SciPy's `BSpline`."""
        from scipy.interpolate import BSpline

        assert self.knots is not None
        knots = [self.lower] * (DEGREE + 1) + [*self.knots] + [self.upper] * (DEGREE + 1)
        return BSpline(knots, np.arange(self.df + 1) == self.position, DEGREE)

    def at(self, x: Floats) -> Floats:
        """Return B(c) + B'(c) (x - c), where c is x clipped to the ends."""
        function = self.between_ends()
        below, above = function([self.lower, self.upper], nu=1)
        clipped = np.clip(x, self.lower, self.upper)
        return function(clipped) + np.where(x < clipped, below, above) * (x - clipped)
