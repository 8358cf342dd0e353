"""From paths, globs and pipes to files that can be read more than once."""

from __future__ import annotations

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import select
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from slopewise.core import progress
from slopewise.core.errors import InputError, did_you_mean

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ\x00",
    "parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
}
_UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}


class Origin:
    """One file on disk.

    Attributes:
        name: What messages call it.
        format: A key of `_SIGNATURES`, or "text". The content decides, as a pipe has no name.
        size: Its size on disk.
    """

    def __init__(self, given: str) -> None:
        self.name = "standard input" if given == "-" else given
        with self._read_errors():
            self.path = (
                Path(given) if given != "-" and os.path.isfile(given) else self._spool(given)
            )
            self.path = self.path.resolve()
            self._version = self._current_version()
            with self.path.open("rb") as file:
                start = file.read(8)
        self.size = self._version[0]
        matching = (name for name, pattern in _SIGNATURES.items() if re.match(pattern, start))
        self.format = next(matching, "text")

    @contextmanager
    def open(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Give the unpacked stream, and the file under it, whose position shows the progress."""
        with self.unchanged(), self.path.open("rb") as file:
            yield _UNPACKERS[self.format](file) if self.format in _UNPACKERS else file, file

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Guard a pass: two passes over different data would give a wrong fit."""
        with self._read_errors():
            yield
            if self._current_version() != self._version:
                raise InputError(f"{self.name} changed while it was being read.")

    def _current_version(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def _spool(self, given: str) -> Path:
        if given == "-" and sys.stdin is None:
            raise InputError("Cannot read standard input: it is closed.")
        with (
            nullcontext[Any](sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe,
            temporary_copy_errors(self.name),
        ):
            handle, path = tempfile.mkstemp(prefix="slopewise-")
            weakref.finalize(self, Path(path).unlink, missing_ok=True)
            with open(handle, "wb") as copy:
                while data := _next_bytes(pipe):
                    copy.write(data)
                    progress.report(f"Reading {self.name}")
        return Path(path)

    @contextmanager
    def _read_errors(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name} is cut short or damaged: {error}.") from error
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or error}.") from error


def _next_bytes(pipe: io.BufferedReader) -> bytes:
    """Wait in short spells: a read would sleep through a Ctrl-C that came just before it."""
    with suppress(OSError, ValueError):  # Windows cannot wait so, nor can a stream in memory.
        while not select.select([pipe], [], [], 0.2)[0]:
            pass
    return pipe.read1(1 << 20)


@contextmanager
def temporary_copy_errors(subject: str) -> Iterator[None]:
    """Explain a failure to write a temporary file."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"A temporary copy of {subject} is needed, and could not be written: {error.strerror}. "
            "Set TMPDIR to a folder with more room."
        ) from error


def expand(paths: Any) -> list[str]:
    """List the files that a path, a glob or a list of them names."""
    patterns = paths if isinstance(paths, list | tuple) else [paths]
    found = [path for pattern in patterns for path in _matches(os.fspath(pattern))]
    if found.count("-") > 1:
        raise InputError("Standard input ('-') can be read only once.")
    return found


def _matches(given: str) -> list[str]:
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        example = os.path.join(given, "*.csv")
        raise InputError(f"{given} is a folder. Name its files, as in {example!r}.")
    if given == "-" or os.path.exists(path):
        return [path]
    if found := sorted(filter(os.path.isfile, glob.glob(path, recursive=True))):
        return found
    neighbours = glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*"))
    raise InputError(f"There is no file {given!r}.{did_you_mean(path, neighbours[:1000])}")
