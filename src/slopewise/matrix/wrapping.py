"""Choose the kind of matrix for some values. Small ones never wait for Numba to load."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.matrix.base import SMALL_CELLS, ArrayMatrix, Matrix, one_hot
from slopewise.matrix.device import is_on_device

if TYPE_CHECKING:
    from slopewise.matrix.compiled import CompiledMatrix


def dense_matrix(values: Any) -> Matrix:
    """Wrap a 2-D array of any real type, layout and device, without copying a large one."""
    if type(values) is not np.ndarray and is_on_device(values):
        from slopewise.matrix.device.device_matrix import DeviceMatrix

        return DeviceMatrix(values)
    if values.size <= SMALL_CELLS:
        return ArrayMatrix(values)
    from slopewise.matrix.compiled import DenseMatrix

    return DenseMatrix(values)


def table_matrix(numbers: Floats, codes: Integers, width: int) -> Matrix:
    """Wrap a table: its numbers fill the first columns, and its levels the rest.

    `codes[i, c]` is the column that holds a one for category `c` in row `i`, or -1 for none.
    """
    if not codes.shape[1] and width == numbers.shape[1]:
        return dense_matrix(numbers)
    if len(numbers) * width <= SMALL_CELLS:
        return ArrayMatrix(one_hot(numbers, codes, width))
    from slopewise.matrix.compiled import TableMatrix

    return TableMatrix(numbers, codes, width)


def compiled(matrix: Matrix) -> CompiledMatrix:
    """Return the same values in a form that kernels can read row by row."""
    from slopewise.matrix.compiled import CompiledMatrix, DenseMatrix

    return matrix if isinstance(matrix, CompiledMatrix) else DenseMatrix(matrix.to_rows())
