"""Keep a forked process from waiting for ever on threads that Polars started in its parent."""

from __future__ import annotations

import functools
import os
import sys
import threading
import time

from slopewise.core.errors import InputError

_SECONDS_TO_ANSWER = 3.0  # A live pool takes milliseconds. The rest is for a loaded machine.


def require_polars_threads() -> None:
    """Call this before work that uses Polars' thread pools.

    Polars starts them on first need and cannot say whether it has. So a forked process that
    inherited Polars tries them, once, from a thread that it can afford to lose.

    Raises:
        InputError: The pools were started before the fork, which their threads did not survive.
    """
    if not _inherited_polars:
        return
    trial, deadline = _start_trial()
    trial.join(deadline - time.monotonic())
    if trial.is_alive():
        raise InputError(
            "This needs Polars' threads, which were lost when this process was forked from one "
            'that had used them. Start it with multiprocessing.get_context("spawn"), or pass '
            "NumPy arrays or a pandas frame."
        )


@functools.cache
def _start_trial() -> tuple[threading.Thread, float]:
    import polars as pl

    def use_the_pools() -> None:
        pl.read_csv(b"a\n1\n").lazy().select(pl.col("a") + 1).collect()

    trial = threading.Thread(target=use_the_pools, daemon=True)
    trial.start()
    return trial, time.monotonic() + _SECONDS_TO_ANSWER


def _is_forked_worker() -> bool:
    """Tell whether multiprocessing forked this process, as it may have before this import."""
    module = sys.modules.get("multiprocessing")
    return bool(module and module.parent_process() and module.get_start_method(True) == "fork")


_inherited_polars = "polars" in sys.modules and _is_forked_worker()


def _note_fork() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules
    _start_trial.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
