"""Time Slopewise and its peers in turn, and check every answer.

A module in this package declares a row by yielding its races:

    @row("S1")
    def tiny():
        X, y = dense(500, 1)
        yield Race("500 x 1", 2, lambda: sw.fit(X, y), {"Ridge": lambda: Ridge().fit(X, y)})
"""

import math
import signal
import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

ROUNDS = 5
# A contender is not timed again once its timings have taken this long.
BUDGET_SECONDS = 2.0
# A peer is out of contention once it has taken this many times as long as an accurate one, plus
# what a first call may spend on getting started.
_BEHIND, _STARTING_SECONDS = 1.5, 0.75
# A peer that is not accurate after so many tolerances is given up.
_ATTEMPTS = 10
# Our first call may have kernels to compile.
_OUR_LIMIT_SECONDS = 120.0
# A quick call is repeated until a timing lasts this long.
_LEAST_SECONDS = 0.1
# BLAS threads spin for a while after a call, which would slow whoever is timed next.
_PAUSE_SECONDS = 0.1


class Peer(NamedTuple):
    """A peer that has something to set up, or a tolerance to choose.

    Attributes:
        ready: Sets it up, untimed, and gives the work as a function of the tolerance.
        loosest: The tolerance to try first. It is tightened until the answer is accurate.
    """

    ready: Callable[[], AbstractContextManager[Callable[[Any], Any]]]
    loosest: float | None = None


class Timed(NamedTuple):
    """What work returns when it keeps its own time, as in another process."""

    seconds: float
    answer: Any


class Race(NamedTuple):
    """One piece of work, and the contenders for it.

    Attributes:
        title: What the work is.
        goal: The ratio to reach: the fastest accurate peer's time over ours.
        ours: Does the work with Slopewise, and returns the answer.
        peers: The same for each peer, by name. One that raises `ImportError` is left out. The
            likely winner should come first, since its time sets when the others are cut off.
        error: Gives how far any contender's answer is from the right one.
        tolerance: The largest error of an accurate answer.
        input_bytes: The size of the input. If given, our added peak memory is measured.
        remark: Gives anything else worth printing, once the race is run.
        limit: The seconds after which a peer is cut off, even if none has finished.
    """

    title: str
    goal: float
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any] | Peer]
    error: Callable[[Any], float] | None = None
    tolerance: float = 1e-6
    input_bytes: int = 0
    remark: Callable[[], str] | None = None
    limit: float = 15.0


class Result(NamedTuple):
    """A contender's median time, and the error of its answer.

    Attributes:
        status: "accurate", "not accurate", "cut off", "not installed" or "failed". One that was
            cut off needs more than `seconds`.
        detail: The peer's own tolerance, or why it did not run.
    """

    status: str
    seconds: float = math.nan
    error: float = math.nan
    timings: int = 1
    detail: str = ""


class CutOff(BaseException):
    """Ends work that has run past its limit. A peer's `except Exception` must not catch it."""


ROWS: dict[str, Callable[[], Iterator[Race]]] = {}


def row(name: str) -> Callable:
    """Register a function that yields races."""
    return lambda races: ROWS.setdefault(name, races)


def tuned(work: Callable[[float], Any], loosest: float | None) -> Peer:
    """Return a peer that has a tolerance and nothing to set up."""
    return Peer(partial(nullcontext, work), loosest)


def added_memory(work: Callable[[], Any]) -> int:
    """Return the peak of what Python and NumPy allocate. Our kernels allocate nothing."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(
    race: Race, rounds: int = ROUNDS, budget: float = BUDGET_SECONDS
) -> tuple[Result, dict[str, Result]]:
    """Return our result and each peer's. Only peers that may be the fastest are timed again."""
    with _limited(_OUR_LIMIT_SECONDS):
        ours = _judged(race, _time(race.ours))
    with ExitStack() as running:
        peers, works, best = {}, {}, math.inf
        for name, peer in race.peers.items():
            try:
                peers[name], works[name] = _qualify(race, peer, best, running)
            except ImportError as error:
                peers[name] = Result("not installed", detail=str(error))
            except Exception as error:
                peers[name] = Result("failed", detail=repr(error))
            if peers[name].status == "accurate":
                best = min(best, peers[name].seconds)
        slow = 3 * budget  # Beyond this, a warm-up would change little and cost much.
        contenders = {
            name: works[name]
            for name, one in peers.items()
            if one.status == "accurate" and one.seconds < min(_out_of_contention(best), slow)
        }
        times = _in_turn({None: race.ours, **contenders}, rounds, budget)
    results = {None: ours, **peers}
    for name, seconds in times.items():
        # Too few for a median to drop one that was held up, as by the system's giving it memory.
        is_few = len(seconds) < 3
        typical = min(results[name].seconds, *seconds) if is_few else statistics.median(seconds)
        results[name] = results[name]._replace(seconds=typical, timings=len(seconds))
    return results.pop(None), results


def _out_of_contention(best: float) -> float:
    return _BEHIND * best + _STARTING_SECONDS


def _judged(race: Race, timed: Timed, detail: str = "") -> Result:
    error = race.error(timed.answer) if race.error else 0.0
    status = "accurate" if error <= race.tolerance else "not accurate"
    return Result(status, timed.seconds, error, detail=detail)


def _qualify(
    race: Race, peer: Callable[[], Any] | Peer, best: float, running: ExitStack
) -> tuple[Result, Callable[[], Any]]:
    """Tighten a peer's tolerance until it is accurate, or slower than the `best` so far."""
    ready, tolerance = peer if isinstance(peer, Peer) else tuned(lambda _: peer(), None)
    solve, limit = running.enter_context(ready()), min(_out_of_contention(best), race.limit)
    for _ in range(_ATTEMPTS):
        work, detail = partial(solve, tolerance), f"tolerance {tolerance:.0e}" if tolerance else ""
        try:
            timed = _time_without_imports(work, limit)
        except CutOff:
            return Result("cut off", limit, detail=detail), work
        result = _judged(race, timed, detail)
        is_behind = result.seconds > _BEHIND * best + _LEAST_SECONDS
        if result.status == "accurate" or is_behind or not tolerance:
            break
        # An error falls at best with the square of the tolerance, so this seldom overshoots.
        tolerance /= max(2, min(10, math.sqrt(result.error / race.tolerance)))
    return result, work


def _time_without_imports(work: Callable[[], Any], limit: float) -> Timed:
    modules = len(sys.modules)
    with _limited(limit):
        timed = _time(work)
    return timed if len(sys.modules) == modules else _time_without_imports(work, limit)


@contextmanager
def _limited(seconds: float) -> Iterator[None]:
    """Raise `CutOff` after so long without an import. Compiled code ends its call first."""
    modules = len(sys.modules)

    def ring(*_: object) -> None:
        nonlocal modules
        if len(sys.modules) == modules:
            raise CutOff(f"it ran for over {seconds:g} s")
        modules = len(sys.modules)

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds + _PAUSE_SECONDS, max(seconds, 1))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _in_turn(works: Mapping[Any, Callable[[], Any]], rounds: int, budget: float) -> dict:
    times = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            if sum(times[name]) < budget:
                times[name].append(_time(work, _LEAST_SECONDS).seconds)
    return times


def _time(work: Callable[[], Any], least: float = 0.0) -> Timed:
    """Return the mean time of as many calls as fill `least` seconds, and the last answer."""
    time.sleep(_PAUSE_SECONDS)
    seconds, calls = 0.0, 0
    while not calls or seconds < least:
        began = time.perf_counter()
        answer = work()
        took = time.perf_counter() - began
        if isinstance(answer, Timed):
            took, answer = answer
        seconds, calls = seconds + took, calls + 1
    return Timed(seconds / calls, answer)
