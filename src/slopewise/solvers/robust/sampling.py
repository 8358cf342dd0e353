"""Samples of rows that depend on their positions alone, and so not on how a pass is cut up."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.sources.block import Block

# Multiples of an irrational number are evenly spread, and follow no period of the data.
_STEP = int((2**0.5 - 1) * 2**32)


def drawn(block: Block, chances: Floats | float) -> Integers:
    """Return which of a block's rows are in a sample that takes each with its chance."""
    draws: Any = block.positions.astype(np.uint32) * np.uint32(_STEP)
    return np.flatnonzero(draws < chances * 2.0**32)
