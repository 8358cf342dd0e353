"""Run benchmark rows beside the peers, check the answers, and print ratios and peak memory."""

import argparse
import compileall
import importlib
import os
import pkgutil
import re
import sys
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path

import benchmarks
from benchmarks import harness
from benchmarks.results import Outcome, write_table


def main() -> int:
    # A pinned kernel slows BLAS. It reads these as it loads, here and in each peer's process.
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    # pip gave the peers their bytecode. A checkout may have none, and then compiles at each start.
    compileall.compile_dir(Path(__file__).parent.parent / "src", quiet=1)
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            importlib.import_module(f"benchmarks.{module.name}")
    numbered = sorted(filter(re.compile(r"S\d+").fullmatch, harness.ROWS), key=lambda s: int(s[1:]))
    published = [*numbered, "sparse-lasso"]
    known = [*published, *sorted(set(harness.ROWS) - set(published))]
    arguments = _parse(known)

    print(_machine(), flush=True)
    outcomes, began = [], time.perf_counter()
    for name in arguments.rows or published:
        for outcome in _run_row(name, arguments):
            outcomes.append(outcome)
            print(outcome.text(), flush=True)
        print(f"    ({time.perf_counter() - began:.0f} s so far)", flush=True)
        if arguments.write:
            write_table(arguments.write, outcomes, known)
    _summarise(outcomes)
    return int(any(one.ours.status != "accurate" for one in outcomes))


def _parse(known: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help=f"Any of {', '.join(known)}. By default, those up to sparse-lasso.")
    add("--rounds", type=int, default=harness.ROUNDS, help="The most timings of a contender.")
    add("--budget", type=float, default=harness.BUDGET_SECONDS, help="Seconds for those timings.")
    choice = parser.add_mutually_exclusive_group().add_argument
    choice("--only", default="", help="Run the races whose title holds this text.")
    choice("--write", type=Path, metavar="FILE", help="Put the rows in this Markdown file's table.")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(known):
        parser.error(f"there is no row {unknown.pop()}")
    if arguments.rounds < 1 or not arguments.budget > 0:
        parser.error("--rounds and --budget must be positive")
    if arguments.write and not arguments.write.parent.is_dir():
        parser.error(f"there is no folder {arguments.write.parent}")
    return arguments


def _machine() -> str:
    from threadpoolctl import threadpool_info

    kernels = {one["architecture"] for one in threadpool_info() if "architecture" in one}
    return f"{os.cpu_count()} cores; BLAS kernel: {', '.join(sorted(kernels)) or 'unknown'}"


def _run_row(name: str, arguments: argparse.Namespace) -> Iterator[Outcome]:
    """Yield each race's outcome. A failure is one too, so that the other rows still run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            for race in harness.ROWS[name]():
                if arguments.only in race.title:
                    print(f"{name}  {race.title}", flush=True)
                    yield _run_race(name, race, arguments)
    except Exception as error:
        print(f"{name}  could not be set up")
        yield Outcome(name, "", None, _failure(error), {}, [])


def _run_race(name: str, race: harness.Race, arguments: argparse.Namespace) -> Outcome:
    try:
        ours, peers = harness.measure(race, arguments.rounds, arguments.budget)
        notes = [race.remark()] if race.remark else []
        if race.input_bytes and ours.seconds < arguments.budget:
            notes.append(f"memory +{harness.added_memory(race.ours) / race.input_bytes:.0%}")
    except (Exception, harness.CutOff) as error:
        ours, peers, notes = _failure(error), {}, []
    return Outcome(name, race.title, race.goal, ours, peers, notes)


def _failure(error: BaseException) -> harness.Result:
    traceback.print_exception(error, limit=-3)
    return harness.Result("failed", detail=repr(error))


def _summarise(outcomes: list[Outcome]) -> None:
    raced = [one for one in outcomes if one.ratio is not None]
    if len(raced) > 1:
        print("\nFurthest from the goal first:")
        for one in sorted(raced, key=lambda one: one.ratio / one.goal):
            print(f"{one.ratio:>10,.2f}x of {one.goal:<4g} {one.row}  {one.title}")
    for one in outcomes:
        if one.ours.status != "accurate":
            print(f"{one.ours.status.upper()}: {one.row}  {one.title}")


if __name__ == "__main__":
    sys.exit(main())
