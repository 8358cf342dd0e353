"""The keys that groups are known by, and how new rows find theirs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers
from slopewise.io.columns import level_meaning, level_name
from slopewise.io.input_kinds import (
    InputKind,
    input_kind,
    is_dask_frame,
    is_frame,
    sample_of,
    series_name,
)
from slopewise.io.table_kinds import open_table
from slopewise.sources.factorizing import distinct_keys

UNKNOWN = -1
# How each kind of key is read from a level and spelled as one, the narrowest first.
_KINDS: dict[str, tuple[Callable[[str], Any], Callable[[Any], str]]] = {
    "whole": (int, str),
    "number": (float, level_name),
    "boolean": ("True".__eq__, str),
    "text": (str, str),
}


@dataclass(frozen=True, eq=False)
class KeyColumn:
    """One of the columns in `by`.

    Attributes:
        name: The column's name.
        levels: Its distinct values as text, in order.
        kind: What they spell: "whole", "number", "boolean" or "text".
        is_beside: Whether the labels were given apart from the data.
    """

    name: str
    levels: list[str]
    kind: str
    is_beside: bool

    @classmethod
    def of(cls, X: Any, given: Any, numbering: Mapping[Any, int]) -> tuple[KeyColumn, Integers]:
        """Sort the levels of a source's `numbering`. Also returns where each number went."""
        name, is_text = _describe(X, given)
        levels = sorted(numbering, key=numbering.__getitem__)
        kind, values = ("text", levels) if is_text else _parsed(levels)
        order = np.argsort(np.array(values, object if kind == "text" else None), kind="stable")
        levels = [levels[k] for k in order.tolist()]
        return cls(name, levels, kind, not isinstance(given, str)), np.argsort(order)

    def values(self, places: Integers) -> list[Any]:
        """Return some of the levels, each as what it spells."""
        return list(map(_KINDS[self.kind][0], (self.levels[place] for place in places.tolist())))

    def find(self, value: object) -> int:
        """Return the place of a value however it is spelled, as 3 for 3.0, or `UNKNOWN`."""
        if value is None:
            return UNKNOWN
        if isinstance(value, datetime | np.datetime64):
            value = np.datetime_as_string(np.array([value], "datetime64[ms]"), "auto")[0]
        if (place := self._places.get(level := level_name(value))) is not None:
            return place
        return self._by_meaning.get(_meaning(level), UNKNOWN)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _by_meaning(self) -> dict[object, int]:
        places: dict[object, int] = {}
        for place, meaning in enumerate(map(_meaning, self.levels)):
            places[meaning] = UNKNOWN if meaning in places else place
        return places


def _meaning(level: str) -> object:
    return level_meaning(level.strip())


def _parsed(levels: list[str]) -> tuple[str, list[Any]]:
    """Read levels as the first kind that loses nothing. A postcode such as 01234 stays text."""
    for kind, (parse, spell) in _KINDS.items():
        with suppress(ValueError):
            values = list(map(parse, levels))
            if list(map(spell, values)) == levels:
                return kind, values
    return "text", levels


def _describe(X: Any, given: Any) -> tuple[str, bool]:
    """Return the name of some labels, and whether a frame or an array holds them as text."""
    name, labels = series_name(given) or "group", sample_of(given)
    if isinstance(given, str):
        if not (is_frame(X) or is_dask_frame(X)):
            return given, False
        table = open_table(sample_of(X), {})
        name = table.find(given, "named in by")
        labels = next(table.parts({name: name}, {})).native(name)
    head = labels.head(100) if hasattr(labels, "head") else labels[:100]
    return name, any(isinstance(label, str) for label in head)


def labels_by_kind(X: Any, by: Any) -> dict[str, Any]:
    """Return each column's name, or its labels, as a kind of label for the loader."""
    if by is None or (isinstance(by, list | tuple) and not by):
        raise InputError("by must name the column whose values are the groups, or several.")
    if np.isscalar(by):
        return {"by": str(by)}
    has_names = input_kind(X) in (InputKind.TABLE, InputKind.DASK_TABLE)
    is_several = isinstance(by, list | tuple) and (
        has_names if isinstance(by[0], str) else hasattr(by[0], "__len__")
    )
    if not is_several:
        return {"by": by}
    return {"by" if len(by) == 1 else f"by[{k}]": one for k, one in enumerate(by)}


def find_groups(keys: Integers, places: Sequence[Integers]) -> Integers:
    """Return the column of `keys` that each row's `places` match, or `UNKNOWN`."""
    distinct, found = distinct_keys(np.hstack([keys, np.array(places, np.intp)]) - UNKNOWN)
    groups = np.full(distinct.shape[1], UNKNOWN)
    groups[found[: keys.shape[1]]] = np.arange(keys.shape[1])
    return groups[found[keys.shape[1] :]]
