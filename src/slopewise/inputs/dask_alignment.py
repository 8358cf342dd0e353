"""Cut X, and whatever was given beside it, into partitions of the same rows."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
from dask.core import flatten

from slopewise.core.errors import InputError
from slopewise.io.input_kinds import is_dask, is_dask_frame, library_of
from slopewise.sources.dask_partitions import Partition, Partitions, current_client


def partitioned(X: Any, beside: Mapping[str, Any]) -> Partitions:
    """Return partitions whose pieces are rows of `X` and then of each value of `beside`.

    Those may be Dask collections or local columns. A name, a number or None goes to all alike.
    """
    # Optimised apart, columns of one shuffled table would each be shuffled anew, and not match.
    is_alone = not any(map(is_dask, beside.values()))
    columns, lengths = [_pieces(X, "X", is_alone)], _known_lengths(X)
    count, was_known = len(columns[0]), lengths
    for name, values in beside.items():
        if not is_dask(values) and (isinstance(values, str) or not np.ndim(values)):
            columns.append([values] * count)
            continue
        if is_dask(values):
            pieces, own = _pieces(values, name), _known_lengths(values)
            # Where neither's lengths are known they come from one table, and each worker checks.
            if len(pieces) == count and own == was_known:
                columns.append(pieces)
                continue
            own = own or _counted(pieces)
        else:
            pieces, own = [values], [len(values)]
        lengths = lengths or _counted(columns[0])
        if sum(own) != sum(lengths):
            raise InputError(f"X has {sum(lengths):,} rows, but {name} has {sum(own):,}.")
        columns.append(_recut(pieces, own, lengths))
    return Partitions([Partition(*member) for member in enumerate(zip(*columns, strict=True))])


def whole_rows(array: Any, name: str) -> Any:
    """Return a Dask array whose every chunk has all the columns."""
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must have one or two dimensions, but its shape is {array.shape}.")
    if array.ndim == 1:
        return array
    if math.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    return array if array.numblocks[1] == 1 else array.rechunk({1: -1})


def _pieces(collection: Any, name: str, optimise: bool = False) -> list[Any]:
    """Return a future for each partition if all are persisted, else a delayed value."""
    if is_dask_frame(collection):
        return list(collection.to_delayed(optimize_graph=optimise))
    array = whole_rows(collection, name)
    if current_client() is not None:
        from distributed import futures_of

        futures = {future.key: future for future in futures_of(array)}
        keys = list(flatten(array.__dask_keys__()))
        if all(key in futures for key in keys):
            return [futures[key] for key in keys]
    return list(array.to_delayed(optimize_graph=optimise).ravel())


def _known_lengths(collection: Any) -> list[int] | None:
    if is_dask_frame(collection) or math.isnan(collection.shape[0]):
        return None
    return list(collection.chunks[0])


def _counted(pieces: Sequence[Any]) -> list[int]:
    members = [Partition(number, (piece,)) for number, piece in enumerate(pieces)]
    return Partitions(members).fold(_length, "Counting the rows")


def _length(number: int, piece: Any) -> list[int]:
    return [piece.shape[0]]


def _recut(pieces: Sequence[Any], old: Sequence[int], new: Sequence[int]) -> list[Any]:
    """Cut consecutive pieces of the `old` lengths into pieces of the `new` ones."""
    is_local = hasattr(pieces[0], "__len__") and not dask.is_dask_collection(pieces[0])
    starts, result = [0, *accumulate(old)][:-1], []
    for start, stop in pairwise([0, *accumulate(new)]):
        first = bisect_right(starts, start) - 1
        needed = pieces[first : max(bisect_left(starts, stop), first + 1)]
        rows = slice(start - starts[first], stop - starts[first])
        if is_local:
            result.append(dask.delayed(_rows(needed, rows), traverse=False))
        else:
            result.append(dask.delayed(_rows)(needed, rows))
    return result


def _rows(pieces: Sequence[Any], rows: slice) -> Any:
    if library_of(pieces[0]) == "pandas":
        import pandas as pd

        return (pd.concat(pieces) if len(pieces) > 1 else pieces[0]).iloc[rows]
    return (np.concatenate(pieces) if len(pieces) > 1 else pieces[0])[rows]
