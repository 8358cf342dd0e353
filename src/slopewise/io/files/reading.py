"""The options that say how to read a file. Each settles what the file itself leaves open."""

from __future__ import annotations

import shlex
import unicodedata
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.io.input_kinds import is_dask_frame, is_file_input, is_frame
from slopewise.options import READING_OPTIONS, check_value
from slopewise.options.kinds import FLAG, TEXTS

MAX_COLUMNS = 100_000
MISSING = ("", "NA", "N/A", "n/a", "N/a", "?", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT")
# The separators of aligned columns: any run of spaces, or only two or more, as cells hold one.
SPACES, GAPS = "spaces", "gaps"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def name_key(name: object) -> str:
    """Return what the spellings of a name share, whatever their case, spaces and accents' form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split()).casefold()


class Reading(SimpleNamespace):
    """The checked `READING_OPTIONS`, each an attribute. None leaves a matter to the file."""

    @property
    def missing(self) -> tuple[str, ...]:
        """The spellings of a missing value."""
        return (*(MISSING if self.default_na else ("",)), *self.na_values)


# These choose which values are read; the other table options say how to encode them.
INPUT_OPTIONS = ("target", "weights", *READING_OPTIONS)


def reading_options_for(data: object) -> Collection[str]:
    """Return the reading options that apply to `data`. A frame's text may hold dates too."""
    if type(data) is np.ndarray:
        return ()
    if is_file_input(data):
        return READING_OPTIONS
    return ("date_order",) if is_frame(data) or is_dask_frame(data) else ()


def hint(name: str, value: object = None) -> str:
    """Spell an option for both the shell and Python."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{flag} ({name}=True)"
    if value is False:
        return f"--no-{flag[2:]} ({name}=False)"
    return f"{flag} {shlex.quote(str(value))} ({name}={value!r})"


def check_reading(given: Mapping[str, Any]) -> Reading:
    """Check the user's reading options."""
    for name, value in given.items():
        check_value(name, value, READING_OPTIONS)
    values = {name: _normalised(name, given.get(name)) for name in READING_OPTIONS}
    if values["separator"] is not None:
        values["separator"] = _checked_separator(values["separator"])
    try:
        "a".encode("utf-8" if values["encoding"] is None else values["encoding"])
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding {values['encoding']!r}. Common ones are cp1252 and utf-16."
        ) from None
    return Reading(**values)


def _normalised(name: str, value: Any) -> Any:
    if FLAG in READING_OPTIONS[name].kinds:
        return name == "default_na" if value is None else bool(value)
    if TEXTS not in READING_OPTIONS[name].kinds:
        return value
    listed = value if isinstance(value, list | tuple | set) else [value]
    return () if value is None else tuple(map(str, listed))


def _checked_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given, given)
    is_character = len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
    if not (is_character or separator in (SPACES, GAPS)):
        raise InputError(
            f"separator must be one character, 'tab', 'spaces' or 'gaps', not {given!r}."
        )
    return separator
