"""Open a model file, of this or any earlier version."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from slopewise.core.codec import Damaged
from slopewise.core.errors import InputError
from slopewise.model.file_format import (
    FORMAT,
    GROUPS_FORMAT,
    VERSION,
    checked_path,
    model_from_dict,
    predictor_from_dict,
)
from slopewise.model.model import Model
from slopewise.model.slim import SlimModel

Stored = TypeVar("Stored")

# Enough of a file's start to tell a model from a huge data file given in its place.
_GLANCE = 4096


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is ever run as code.

    Raises:
        InputError: The file is absent, damaged, not a model, or from a newer Slopewise.
    """
    return open_file(path, {FORMAT: one_model})


def one_model(stored: dict[str, Any]) -> Model:
    """Rebuild what `Model.save` wrote."""
    if stored.get("slim") is True:
        return SlimModel(*predictor_from_dict(stored))
    return model_from_dict(stored, Model)


def open_file(
    path: str | os.PathLike[str], readers: Mapping[str, Callable[[dict[str, Any]], Stored]]
) -> Stored:
    """Read a file, and rebuild what it holds by the reader of its format."""
    name = checked_path(path)
    try:
        stored = _read(name)
        _check_version(stored, name)
        if stored["format"] not in readers:
            raise InputError(
                f"{name} holds a fit for each group, but this takes one model. Save one group's "
                "with slopewise.load(path)[key].save(...)."
            )
        return readers[stored["format"]](stored)
    except Damaged as error:
        raise InputError(f"The model file {name} is damaged: {error}.") from error


def _read(name: str) -> Any:
    try:
        with Path(name).expanduser().open("rb") as file:
            start = file.read(_GLANCE)
            if not start.decode("utf-8-sig", "replace").lstrip().startswith("{"):
                return None
            return json.loads(start + file.read())
    except OSError as error:
        raise InputError(f"Cannot read the model file {name}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise Damaged(f"it is not valid JSON ({error})") from error


def _check_version(stored: Any, name: str) -> None:
    if stored is None or stored.get("format") not in (FORMAT, GROUPS_FORMAT):
        raise InputError(
            f"{name} is not a Slopewise model file. `slopewise fit -o` and Model.save write those."
        )
    version = stored.get("version")
    if type(version) is not int or version < 1:
        raise Damaged(f"{version!r:.60} is not a version")
    if version > VERSION:
        raise InputError(
            f"The model file {name} is from a newer Slopewise: its format has version {version}, "
            f"and this one reads up to version {VERSION}. Upgrade Slopewise to open it."
        )
