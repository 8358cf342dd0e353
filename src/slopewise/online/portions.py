"""From whatever the user passed to blocks, each with the columns as they stand after it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.core.numeric import Rows
from slopewise.design.base import ArrayDesign
from slopewise.design.by_position import design_by_position
from slopewise.design.growing import GrowingTable, Reader
from slopewise.design.selection import ROW_OPTIONS, Selection
from slopewise.design.usable_rows import check_dropped, count_rows, make_block, usable_rows
from slopewise.io.arrays import (
    as_csr,
    as_numbers,
    as_targets,
    as_weights,
    check_sparse,
    refuse_table_options,
)
from slopewise.io.input_kinds import (
    is_dask,
    is_file_input,
    is_series,
    is_sparse,
    is_table,
    library_of,
    target_names,
)
from slopewise.io.matrix_files import read_matrix_files
from slopewise.io.table_kinds import open_table
from slopewise.matrix.base import Matrix
from slopewise.matrix.compiled import SparseMatrix
from slopewise.matrix.device import is_tensor
from slopewise.matrix.wrapping import dense_matrix
from slopewise.sources.block import Block

Columns: TypeAlias = ArrayDesign | GrowingTable

# A numeric column's first value may cost this many earlier rows, which all lack it.
_MAX_ROWS_GIVEN_UP = 100


class Portion(NamedTuple):
    """Some rows of an update.

    Attributes:
        columns: The stream's columns, with these rows.
        block: The rows that can be learnt, if there are any.
        rows: How many rows were read.
        used: Which of those are in `block`.
        starts_over: Whether no earlier row can be used any more.
    """

    columns: Columns
    block: Block | None
    rows: int
    used: Rows = slice(None)
    starts_over: bool = False


def open_rows(
    columns: Columns | None, X: Any, y: Any, sample_weight: Any, table: Mapping[str, Any]
) -> Callable[[int], Iterator[Portion]]:
    """Return what reads the rows from their start, given the most features worth learning."""
    if is_dask(X) or is_tensor(X):
        raise InputError("A stream takes rows from this process's own memory, or from files.")
    if isinstance(columns, GrowingTable):
        X, y, sample_weight = _spelled_out(X, y, sample_weight)
        names = ROW_OPTIONS if is_table(X) else ()
        options = {name: table[name] for name in names if table.get(name) is not None}
        options |= {"target": None} if y is not None else {}
        options |= {"weights": None} if sample_weight is not None else {}
        return _table_portions(columns.open(X, y, sample_weight, options), table)
    X, y, first_index = read_matrix_files(X, y, table, columns)
    if columns is None and is_table(X):
        return _table_portions(GrowingTable.begin(*_spelled_out(X, y, sample_weight), table), table)
    if columns is not None and is_table(X) and not is_series(X):
        named = GrowingTable(design_by_position(X, table, y, columns).survey)
        read = open_rows(named, X, y, sample_weight, table)
        return lambda _: (portion._replace(columns=columns) for portion in read(0))
    refuse_table_options(table)
    portions = array_portions(columns, X, y, sample_weight, first_index)
    return lambda _: iter(portions)


def rows_in(X: Any, reading: Mapping[str, Any]) -> int:
    """Count rows, taking one dimension to be a single row."""
    if is_table(X) and not is_series(X):
        table = open_table(X, reading)
        return sum(part.rows for part in table.parts({name: name for name in table.names[:1]}, {}))
    shape = np.shape(X)
    return shape[0] if len(shape) > 1 else 1


def _spelled_out(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Give a single row the forms of a table, and a single weight to each row.

    A fit would ignore equal weights, but in a stream they count against those of other updates.
    """
    is_one_target = y is not None and not isinstance(y, str) and not hasattr(y, "__len__")
    if is_one_target or getattr(y, "ndim", 1) == 0:
        y = np.reshape(y, 1)
    if library_of(X) == "pandas" and is_series(X) and (y is None or len(y) == 1 < len(X)):
        X = X.to_dict()
    is_row = isinstance(X, Mapping) and not any(map(np.ndim, islice(X.values(), 1)))
    if is_row and isinstance(y, list | tuple | np.ndarray) and np.ndim(y) == 1:
        y = [y]
    if sample_weight is not None and np.ndim(sample_weight) == 0:
        if is_file_input(X):
            raise InputError("For files, give a weight for each row, or name a column of weights.")
        sample_weight = np.full(len(X) if is_series(X) else rows_in(X, {}), sample_weight)
    return X, y, sample_weight


def _table_portions(read: Reader, table: Mapping[str, Any]) -> Callable[[int], Iterator[Portion]]:
    def portions(max_width: int) -> Iterator[Portion]:
        rows, used, gaps = 0, 0, Counter[str]()
        for grown, part, recipe, survey, late in read(max_width):
            usable = usable_rows(part, recipe, grown.survey.kinds)
            count = count_rows(part, usable)
            rows, used = rows + part.rows, used + count
            gaps += {name: survey.gaps.get(name, 0) for name in grown.survey.costly_gaps}
            if late:
                _check_late_column(late[0], grown.survey.rows - part.rows, count)
            block = None
            if count and survey.weight:
                if not grown.layout.width:
                    raise InputError("The table has no columns to predict from.")
                block = make_block(grown.layout.encode(part, usable), part, recipe, usable)
            read_rows = part.rows
            if isinstance(part, Selection):
                read_rows, usable = part.rows + part.excluded, part.positions[usable]
            yield Portion(grown, block, read_rows, usable, bool(late))
        if rows and table.get("missing") is None:
            check_dropped(rows, used, gaps, is_fit=False)

    return portions


def _check_late_column(name: str, earlier_rows: int, rows: int) -> None:
    message = (
        f"Column {name!r} holds numbers, but had none in the first {earlier_rows:,} rows, so those "
        "cannot be used with it. To keep them, leave it out with drop, or use missing='mean'."
    )
    if earlier_rows > max(rows, _MAX_ROWS_GIVEN_UP):
        raise InputError(message)
    warn(message, DataWarning)


def array_portions(
    columns: ArrayDesign | None, X: Any, y: Any, sample_weight: Any, first_index: int | None = None
) -> list[Portion]:
    """Check arrays, and return their one portion, or none if they are empty."""
    names = target_names(y)
    if y is not None and not (y := as_numbers(y, "y")).ndim:
        y = y.reshape(1)
    if is_sparse(X):
        check_sparse(X)
    else:
        X = as_numbers(X, "X")
    if X.ndim > 2:
        raise InputError(f"X must have one or two dimensions, but its shape is {X.shape}.")
    if X.ndim < 2:
        is_row = columns.width > 1 if columns else y is not None and y.shape[:1] != X.shape
        if X.shape == (0,):
            X = np.empty((0, columns.width if columns else 1))
        elif is_row or not X.ndim:
            X, y = X.reshape(1, -1), y if y is None or y.ndim > 1 else y[None]
        else:
            X = X.reshape(-1, 1)
    rows, width = X.shape
    targets, weights = as_targets(y, rows), as_weights(sample_weight, rows)
    columns = columns or ArrayDesign(width, targets.shape[1], names, first_index)
    if width != columns.width:
        raise InputError(f"The stream has {columns.width:,} columns, but X has {width:,}.")
    if not rows:
        return []
    if not width:
        raise InputError("X has no columns, so there is nothing to fit.")
    if targets.shape[1] != columns.n_targets:
        raise InputError(
            f"The stream has {columns.n_targets} targets, but y has {targets.shape[1]}."
        )
    features: Matrix = SparseMatrix.from_csr(as_csr(X)) if is_sparse(X) else dense_matrix(X)
    return [Portion(columns, Block(features, targets, weights), rows)]
