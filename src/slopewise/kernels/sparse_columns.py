"""Copy some columns of sparse rows."""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Integers
from slopewise.kernels.compiler import kernel
from slopewise.kernels.rows import SparseRows, entry, span


@kernel
def take_columns(taken: SparseRows, rows: SparseRows, renumbered: Integers) -> None:
    """Fill `taken` with the entries whose new column is not -1. It needs room for one more.

    Every entry is written and only some are counted, since a branch would be mispredicted.
    """
    count = np.uintp(0)
    taken.starts[0] = 0
    for i in range(len(rows.starts) - 1):
        start, stop = span(rows, i)
        for position in range(start, stop):
            j, value = entry(rows, i, position)
            column = renumbered[j]
            taken.values[count], taken.columns[count] = value, column
            count += np.uintp(column >= 0)
        taken.starts[i + 1] = count
