"""Array types and small operations that every layer uses."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Numbers: TypeAlias = NDArray[Any]
Rows: TypeAlias = slice | Integers

EPSILON = float(np.finfo(np.float64).eps)
# The types of a single value that need no check before it is taken as a float.
NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
# Its multiples, less their whole parts, spread evenly from 0 to 1 over any run of rows.
GOLDEN_RATIO = (5**0.5 - 1) / 2


# The dot product of each row of one matrix with the same row of another.
row_dots: Callable[[Floats, Floats], Floats] = np.vecdot


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, giving zero where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def on_host(values: Any) -> Any:
    """Return a few rows' values as a NumPy array, fetching them if they are on a device."""
    return values.to_host() if hasattr(values, "to_host") else values
