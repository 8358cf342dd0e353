"""A race's outcome, as lines for the terminal and as a row of a Markdown table."""

from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Result

HEADER = [
    "| Row | Work | Slopewise, ms | Fastest accurate peer, ms | Ratio | Goal | Notes |",
    "|---|---|---|---|---|---|---|",
]


class Outcome(NamedTuple):
    """What one race of a row came to. It has no goal if it failed before it began."""

    row: str
    title: str
    goal: float | None
    ours: Result
    peers: dict[str, Result]
    notes: list[str]

    @property
    def fastest(self) -> str | None:
        """The fastest peer that is accurate, or that might have been had it not been cut off."""
        names = [name for name, one in self.peers.items() if one.status in ("accurate", "cut off")]
        return min(names, key=lambda name: self.peers[name].seconds, default=None)

    @property
    def ratio(self) -> float | None:
        """That peer's time over ours. There is none unless our answer is accurate too."""
        if self.fastest is None or self.ours.status != "accurate":
            return None
        return self.peers[self.fastest].seconds / self.ours.seconds

    def text(self) -> str:
        """Return a line for each contender and note, then the verdict."""
        lines = [_line(*entry) for entry in {"Slopewise": self.ours, **self.peers}.items()]
        lines += self.notes
        if self.ratio is not None:
            verdict = "met" if self.ratio >= self.goal else "MISSED"
            lines.append(f"{self._ratio()}x {self.fastest}; goal {self.goal:g}x: {verdict}")
        elif self.peers:
            lines.append("NO RATIO: it takes an accurate answer on both sides")
        return "\n".join(f"    {line}" for line in lines)

    def markdown(self) -> str:
        """Return the table's row. A ratio that misses its goal is in bold."""
        ours = _milliseconds(self.ours) if self.ours.status == "accurate" else self.ours.status
        peer, ratio, goal = "none" if self.peers else "", "", ""
        if self.fastest is not None:
            peer, goal = f"{self.fastest} {_milliseconds(self.peers[self.fastest])}", self.goal
        if self.ratio is not None:
            ratio = self._ratio() if self.ratio >= self.goal else f"**{self._ratio()}**"
        absent = [
            f"{name}: {one.status}"
            for name, one in self.peers.items()
            if one.status in ("not installed", "failed")
        ]
        cells = self.row, self.title, ours, peer, ratio, goal, "; ".join(self.notes + absent)
        return f"| {' | '.join(map(str, cells))} |"

    def _ratio(self) -> str:
        return _over(self.peers[self.fastest]) + _rounded(self.ratio)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _over(result: Result) -> str:
    return "over " * (result.status == "cut off")


def _milliseconds(result: Result) -> str:
    return _over(result) + _rounded(1000 * result.seconds)


def _line(name: str, result: Result) -> str:
    if result.status in ("not installed", "failed"):
        return f"{name:<28}{result.status}: {result.detail:.200}"
    facts = [result.status, result.detail]
    if result.status != "cut off":
        facts += [f"error {result.error:.0e}", f"timings: {result.timings}"]
    return f"{name:<28}{_milliseconds(result):>12} ms   {', '.join(filter(None, facts))}"


def write_table(path: Path, outcomes: list[Outcome], order: list[str]) -> None:
    """Put these rows in the file's table, keeping its other rows and the text around it."""
    lines = path.read_text().splitlines() if path.exists() else []
    if HEADER[0] not in lines:
        lines += [""] * bool(lines) + HEADER
    start = lines.index(HEADER[0]) + len(HEADER)
    old = list(takewhile(lambda line: line.startswith("|"), lines[start:]))

    def row_of(line: str) -> str:
        return line.split("|")[1].strip()

    replaced, places = {one.row for one in outcomes}, {name: k for k, name in enumerate(order)}
    new = [line for line in old if row_of(line) not in replaced]
    new += [one.markdown() for one in outcomes]
    new.sort(key=lambda line: places.get(row_of(line), len(places)))
    lines[start : start + len(old)] = new
    draft = path.with_name(f"{path.name}.part")
    draft.write_text("\n".join(lines) + "\n")
    draft.replace(path)
