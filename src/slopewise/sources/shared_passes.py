"""Let several solvers share each pass over a source, though each is written as if it were alone.

Each solver runs in a greenlet, which pauses whenever it wants a pass. One real pass then answers
all that are waiting. A solver may run others together in turn, as a fold does its strengths.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple, TypeVar

from greenlet import getcurrent, greenlet

from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource, Source, Sum

Result = TypeVar("Result")

_MOST_TOGETHER = 64
# Each solver's sum may hold a Gram matrix. This bounds their entries in all.
_MOST_ENTRIES = 2**22


class _Request(NamedTuple):
    function: Callable[[Block], Any]
    min_rows: int


class _Solver(greenlet):
    """A function that hands its passes over one source to its parent."""

    source: Source


class SharedSource(MappedSource):
    """A source whose passes serve all the functions that are run `together`."""

    def __init__(self, base: Source) -> None:
        super().__init__(base, _unchanged)

    def sum(self, function: Callable[[Block], Sum], min_rows: int = 1) -> Sum:
        caller = getcurrent()
        if isinstance(caller, _Solver) and caller.source is self and caller.parent is not None:
            return caller.parent.switch(_Request(function, min_rows))
        return self._base.sum(function, min_rows)

    def place(self, row: int) -> str:
        return self._base.place(row)

    def together(self, works: Sequence[Callable[[], Result]]) -> list[Result]:
        """Return what each function does. Rows in memory cost nothing to read again."""
        size = min(_MOST_ENTRIES // self.width**2, _MOST_TOGETHER, len(works))
        if size < 2 or self.is_in_memory:
            return [work() for work in works]
        groups = (works[first : first + size] for first in range(0, len(works), size))
        return [result for group in groups for result in self._interleave(group)]

    def _interleave(self, works: Sequence[Callable[[], Result]]) -> list[Result]:
        solvers = [_Solver(partial(copy_context().run, work)) for work in works]
        for solver in solvers:
            solver.source = self
        try:
            latest = {solver: solver.switch() for solver in solvers}  # A request, or the result.
            while waiting := [solver for solver in solvers if not solver.dead]:
                functions, min_rows = zip(*map(latest.__getitem__, waiting), strict=True)
                sums = self._base.sum(partial(_each, functions), max(min_rows))
                for solver, answer in zip(waiting, sums, strict=True):
                    latest[solver] = solver.switch(answer)
        finally:
            for solver in filter(None, solvers):
                solver.throw()
        return list(latest.values())


def _unchanged(block: Block) -> Block:
    return block


def _each(functions: Sequence[Callable[[Block], Any]], block: Block) -> tuple[Any, ...]:
    return tuple(function(block) for function in functions)
