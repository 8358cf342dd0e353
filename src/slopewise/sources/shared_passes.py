"""Let several solvers share each pass over a source, though each is written as if it were alone."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource, Source, Sum

Result = TypeVar("Result")

_MOST_TOGETHER = 64
# Each solver's sum may hold a Gram matrix. This bounds their entries in all.
_MOST_ENTRIES = 2**22
_current: ContextVar[_Task | None] = ContextVar("task", default=None)


class _Request(NamedTuple):
    function: Callable[[Block], Any]
    min_rows: int


class _Task:
    """A function that pauses whenever it wants a pass. Its thread runs only while ours waits."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._sums: SimpleQueue[Any] = SimpleQueue()
        self._news: SimpleQueue[Any] = SimpleQueue()
        self.request: _Request | None = None
        self.result: Any = None
        threading.Thread(target=copy_context().run, args=(self._run, work), daemon=True).start()

    def _run(self, work: Callable[[], Any]) -> None:
        _current.set(self)
        try:
            self._await_turn()
            self.result = work()
            self._news.put(None)
        except BaseException as error:
            self._news.put(error)

    def _await_turn(self) -> Any:
        answer = self._sums.get()
        if isinstance(answer, CancelledError):
            raise answer
        return answer

    def ask(self, request: _Request) -> Any:
        self._news.put(request)
        return self._await_turn()

    def resume(self, answer: Any = None) -> None:
        """Let the function run until it wants another pass or ends."""
        self._sums.put(answer)
        news = self._news.get()
        if isinstance(news, BaseException):
            raise news
        self.request = news

    def cancel(self) -> None:
        self._sums.put(CancelledError())


class SharedSource(MappedSource):
    """A source whose passes serve all the functions that are run `together`."""

    def __init__(self, base: Source) -> None:
        super().__init__(base, _unchanged)

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        task = _current.get()
        if task is None:
            return self._base.sum(function, min_rows)
        return task.ask(_Request(function, min_rows))

    def together(self, works: Sequence[Callable[[], Result]]) -> list[Result]:
        """Return what each function does. Rows in memory cost nothing to read again."""
        size = min(_MOST_ENTRIES // self.width**2, _MOST_TOGETHER, len(works))
        if size < 2 or self.in_memory() is not None:
            return [work() for work in works]
        groups = (works[first : first + size] for first in range(0, len(works), size))
        return [result for group in groups for result in self._interleave(group)]

    def _interleave(self, works: Sequence[Callable[[], Result]]) -> list[Result]:
        tasks = list(map(_Task, works))
        try:
            for task in tasks:
                task.resume()
            while waiting := {task: task.request for task in tasks if task.request}:
                functions, min_rows = zip(*waiting.values(), strict=True)
                sums = self._base.sum(partial(_each, functions), max(min_rows))
                for task, answer in zip(waiting, sums, strict=True):
                    task.resume(answer)
        finally:
            for task in tasks:
                task.cancel()
        return [task.result for task in tasks]


def _unchanged(block: Block) -> Block:
    return block


def _each(functions: Sequence[Callable[[Block], Any]], block: Block) -> tuple[Any, ...]:
    return tuple(function(block) for function in functions)
