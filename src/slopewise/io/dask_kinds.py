"""Rows that stay where Dask keeps them: partitions -> one round of sums -> a source.

Importing this package does not import Dask; meeting one of its collections does.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class RemoteFiles:
    """Files for the workers of the current Dask client to read, each file as one partition."""

    paths: tuple[str, ...]


def is_dask(data: object) -> bool:
    """Tell whether this is a Dask array, frame or series."""
    kind = type(data)
    if not (hasattr(kind, "__dask_graph__") and hasattr(kind, "ndim")):
        return False
    return kind.__module__.startswith("dask")  # xarray's arrays have both, whatever they hold.


def is_dask_frame(data: object) -> bool:
    """Tell whether this is a Dask frame or series."""
    return is_dask(data) and hasattr(type(data), "map_partitions")


def is_remote(data: object) -> bool:
    return is_dask(data) or isinstance(data, RemoteFiles)
