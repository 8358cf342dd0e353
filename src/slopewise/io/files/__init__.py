"""From files, as people save them, to typed batches of rows.

    paths -> chunks of lines -> layout -> rows of cells -> kinds of columns -> values

Importing this package does not import Polars; opening a file does.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from slopewise.core.errors import InputError
from slopewise.io.files.reading import INPUT_OPTIONS
from slopewise.io.forking import require_polars_threads

if TYPE_CHECKING:
    from slopewise.io.files.file_table import FileTable

__all__ = [
    "INPUT_OPTIONS",
    "KindChanged",
    "is_file_input",
    "open_files",
]


class KindChanged(InputError):
    """Later rows overturned a column's kind. Reading the same table again will succeed."""


def is_file_input(data: object) -> bool:
    """Tell whether `data` is a path, a glob, or a list of them."""
    paths = data if isinstance(data, list | tuple) and data else [data]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def open_files(paths: Any, formats: Mapping[str, Any] | None = None, **reading: Any) -> FileTable:
    """Open files as one table.

    Args:
        paths: A path, a glob, a list of them, or `"-"` for standard input.
        formats: The `FileTable.formats` of the files that a model was fitted on. They settle
            what these files leave open, and name the columns of a file with no header.
        **reading: Any of `READING_OPTIONS`.
    """
    require_polars_threads()
    from slopewise.io.files.file_table import FileTable

    return FileTable(paths, formats or {}, reading)
