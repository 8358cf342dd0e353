"""Numba's cache of compiled code, made so that a damaged or unwritable one only costs time."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class KernelCache(FunctionCache):
    """A cache in which whatever cannot be read is a miss, and what cannot be written is let go."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedEntries(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with suppress(OSError):
                self.flush()  # Otherwise a damaged index would never take another entry.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # Saving reads the index too, which may still be damaged.
            super().save_overload(signature, compiled)


class _CheckedEntries:
    """Stores each entry with its checksum and its key.

    Damaged machine code still unpickles. And Numba numbers its files without a lock, so two
    processes that compile at once can leave one signature's code under the other's number.
    """

    def __init__(self, files: Any) -> None:
        self._files = files
        self.flush = files.flush

    def save(self, key: Any, entry: Any) -> None:
        content = dumps((key, entry))
        self._files.save(key, (content, zlib.crc32(content)))

    def load(self, key: Any) -> Any:
        content, checksum = self._files.load(key) or (b"", None)
        if zlib.crc32(content) != checksum:
            return None
        stored_key, entry = pickle.loads(content)
        return entry if stored_key == key else None
