"""What the table needs of each of its files, whatever the format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from slopewise.io.files.origins import Origin


class RawCells(NamedTuple):
    """Consecutive rows, in the file's own types or as its text.

    Attributes:
        place: Names a row of `frame` for a message.
        fraction: The share of the file that has been read.
    """

    frame: pl.DataFrame
    place: Callable[[int], str]
    fraction: float


class File(ABC):
    """One file of a table.

    Attributes:
        unnamed: Those of `names` whose header cell is empty.
        separator: What stands between its fields, if it is text.
        typed: The columns whose type the file declares, so that their text is text.
        typed_dates: Those whose dates it declares, though they are passed on as text.
        lists: The length of the lists in each column that holds lists of numbers.
        zones: The time zone of each column whose type cannot say it.
        header_remark: Says where its names came from, if that was a choice.
        conventions: The "decimal" and "date_order" that are settled so far.
        notes: Sentences on what was passed over, by subject.
    """

    names: list[str]
    separator: str | None = None
    header_remark = ""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.unnamed: list[str] = []
        self.typed: set[str] = set()
        self.zones: dict[str, str] = {}
        self.typed_dates: set[str] = set()
        self.lists: dict[str, int] = {}
        self.conventions: dict[str, str] = {}
        self.notes: dict[str, str] = {}

    def levels(self, name: str) -> list[str] | None:
        """Return a category's levels, if the file declares their order."""
        return None

    @abstractmethod
    def cells(
        self, columns: Sequence[str], as_text: Collection[str], keep_empty_rows: bool = False
    ) -> Iterator[RawCells]:
        """Read at least `columns`. Those in `as_text`, which may grow, keep their spelling."""
