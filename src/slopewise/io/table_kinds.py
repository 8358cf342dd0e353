"""Open a frame of pandas, Polars or Arrow, Python's own rows, or files, as a `Table`."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np

from slopewise.core import progress
from slopewise.core.errors import InputError
from slopewise.io.columns import CATEGORY, Column, Labels, Part, Values
from slopewise.io.files.text_dates import FrameDates, dates_note
from slopewise.io.forking import require_polars_threads
from slopewise.io.frames import (
    arrow_zones,
    from_arrow,
    from_python,
    pandas_column,
    polars_column,
    python_zones,
)
from slopewise.io.input_kinds import is_file_input, is_series, library_of, series_name
from slopewise.io.lists import fitted_lengths, holds_lists, is_list_of_numbers, list_length
from slopewise.io.table import Table
from slopewise.options import READING_OPTIONS

# Files with up to this many cells are held in memory, and larger ones are streamed.
MEMORY_CELLS = 2**22
_FEW_COLUMNS = 24


class Frame(Table):
    """A table that is one part."""

    _is_one_part = True

    def __init__(
        self,
        labels: Iterable[object],
        fitted: Mapping[str, Any] | None = None,
        date_order: Any = None,
    ) -> None:
        super().__init__(labels)
        self._dates = FrameDates(fitted or {}, date_order)

    @property
    def formats(self) -> Mapping[str, Any]:
        found = {"date_order": self._dates.order, "zones": dict(self._dates.zones.found)}
        return {**super().formats, **{name: value for name, value in found.items() if value}}

    @property
    def notes(self) -> Sequence[str]:
        return dates_note([name for name in self.names if name in self._dates.names])


class _PandasFrame(Frame):
    def __init__(self, frame: Any, fitted: Mapping[str, Any] | None, date_order: Any) -> None:
        super().__init__(labels := frame.columns.tolist(), fitted, date_order)
        self._frame = frame.set_axis(self.names, axis=1) if frame.columns.has_duplicates else frame
        labels = labels if self._frame is frame else self.names
        self._labels = dict(zip(self.names, labels, strict=True))
        self._series: dict[str, Any] = {}
        if fitted is None:
            if len(labels) <= _FEW_COLUMNS:  # This is sooner done than asking for the types.
                self._series = dict(zip(self.names, (x for _, x in frame.items()), strict=True))
            kinds = [series.dtype for series in self._series.values()] or frame.dtypes.tolist()
            dtypes = zip(self.names, kinds, strict=True)
            objects = (name for name, dtype in dtypes if dtype.type in (np.object_, list))
            lengths = {name: list_length(self._frame[self._labels[name]]) for name in objects}
        else:  # Asking pandas for the types would slow the prediction of a row by a quarter.
            lengths = {name: n for name, n in fitted_lengths(fitted).items() if name in self.names}
        if lengths:
            self._spread_lists(lengths, fitted)

    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        def series(name: str) -> Any:
            found = self._series.get(columns[name])
            return self._frame[self._labels[columns[name]]] if found is None else found

        def read(name: str) -> Column:
            column = pandas_column(cells := series(name), name, kinds.get(name) == CATEGORY)
            is_declared = isinstance(column, Labels) and column.has_declared_order
            is_declared = is_declared or (
                column.kind == CATEGORY and "dictionary" in cells.dtype.name
            )
            return self._dates.read(name, column, kinds.get(name), is_declared)

        yield Part(len(self._frame), read, series, kinds=kinds)


class _PolarsFrame(Frame):
    def __init__(
        self,
        frame: Any,
        fitted: Mapping[str, Any] | None,
        date_order: Any,
        zones: Mapping[str, str] = {},
        labels: Sequence[str] = (),
    ) -> None:
        if hasattr(type(frame), "collect"):  # A lazy frame.
            require_polars_threads()
        schema = frame.collect_schema()
        super().__init__(labels or schema.names(), fitted, date_order)
        self._frame, self._own_names = frame, self.names
        self._zones = zones
        if lists := [name for name, dtype in schema.items() if holds_lists(dtype)]:
            firsts = (frame.lazy().select(name).drop_nulls().head(1).collect() for name in lists)
            self._spread_lists({x.columns[0]: list_length(x.to_series()) for x in firsts}, fitted)

    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        import polars as pl

        frame = self._frame
        if isinstance(frame, pl.LazyFrame):
            wanted = set(columns.values())
            positions = [k for k, name in enumerate(self._own_names) if name in wanted]
            frame = frame.select(pl.nth(positions)).collect()
        part = _polars_part(frame, columns, kinds)

        def read(name: str) -> Column:
            column = part.read(name)
            if isinstance(column, Values) and columns[name] in self._zones:
                column = column._replace(zone=self._zones[columns[name]])
            is_declared = column.kind == CATEGORY and frame[columns[name]].dtype != pl.String
            return self._dates.read(name, column, kinds.get(name), is_declared)

        yield Part(part.rows, read, part.native, kinds=kinds)


def _polars_part(
    frame: Any, columns: Mapping[str, str], kinds: Mapping[str, str], **position: Any
) -> Part:
    def series(name: str) -> Any:
        return frame.get_column(columns[name])

    def read(name: str) -> Column:
        return polars_column(series(name), name, as_category=kinds.get(name) == CATEGORY)

    return Part(frame.height, read, series, kinds=kinds, **position)


class _Files(Table):
    def __init__(
        self, paths: Any, formats: Mapping[str, Any] | None, reading: Mapping[str, Any]
    ) -> None:
        from slopewise.io.files.file_table import open_files  # Frames do without Polars.

        self._files = open_files(paths, formats, **reading)
        super().__init__(self._files.names)
        self._spread_lists(fitted_lengths(self._files.formats), formats)

    @property
    def _header_remark(self) -> str:
        return self._files.files[0].header_remark

    @property
    def unnamed(self) -> Sequence[str]:
        return [*self._files.unnamed, *super().unnamed]

    @property
    def formats(self) -> Mapping[str, Any]:
        return {**self._files.formats, **super().formats}

    @property
    def notes(self) -> Sequence[str]:
        return self._files.notes

    def _read(self, columns: Mapping[str, str], kinds: Mapping[str, str]) -> Iterator[Part]:
        width = sum(len(self.members.get(own, [own])) for own in set(columns.values()))
        for frame, place, fraction, _ in _joined_if_few(self._batches(columns, kinds), width):
            yield _polars_part(frame, columns, kinds, place=place, fraction=fraction)

    def parts_to_predict(
        self, columns: Mapping[str, str], kinds: Mapping[str, str], keep: Sequence[str]
    ) -> Iterator[tuple[Part, Mapping[str, Any]]]:
        stored = self._lists.stored(columns)
        for name, members in self.members.items():
            if not set(keep).isdisjoint(members):
                raise InputError(f"Column {name!r} holds lists, so it cannot be kept.")
        for frame, place, fraction, kept in self._batches(stored, kinds, keep):
            progress.report("Predicting", fraction)
            part = _polars_part(frame, stored, kinds, place=place, fraction=fraction)
            yield self._lists.with_members(part, columns), kept

    def _batches(
        self, columns: Mapping[str, str], kinds: Mapping[str, str], keep: Any = None
    ) -> Iterator[Any]:
        file_kinds = {
            columns[name]: "text" if kind == CATEGORY else kind
            for name, kind in kinds.items()
            if name in columns
        }
        return self._files.batches(list(dict.fromkeys(columns.values())), file_kinds, keep)


def _joined_if_few(batches: Iterator[Any], width: int) -> Iterator[Any]:
    """Join the batches of small files into one, and pass on those of large ones."""
    import polars as pl

    held, cells = [], 0
    for batch in batches:
        held.append(batch)
        cells += batch.frame.height * width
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
        return _Files(data, formats, reading)
    settings = formats, reading.pop("date_order", None)
    if reading:
        raise InputError(f"{next(iter(reading))} says how to read a file, but this is not one.")
    library = library_of(data)
    if is_series(data):
        data = data.to_frame(name=series_name(data) or "x0")
    if library == "pandas":
        return _PandasFrame(data, *settings)
    if library == "polars":
        return _PolarsFrame(data, *settings)
    if library == "pyarrow":
        return _PolarsFrame(
            from_arrow(data), *settings, arrow_zones(data.schema), data.schema.names
        )
    if isinstance(data, Mapping) and any(
        is_list_of_numbers(data.get(name)) for name in fitted_lengths(formats or {})
    ):
        data = [data]  # One row, in which a list is a cell.
    return _PolarsFrame(from_python(data), *settings, python_zones(data))
