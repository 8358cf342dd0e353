"""The options that say how to read a file. Each settles what the file itself leaves open."""

from __future__ import annotations

import shlex
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from slopewise.errors import InputError, did_you_mean

MAX_COLUMNS = 100_000
MISSING = ("", "NA", "N/A", "n/a", "N/a", "?", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT")
# The separators of aligned columns: any run of spaces, or only two or more, as cells hold one.
SPACES, GAPS = "spaces", "gaps"
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def name_key(name: object) -> str:
    """Return what the spellings of a name share, whatever their case, spaces and accents' form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split()).casefold()


def _option(kind: type, help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"kind": kind, "help": help})


@dataclass(frozen=True)
class Reading:
    """The checked options. None leaves a matter to the file."""

    encoding: str | None = _option(str, "The text's encoding, such as cp1252. By default UTF-8.")
    separator: str | None = _option(
        str,
        "What stands between fields: one character, 'tab', 'spaces' for any run of them, or "
        "'gaps' for two or more.",
    )
    header: int | None = _option(int, "The line that holds the column names, or 0 if none does.")
    decimal: str | None = _option(str, "The decimal mark: '.' or ','.")
    date_order: str | None = _option(str, "How to read 03/04/2021: 'dmy' or 'mdy'.")
    na_values: tuple[str, ...] = _option(list, "A further spelling of a missing value.", ())
    units: tuple[str, ...] = _option(list, "A unit to take off numbers, such as kg.", ())
    skip_bad_rows: bool = _option(bool, "Leave out rows with too many or too few fields.", False)
    skip_footer: int | None = _option(int, "The lines to leave out at the end, such as totals.")
    sheet: str | None = _option(str, "The Excel sheet's name. By default the first with a table.")


READING_FIELDS = {option.name: option.metadata for option in fields(Reading)}
READING_OPTIONS = {name: metadata["help"] for name, metadata in READING_FIELDS.items()}
# These choose which values are read; the other table options say how to encode them.
INPUT_OPTIONS = ("target", "weights", *READING_OPTIONS)


def hint(name: str, value: object = None) -> str:
    """Spell an option for both the shell and Python."""
    flag = "--" + name.replace("_", "-")
    if value is None:
        return f"{flag} ({name}=True)"
    return f"{flag} {shlex.quote(str(value))} ({name}={value!r})"


def check_reading(given: Mapping[str, Any]) -> Reading:
    """Check the user's reading options."""
    values = {name: _checked(name, value) for name, value in given.items() if value is not None}
    if "separator" in values:
        values["separator"] = _checked_separator(values["separator"])
    for name, choices in ("decimal", (".", ",")), ("date_order", ("dmy", "mdy")):
        if values.get(name) not in (None, *choices):
            first, second = choices
            raise InputError(f"{name} must be {first!r} or {second!r}, not {values[name]!r}.")
    try:
        "a".encode(values.get("encoding", "utf-8"))
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding {values['encoding']!r}. Common ones are cp1252 and utf-16."
        ) from None
    return Reading(**values)


def _checked(name: str, value: Any) -> Any:
    if name not in READING_FIELDS:
        raise InputError(f"There is no option {name!r}.{did_you_mean(name, READING_FIELDS)}")
    kind = READING_FIELDS[name]["kind"]
    if kind is list:
        return tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
    if type(value) is not kind or (kind is int and value < 0):
        wanted = {str: "text", int: "a whole number from 0", bool: "True or False"}[kind]
        raise InputError(f"{name} must be {wanted}, not {value!r:.60}.")
    return value


def _checked_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given, given)
    is_character = len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
    if not (is_character or separator in (SPACES, GAPS)):
        raise InputError(
            f"separator must be one character, 'tab', 'spaces' or 'gaps', not {given!r}."
        )
    return separator
