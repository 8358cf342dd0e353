"""What every command shares: results on standard output, notices on standard error, exit status."""

from __future__ import annotations

import io
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any, BinaryIO

import numpy as np
import typer

from slopewise.core.atomic import atomic_write
from slopewise.core.errors import ConvergenceWarning, DivergenceError, InputError
from slopewise.io.files.origins import expand

BAD_INPUT = 2
NOT_CONVERGED = 3

_STANDARD_INPUT = 0
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's warnings into notices, and its errors into a message and an exit status."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with _warnings_as_notices() as categories:
                command(**arguments)
        except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
            _discard_output()
        except (InputError, DivergenceError) as error:
            notice(f"error: {error}")
            raise typer.Exit(
                BAD_INPUT if isinstance(error, InputError) else NOT_CONVERGED
            ) from None
        except MemoryError:
            notice("error: There is not enough memory. Fewer columns or levels need less.")
            raise typer.Exit(BAD_INPUT) from None
        if ConvergenceWarning in categories:
            raise typer.Exit(NOT_CONVERGED)

    return run


@contextmanager
def _warnings_as_notices() -> Iterator[set[type]]:
    categories: set[type] = set()

    def show(message: object, category: type, *place: object, **more: object) -> None:
        categories.add(category)
        notice(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.showwarning = show
        yield categories


def plain(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def notice(text: str) -> None:
    """Print a line on standard error."""
    print(plain(text), file=sys.stderr)


def say(text: str) -> None:
    """Print a result on standard output."""
    with open_output(None) as output:
        output.write(f"{plain(text)}\n".encode(sys.stdout.encoding, "backslashreplace"))


def say_json(values: Mapping[str, Any]) -> None:
    """Print one object of strict JSON, in which a number that is not finite is null."""
    say(json.dumps(_as_json(values), indent=2, allow_nan=False))


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def open_output(path: str | None) -> Iterator[BinaryIO]:
    """Open a file that is replaced only on success, or standard output for None and "-"."""
    if path not in (None, "-"):
        with atomic_write(path) as file:
            yield file
        return
    if sys.stdout is None:
        raise InputError("Cannot write standard output: it is closed.")
    try:
        with _buffered(sys.stdout.buffer) as file:
            yield file
            file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        _discard_output()
        raise InputError(f"Cannot write standard output: {error.strerror}.") from error


def _buffered(stream: BinaryIO) -> AbstractContextManager[BinaryIO]:
    """Under PYTHONUNBUFFERED, standard output is raw: it may write only a part, with no error."""
    if isinstance(stream, io.RawIOBase):
        return open(stream.fileno(), "wb", closefd=False)
    return nullcontext(stream)


def _discard_output() -> None:
    """Keep Python's last flush from failing again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def check_model_output(path: str | None, inputs: Iterable[str]) -> None:
    """Check the place of a model file, which standard output cannot be."""
    if path == "-":
        raise InputError("-o must name a file. --json prints the result on standard output.")
    check_output(path, inputs)


def check_output(path: str | None, inputs: Iterable[str]) -> None:
    """Refuse, before any long work, an output that cannot be written or would replace an input."""
    if path is None or path == "-":
        return
    target = os.path.expanduser(path)
    if os.path.isdir(target) or not os.path.basename(target):
        raise InputError(f"Cannot write {path!r}: it must name a file, not a folder.")
    if not os.path.isdir(os.path.dirname(target) or "."):
        raise InputError(f"Cannot write {path}: there is no such folder.")
    if not os.path.isfile(target):
        return
    for name in expand(list(inputs)):
        if os.path.samestat(os.stat(target), os.stat(_STANDARD_INPUT if name == "-" else name)):
            raise InputError(f"{path} is also an input, and would be lost. Name another output.")
