"""Products of plain arrays on our own threads, since a fit holds BLAS to one."""

from __future__ import annotations

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import Floats

# The multiplications, about half a millisecond of them, that repay handing a task to a thread.
_TASK_WORK = 2**25
_MIN_TASK_COLUMNS = 128


def product(left: Floats, right: Floats) -> Floats:
    """Return `left @ right` for two matrices, with the same bits on any number of threads."""
    width = right.shape[1]
    if width < 2 * _MIN_TASK_COLUMNS or left.size * width < 2 * _TASK_WORK:
        return left.dot(right)
    return _on_threads(left, right)


def _on_threads(left: Floats, right: Floats) -> Floats:
    width = right.shape[1]
    tasks = min(left.size * width // _TASK_WORK, width // _MIN_TASK_COLUMNS)
    result, step = np.empty((len(left), width)), -(-width // tasks)

    def fill(start: int) -> None:
        with np.errstate(all="ignore"):
            np.matmul(left, right[:, start : start + step], out=result[:, start : start + step])

    list(threads.ordered_map(fill, range(0, width, step)))
    return result
