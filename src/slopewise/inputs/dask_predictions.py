"""Predictions for Dask collections, which are themselves lazy collections."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.inputs.dask_alignment import whole_rows
from slopewise.io.input_kinds import is_dask_frame, sample_of
from slopewise.sources.dask_partitions import in_partition


def lazily(predict: Callable[[Any], Floats], data: Any, targets: Sequence[str]) -> Any:
    """Apply `predict` to each partition: an array gives an array, and a frame a series.

    With several `targets` there is a column for each. Wrong columns are refused at once.
    """
    if is_dask_frame(data):
        on_frame = partial(_on_frame, predict, targets)
        sample = _labelled(predict(sample_of(data)), sample_of(data), targets)
        return data.map_partitions(on_frame, meta=sample)
    data = whole_rows(data, "X")
    data = data[:, None] if data.ndim == 1 else data
    predict(sample_of(data))
    shaping: dict[str, Any] = {"drop_axis": 1}
    if len(targets) > 1:
        shaping = {"chunks": (data.chunks[0], (len(targets),))}
    sample = np.empty((0,) * min(len(targets), 2))
    return data.map_blocks(_OnArray(predict), meta=sample, dtype=np.float64, **shaping)


class _OnArray:
    def __init__(self, predict: Callable[[Any], Floats]) -> None:
        self._predict = predict

    def __call__(self, values: Any, block_id: tuple[int, ...] = (0,)) -> Floats:
        with in_partition(block_id[0]):
            return self._predict(values)


def _on_frame(
    predict: Callable[[Any], Floats], targets: Sequence[str], frame: Any, partition_info: Any = None
) -> Any:
    with in_partition(partition_info["number"]):
        return _labelled(predict(frame), frame, targets)


def _labelled(predictions: Floats, frame: Any, targets: Sequence[str]) -> Any:
    import pandas as pd

    if len(targets) > 1:
        return pd.DataFrame(predictions, frame.index, list(targets))
    return pd.Series(predictions, frame.index, name="prediction")
