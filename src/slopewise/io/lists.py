"""Columns of lists of numbers, such as embeddings. Each position in the lists is a column."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.io.columns import Column, Part, Values
from slopewise.io.input_kinds import library_of

_LONGEST = 100_000


def holds_lists(dtype: Any) -> bool:
    """Tell whether a type of Polars is a list or an array of numbers."""
    inner = getattr(dtype, "inner", None)
    return inner is not None and inner.is_numeric()


def is_list_of_numbers(cell: object) -> bool:
    is_list = isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1)
    return is_list and len(cell) > 0 and isinstance(cell[0], Real)  # type: ignore[arg-type, index]


def list_length(series: Any) -> int:
    """Return the length of the first list in a Polars or pandas series, or 0 if it has none."""
    if library_of(series) == "polars":
        return next((len(cell) for cell in series.drop_nulls().head(1)), 0)
    first = next((cell for cell in series.array if not _is_gap(cell)), None)
    return len(first) if is_list_of_numbers(first) else 0  # type: ignore[arg-type]


def _is_gap(cell: object) -> bool:
    return (
        cell is None
        or (isinstance(cell, float) and cell != cell)
        or type(cell).__name__ == "NAType"
    )


def _as_columns(series: Any, name: str, length: int, place: Callable[[int], str]) -> Floats:
    """Return lists as an array of `length` x rows. A missing list gives NaN in each."""
    if library_of(series) == "polars":
        import polars as pl

        series = series.cast(pl.List(pl.Float64))
        lengths, present = series.list.len().fill_null(-1).to_numpy(), series.drop_nulls()
    else:
        cells = series.tolist()
        lengths = np.array([-1 if _is_gap(x) else len(np.atleast_1d(x)) for x in cells], int)
        present = [cell for cell in cells if not _is_gap(cell)]
    if (uneven := (lengths != length) & (lengths >= 0)).any():
        row = int(uneven.argmax())
        raise InputError(
            f"Column {name!r} holds lists of {length:,} numbers, but one of {lengths[row]:,} at "
            f"{place(row)}. Give them one length, or leave the column out with drop."
        )
    columns = np.full((length, len(lengths)), np.nan)
    try:
        rows = present if isinstance(present, list) else present.list.to_array(length).to_numpy()
        columns[:, lengths >= 0] = np.asarray(rows, float).reshape(-1, length).T
    except (TypeError, ValueError) as error:
        raise InputError(f"The lists in column {name!r} must hold numbers: {error}.") from error
    return columns


def fitted_lengths(formats: Mapping[str, Any]) -> dict[str, int]:
    """Return the lengths of the lists that a model was fitted on."""
    lists = formats.get("lists")
    pairs = lists.items() if isinstance(lists, dict) else ()
    return {name: n for name, n in pairs if isinstance(n, int) and 0 < n <= _LONGEST}


class Lists:
    """A table's columns of lists. The lengths in a model's `formats` overrule those found.

    Attributes:
        members: The columns that each stands for.
    """

    def __init__(self, lengths: Mapping[str, int], formats: Mapping[str, Any]) -> None:
        known = fitted_lengths(formats)
        lengths = {name: known.get(name, n) for name, n in lengths.items()}
        self.members = {
            name: [f"{name}[{k}]" for k in range(n)] for name, n in lengths.items() if n
        }
        self._positions = {
            member: (name, k)
            for name, members in self.members.items()
            for k, member in enumerate(members)
        }

    def spread(self, names: list[str]) -> list[str]:
        """Replace the name of each column of lists by those of its members."""
        if clash := self._positions.keys() & names:
            raise InputError(f"Column {min(clash)!r} is named like a part of a list. Rename it.")
        return [one for name in names for one in self.members.get(name, [name])]

    def stored(self, columns: Mapping[str, str]) -> Mapping[str, str]:
        """Ask a table for each whole column of lists in place of its members."""
        if not self.members:
            return columns
        lists = (self._positions[own][0] for own in columns.values() if own in self._positions)
        others = {name: own for name, own in columns.items() if own not in self._positions}
        return others | {name: name for name in lists}

    def with_members(self, part: Part, columns: Mapping[str, str]) -> Part:
        """Turn a part of the `stored` columns into one of `columns`."""
        if not self.members:
            return part

        @cache
        def matrix(name: str) -> Floats:
            return _as_columns(part.native(name), name, len(self.members[name]), part.place)

        def read(name: str) -> Column:
            if (found := self._positions.get(columns[name])) is None:
                return part.read(name)
            return Values(matrix(found[0])[found[1]])

        def native(name: str) -> object:
            return read(name)[0] if columns[name] in self._positions else part.native(name)

        return replace(part, read=read, native=native)
