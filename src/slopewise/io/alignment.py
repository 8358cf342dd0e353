"""Rows are paired by position, which pandas' index labels may show to be a mistake."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from slopewise.core.errors import InputError
from slopewise.io.input_kinds import library_of


def refuse_reordered(X: Any, beside: Mapping[str, Any]) -> None:
    """Refuse pandas objects that have the same index labels in different orders."""
    indexed = [(name, x) for name, x in {"X": X, **beside}.items() if _is_pandas(x)]
    for name, values in indexed[1:]:
        first, reference = indexed[0]
        if _is_reordered(reference, values):
            raise InputError(
                f"{first} and {name} have the same index labels in different orders. To pair rows "
                f"by label, pass {name}.loc[{first}.index]. To pair them by position, pass "
                f"{name}.to_numpy()."
            )


def by_position(X: Any, values: Any) -> Any:
    """Give a pandas object the labels of `X`, for callers whose convention is position."""
    if not _is_pandas(values):
        return values
    is_alike = _is_pandas(X) and len(X) == len(values)
    return values.set_axis(X.index) if is_alike else values.reset_index(drop=True)


def _is_reordered(left: Any, right: Any) -> bool:
    ours, theirs = left.index, right.index
    if len(ours) != len(theirs) or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return False
    return bool(ours.isin(theirs).all() and theirs.isin(ours).all())


def _is_pandas(values: object) -> bool:
    return hasattr(type(values), "iloc") and library_of(values) == "pandas"
