"""Folders such as `region=eu`, whose names hold a column of the files inside them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from slopewise.io.files.file import File, RawCells

_NO_VALUE = ("", "__HIVE_DEFAULT_PARTITION__")


class _Partition(File):
    """A file with the columns that its folders add, each given as a single cell."""

    def __init__(self, file: File, added: Mapping[str, pl.Series]) -> None:
        vars(self).update(vars(file))  # Its notes and conventions are shared, as they grow.
        self._file, self._added = file, added
        self.names, self.typed = [*file.names, *added], {*file.typed, *added}

    def levels(self, name: str) -> list[str] | None:
        return None if name in self._added else self._file.levels(name)

    def cells(
        self, columns: Sequence[str], as_text: Collection[str], keep_empty_rows: bool = False
    ) -> Iterator[RawCells]:
        own = [name for name in columns if name not in self._added]
        for cells in self._file.cells(own, as_text, keep_empty_rows):
            added = [cell.new_from_index(0, cells.frame.height) for cell in self._added.values()]
            yield cells._replace(frame=cells.frame.hstack(added))


def with_partitions(files: list[File], keeps_constant: bool) -> list[File]:
    """Give files their folders' columns. One that all share only matters to a fitted model."""
    folders = [Path(file.origin.name).absolute().parent.parts for file in files]
    found = [dict(_key_and_value(part) for part in parts if "=" in part[1:]) for parts in folders]
    columns = {}
    for key in dict.fromkeys(key for pairs in found for key in pairs):
        texts = [pairs.get(key, "") for pairs in found]
        if keeps_constant or len(set(texts)) > 1:
            columns[key] = _typed(
                pl.Series(key, [None if x in _NO_VALUE else x for x in texts], pl.String)
            )
    partitions = []
    for row, (file, pairs) in enumerate(zip(files, found, strict=True)):
        keys = (key for key in columns if key in pairs and key not in file.names)
        added = {key: columns[key].slice(row, 1) for key in keys}
        partitions.append(_Partition(file, added) if added else file)
    return partitions


def _key_and_value(folder: str) -> tuple[str, str]:
    key, _, value = folder.partition("=")
    return unquote(key), unquote(value)


def _typed(texts: pl.Series) -> pl.Series:
    """Give values the type that they were written from. A number has no leading zero."""
    if texts.str.contains(r"^-?(0|[1-9][0-9]{0,14})$").all():
        return texts.cast(pl.Int64)
    if texts.str.contains(r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?$").all():
        return texts.cast(pl.Float64)
    if texts.str.contains("^(?i:true|false)$").all():
        return texts.str.to_lowercase() == "true"
    return texts
