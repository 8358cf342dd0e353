"""Files that hold a matrix, where others hold a table: LIBSVM's and NumPy's."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.io.files.origins import Origin, expand

_NUMBER = r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LIBSVM_LINE = re.compile(rf"{_NUMBER}(?:\s+qid:[0-9]+)?(?:\s+(?:0|[1-9][0-9]*):{_NUMBER})*")
_NUMBER_AND_TIME = re.compile(r"\S+(?:\s+[12]?[0-9]:[0-5][0-9])?")
_LINES_JUDGED = 20


def read_arrays(X: Any, y: Any, options: Mapping[str, Any], fitted: Any) -> tuple[Any, Any, Any]:
    """Return `X`, `y` and the first index of a LIBSVM file, with arrays in place of paths."""
    if isinstance(y, str | os.PathLike) and os.path.isfile(y):
        origin = Origin(os.fspath(y))
        y = mapped_array(origin) if origin.format == "npy" else y
    paths = expand(X)
    given = [name for name, value in options.items() if value is not None]
    if not all(map(os.path.isfile, paths)) or {"separator", "header"} & {*given}:
        return X, y, None  # A pipe could not be read again.
    first = Origin(paths[0])
    if first.format == "npy" and len(paths) == 1 and y is not None and not given:
        array = mapped_array(first)
        return (X if array.dtype.names else array), y, None
    if not is_libsvm(first):
        return X, y, None
    if given:
        raise InputError(
            f"{first.name} is a LIBSVM file, which holds its own target and has no named columns. "
            f"Leave {given[0]} out."
        )
    features, own, first_index = _read_libsvm([first, *map(Origin, paths[1:])], fitted)
    return features, (own if y is None else y), first_index


def mapped_array(origin: Origin) -> Any:
    """Map a `.npy` file into memory. One of Python objects would run code, and is refused."""
    try:
        return np.asarray(np.load(origin.path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError) as error:
        raise InputError(f"Cannot read {origin.name} as an array of numbers: {error}") from error


def is_libsvm(origin: Origin) -> bool:
    """Tell lines such as "1.5 3:0.2 7:1" from those of a number and a time of day."""
    if b":" not in origin.start:
        return False
    text = origin.start.decode("latin-1")
    whole = text.rpartition("\n")[0] or text.rpartition(" ")[0]
    bare = (line.partition("#")[0].strip() for line in whole.split("\n"))
    lines = list(filter(None, bare))
    if not any(":" in line and _LIBSVM_LINE.fullmatch(line) for line in lines[:_LINES_JUDGED]):
        return False
    if re.search(r"\.(lib)?svm\b", origin.path.name):
        return True
    matches = all(map(_LIBSVM_LINE.fullmatch, lines[:_LINES_JUDGED]))
    return matches and not all(map(_NUMBER_AND_TIME.fullmatch, lines))


def _read_libsvm(origins: list[Origin], fitted: Any) -> tuple[Any, Any, int]:
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    pairs = []
    for origin in origins:
        with origin.open() as (stream, _):
            try:
                pairs.append(load_svmlight_file(stream, zero_based=True))
            except (ValueError, OverflowError) as error:
                cause = str(error).rstrip(".")
                raise InputError(f"{origin.name} is not a valid LIBSVM file: {cause}.") from error
    end = max(X.shape[1] for X, _ in pairs)
    first = _first_index(any((X.indices == 0).any() for X, _ in pairs), end, fitted, origins[0])
    width = end - first if fitted is None else fitted.width
    for X, _ in pairs:
        X.resize(X.shape[0], max(end, first + width))
    whole = pairs[0][0] if len(pairs) == 1 else sparse.vstack([X for X, _ in pairs], "csr")
    known = whole if whole.shape[1] == width else whole[:, first : first + width]
    if unknown := whole.count_nonzero() - known.count_nonzero():
        warn(
            f"{origins[0].name} has {unknown:,} values in columns that the model never saw. They "
            "are left out.",
            DataWarning,
        )
    return known, np.concatenate([y for _, y in pairs]), first


def _first_index(has_zero: bool, end: int, fitted: Any, origin: Origin) -> int:
    """LIBSVM counts columns from 1 and scikit-learn from 0. New files count as the fit's did."""
    if fitted is not None and fitted.first_index is not None:
        return fitted.first_index
    if fitted is None or has_zero or end == fitted.width + 1:
        return 0 if has_zero else 1
    raise InputError(
        f"Nothing shows whether {origin.name} counts its columns from 0 or from 1. Write its "
        f"first column as 0:0, or its last as {fitted.width}:0, on one line."
    )
