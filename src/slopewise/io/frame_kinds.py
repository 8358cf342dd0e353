"""From tables to blocks: table -> parts -> survey -> layout -> source.

Importing this package costs next to nothing. Its modules load when a table is first met.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.io.files import is_file_input


def library_of(data: object) -> str:
    """Name the dataframe library that made `data`, if any, without importing one."""
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), "")


def is_series(data: object) -> bool:
    return hasattr(type(data), "to_frame") and bool(library_of(data))


def series_name(data: Any) -> str | None:
    """Return the name of a pandas or Polars series that has one."""
    return str(data.name) or None if is_series(data) and data.name is not None else None


def target_names(y: Any) -> tuple[str, ...]:
    """Return the names that a separate `y` brings along, if it is a series or a frame."""
    if type(y) is np.ndarray or not library_of(y):
        return ()
    if is_frame(y):
        schema = y.collect_schema() if library_of(y) == "polars" else None
        return tuple(map(str, y.column_names if library_of(y) == "pyarrow" else schema or y))
    return (name,) if (name := series_name(y)) else ()


def is_frame(data: object) -> bool:
    """Tell whether this is a dataframe, an Arrow table, or names mapped to columns or cells."""
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    if isinstance(data, Mapping):
        return not hasattr(data, "shape")  # SciPy's dictionary of keys is a matrix.
    if library_of(data):
        return hasattr(type(data), "columns") or hasattr(type(data), "schema")
    return hasattr(type(data), "__arrow_c_stream__")


def is_table(data: Any) -> bool:
    """Tell whether `data` is a frame, files, or a series that is more than unnamed numbers."""
    if type(data) is np.ndarray:
        return False
    if is_series(data):
        dtype = data.dtype
        is_numeric = dtype.kind in "fiub" if library_of(data) == "pandas" else dtype.is_numeric()
        return series_name(data) is not None or not is_numeric
    return is_frame(data) or is_file_input(data)
