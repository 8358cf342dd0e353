"""Run benchmark rows beside the peers, check the answers, and print ratios and peak memory."""

import argparse
import importlib
import pkgutil
import re

import benchmarks
from benchmarks import harness


def main() -> None:
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            importlib.import_module(f"benchmarks.{module.name}")
    numbered = sorted(filter(re.compile(r"S\d+").fullmatch, harness.ROWS), key=lambda s: int(s[1:]))
    known = [*numbered, *sorted(set(harness.ROWS) - set(numbered))]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"Any of {', '.join(known)}. By default S1 to S20.")
    parser.add_argument("--rounds", type=int, default=harness.ROUNDS, help="Timings of each.")
    parser.add_argument("--only", default="", help="Run the races whose title holds this text.")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(known):
        parser.error(f"there is no row {unknown.pop()}")

    ratios = []
    for name in arguments.rows or numbered:
        for race in harness.ROWS[name]():
            if arguments.only in race.title:
                ratio = harness.run(name, race, arguments.rounds)
                if ratio is not None:
                    ratios.append((ratio / race.goal, ratio, race.goal, f"{name}  {race.title}"))
    if len(ratios) > 1:
        print("\nFurthest from the goal first:")
        for _, ratio, goal, title in sorted(ratios):
            print(f"{ratio:>10,.2f}x of {goal:<4g} {title}")


if __name__ == "__main__":
    main()
