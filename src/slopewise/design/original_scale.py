"""Undo the function that a formula puts round its target."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.design.expressions import COLUMN, Expression

# No square root is negative. Squaring one that is would also turn an interval round.
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log1p": np.expm1,
    "sqrt": lambda roots: np.maximum(roots, 0) ** 2,
}


def inverse_of(name: str, tree: Expression) -> Callable[[Floats], Floats]:
    """Return what takes predictions of `tree` back to its column, or to a ratio or sum of them."""
    inner = tree.operands[0] if tree.operation in _INVERSES else tree
    if inner.operation != COLUMN and (inner is tree or len(inner.columns) == 1):
        raise InputError(
            f"original_scale undoes {', '.join(_INVERSES)} of a column, but the target is {name!r}."
        )
    return _INVERSES.get(tree.operation, np.asarray)
