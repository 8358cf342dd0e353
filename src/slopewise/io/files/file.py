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
        is_typed: Whether the file declares the types of its columns, so that text is text.
        conventions: The "decimal" and "date_order" that are settled so far.
        notes: Sentences on what was passed over, by subject.
    """

    names: list[str]
    separator: str | None = None
    is_typed = False

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.unnamed: list[str] = []
        self.conventions: dict[str, str] = {}
        self.notes: dict[str, str] = {}

    @abstractmethod
    def cells(
        self, columns: Sequence[str], as_text: Collection[str], keep_empty_rows: bool = False
    ) -> Iterator[RawCells]:
        """Read at least `columns`. Those in `as_text`, which may grow, keep their spelling."""
