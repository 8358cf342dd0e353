"""Check the user's arrays and sparse matrices, and wrap them without copying large ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Numbers
from slopewise.io.forking import require_polars_threads
from slopewise.io.input_kinds import is_dask, is_sparse
from slopewise.matrix.base import SMALL_CELLS, ArrayMatrix, Matrix, median_row
from slopewise.matrix.device import host_view, is_on_device, is_tensor
from slopewise.matrix.wrapping import dense_matrix
from slopewise.sources.block import Block, spread_rows

# A sparse column whose spread is below this share of its size would lose digits to its offset.
_OFFSET_SPREAD = 0.05


def as_numbers(values: Any, name: str) -> Numbers:
    """Return an array of real numbers, in the type that it already has if it has one."""
    if type(values) is not np.ndarray:
        if name == "X" and is_dask(values):
            raise InputError(
                "This needs the rows in one place, but X is a Dask collection. Use fit and "
                "predict, or pass a sample that fits in memory."
            )
        if hasattr(type(values), "collect_schema"):  # A Polars frame.
            require_polars_threads()
        if is_tensor(values):
            values = _from_tensor(values, name)
        if is_on_device(values):
            return values
        if is_sparse(values):
            values = values.toarray()
        elif hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):
            values = (
                np.ma.filled(values.astype(float), np.nan) if values.mask.any() else values.data
            )
    try:
        array = np.asarray(values)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a rectangle of numbers: {error}. For text or missing values, pass a "
            "dataframe or a file."
        ) from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def _from_tensor(tensor: Any, name: str) -> Any:
    if (view := host_view(tensor)) is not None:
        return view
    from slopewise.matrix.device.tensors import from_device

    return from_device(tensor, name)


def as_matrix(X: Any, weights: Floats | None = None) -> Matrix:
    """Wrap an array, a list or a sparse matrix. One dimension means one column."""
    if is_sparse(X):
        return _sparse_matrix(X.reshape(-1, 1) if X.ndim == 1 else X, weights)
    values = as_numbers(X, "X")
    if values.ndim not in (1, 2):
        raise InputError(f"X must have one or two dimensions, but its shape is {values.shape}.")
    return dense_matrix(values[:, None] if values.ndim == 1 else values)


def as_targets(y: Any, rows: int) -> Numbers:
    """Return the targets with a column for each."""
    if y is None:
        raise InputError("There is no target. Pass y, or with a table name its target column.")
    targets = as_numbers(y, "y")
    if targets.ndim not in (1, 2) or targets.shape[1:] == (0,):
        raise InputError(f"y must have a column for each target, but its shape is {targets.shape}.")
    if len(targets) != rows:
        raise InputError(f"X has {rows:,} rows, but y has {len(targets):,}.")
    return targets[:, None] if targets.ndim == 1 else targets


def as_weights(sample_weight: Any, rows: int) -> Floats | None:
    """Return one finite weight for each row, none of them negative."""
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape not in ((rows,), (rows, 1)):
        raise InputError(f"X has {rows:,} rows, but sample_weight has shape {weights.shape}.")
    weights = weights[:, 0] if weights.ndim == 2 else weights
    if not (weights.min(initial=0) >= 0 and weights.max(initial=0) < np.inf):
        row = int(np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[0])
        raise InputError(
            f"Weights must be finite and not negative, but sample_weight is {weights[row]} at row "
            f"{row} (counting from 0)."
        )
    return weights


def as_block(X: Any, y: Any, sample_weight: Any = None) -> Block:
    """Check that the three arguments of a fit belong together, and wrap them."""
    X = X if is_sparse(X) else as_numbers(X, "X")
    rows = X.shape[0] if X.ndim else 0
    if is_on_device(X):
        y = _on_device_of(X, y, "y")
        sample_weight = _on_device_of(X, sample_weight, "sample_weight")
    weights = as_weights(sample_weight, rows)
    features = as_matrix(X, weights)
    if not rows:
        raise InputError("X has no rows, so there is nothing to fit.")
    if not features.shape[1]:
        raise InputError("X has no columns, so there is nothing to fit.")
    if weights is not None:
        largest = float(weights.max())
        if not largest:
            raise InputError("Every weight is zero, so there is nothing to fit.")
        if (unit := weight_unit(largest)) != 1:
            weights = weights.astype(np.float64) / unit
    return Block(features, as_targets(y, rows), weights)


def weight_unit(largest: float) -> float:
    """Return what to divide weights by. They are relative, and their sums must not overflow."""
    return 1.0 if 1e-12 < largest < 1e12 else largest or 1.0


def check_sparse(X: Any) -> None:
    """Refuse a sparse matrix that is malformed or does not hold real numbers."""
    if X.dtype.kind not in "fiub":
        raise InputError(f"X must hold real numbers, not {X.dtype}.")
    _check_structure(X)


def as_csr(X: Any) -> Any:
    """Return a checked sparse matrix as CSR of a type that kernels read, with no repeated entry."""
    from slopewise.kernels.products import repeats_a_column
    from slopewise.matrix.compiled import SparseMatrix

    if X.dtype not in (np.float32, np.float64, np.int64):
        X = X.astype(np.float64)
    X = X.tocsr()
    if repeats_a_column(np.zeros(X.shape[1], np.intp), SparseMatrix.from_csr(X).stored):
        X = X.astype(np.float64, copy=True)
        X.has_canonical_format = X.has_sorted_indices = False
        X.sum_duplicates()
    return X


def _sparse_matrix(X: Any, weights: Floats | None) -> Matrix:
    check_sparse(X)
    if X.shape[0] * X.shape[1] <= SMALL_CELLS:
        return ArrayMatrix(X.astype(np.float64).toarray())

    from slopewise.matrix.compiled import SparseMatrix

    X = as_csr(X)
    columns, offsets = _offsets(X, weights)
    if not len(columns):
        return SparseMatrix.from_csr(X)
    base = np.zeros(X.shape[1])
    base[columns] = offsets
    from scipy import sparse

    every_row = sparse.csr_array(np.ones((X.shape[0], 1)))
    return SparseMatrix.from_csr(sparse.csr_array(X) - every_row @ sparse.csr_array([base]), base)


def _offsets(X: Any, weights: Floats | None) -> tuple[Numbers, Floats]:
    """Return the columns that stay far from zero, and a typical value of each."""
    sample = X[spread_rows(X.shape[0], weights, 101)]
    columns, counts = np.unique(sample.indices, return_counts=True)
    full = columns[counts >= 100]
    if not len(full):
        return full, np.empty(0)
    values = sample[:, full].toarray().astype(np.float64)
    middle = median_row(values)
    steady = median_row(np.abs(values - middle)) <= _OFFSET_SPREAD * np.abs(middle)
    steady &= np.isfinite(middle) & (middle != 0)
    return full[steady], middle[steady]


def _check_structure(X: Any) -> None:
    """SciPy trusts a matrix's indices, and so do the kernels: a bad one would crash either."""
    if X.format == "coo":
        for indices, size, axis in zip(X.coords, X.shape, ("row", "column"), strict=True):
            _check_indices(indices, size, axis, len(X.data))
    elif X.format in ("csr", "csc", "bsr"):
        rows, columns = np.floor_divide(X.shape, getattr(X, "blocksize", 1))
        lines, size, axis = (
            (columns, rows, "row") if X.format == "csc" else (rows, columns, "column")
        )
        starts = X.indptr
        in_order = len(starts) == lines + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
        if not (in_order and starts[-1] <= len(X.indices) and starts.dtype.kind == "i"):
            raise InputError(
                "The sparse matrix X is malformed: its indptr must rise from 0 to the number of "
                f"stored values in {lines:,} steps."
            )
        _check_indices(X.indices, size, axis, len(X.data))
    elif X.format == "lil":
        _check_structure(X.tocsr())


def _check_indices(indices: Numbers, size: int, axis: str, stored: int) -> None:
    if len(indices) != stored or indices.dtype.kind != "i":
        raise InputError(
            f"The sparse matrix X is malformed: its {stored:,} values need as many integer indices."
        )
    unsigned = indices.view(f"u{indices.itemsize}")  # A negative index becomes a huge one.
    if stored and unsigned.max() >= size:
        place = int(np.argmax(unsigned >= size))
        raise InputError(
            f"The sparse matrix X is malformed: stored value {place} has the {axis} index "
            f"{indices[place]}, out of range for {size:,} {axis}s."
        )


def _on_device_of(X: Any, values: Any, name: str) -> Any:
    """Put targets or weights on the device of `X`, unless they are there already."""
    from slopewise.matrix.device.row_values import RowValues
    from slopewise.matrix.device.tensors import on_device
    from slopewise.matrix.device.transfer import Device

    if is_tensor(values) and values.ndim and Device.of(values) == X.device:
        return on_device(values, name)
    if values is None or not (values := as_numbers(values, name)).ndim:
        return values
    return RowValues(X.device, X.device.upload(values), -values.ndim)


def refuse_table_options(options: Mapping[str, Any]) -> None:
    """Refuse options that mean nothing for a plain array."""
    for name, value in options.items():
        if value is not None:
            raise InputError(
                f"{name} applies to a table, but X is a plain array. Pass a dataframe or a file, "
                f"or leave {name} out."
            )
