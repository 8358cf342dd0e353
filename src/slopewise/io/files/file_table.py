"""Several files as one table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from slopewise.core.errors import DataWarning, InputError, KindChanged, did_you_mean, warn
from slopewise.io.files.column_kinds import Tally
from slopewise.io.files.conventions import Arbiter
from slopewise.io.files.conversion import Converter, kind_of, tidied
from slopewise.io.files.file import File, RawCells
from slopewise.io.files.lines import RAGGED
from slopewise.io.files.numbers import without_units
from slopewise.io.files.origins import Origin, expand
from slopewise.io.files.parquet import ParquetFile
from slopewise.io.files.reading import check_reading, hint, name_key
from slopewise.io.files.text import TextFile
from slopewise.io.forking import require_polars_threads

_KINDS = ("number", "text", "date", "boolean")
_REMEMBERED_OPTIONS = ("na_values", "units")
_MOST_NOTES = 10


class Batch(NamedTuple):
    """Some consecutive rows.

    Attributes:
        frame: The columns asked for, in that order: Float64, String, Enum, a date or time,
            Boolean, or Null for a column with no value so far. A missing value is null or NaN.
        place: Names a row of `frame` for a message, as in "line 12 of a.csv".
        fraction: The share of the files that has been read.
        kept: The columns named in `keep`, as the file spells them.
    """

    frame: pl.DataFrame
    place: Callable[[int], str]
    fraction: float
    kept: Mapping[str, pl.Series] = {}


class FileTable:
    """Files that can be read any number of times.

    Attributes:
        names: The columns, which are those of the first file.
        unnamed: Those of `names` whose header cell is empty.
    """

    def __init__(self, paths: Any, formats: Mapping[str, Any], reading: Mapping[str, Any]) -> None:
        given = {name: value for name, value in reading.items() if value is not None}
        remembered = {name: formats.get(name) for name in _REMEMBERED_OPTIONS}
        self.reading = check_reading(remembered | given)
        origins = [Origin(path) for path in expand(paths)]
        if self.reading.sheet is not None and all(one.format != "workbook" for one in origins):
            raise InputError(f"sheet applies to a workbook, but {origins[0].name} is not one.")
        first = self._open(origins[0], _fitted_columns(formats))
        self.names, self.unnamed = first.names, first.unnamed
        self.files = [first, *(self._open(origin, self.names) for origin in origins[1:])]
        self.arbiter = Arbiter(self.files, formats)
        self.known_kinds: dict[str, str] = {}  # Judged from every row.
        self.column_notes: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        """Sentences on what was passed over. They are complete after a pass."""
        notes = [
            *self.column_notes.values(),
            *(x for one in self.files for x in one.notes.values()),
        ]
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more such notes."]
        return notes

    @property
    def formats(self) -> dict[str, Any]:
        """What a pass learnt of the files' conventions, as JSON values."""
        first = self.files[0]
        options = {name: list(getattr(self.reading, name)) for name in _REMEMBERED_OPTIONS}
        formats = {"columns": self.names, "separator": first.separator, **first.conventions}
        return {name: value for name, value in (formats | options).items() if value}

    def batches(
        self,
        columns: Sequence[str],
        kinds: Mapping[str, str] | None = None,
        keep: Sequence[str] | None = None,
    ) -> Iterator[Batch]:
        """Read the files from the start.

        Args:
            columns: The columns to read.
            kinds: Fixes some as "number", "text", "date" or "boolean".
            keep: Given to predict: the columns to carry along. A row with every cell empty then
                keeps its place, so that the results line up with the file.

        Raises:
            KindChanged: The rows so far misled about a column. The next pass knows better.
        """
        fixed = {name: kind for name, kind in (kinds or {}).items() if kind in _KINDS}
        return _Pass(self, columns, fixed, keep).batches()

    def _open(self, origin: Origin, known: Sequence[str]) -> File:
        if origin.format == "parquet":
            return ParquetFile(origin)
        return TextFile(origin, self.reading, known)

    def own_names(self, file: File, columns: Sequence[str]) -> dict[str, str]:
        """Find what `file` calls each of `columns`: it may differ in case or outer spaces."""
        exact, theirs = set(file.names), set(self.names)
        alike = {name_key(name): name for name in file.names if name not in theirs}
        found = {}
        for name in columns:
            own = name if name in exact else alike.get(name_key(name))
            if own is None:
                raise InputError(
                    f"{file.origin.name} has no column {name!r}, which {self.files[0].origin.name} "
                    f"has.{did_you_mean(name, alike.values())} If it is not needed, leave it out "
                    f"with {hint('drop', name)}."
                )
            found[name] = own
        return found


def _fitted_columns(formats: Mapping[str, Any]) -> list[str]:
    columns = formats.get("columns")
    return list(dict.fromkeys(map(str, columns))) if isinstance(columns, list) else []


class _Pass:
    """One reading of the files, which judges each column's kind as the rows go by."""

    def __init__(
        self,
        table: FileTable,
        columns: Sequence[str],
        fixed: Mapping[str, str],
        keep: Sequence[str] | None,
    ) -> None:
        self._table, self._columns, self._fixed, self._keep = table, columns, fixed, keep
        self._kinds = {**table.known_kinds, **fixed}
        self._tallies = {name: Tally() for name in columns if name not in self._kinds}
        self._signs: dict[str, str] = {}

    def batches(self) -> Iterator[Batch]:
        done, total = 0, sum(file.origin.size for file in self._table.files)
        for file in self._table.files:
            for frame, cells, kept in self._read(file):
                fraction = (done + cells.fraction * file.origin.size) / total
                yield Batch(frame, cells.place, fraction, kept)
            done += file.origin.size
            if self._keep is not None and RAGGED in file.notes:  # There is no summary to say so.
                warn(file.notes[RAGGED], DataWarning)
        for name, tally in self._tallies.items():
            self._conclude(name, tally)

    def _read(self, file: File) -> Iterator[tuple[pl.DataFrame, RawCells, dict[str, pl.Series]]]:
        table, keep = self._table, self._keep or ()
        own = table.own_names(file, [*self._columns, *keep])
        as_text = {own[name] for name in keep} | self._not_numbers(own)
        for cells in file.cells(list(own.values()), as_text, self._keep is not None):
            converter = Converter(file, cells.place, table.reading, table.arbiter, self._signs)
            given = cells.frame.to_dict()
            columns = [self._column(name, given[own[name]], converter) for name in self._columns]
            as_text |= self._not_numbers(own)
            frame = pl.DataFrame(columns, height=cells.frame.height)
            yield frame, cells, {name: given[own[name]] for name in keep}

    def _not_numbers(self, own: Mapping[str, str]) -> set[str]:
        return {own[name] for name in own if self._kinds.get(name, "number") != "number"}

    def _column(self, name: str, cells: pl.Series, converter: Converter) -> pl.Series:
        cells = self._prepared(cells if cells.name == name else cells.alias(name), converter.file)
        if name in self._tallies:
            self._judge(name, cells, converter.file)
        if name not in self._kinds:
            return pl.repeat(None, len(cells), eager=True).alias(name)
        return converter.convert(cells, self._kinds[name], may_be_text=name not in self._fixed)

    def _prepared(self, cells: pl.Series, file: File) -> pl.Series:
        if cells.dtype == pl.String and not file.is_typed:
            return tidied(cells, self._table.reading)
        if cells.dtype != pl.Null and kind_of(cells.dtype) is None:
            raise InputError(
                f"Column {cells.name!r} of {file.origin.name} holds {cells.dtype}, not numbers, "
                f"text or dates. Leave it out with {hint('drop', cells.name)}."
            )
        return cells

    def _count(self, tally: Tally, cells: pl.Series, file: File) -> None:
        if cells.dtype == pl.String and not file.is_typed:
            tally.add(without_units(cells, self._table.reading.units))
        elif kind := kind_of(cells.dtype):
            tally.add_typed(kind, cells)

    def _judge(self, name: str, cells: pl.Series, file: File) -> None:
        tally = self._tallies[name]
        self._count(tally, cells, file)
        verdict, so_far = tally.verdict(), self._kinds.get(name)
        if verdict is None:
            return
        if so_far in (None, verdict) and (verdict == "text" or set(tally.cells) == {verdict}):
            self._kinds[name] = verdict
            return
        # The rows so far leave room for doubt, so all the rows decide.
        del self._tallies[name]
        self._kinds[name] = self._conclude(name, self._survey(name)) or verdict
        if so_far not in (None, self._kinds[name]):
            raise KindChanged(
                f"Column {name!r} starts as {so_far}, but as a whole it is {self._kinds[name]}. If "
                f"it is a category, say {hint('categorical', name)}."
            )

    def _survey(self, name: str) -> Tally:
        tally = Tally()
        for file in self._table.files:
            own = self._table.own_names(file, [name])[name]
            for cells in file.cells([own], [own]):
                self._count(tally, self._prepared(cells.frame[own], file), file)
        return tally

    def _conclude(self, name: str, tally: Tally) -> str | None:
        kind = tally.verdict()
        if kind is not None:
            self._table.known_kinds[name] = kind
        if kind == "text" and (remark := tally.remark_on_text()):
            self._table.column_notes[name] = f"Column {name!r} {remark}."
        return kind


def open_files(paths: Any, formats: Mapping[str, Any] | None = None, **reading: Any) -> FileTable:
    """Open files as one table.

    Args:
        paths: A path, a glob, a list of them, or `"-"` for standard input.
        formats: The `FileTable.formats` of the files that a model was fitted on. They settle
            what these files leave open, and name the columns of a file with no header.
        **reading: Any of `READING_OPTIONS`.
    """
    require_polars_threads()
    return FileTable(paths, formats or {}, reading)
