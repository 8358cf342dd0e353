"""The quick way to predict a few ordinary rows. Anything unusual goes the general way."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.core.numeric import NUMBER_TYPES, Floats
from slopewise.core.threads import UNTHREADED_CELLS
from slopewise.design.base import ArrayDesign, Design
from slopewise.io.arrays import check_sparse
from slopewise.io.input_kinds import is_sparse, library_of
from slopewise.matrix.base import BLOCK_CELLS

if TYPE_CHECKING:
    from slopewise.design.dict_rows import DictReader


class FewRows:
    """Predicts from one row as a dict, frame or list, or from a small array or sparse matrix."""

    def __init__(self, design: Design, params: Floats) -> None:
        self._design, self._params = design, params
        self._width = params.shape[1] - 1
        self._takes_arrays = isinstance(design, ArrayDesign)
        # These are views, in the shapes that give `Model.predict`'s.
        self._coef = params[0, :-1] if len(params) == 1 else params[:, :-1].T
        self._intercept = params[:, -1]

    def predict(self, data: Any) -> Floats | None:
        """Return what `Model.predict` does, or None."""
        with np.errstate(all="ignore"):
            products = self._of_matrix(data) if self._takes_arrays else self._of_record(data)
            if products is None:
                return None
            predictions = products + self._intercept
            return predictions if math.isfinite(np.add.reduce(predictions, None)) else None

    def _of_record(self, data: Any) -> Floats | None:
        if (reader := self._reader) is None:
            return None
        if (row := data if type(data) is dict else _only_row(data)) is None:
            return None
        numbers = np.empty((1, reader.count))
        if (marked := reader.read(row, numbers)) is None:
            return None
        products = numbers.dot(self._coef[: reader.count])
        for position in marked:
            if position < self._width:
                products += self._coef[position]
        return products

    def _of_matrix(self, data: Any) -> Floats | None:
        width = self._width
        if type(data) in (list, tuple) and data:
            row = data[0] if len(data) == 1 and type(data[0]) in (list, tuple) else data
            is_row = len(row) == width and NUMBER_TYPES.issuperset(map(type, row))
            data = np.array([row]) if is_row else None
        if type(data) is np.ndarray:
            data = data[None] if data.shape == (width,) else data
            is_few = data.size <= UNTHREADED_CELLS and data.shape[1:] == (width,)
            return data.dot(self._coef) if is_few and np.can_cast(data.dtype, np.float64) else None
        if not (is_sparse(data) and data.format == "csr" and data.shape[1:] == (width,)):
            return None
        if len(data.data) > max(BLOCK_CELLS, width) or data.dtype.itemsize > 8:
            return None
        check_sparse(data)
        # SciPy copies the coefficients of several targets, which only many values repay.
        if len(self._params) == 1 or len(data.data) > width:
            return data @ self._coef
        return np.column_stack([data @ row[:-1] for row in self._params])

    @cached_property
    def _reader(self) -> DictReader | None:
        return None if self._design.effects else self._design.dict_reader()


def _only_row(frame: Any) -> dict[Any, Any] | None:
    """Return the cells of a pandas or Polars frame of one row."""
    if type(frame).__name__ != "DataFrame" or (library := library_of(frame)) not in (
        "pandas",
        "polars",
    ):
        return None
    if len(frame) != 1:
        return None
    if library == "polars":
        return frame.row(0, named=True)
    names = np.asarray(frame.columns).tolist()
    row = dict(zip(names, frame.to_numpy(object)[0], strict=True))
    return row if len(row) == len(names) else None
