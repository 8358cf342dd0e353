"""Frames and files behind one interface: names, and parts to read."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

from slopewise.core import progress
from slopewise.core.errors import InputError, did_you_mean
from slopewise.io.columns import CATEGORY, Column, Labels, Part, Values
from slopewise.io.files.reading import name_key
from slopewise.io.forking import require_polars_threads
from slopewise.io.frames import (
    distinct_names,
    from_arrow,
    from_python,
    pandas_column,
    polars_column,
)
from slopewise.io.input_kinds import is_file_input, is_series, library_of, series_name
from slopewise.options import READING_OPTIONS

# Files with up to this many cells are held in memory, and larger ones are streamed.
MEMORY_CELLS = 2**22
# What pandas and Arrow call an index that was saved without a name.
_UNNAMED = re.compile(r"\s*|Unnamed: 0(\.\d+)?|__index_level_\d+__")


class Table(ABC):
    """Named columns that can be read any number of times.

    Attributes:
        names: The columns. Repeats are numbered, as in `a` and `a.1`.
        repeated: The names that had repeats.
        beside: Whole columns that the caller gave apart from the table, such as `y`.
    """

    def __init__(self, labels: Iterable[object]) -> None:
        names = [str(label) for label in labels]
        self.names = distinct_names(names)
        self.repeated = {old for old, new in zip(names, self.names, strict=True) if old != new}
        self.beside: dict[str, Column] = {}

    @property
    def unnamed(self) -> Sequence[str]:
        """The columns that had no name of their own."""
        return [name for name in self.names if _UNNAMED.fullmatch(name)]

    @property
    def formats(self) -> Mapping[str, Any]:
        """The conventions that files turned out to follow."""
        return {}

    @property
    def notes(self) -> Sequence[str]:
        """Sentences on anything in files that was passed over."""
        return ()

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
        for part in self._read(columns, kinds):
            rows = slice(start, start := start + part.rows)
            self._check_beside(start, is_final=False)
            part.columns |= {name: _sliced(whole, rows) for name, whole in self.beside.items()}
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
                count = f"{rows:,}" if is_final or isinstance(self, Frame) else "more"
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
            raise InputError(f"The table has no column {name!r:.80}, {purpose}.{hint}")
        return found[0]

    def find_all(self, names: Any, option: str) -> list[str]:
        """Return the columns that an option names: none, one or several."""
        singles = chain.from_iterable(map(self._split_at_commas, as_list(names)))
        return list(dict.fromkeys(self.find(name, f"named in {option}") for name in singles))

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


def _sliced(column: Column, rows: slice) -> Column:
    if isinstance(column, Labels):
        return column._replace(codes=column.codes[rows])
    return Values(column.array[rows], column.kind)


class Frame(Table):
    """A table that is one part."""


class _PandasFrame(Frame):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame.columns.tolist())
        self._frame = frame.set_axis(self.names, axis=1) if frame.columns.has_duplicates else frame
        self._labels = dict(zip(self.names, self._frame.columns, strict=True))

    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        def series(name: str) -> Any:
            return self._frame[self._labels[columns[name]]]

        def read(name: str) -> Column:
            return pandas_column(series(name), name, as_category=kinds.get(name) == CATEGORY)

        yield Part(len(self._frame), read, series, kinds=kinds)


class _PolarsFrame(Frame):
    def __init__(self, frame: Any, labels: Sequence[str] = ()) -> None:
        if hasattr(type(frame), "collect"):  # A lazy frame.
            require_polars_threads()
        super().__init__(labels or frame.collect_schema().names())
        self._frame = frame

    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        import polars as pl

        frame = self._frame
        if isinstance(frame, pl.LazyFrame):
            wanted = set(columns.values())
            positions = [k for k, name in enumerate(self.names) if name in wanted]
            frame = frame.select(pl.nth(positions)).collect()
        yield _polars_part(frame, columns, kinds)


def _polars_part(
    frame: Any, columns: Mapping[str, str], kinds: Mapping[str, str], **position: Any
) -> Part:
    def series(name: str) -> Any:
        return frame.get_column(columns[name])

    def read(name: str) -> Column:
        return polars_column(series(name), name, as_category=kinds.get(name) == CATEGORY)

    return Part(frame.height, read, series, kinds=kinds, **position)


class _Files(Table):
    def __init__(self, paths: Any, formats: Mapping[str, Any], reading: Mapping[str, Any]) -> None:
        from slopewise.io.files.file_table import open_files  # Frames do without Polars.

        self._files = open_files(paths, formats, **reading)
        super().__init__(self._files.names)

    @property
    def unnamed(self) -> Sequence[str]:
        return [*self._files.unnamed, *super().unnamed]

    @property
    def formats(self) -> Mapping[str, Any]:
        return self._files.formats

    @property
    def notes(self) -> Sequence[str]:
        return self._files.notes

    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        for frame, place, fraction, _ in _joined_if_few(self._batches(columns, kinds)):
            yield _polars_part(frame, columns, kinds, place=place, fraction=fraction)

    def parts_to_predict(
        self, columns: Mapping[str, str], kinds: Mapping[str, str], keep: Sequence[str]
    ) -> Iterator[tuple[Part, Mapping[str, Any]]]:
        for frame, place, fraction, kept in self._batches(columns, kinds, keep):
            progress.report("Predicting", fraction)
            yield _polars_part(frame, columns, kinds, place=place, fraction=fraction), kept

    def _batches(
        self, columns: Mapping[str, str], kinds: Mapping[str, str], keep: Any = None
    ) -> Iterator[Any]:
        file_kinds = {
            columns[name]: "text" if kind == CATEGORY else kind
            for name, kind in kinds.items()
            if name in columns
        }
        return self._files.batches(list(dict.fromkeys(columns.values())), file_kinds, keep)


def _joined_if_few(batches: Iterator[Any]) -> Iterator[Any]:
    """Join the batches of small files into one, and pass on those of large ones."""
    import polars as pl

    held, cells = [], 0
    for batch in batches:
        held.append(batch)
        cells += batch.frame.height * batch.frame.width
        if cells > MEMORY_CELLS or cells > 2 * MEMORY_CELLS * batch.fraction > 0:
            return chain((held.pop(0) for _ in range(len(held))), batches)
    if len(held) < 2:
        return iter(held)
    starts = [0, *accumulate(batch.frame.height for batch in held)]
    places = [batch.place for batch in held]

    def place(row: int) -> str:
        index = bisect_right(starts, row) - 1
        return places[index](row - starts[index])

    frame = pl.concat([batch.frame for batch in held], how="vertical_relaxed", rechunk=True)
    return iter([(frame, place, 1.0, {})])


def open_table(
    data: Any, options: Mapping[str, Any], formats: Mapping[str, Any] | None = None
) -> Table:
    """Open a frame, a series or files. Of `options`, only `READING_OPTIONS` are used."""
    reading = {name: options[name] for name in READING_OPTIONS if options.get(name) is not None}
    if is_file_input(data):
        return _Files(data, formats or {}, reading)
    if reading:
        raise InputError(f"{next(iter(reading))} says how to read a file, but this is not one.")
    library = library_of(data)
    if is_series(data):
        data = data.to_frame(name=series_name(data) or "x0")
    if library == "pandas":
        return _PandasFrame(data)
    if library == "pyarrow":
        return _PolarsFrame(from_arrow(data), data.schema.names)
    return _PolarsFrame(data if library == "polars" else from_python(data))
