"""Several files as one table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from slopewise.core.errors import DataWarning, InputError, KindChanged, did_you_mean, warn
from slopewise.io.columns import level_name
from slopewise.io.files.column_kinds import Tally
from slopewise.io.files.conventions import Arbiter
from slopewise.io.files.conversion import Converter, kind_of, tidied
from slopewise.io.files.file import File, RawCells
from slopewise.io.files.formats import open_file
from slopewise.io.files.lines import RAGGED
from slopewise.io.files.numbers import without_units
from slopewise.io.files.origins import Origin, expand
from slopewise.io.files.partitions import with_partitions
from slopewise.io.files.reading import check_reading, hint, name_key
from slopewise.io.files.text_dates import dates_note, may_hold_dates
from slopewise.io.files.zones import Zones
from slopewise.io.forking import require_polars_threads
from slopewise.io.lists import holds_lists

_KINDS = ("number", "text", "date", "boolean")
_REMEMBERED_OPTIONS = ("na_values", "units", "default_na")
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
        names: The columns of all the files, in the order in which they first appear.
        lists: The length of the lists in each column that holds lists of numbers.
        unnamed: Those of `names` whose header cell is empty.
    """

    def __init__(
        self, paths: Any, fitted: Mapping[str, Any] | None, reading: Mapping[str, Any]
    ) -> None:
        self.fitted = formats = fitted or {}
        given = {name: value for name, value in reading.items() if value is not None}
        remembered = {name: formats.get(name) for name in _REMEMBERED_OPTIONS}
        self.reading = check_reading(remembered | given)
        origins = [Origin(path) for path in expand(paths)]
        if self.reading.sheet is not None and all(one.format != "workbook" for one in origins):
            raise InputError(f"sheet applies to a workbook, but {origins[0].name} is not one.")
        first = open_file(origins[0], self.reading, _fitted_columns(formats))
        files = [first, *(open_file(origin, self.reading, first.names) for origin in origins[1:])]
        self.files = with_partitions(files, keeps_constant=fitted is not None)
        self.names, self.unnamed = _all_names(self.files), first.unnamed
        self.lists = {name: n for file in reversed(files) for name, n in file.lists.items()}
        self.zones = Zones(formats)
        self.text_dates: set[str] = set()
        self.arbiter = Arbiter(self.files, formats)
        self.known_kinds: dict[str, str] = {}  # Judged from every row.
        self.column_notes: dict[str, str] = {}
        self.gap_notes: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        """Sentences on what was passed over. They are complete after a pass."""
        notes = [
            *dates_note([name for name in self.names if name in self.text_dates]),
            *self.column_notes.values(),
            *self.gap_notes.values(),
            *(x for one in self.files for x in one.notes.values()),
        ]
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more such notes."]
        return notes

    @property
    def formats(self) -> dict[str, Any]:
        """What a pass learnt of the files' conventions, as JSON values."""
        first = self.files[0]
        options = {name: list(getattr(self.reading, name)) for name in ("na_values", "units")}
        formats = {"columns": self.names, "separator": first.separator, **first.conventions}
        learnt = formats | options | {"zones": dict(self.zones.found), "lists": self.lists}
        found = {name: value for name, value in learnt.items() if value}
        return found if self.reading.default_na else found | {"default_na": False}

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

    def levels(self, name: str) -> list[str] | None:
        """Return the declared levels of a column in all the files, whatever the files' order."""
        declared = [file.levels(self.own_names(file, [name])[name]) for file in self.files]
        lists = sorted(filter(None, declared), key=lambda levels: (-len(levels), levels))
        if not lists or None in declared:
            return None
        return list(dict.fromkeys(level for levels in lists for level in levels))

    def own_names(self, file: File, columns: Sequence[str]) -> dict[str, str]:
        """Find what `file` calls each of `columns`: it may differ in case or outer spaces."""
        exact, theirs = set(file.names), set(self.names)
        alike = {name_key(name): name for name in file.names if name not in theirs}
        found = {}
        for name in columns:
            own = name if name in exact else alike.get(name_key(name))
            if own is None:
                owner = next((one for one in self.files if name in one.names), self.files[0])
                raise InputError(
                    f"{file.origin.name} has no column {name!r}, which {owner.origin.name} "
                    f"has.{did_you_mean(name, alike.values())} If it is not needed, leave it out "
                    f"with {hint('drop', name)}."
                )
            found[name] = own
        return found


def _all_names(files: Sequence[File]) -> list[str]:
    names = list(files[0].names)
    known = set(map(name_key, names))
    for file in files[1:]:
        new = [name for name in file.names if name_key(name) not in known]
        names += [name for name in new if name not in file.unnamed]
        known.update(map(name_key, new))
    return names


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
        self._tallies = {
            name: Tally(name, table.fitted) for name in columns if name not in self._kinds
        }
        self._signs: dict[str, str] = {}
        self._units: dict[str, set[str]] = {}
        self._gaps: dict[str, set[str]] = {}
        self._text_types: dict[str, Any] = {}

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
            so_far = self._signs, self._units, table.zones
            converter = Converter(file, cells.place, table.reading, table.arbiter, *so_far)
            given = cells.frame.to_dict()
            columns = [self._column(name, given[own[name]], converter) for name in self._columns]
            as_text |= self._not_numbers(own)
            frame = pl.DataFrame(columns, height=cells.frame.height)
            yield frame, cells, {name: given[own[name]] for name in keep}

    def _not_numbers(self, own: Mapping[str, str]) -> set[str]:
        return {own[name] for name in own if self._kinds.get(name, "number") != "number"}

    def _column(self, name: str, given: pl.Series, converter: Converter) -> pl.Series:
        file, own = converter.file, given.name
        if holds_lists(given.dtype):
            return given.cast(pl.List(pl.Float64)).alias(name)
        cells = self._prepared(given if own == name else given.alias(name), file, own)
        if name in self._tallies:
            self._judge(name, cells, own in file.typed)
        if (kind := self._kinds.get(name)) is None:
            return pl.repeat(None, len(cells), eager=True).alias(name)
        if kind == "date" and cells.dtype == pl.String and own not in file.typed_dates:
            self._table.text_dates.add(name)
        if kind == "text" and given.dtype == pl.String and cells.has_nulls():
            self._note_gaps(name, given.filter(cells.is_null()))
        values = converter.convert(cells, kind, may_be_text=name not in self._fixed)
        return self._as_declared(values) if values.dtype in (pl.Enum, pl.Categorical) else values

    def _as_declared(self, values: pl.Series) -> pl.Series:
        """Give a category the same type in every file."""
        if values.name not in self._text_types:
            levels = self._table.levels(values.name)
            self._text_types[values.name] = pl.String if levels is None else pl.Enum(levels)
        dtype = self._text_types[values.name]
        return values if values.dtype == dtype else values.cast(pl.String).cast(dtype)

    def _note_gaps(self, name: str, gaps: pl.Series) -> None:
        """Among blanks, NA may well be a word, as it is for North America."""
        spellings = self._gaps.setdefault(name, set())
        spellings.update(gaps.unique().str.strip_chars().fill_null(""))
        if "" in spellings and (words := spellings - {"", *self._table.reading.na_values}):
            self._table.gap_notes[name] = (
                f"Column {name!r} has both blanks and {min(words)!r}, which all count as missing. "
                f"{hint('default_na', False)} makes that a level."
            )

    def _prepared(self, cells: pl.Series, file: File, own: str) -> pl.Series:
        if cells.dtype == pl.String and own not in file.typed:
            return tidied(cells, self._table.reading)
        if file.levels(own) is not None and cells.dtype != pl.Enum:
            levels = cells.drop_nulls().unique()
            spelled = [level_name(level) for level in levels]
            return cells.replace_strict(levels, spelled, default=None, return_dtype=pl.String).cast(
                pl.Categorical
            )
        if cells.dtype != pl.Null and kind_of(cells.dtype) is None:
            raise InputError(
                f"Column {cells.name!r} of {file.origin.name} holds {cells.dtype!s:.60}, not "
                f"numbers, text or dates. Leave it out with {hint('drop', cells.name)}."
            )
        return cells

    def _count(self, tally: Tally, cells: pl.Series, is_typed: bool) -> None:
        reading = self._table.reading
        if cells.dtype == pl.String and not is_typed:
            tally.add(without_units(cells, reading.units))
        elif cells.dtype == pl.String and (
            tally.cells["date"] or may_hold_dates(cells.drop_nulls())
        ):
            tally.add(tidied(cells, reading), is_typed=True)
        elif kind := kind_of(cells.dtype):
            tally.add_typed(kind, cells)

    def _judge(self, name: str, cells: pl.Series, is_typed: bool) -> None:
        tally = self._tallies[name]
        self._count(tally, cells, is_typed)
        verdict, so_far = tally.verdict(), self._kinds.get(name)
        if verdict is None:
            return
        is_clear = verdict == "text" or set(tally.cells) == {verdict}
        if so_far in (None, verdict) and is_clear and not tally.only_months:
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
        tally = Tally(name, self._table.fitted)
        for file in self._table.files:
            own = self._table.own_names(file, [name])[name]
            for cells in file.cells([own], [own]):
                self._count(tally, self._prepared(cells.frame[own], file, own), own in file.typed)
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
        paths: A path, a folder, a glob, a list of them, or `"-"` for standard input.
        formats: The `FileTable.formats` of the files that a model was fitted on. They settle
            what these files leave open, and name the columns of a file with no header.
        **reading: Any of `READING_OPTIONS`.
    """
    require_polars_threads()
    return FileTable(paths, formats, reading)
