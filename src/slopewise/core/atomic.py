"""Write a file so that a reader finds the old one or the whole new one, and writers take turns."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from slopewise.core.errors import InputError

_ACCESS_LIST = "system.posix_acl_access"
_MOST_LINKS = 40


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` only if the block ends without an error."""
    given = Path(path).expanduser()
    try:
        if (stream := _stream(given)) is None:
            with _replacing(given.resolve()) as file:
                yield file
        else:
            with open(stream, "wb", closefd=isinstance(stream, Path)) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


@contextmanager
def locked(path: str | os.PathLike[str], on_wait: Callable[[], None]) -> Iterator[None]:
    """Keep other processes that lock `path` waiting. `on_wait` is called if this one must wait.

    The lock is a file beside `path`, which is itself replaced. The system frees it on a kill.
    """
    from filelock import FileLock, Timeout

    given = Path(path).expanduser()
    if _stream(given) is not None:
        yield
        return
    # Locking takes the right to write, and the next writer may be another user.
    lock = FileLock(_beside(given.resolve(), "lock"), mode=0o666)
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            lock.acquire()
    except OSError as error:
        raise InputError(f"Cannot lock {path} to update it: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()


def _stream(path: Path) -> int | Path | None:
    """Return what to open if `path` cannot be replaced: a descriptor, a device or a pipe.

    A name such as /dev/stdout stands for the descriptor. Opening it anew would empty the file
    that the shell is appending to.
    """
    descriptors, link = os.path.realpath("/dev/fd"), path
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == descriptors:
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return path if path.exists() and not path.is_file() else None


def _beside(target: Path, suffix: str) -> Path:
    """Name a hidden file in the same folder, within the 255 bytes that a name may have."""
    return target.with_name(f".{target.name[:60]}.{suffix}")


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = _beside(target, f"{os.urandom(4).hex()}.tmp")
    # Whoever opens a draft can go on reading it, whatever mode it is given later.
    opener = partial(os.open, mode=0o600 if target.exists() else 0o666)
    try:
        with open(draft, "xb", opener=opener) as file:
            yield file
            file.flush()
            with suppress(FileNotFoundError):
                _copy_access(target, file.fileno())
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(target: Path, draft: int) -> None:
    """Give the draft the target's owner, group and permissions, as far as this user may."""
    if sys.platform == "win32":
        return
    old = target.stat()
    with suppress(OSError):  # Any member of a group may set it.
        os.fchown(draft, -1, old.st_gid)
    mode = stat.S_IMODE(old.st_mode)
    if os.fstat(draft).st_gid != old.st_gid:  # Another group gets no more than everyone had.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    elif sys.platform == "linux":
        with suppress(OSError):  # The draft may have inherited a list from its folder.
            os.removexattr(draft, _ACCESS_LIST)
        with suppress(OSError):  # Most files have none.
            os.setxattr(draft, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
    os.fchmod(draft, mode)
    with suppress(OSError):  # Only root may give a file away.
        os.fchown(draft, old.st_uid, -1)
