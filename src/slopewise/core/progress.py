"""A progress bar that appears only once the work has proved long."""

from __future__ import annotations

import sys
import time
from contextvars import ContextVar
from typing import Any, Literal

SECONDS_BEFORE_SHOWING = 1.0

_current: ContextVar[display | None] = ContextVar("progress_display", default=None)


def has_audience() -> bool:
    """Tell whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def announce(message: str) -> None:
    """Print a line on standard error. In a terminal it replaces any bar, which is drawn again."""
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(erase + message, file=sys.stderr)


class display:
    """A context in which `report` draws a bar on standard error, and erases it at the end."""

    def __init__(self, wanted: bool | Literal["auto"] = "auto") -> None:
        self._wanted = wanted
        self._bar: Any = None
        self._cell_output: Any = None

    def __enter__(self) -> None:
        self._next_draw = time.monotonic() + (0 if self._wanted is True else SECONDS_BEFORE_SHOWING)
        self._token = _current.set(_current.get() or self)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        if self._cell_output is not None:
            self._cell_output.update({"text/plain": ""}, raw=True)
        elif self._bar is not None:
            self._bar.stop()

    def draw(self, label: str, fraction: float | None) -> None:
        now = time.monotonic()
        if now < self._next_draw:
            return
        self._next_draw = now + 0.1
        if self._bar is None:
            if not (has_audience() if self._wanted == "auto" else self._wanted):
                return
            self._start()
        (task,) = self._bar.tasks
        task.description, task.completed = label, fraction or 0
        task.total = None if fraction is None else 1
        if self._cell_output is None:
            self._bar.refresh()
        else:
            self._cell_output.update(self._bar.make_tasks_table([task]))

    def _start(self) -> None:
        self._bar = _new_bar()
        if self._bar.console.is_jupyter:  # Rich's own live display would need ipywidgets.
            from IPython.display import DisplayHandle

            self._cell_output = DisplayHandle()
            self._cell_output.display({"text/plain": ""}, raw=True)
        else:
            self._bar.start()


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    bar = Progress(
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    return bar


def report(label: str, fraction: float | None = None) -> None:
    """Say what is being done and, if known, what share of it is finished."""
    current = _current.get()
    if current is not None:
        current.draw(label, fraction)
