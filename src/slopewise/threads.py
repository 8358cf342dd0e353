"""Run work on a thread pool, in a way that is safe inside someone else's process.

Numba's own `parallel=True` kills forked children or aborts on concurrent calls, depending on
its threading layer. Kernels that release the GIL, on an ordinary pool, do neither.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int | None] = ContextVar("allowed_threads", default=None)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class _Process:
    """What the threads of one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count() or 1, thread_name_prefix="slopewise")
        self.lock = threading.Lock()
        self.active_fits = 0
        self.blas_threads: dict[str, tuple[Any, int]] = {}

    def restore_blas(self) -> None:
        for library, threads in self.blas_threads.values():
            library.set_num_threads(threads)
        self.blas_threads.clear()


_process = _Process()


def _renew_after_fork() -> None:
    """A child inherits the pool and the lock, but none of the threads behind them."""
    global _process
    _process.restore_blas()
    _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_after_fork)


@functools.cache
def _blas_libraries(scipy_is_loaded: bool) -> list[Any]:
    """Searching is slow, so it is repeated only once SciPy has brought a BLAS of its own."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


class limit:
    """A context in which work uses at most `n_threads` threads, all of them ours.

    BLAS is held to one thread meanwhile, because its idle threads spin on the cores that the
    kernels need. Its setting returns when the last such context in the process ends.
    """

    def __init__(self, n_threads: int | None = None) -> None:
        self._n_threads = n_threads

    def __enter__(self) -> None:
        self._token = _allowed.set(self._n_threads or _allowed.get())
        self._process = process = _process
        with process.lock:
            process.active_fits += 1
            for library in _blas_libraries("scipy.linalg" in sys.modules):
                if library.filepath not in process.blas_threads:
                    process.blas_threads[library.filepath] = library, library.num_threads
                    library.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        _allowed.reset(self._token)
        with self._process.lock:
            self._process.active_fits -= 1
            if not self._process.active_fits:
                self._process.restore_blas()


class cached_property(functools.cached_property[Result]):
    """For a value that may take a pass. Python 3.11's own would hold one lock for all instances."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))


def available() -> int:
    """Count the threads to use: `n_threads`, else the limit on BLAS, within the CPU affinity."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = _allowed.get()
    if wanted is None:
        with limit(), _process.lock:
            wanted = min((threads for _, threads in _process.blas_threads.values()), default=None)
    return min(wanted or sys.maxsize, cores or 1)


def stop_if_cancelled() -> None:
    """Let a long task end early once its caller was interrupted."""
    event = _cancelled.get()
    if event is not None and event.is_set():
        raise CancelledError


def _run_alone(event: threading.Event, function: Callable[[Item], Result], item: Item) -> Result:
    _allowed.set(1)  # A task that waited for tasks of its own could deadlock the pool.
    _cancelled.set(event)
    return function(item)


def ordered_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, computing a few items ahead on the available threads."""
    threads = available()
    if threads == 1:
        yield from map(function, items)
        return
    # Where the pool is wider than the allowance, every queued task would run at once.
    ahead = 2 * threads if threads == os.cpu_count() else threads
    cancelled = threading.Event()
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            if len(pending) == ahead:
                yield pending.popleft().result()
            pending.append(_process.pool.submit(_run_alone, cancelled, function, item))
        while pending:
            yield pending.popleft().result()
    finally:
        cancelled.set()
        for future in pending:
            future.cancel()


def in_background(function: Callable[[Item], Result], item: Item) -> Callable[[], Result]:
    """Start `function(item)` on a spare thread, if there is one, and return what awaits it."""
    if available() == 1:
        return lambda: function(item)
    return _process.pool.submit(_run_alone, threading.Event(), function, item).result
