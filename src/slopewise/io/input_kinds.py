"""Tell what kind of input the user passed, without importing the library that it came from."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from slopewise.sources.source import Source


class InputKind(Enum):
    """The routes by which rows come in."""

    ARRAY = auto()  # Dense or sparse, in the host's memory or a device's.
    TABLE = auto()  # A frame, a series or files.
    DASK_ARRAY = auto()
    DASK_TABLE = auto()  # A Dask frame, or files for its workers to read.
    SOURCE = auto()  # The user's own `Source`.


@dataclass(frozen=True)
class RemoteFiles:
    """Files for the workers of the current Dask client to read, each file as one partition."""

    paths: tuple[str, ...]


def input_kind(data: object) -> InputKind:
    """Return the route for `data`. Whatever is not recognised must be an array."""
    if type(data) is np.ndarray:
        return InputKind.ARRAY
    if isinstance(data, Source):
        return InputKind.SOURCE
    if is_dask_frame(data) or isinstance(data, RemoteFiles):
        return InputKind.DASK_TABLE
    if is_dask(data):
        return InputKind.DASK_ARRAY
    return InputKind.TABLE if is_table(data) else InputKind.ARRAY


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


def is_file_input(data: object) -> bool:
    """Tell whether `data` is a path, a glob, or a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def is_sparse(values: object) -> bool:
    """Tell whether this is a SciPy sparse matrix, without importing SciPy to find out."""
    if type(values) is np.ndarray or "scipy.sparse" not in sys.modules:
        return False
    return sys.modules["scipy.sparse"].issparse(values)


def is_dask(data: object) -> bool:
    """Tell whether this is a Dask array, frame or series."""
    kind = type(data)
    if not (hasattr(kind, "__dask_graph__") and hasattr(kind, "ndim")):
        return False
    return kind.__module__.startswith("dask")  # xarray's arrays have both, whatever they hold.


def is_dask_frame(data: object) -> bool:
    """Tell whether this is a Dask frame or series."""
    return is_dask(data) and hasattr(type(data), "map_partitions")


def sample_of(values: Any) -> Any:
    """Stand in for a Dask collection by one of its kind with no rows."""
    if is_dask_frame(values):
        return values._meta
    return np.empty((0, *values.shape[1:])) if is_dask(values) else values
