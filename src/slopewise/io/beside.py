"""Targets, weights and labels, whether named in a table or given beside it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers
from slopewise.io.arrays import as_targets, as_weights
from slopewise.io.columns import (
    CATEGORY,
    Column,
    Labels,
    Values,
    as_labels,
    place_in_memory,
    refuse_nan,
)
from slopewise.io.input_kinds import is_frame, is_series, series_name, target_names
from slopewise.io.table import Table, listed
from slopewise.io.table_kinds import open_table
from slopewise.sources.factorizing import factorize


def find_targets(table: Table, y: Any, target: Any) -> tuple[str, ...]:
    """Return the names of the targets, from `target` or from a separate `y`."""
    if isinstance(y, str):
        raise InputError(f"y must hold the values to predict. To name a column: target={y!r}.")
    if y is not None:
        if target is not None:
            raise InputError("Both y and target were given. Pass one of them.")
        return tuple(table.put_beside(*item) for item in _target_columns(y))
    if not (targets := table.find_all(target, "target")):
        raise InputError(f"There is no target. Name one of {listed(table.names)}, or pass y.")
    if repeated := [name for name in targets if name in table.repeated]:
        raise InputError(f"Several columns are called {repeated[0]!r}, the target. Rename them.")
    return tuple(targets)


def find_weights(table: Table, sample_weight: Any, weights: Any) -> str | None:
    """Return the name of the weights, from `weights` or from a separate `sample_weight`."""
    if weights is not None and sample_weight is not None:
        raise InputError("Both sample_weight and weights were given. Pass one of them.")
    if weights is not None:
        if not np.isscalar(weights):
            raise InputError("weights names a column. Pass the values themselves as sample_weight.")
        return table.find(weights, "named in weights")
    if sample_weight is None:
        return None
    if np.ndim(sample_weight) == 0:  # Weights are relative, so equal ones are none at all.
        if not as_weights(sample_weight, 1):
            raise InputError("Every weight is zero, so there is nothing to fit.")
        return None
    values: Any = as_weights(sample_weight, len(sample_weight))
    return table.put_beside("sample_weight", Values(values))


def find_labels(table: Table, labels: Mapping[str, Any]) -> dict[str, str]:
    """Return the column of each kind of label, from a column's name or from separate labels."""
    return {
        kind: table.find(given, f"named in {kind}")
        if isinstance(given, str)
        else table.put_beside(kind, label_column(kind, given))
        for kind, given in labels.items()
    }


def numbered_labels(kind: str, given: Any, rows: int) -> tuple[Integers, list[str | None]]:
    """Number the labels of a plain array's rows from zero, and list what each number stands for."""
    if isinstance(given, str):
        raise InputError(
            f"{kind}={given!r} names a column, but X is a plain array. Pass the labels "
            "themselves, one for each row."
        )
    codes, levels, *_ = label_column(kind, given)
    if len(codes) != rows:
        raise InputError(f"X has {rows:,} rows, but {kind} has {len(codes):,}.")
    if (gaps := codes == len(levels) - 1).any():
        raise InputError(f"{kind} has no label at {place_in_memory(int(gaps.argmax()))}.")
    numbers, present = factorize(codes)
    return numbers, [levels[code] for code in present.tolist()]


def _target_columns(y: Any) -> list[tuple[str, Column]]:
    """Split a separate `y` into named columns. Only a frame or a series may have gaps."""
    if is_frame(y) or is_series(y):
        columns = _columns_of(y, {})
    else:
        values = as_targets(y, len(y) if hasattr(y, "__len__") else len(np.atleast_1d(y)))
        refuse_nan(values, "y")
        columns = [Values(column) for column in values.T]
    unnamed = ["y"] if len(columns) == 1 else [f"y{k}" for k in range(len(columns))]
    return list(zip(target_names(y) or unnamed, columns, strict=True))


def label_column(kind: str, given: Any) -> Labels:
    """Read labels that were given apart from a table."""
    if is_series(given):
        return as_labels(_columns_of(given, {series_name(given) or "x0": CATEGORY})[0])
    labels = np.asarray(given, None if isinstance(given, np.ndarray) else object)
    if labels.shape[1:] not in ((), (1,)):
        raise InputError(f"{kind} needs one label for each row, but its shape is {labels.shape}.")
    if labels.dtype.kind in "fiub":
        return as_labels(Values(labels.ravel()))
    seen: dict[object, int] = {}
    codes = [
        -1 if label is None or label != label else seen.setdefault(label, len(seen))
        for label in labels.ravel().tolist()
    ]
    return Labels.of(np.array(codes, np.intp), list(seen))


def _columns_of(frame: Any, kinds: Mapping[str, str]) -> list[Column]:
    table = open_table(frame, {})
    (part,) = table.parts({name: name for name in table.names}, kinds)
    return [part[name] for name in table.names]
