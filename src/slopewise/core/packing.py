"""Store arrays that are mostly zeros without those, in a pickle or a file."""

from __future__ import annotations

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slopewise.core.numeric import Numbers

# A shorter array is not worth a look.
_MIN_SIZE = 2**13


class Packed(NamedTuple):
    """An array as a bit for each place, and the values in the places that are not zero."""

    shape: tuple[int, ...]
    bits: Numbers
    values: Numbers

    def unpacked(self) -> Numbers:
        size = math.prod(self.shape)
        if len(self.bits) != -(-size // 8):
            raise ValueError("the marks of the values do not fit the shape")
        array = np.zeros(size, self.values.dtype)
        array[np.flatnonzero(np.unpackbits(self.bits, count=size).view(bool))] = self.values
        return array.reshape(self.shape)


def packed(value: Any) -> Any:
    """Return a `Packed` for a long array of mostly zeros, and anything else as it is."""
    if type(value) is not np.ndarray or value.size < _MIN_SIZE or value.dtype != np.float64:
        return value
    flat = value.ravel()
    marks = flat.view(np.int64) != 0  # Minus zero keeps its sign.
    if 3 * np.count_nonzero(marks) > 2 * len(flat):
        return value
    return Packed(value.shape, np.packbits(marks), flat[np.flatnonzero(marks)])


def unpacked(value: Any) -> Any:
    return value.unpacked() if isinstance(value, Packed) else value


class PicklesPacked:
    """A base for records whose arrays may be mostly zeros. Cached values are left out."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> dict[str, Any]:
        return {name: packed(getattr(self, name)) for name in self.__dataclass_fields__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: unpacked(value) for name, value in state.items()})
