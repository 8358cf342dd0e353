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
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

from slopewise.core import progress
from slopewise.core.errors import InputError, did_you_mean

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "arrow": rb"ARROW1\x00\x00",
    "arrow stream": rb"\xff\xff\xff\xff",
    "npy": rb"\x93NUMPY",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
}
_START_BYTES = 1 << 16


def _open_zstd(file: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))


_UNPACKERS: dict[str, Any] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": _open_zstd,
}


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

    @cached_property
    def start(self) -> bytes:
        """The first bytes, unpacked, which tell the formats of text apart."""
        with self.open() as (stream, _):
            return stream.read(_START_BYTES)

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
    """List the files that a path, a folder, a glob or a list of them names."""
    patterns = paths if isinstance(paths, list | tuple) else [paths]
    found = [path for pattern in patterns for path in _matches(os.fspath(pattern))]
    if found.count("-") > 1:
        raise InputError("Standard input ('-') can be read only once.")
    return found


def _matches(given: str) -> list[str]:
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        return _parquet_files(path)
    if given == "-" or os.path.exists(path):
        return [path]
    matches = sorted(filterfalse(_is_marker, glob.glob(path, recursive=True)))
    if found := list(filter(os.path.isfile, matches)):
        return found
    if matches and all(map(os.path.isdir, matches)):
        return list(dict.fromkeys(file for match in matches for file in _parquet_files(match)))
    neighbours = glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*"))
    raise InputError(f"There is no file {given!r}.{did_you_mean(path, neighbours[:1000])}")


def _is_marker(path: str) -> bool:
    """Tell the files that Spark and Dask leave beside the data."""
    return os.path.basename(path) in ("_SUCCESS", "_metadata", "_common_metadata")


def _parquet_files(folder: str) -> list[str]:
    """List a dataset's files. As in Arrow, names that start with "_" or "." are no part of it."""
    if any(Path(folder, log).exists() for log in ("_delta_log", ".hoodie")):
        raise InputError(
            f"{folder} is a table with a log, so its files may hold deleted rows. Read it with its "
            "own library, and pass the frame."
        )
    found = [
        str(path)
        for path in sorted(Path(folder).rglob("*"))
        if not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
        and path.is_file()
        and Origin(str(path)).format == "parquet"
    ]
    if not found:
        example = os.path.join(folder, "*.csv")
        raise InputError(
            f"{folder} is a folder with no Parquet. Name its files, as in {example!r}."
        )
    return found


def unknown_format_error(origin: Origin, remark: str = "") -> InputError:
    return InputError(
        f"{origin.name} is not a format that Slopewise reads{remark}. It reads delimited text, "
        "JSON Lines, LIBSVM, Parquet, Arrow IPC, .npy and Excel."
    )
