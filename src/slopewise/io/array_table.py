"""A plain array as a table, for a model that was fitted on one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Numbers
from slopewise.io.arrays import as_numbers
from slopewise.io.columns import DATE, NUMBER, Column, Part, Values, refuse_nan
from slopewise.io.input_kinds import is_sparse
from slopewise.io.table import Table, listed
from slopewise.io.table_kinds import Frame, open_table


class _NumberArray(Frame):
    def __init__(self, values: Numbers, names: list[str]) -> None:
        super().__init__(names)
        self._values = values

    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        arrays = dict(zip(self.names, self._values.T, strict=True))

        def read(name: str) -> Column:
            return Values(arrays[columns[name]], DATE if kinds[name] == DATE else NUMBER)

        yield Part(len(self._values), read, lambda name: arrays[columns[name]], kinds=kinds)


def open_array(data: Any, names: list[str], has_categories: bool) -> Table:
    """Give `names` to the columns of an array. One dimension is a row, or else the only column."""
    if not has_categories:
        values = _with_columns(as_numbers(data, "X"), names)
        refuse_nan(values, "X")
        return _NumberArray(values, names)
    # Numbers alone could be levels or indicators, so only text shows what is meant.
    if is_sparse(data) or (isinstance(data, np.ndarray) and data.dtype.kind not in "OU"):
        raise InputError(
            f"The model was fitted on a table with categories, and the columns {listed(names)}. "
            "Pass a dataframe, a dict or a file that has them."
        )
    cells = _with_columns(np.asarray(data, object), names)
    return open_table(dict(zip(names, cells.T.tolist(), strict=True)), {})


def _with_columns(values: Numbers, names: list[str]) -> Numbers:
    shape = values.shape
    if values.ndim < 2:
        values = values.reshape(-1, 1) if len(names) == 1 else values.reshape(1, -1)
    if values.shape[1:] != (len(names),):
        raise InputError(
            f"The model was fitted on {len(names):,} columns, {listed(names)}, but X has the shape "
            f"{shape}."
        )
    return values
