"""Files that hold a matrix are read before the route is chosen, and take that of arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from slopewise.io.input_kinds import is_file_input


class Arrays(NamedTuple):
    """The arguments of a fit. `first_index` is the number of a LIBSVM file's first column."""

    X: Any
    y: Any
    first_index: int | None = None


def read_matrix_files(X: Any, y: Any, options: Mapping[str, Any], fitted: Any = None) -> Arrays:
    """Replace the paths of files that hold matrices by their arrays, and leave any others.

    Args:
        X: Whatever the user passed.
        y: The targets, the path of a `.npy` file of them, or None.
        options: The table options that were given.
        fitted: The `ArrayDesign` of the model that reads them, if there is one.
    """
    if hasattr(X, "shape") or not is_file_input(X):
        return Arrays(X, y)
    from slopewise.io.files.matrices import read_arrays

    return Arrays(*read_arrays(X, y, options, fitted))
