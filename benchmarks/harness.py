"""Time Slopewise and its peers in turn, check every answer, and print the ratio.

A module in this package declares a row by yielding its races:

    @row("S1")
    def tiny():
        X, y = dense(500, 1)
        yield Race("500 x 1", 2, lambda: sw.fit(X, y), {"Ridge": lambda: Ridge().fit(X, y)})
"""

import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

ROUNDS = 5
# A contender that takes longer than this is timed once: its warm-up is a small share of that.
SLOW_SECONDS = 3.0
# A quick call is repeated until a timing lasts this long.
_LEAST_SECONDS = 0.2
# BLAS threads spin for a while after a call, which would slow whoever is timed next.
_PAUSE_SECONDS = 0.15


class Race(NamedTuple):
    """One piece of work, and the contenders for it.

    Attributes:
        title: What the work is.
        goal: The ratio to reach: the fastest accurate peer's time over ours.
        ours: Does the work with Slopewise, and returns the answer.
        peers: The same for each peer, by name. One that is not installed is left out.
        error: Gives how far any contender's answer is from the right one.
        tolerance: The largest error of an accurate answer.
        input_bytes: The size of the input. If given, our added peak memory is measured.
        remark: Gives anything else worth printing, once the race is run.
    """

    title: str
    goal: float
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    error: Callable[[Any], float] | None = None
    tolerance: float = 1e-6
    input_bytes: int = 0
    remark: Callable[[], str] | None = None


class Result(NamedTuple):
    """A contender's median time, and the error of its answer."""

    seconds: float
    error: float


ROWS: dict[str, Callable[[], Iterator[Race]]] = {}


def row(name: str) -> Callable:
    """Register a function that yields races."""
    return lambda races: ROWS.setdefault(name, races)


def _time(work: Callable[[], Any], calls: int = 1) -> tuple[float, Any]:
    time.sleep(_PAUSE_SECONDS)
    began = time.perf_counter()
    for _ in range(calls):
        answer = work()
    return (time.perf_counter() - began) / calls, answer


def measure(race: Race, rounds: int = ROUNDS) -> dict[str, Result]:
    """Run every contender in turn. Ours comes first in the result."""
    contenders = {"Slopewise": race.ours, **race.peers}
    times, errors, calls = {}, {}, {}
    for name, work in contenders.items():
        try:
            seconds, answer = _time(work)
        except ImportError as error:
            print(f"    {name} is left out: {error}")
            continue
        errors[name] = race.error(answer) if race.error else 0.0
        if seconds > SLOW_SECONDS and work is not race.ours:
            times[name] = [seconds]
        else:
            times[name], calls[name] = [], 1
    for turn in range(rounds + 1):
        for name in calls:
            seconds = _time(contenders[name], calls[name])[0]
            if turn or seconds >= _LEAST_SECONDS:
                times[name].append(seconds)
            else:
                calls[name] = int(_LEAST_SECONDS / seconds) + 1
    return {name: Result(statistics.median(times[name]), errors[name]) for name in times}


def added_memory(work: Callable[[], Any]) -> int:
    """Return the peak of what Python and NumPy allocate. Our kernels allocate nothing."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run(name: str, race: Race, rounds: int = ROUNDS) -> float | None:
    """Print a race's times and verdict. Returns the ratio, if some peer ran."""
    print(f"{name}  {race.title}", flush=True)
    with warnings.catch_warnings(action="ignore"):
        results = measure(race, rounds)
        added = added_memory(race.ours) if race.input_bytes else 0
    for contender, (seconds, error) in results.items():
        check = f"error {error:.0e}" if race.error else ""
        verdict = "" if error <= race.tolerance else " (not accurate)"
        print(f"    {contender:<28}{_milliseconds(seconds):>10} ms   {check}{verdict}")
    if added:
        print(
            f"    memory: {added / 1e6:,.1f} MB added, {added / race.input_bytes:.0%} of the input"
        )
    if race.remark:
        print(f"    {race.remark()}")
    ours = results.pop("Slopewise")
    if not results:
        return None
    accurate = {peer: one for peer, one in results.items() if one.error <= race.tolerance}
    best = min(accurate or results, key=lambda peer: results[peer].seconds)
    ratio = results[best].seconds / ours.seconds
    verdict = "met" if ratio >= race.goal and ours.error <= race.tolerance else "MISSED"
    print(f"    {ratio:,.2f}x {best}; goal {race.goal:g}x: {verdict}", flush=True)
    return ratio


def _milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.0f}" if seconds > 0.1 else f"{1000 * seconds:.3g}"
