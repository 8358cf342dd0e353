"""Frames and files behind one interface: names, and parts to read."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from slopewise.core.errors import InputError, did_you_mean
from slopewise.io.columns import Column, Part, taken
from slopewise.io.files.reading import name_key
from slopewise.io.frames import (
    distinct_names,
)
from slopewise.io.lists import Lists

# What pandas and Arrow call an index that was saved without a name.
_UNNAMED = re.compile(r"\s*|Unnamed: 0(\.\d+)?|__index_level_\d+__")


class Table(ABC):
    """Named columns that can be read any number of times.

    Attributes:
        names: The columns. Repeats are numbered, as in `a` and `a.1`.
        repeated: The names that had repeats.
        members: The columns that each column of lists stands for, as in `emb[0]` and `emb[1]`.
        beside: Whole columns that the caller gave apart from the table, such as `y`.
    """

    _lists = Lists({}, {})
    _is_one_part = False

    def __init__(self, labels: Iterable[object]) -> None:
        names = [str(label) for label in labels]
        self.names = distinct_names(names)
        self.repeated = {old for old, new in zip(names, self.names, strict=True) if old != new}
        self.members: dict[str, list[str]] = {}
        self.beside: dict[str, Column] = {}

    def _spread_lists(self, lengths: Mapping[str, int], fitted: Mapping[str, Any] | None) -> None:
        """Put a column for each position in place of each column of lists."""
        self._lists = Lists(lengths, fitted or {})
        self.members = self._lists.members
        self.names = self._lists.spread(self.names)

    @property
    def unnamed(self) -> Sequence[str]:
        """The columns that had no name of their own."""
        return [name for name in self.names if _UNNAMED.fullmatch(name)]

    @property
    def formats(self) -> Mapping[str, Any]:
        """The conventions that it turned out to follow. Only files list their "columns"."""
        return {"lists": {k: len(x) for k, x in self.members.items()}} if self.members else {}

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on anything that was passed over, or read as another kind."""
        return ()

    @property
    def _header_remark(self) -> str:
        """Says where the names came from, for when one is absent."""
        return ""

    @abstractmethod
    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        """Yield the rows, for `parts`."""

    def parts(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        """Yield every row, in one part if they are in memory or few.

        Args:
            columns: Maps the caller's name for each column that it wants to the table's.
            kinds: The kind that some of them must have, by the caller's names.
        """
        start = 0
        for stored in self._read(self._lists.stored(columns), kinds):
            part = self._lists.with_members(stored, columns)
            rows = slice(start, start := start + part.rows)
            self._check_beside(start, is_final=False)
            part.columns |= {name: taken(whole, rows) for name, whole in self.beside.items()}
            yield part
        self._check_beside(start, is_final=True)

    def parts_to_predict(
        self, columns: Mapping[str, str], kinds: Mapping[str, str], keep: Sequence[str]
    ) -> Iterator[tuple[Part, Mapping[str, Any]]]:
        """Yield `parts`, each with the table's columns in `keep` as they came in."""
        alias = {name: name for name in keep} | {own: name for name, own in columns.items()}
        for part in self.parts({name: own for own, name in alias.items()}, kinds):
            yield part, {name: part.native(alias[name]) for name in keep}

    def _check_beside(self, rows: int, is_final: bool) -> None:
        for name, column in self.beside.items():
            length = len(column[0])
            if length < rows or (is_final and length > rows):
                count = f"{rows:,}" if is_final or self._is_one_part else "more"
                raise InputError(f"X has {count} rows, but {name} has {length:,}.")

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for name in self.names:
            alike.setdefault(name_key(name), []).append(name)
        return alike

    def matches(self, name: object) -> list[str]:
        """Return the column of exactly this name, else those that differ in case or spaces."""
        alike = self._by_spelling.get(name_key(name), [])
        return [str(name)] if str(name) in alike else alike

    def find(self, name: object, purpose: str) -> str:
        """Return the one column that `name` means. `purpose` says who asked, as "in drop"."""
        found = self.matches(name)
        if len(found) > 1:
            raise InputError(
                f"The name {name!r} {purpose} fits several columns: {listed(found)}. Spell it "
                "exactly."
            )
        if not found:
            columns = f" The columns are {listed(self.names)}." if self.names else ""
            hint = did_you_mean(name, self.names) or columns
            if members := self.members.get(str(name)):
                hint = f" It holds lists, whose columns are {listed(members, 3)}."
            hint = f"{hint} {self._header_remark}".rstrip()
            raise InputError(f"The table has no column {name!r:.80}, {purpose}.{hint}")
        return found[0]

    def find_all(self, names: Any, option: str) -> list[str]:
        """Return the columns that an option names: none, one or several."""
        singles = chain.from_iterable(map(self._split_at_commas, as_list(names)))
        spread = (one for name in singles for one in self.members.get(str(name), [name]))
        return list(dict.fromkeys(self.find(name, f"named in {option}") for name in spread))

    def _split_at_commas(self, name: object) -> Sequence[object]:
        """Read "a,b" as two columns, as people type it in a shell, unless it names one."""
        pieces = str(name).split(",")
        return pieces if not self.matches(name) and any(map(self.matches, pieces)) else [name]

    def put_beside(self, name: str, column: Column) -> str:
        """Add a column that was given separately, and return the free name that it got."""
        while name in self.names or name in self.beside:
            name += "_"
        self.beside[name] = column
        return name


def as_list(items: Any) -> list[Any]:
    if items is None:
        return []
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def listed(names: Sequence[object], most: int = 12) -> str:
    """Quote the first few names for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.60}" for name in names[:most]) + rest
