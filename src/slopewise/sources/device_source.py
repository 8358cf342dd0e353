"""Sum over rows on their own device."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from slopewise.core import threads
from slopewise.core.numeric import Floats
from slopewise.matrix.base import ArrayMatrix, Matrix
from slopewise.matrix.device.device_matrix import STRIP_CELLS, DeviceMatrix
from slopewise.matrix.device.row_values import RowValues
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import Sum
from slopewise.sources.statistics import refuse_bad_values


class DeviceSource(MemorySource):
    """Rows on a device. It has cores of its own, so its blocks are large and go one by one."""

    block_cells = STRIP_CELLS
    is_compilable = False

    def in_memory(self) -> None:
        return None

    def epoch(self, generator: np.random.Generator | None) -> Iterable[Block]:
        return [self._whole]

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        with threads.limit(1):  # The current device and stream belong to the caller's thread.
            return super().sum(partial(_fetched, function), min_rows)


def predict_on_device(params: Floats, features: Matrix) -> Floats:
    """Return a row of predictions for each target, which stays on the device."""
    rows, width = features.shape
    predictions = features.matvec(params[:, :-1], np.zeros(width)) + params[:, -1:]
    if not np.isfinite(predictions.sum()):
        refuse_bad_values(DeviceSource(Block(features, np.empty((rows, 0)))))
    return predictions


def _fetched(function: Callable[[Block], Sum], block: Block) -> Sum:
    return _fetch(function(block))


def _fetch(result: Any) -> Any:
    """Bring over the rows that a block function picked out, such as a sample."""
    if isinstance(result, RowValues):
        return result.to_host()
    if isinstance(result, DeviceMatrix):
        return ArrayMatrix(result.to_array())
    if isinstance(result, tuple | list):
        return getattr(result, "_make", type(result))(map(_fetch, result))
    return result
