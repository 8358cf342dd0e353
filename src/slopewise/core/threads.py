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
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context, ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Holding BLAS takes 10 microseconds, which shows only beside work on this few values.
UNTHREADED_CELLS = 2**11

_allowed: ContextVar[int | None] = ContextVar("allowed_threads", default=None)
_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class _Blas(NamedTuple):
    """The BLAS libraries that are loaded, by the scope of their limit on threads."""

    process_wide: list[Any]
    per_thread: list[Any]
    control: AbstractContextManager[Any]


@functools.cache
def _find_blas(scipy_is_loaded: bool) -> _Blas:
    """Searching is slow, so it is repeated only once SciPy has brought a BLAS of its own."""
    found = ThreadpoolController().select(user_api="blas")
    per_thread = [
        *found.select(internal_api="mkl").lib_controllers,
        *found.select(threading_layer="openmp").select(internal_api="openblas").lib_controllers,
    ]
    process_wide = [library for library in found.lib_controllers if library not in per_thread]
    # Once a thread has set OpenBLAS's limit, threadpoolctl ignores all others until that thread
    # leaves its outermost `with` block. A limit on no library is such a block and nothing more.
    return _Blas(process_wide, per_thread, control=found.select(user_api=[]).limit())


def _blas() -> _Blas:
    return _find_blas("scipy.linalg" in sys.modules)


class _BlasHold:
    """Keeps libraries at one thread from the first `acquire` to the last `release`."""

    def __init__(self) -> None:
        self._holders = 0
        self.former: dict[str, tuple[Any, int]] = {}

    def acquire(self, libraries: list[Any]) -> None:
        self._holders += 1
        if free := [library for library in libraries if library.filepath not in self.former]:
            with _blas().control:
                for library in free:
                    self.former[library.filepath] = library, library.get_num_threads()
                    library.set_num_threads(1)

    def release(self) -> None:
        self._holders -= 1
        if not self._holders and self.former:
            self.restore()

    def restore(self) -> None:
        with _blas().control:
            for library, threads in self.former.values():
                if library.get_num_threads() == 1:  # Any other value is someone's later choice.
                    library.set_num_threads(threads)
        self.former.clear()


class _Thread(threading.local):
    """What each thread has for itself."""

    def __init__(self) -> None:
        self.blas = _BlasHold()


class _Process:
    """What the threads of one process share."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count() or 1, thread_name_prefix="slopewise")
        self.lock = threading.Lock()
        self.blas = _BlasHold()


_thread = _Thread()
_process = _Process()


def _renew_after_fork() -> None:
    """A child inherits the pool and the hold on BLAS, but none of the threads behind them."""
    global _process
    if _process.blas.former:
        _process.blas.restore()
    _process.lock.release()
    _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _process.lock.acquire(),
        after_in_parent=lambda: _process.lock.release(),
        after_in_child=_renew_after_fork,
    )


class limit:
    """A context in which work uses at most `n_threads` threads, all of them ours.

    BLAS is held to one thread meanwhile, because its idle threads spin on the cores that the
    kernels need. Its setting returns when the last such context ends: the last in the process,
    or the last in this thread where each thread has a setting of its own.
    """

    def __init__(self, n_threads: int | None = None) -> None:
        self._n_threads = n_threads

    def __enter__(self) -> None:
        self._token = _allowed.set(self._n_threads or _allowed.get())
        self._process = process = _process
        blas = _blas()
        _thread.blas.acquire(blas.per_thread)
        with process.lock:
            process.blas.acquire(blas.process_wide)

    def __exit__(self, *exception: object) -> None:
        _allowed.reset(self._token)
        with self._process.lock:
            self._process.blas.release()
        _thread.blas.release()


def limit_for(data: object, n_threads: int | None = None) -> AbstractContextManager[None]:
    """Return `limit`, unless `data` is so small that BLAS would never start a thread for it."""
    if n_threads is None and type(data) is np.ndarray and data.size <= UNTHREADED_CELLS:
        return nullcontext()
    return limit(n_threads)


class cached_property(functools.cached_property[Result]):
    """For a value that may take a pass. Python 3.11's own would hold one lock for all instances."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return instance.__dict__.setdefault(self.attrname, self.func(instance))


def available() -> int:
    """Count the threads to use: `n_threads`, else the limit on BLAS, within the CPU affinity."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = _allowed.get()
    if wanted is None:
        with limit(), _process.lock:
            former = [*_process.blas.former.values(), *_thread.blas.former.values()]
        wanted = min((threads for _, threads in former), default=None)
    return min(wanted or sys.maxsize, cores or 1)


def stop_if_cancelled() -> None:
    """Let a long task end early once its caller was interrupted."""
    event = _cancelled.get()
    if event is not None and event.is_set():
        raise CancelledError


def _run_alone(event: threading.Event, function: Callable[[Item], Result], item: Item) -> Result:
    _allowed.set(1)  # A task that waited for tasks of its own could deadlock the pool.
    _cancelled.set(event)
    _thread.blas.acquire(_blas().per_thread)
    try:
        return function(item)
    finally:
        _thread.blas.release()


def submit(pool: Executor, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Start a call on `pool`, or make it here once the main thread's end has closed every pool."""
    try:
        return pool.submit(function, *arguments)
    except RuntimeError as error:
        if "cannot schedule new futures" not in str(error):
            raise
    future: Future[Result] = Future()
    try:
        future.set_result(Context().run(function, *arguments))
    except Exception as error:
        future.set_exception(error)
    return future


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
            pending.append(submit(_process.pool, _run_alone, cancelled, function, item))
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
    return submit(_process.pool, _run_alone, threading.Event(), function, item).result
