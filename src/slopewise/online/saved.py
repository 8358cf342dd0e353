"""Update a model file, so that no update is ever lost and the file is always whole."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from slopewise.core.atomic import locked
from slopewise.io.files.reading import INPUT_OPTIONS
from slopewise.model.model import Model
from slopewise.model.opening import load
from slopewise.online.stream import Online


def update_file(
    path: str, data: Any, output: str | None, on_wait: Callable[[], None], **options: Any
) -> Model:
    """Teach the model in `path` more rows, and save it there or else in `output`.

    `on_wait` is called if another update of the same file has to finish first. `options` are those
    of `Online.resume` and of `Online.update`.
    """
    table = {name: options.pop(name) for name in INPUT_OPTIONS if name in options}
    if not Path(path).expanduser().is_file():
        load(path)  # It says what is wrong, before a lock file is made for a mistyped name.
    with locked(output or path, on_wait):
        model = load(path)
        online = Online.resume(model, **options)
        updated = online.update(data, **table).model
        if (updated.rows_used, updated.rows_dropped) != (model.rows_used, model.rows_dropped):
            model = updated
        if model is updated or output is not None:
            model.save(output or path)
    return model
