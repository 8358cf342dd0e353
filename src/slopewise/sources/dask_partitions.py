"""The one thing asked of Dask: run a function on every partition, and merge the results as a tree.

Each such round sends one function out and brings one result back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, reduce
from itertools import chain
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
import numpy as np
from dask import delayed
from dask.base import get_scheduler
from dask.delayed import Delayed

from slopewise.core import progress, threads
from slopewise.core.errors import InputError

_FAN_IN = 8
# A task holds all its partitions in memory, and an interrupted fit has to wait for it to end.
_TASK_BYTES = 2**29
_SECONDS_BETWEEN_REPORTS = 0.25


class Partition(NamedTuple):
    """One run of rows. Its pieces, such as X and y, are delayed values, futures or plain values."""

    number: int
    pieces: tuple[Any, ...]


def current_client() -> Any:
    """Return the client of the cluster that Dask would compute on, if there is one."""
    return getattr(get_scheduler(), "__self__", None)


def is_future(piece: object) -> bool:
    return hasattr(type(piece), "add_done_callback")


class Partitions:
    """The partitions of a fit, on a cluster or else on Dask's local scheduler."""

    def __init__(self, members: Sequence[Partition]) -> None:
        self.members = members
        first = members[0].pieces[0]
        self._client = first.client if is_future(first) else current_client()
        self._given, self._kept = members, list[Any]()

    def mapped(self, function: Callable[..., Any], place: int | None = None) -> Partitions:
        """Lazily put `function(*pieces)` in `place` of one piece, or by default of all."""
        message, members = _message(function), []
        for number, pieces in self.members:
            given = pieces if place is None else pieces[place : place + 1]
            piece = delayed(_run_one)(message, number, given)
            changed = (piece,) if place is None else (*pieces[:place], piece, *pieces[place + 1 :])
            members.append(Partition(number, changed))
        return Partitions(members)

    def keep(self) -> None:
        """Hold the pieces on the workers from now on. A lost one is computed again.

        With no cluster they might not fit in memory, so each round computes them afresh.
        """
        lazy = [x for member in self.members for x in member.pieces if isinstance(x, Delayed)]
        if self._client is None or not lazy:
            return
        self._kept = self._client.compute(lazy)
        futures = iter(self._kept)
        self.members = [
            Partition(number, tuple(next(futures) if isinstance(x, Delayed) else x for x in pieces))
            for number, pieces in self.members
        ]
        vars(self).pop("_groups", None)

    def release(self) -> None:
        """Undo `keep`. Cancelling instead would also destroy what the caller had persisted."""
        for future in self._kept:
            future.release()
        self.members, self._kept = self._given, []
        vars(self).pop("_groups", None)

    def fold(self, function: Callable[..., Any], label: str = "Reading") -> Any:
        """Add up `function(number, *pieces)` in one round. Lists join in the order of the rows.

        None, by itself or in a tuple, stands for nothing to add.
        """
        message = _message(function)
        with self._abandoned_on_error():
            # Under one name for all rounds, Dask would place the tasks with no regard to data.
            name = f"slopewise-{uuid4().hex}"
            level = [
                delayed(_run_group)(message, list(map(tuple, group)), dask_key_name=(name, count))
                for count, group in enumerate(self._groups)
            ]
            while len(level) > 1:
                starts = range(0, len(level), _FAN_IN)
                level = [delayed(_merged)(*level[start : start + _FAN_IN]) for start in starts]
            if self._client is None:
                return _untagged(level[0].compute())
            total = self._client.compute(level[0], optimize_graph=False)
            try:
                _wait([total], label)
                return _untagged(total.result())
            finally:
                total.release()

    @contextmanager
    def _abandoned_on_error(self) -> Iterator[None]:
        """A traceback would keep our futures, and so their tasks, alive after Ctrl-C."""
        try:
            yield
        except BaseException:
            self.release()
            raise

    @cached_property
    def _groups(self) -> list[list[Partition]]:
        """The partitions of each task. Those that lie on one worker share a task for each thread.

        That spares the scheduler most of its work, and the network most of the results.
        """
        futures = [member.pieces[0] for member in self.members]
        if not all(map(is_future, futures)):
            return [[member] for member in self.members]
        _wait(futures, "Loading the partitions")
        holders, thread_counts = self._client.who_has(futures), self._client.nthreads()
        sizes = self._client.nbytes([future.key for future in futures], summary=False)
        by_worker = defaultdict(list)
        for member, future in zip(self.members, futures, strict=True):
            by_worker[min(holders.get(future.key) or [""])].append(member)
        groups = []
        for worker, held in by_worker.items():
            size = sum(sizes.get(member.pieces[0].key, 0) for member in held)
            count = min(
                max(thread_counts.get(worker, len(held)), -(-size // _TASK_BYTES)), len(held)
            )
            groups += [held[start::count] for start in range(count)]
        return groups


def _wait(futures: Sequence[Any], label: str) -> None:
    from distributed import wait

    while not all(future.done() for future in futures):
        progress.report(label)
        with suppress(TimeoutError), futures[0].client.as_current():
            wait(futures, timeout=_SECONDS_BETWEEN_REPORTS)


def _message(function: Callable[..., Any]) -> Delayed | bytes:
    """Pickle a function once. Dask would search it for collections in every task."""
    message = cloudpickle.dumps(function)
    # As a value of its own, a long one goes to each worker once, and not with every task.
    return delayed(message, traverse=False) if len(message) > 2**15 else message


@contextmanager
def in_partition(number: int) -> Iterator[None]:
    """Work on one thread, as Dask gives a task one, and name the partition in any complaint."""
    try:
        with threads.limit(1), np.errstate(all="ignore"):
            yield
    except InputError as error:
        raise InputError(f"In partition {number}, taken by itself: {error}") from None


def _run_one(message: bytes, number: int, pieces: Sequence[Any]) -> Any:
    with in_partition(number):
        return cloudpickle.loads(message)(*pieces)


def _run_group(message: bytes, group: Sequence[tuple[int, Sequence[Any]]]) -> Any:
    function, total = cloudpickle.loads(message), None
    for number, pieces in group:
        with in_partition(number):
            result = _tagged(function(number, *pieces), number)
        total = _merged(total, result)
    return total


def _merged(*results: Any) -> Any:
    with np.errstate(all="ignore"):
        return reduce(_add_present, results)


def _add_present(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return right if left is None else left
    return tuple(map(_add_present, left, right)) if isinstance(left, tuple) else left + right


class _Lists(dict[int, list[Any]]):
    """Lists by the number of their partition, since groups merge in no particular order."""

    def __add__(self, other: _Lists) -> _Lists:
        return _Lists(self | other)


def _tagged(result: Any, number: int) -> Any:
    if isinstance(result, tuple):
        return tuple(_tagged(item, number) for item in result)
    return _Lists({number: result}) if isinstance(result, list) else result


def _untagged(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_untagged, result))
    if isinstance(result, _Lists):
        return list(chain.from_iterable(result[number] for number in sorted(result)))
    return result
