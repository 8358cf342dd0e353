"""Files read by the workers of a cluster that is known by its address."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from slopewise.core.errors import InputError, import_extra
from slopewise.io.input_kinds import RemoteFiles

_SECONDS_TO_CONNECT = 10


@contextmanager
def on_cluster(address: str, paths: Sequence[str]) -> Iterator[RemoteFiles]:
    """Connect to a scheduler, and yield files for its workers to read at the same paths."""
    from slopewise.io.files.origins import expand

    distributed = import_extra("distributed", "dask", "--scheduler")
    files = [os.path.abspath(path) for path in expand(list(paths))]
    if "-" in paths or not all(map(os.path.isfile, files)):
        raise InputError("With --scheduler the workers read the data, so it must be in files.")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        if not client.nthreads():
            raise InputError(f"The Dask scheduler at {address!r} has no workers.")
        yield RemoteFiles(tuple(files))
