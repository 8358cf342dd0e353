"""Fisher and Yates's shuffle, asking memory for each place before it is needed."""

from __future__ import annotations

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.kernels.compiler import kernel
from slopewise.kernels.intrinsics import prefetch

_AHEAD = 32
_DRAWS_PER_CALL = 2**15


def fill_shuffled(order: Integers, generator: np.random.Generator) -> None:
    """Fill `order` with its own positions, in a random order."""
    for first in range(0, len(order), _DRAWS_PER_CALL):
        _insert(order, first, generator.random(min(_DRAWS_PER_CALL, len(order) - first)))


@kernel
def _insert(order: Integers, first: int, draws: Floats) -> None:
    """Swap each new number, from `first` on, with a random one of those so far."""
    for k in range(len(draws)):
        later = min(k + _AHEAD, len(draws) - 1)
        prefetch(order, 0, int(draws[later] * (first + later + 1)))
        i = first + k
        j = int(draws[k] * (i + 1))
        order[i] = order[j]
        order[j] = i
