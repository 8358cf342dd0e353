"""Write a scoring as a Python module: the text of `python_runtime.py`, its tables, `predict`."""

from __future__ import annotations

import inspect

from slopewise.design.expressions import CALENDAR, COLUMN, CONSTANT, Expression
from slopewise.export import python_runtime
from slopewise.export.lookups import LevelLookup
from slopewise.export.nodes import ABSENT, CASE, COALESCE, LEVEL, LOOKUP, PRESENT
from slopewise.export.scoring import Predictor
from slopewise.io.columns import CATEGORY, DATE

_FUNCTIONS = {name: f"math.{name}" for name in ("log", "sqrt", "exp")}
_FUNCTIONS |= {"^": "math.pow", "abs": "abs", "floor": "_floor", COALESCE: "_first"}
_FUNCTIONS |= {ABSENT: "math.isnan", PRESENT: "not math.isnan"}


def write_python(scoring: Predictor) -> str:
    """Return the module. Names and levels appear in it only as string literals, in ASCII."""
    writer = _Writer(scoring)
    sums = [
        "sum([\n" + "".join(f"        {summand},\n" for summand in summands) + "    ])"
        for summands in scoring.written("Python", writer.write).values()
    ]
    is_one = len(sums) == 1
    meaning = "the prediction" if is_one else "a prediction for each of TARGETS"
    lines = [
        inspect.getsource(python_runtime),
        "",
        f"COLUMNS = {list(scoring.kinds)!a}",
        f"TARGETS = {list(scoring.sums)!a}",
        *(f"{name} = {table}" for table, name in writer.tables.items()),
        "\n",
        f"def predict(row: dict[str, Any]) -> {'float' if is_one else 'list[float]'}:",
        f'    """Return {meaning}, or NaN if the row lacks a value that it needs."""',
        *(f"    {name} = {code}" for code, name in writer.cells.items()),
        f"    return {sums[0] if is_one else '[' + ', '.join(sums) + ']'}\n",
    ]
    return "\n".join(lines)


class _Writer:
    """Gathers the name of each constant in `tables`, and of each value read from a row."""

    def __init__(self, scoring: Predictor) -> None:
        self._scoring = scoring
        self.tables: dict[str, str] = {}
        self.cells: dict[str, str] = {}

    def write(self, tree: Expression) -> str:
        operation, operands, value = tree
        if operation == CONSTANT:
            return _constant(value)
        if operation == COLUMN:
            return self._column(value)
        parts = list(map(self.write, operands))
        if operation == LEVEL:
            return self._cell(f"_level({parts[0]}, {self._levels(value)})")
        if operation == LOOKUP:
            return f"{self._table(repr(value))}.get(({', '.join(parts)},), math.nan)"
        if operation == CASE:
            cases = (f"{y} if {x} else " for x, y in zip(parts[::2], parts[1::2], strict=False))
            return f"({''.join(cases)}{parts[-1]})"
        if operation in CALENDAR:
            return f"_calendar({operation!r}, {parts[0]}, {value!a})"
        if operation in _FUNCTIONS:
            return f"{_FUNCTIONS[operation]}({', '.join(parts)})"
        return f"({parts[0]} {operation} {parts[1]})"

    def _column(self, name: str) -> str:
        kind, cell = self._scoring.kinds[name], f"row[{name!a}]"
        if name in self._scoring.members:
            cell = "_member(row[{!a}], {})".format(*self._scoring.members[name])
        if kind == DATE:
            return self._cell(f"_days({cell}, {self._scoring.zones.get(name)!a})")
        return cell if kind == CATEGORY else self._cell(f"_number({cell})")

    def _levels(self, levels: LevelLookup) -> str:
        numbers = ", ".join(f"{_constant(x)}: {k}" for x, k in levels.numbers.items())
        return self._table(
            f"{{'spellings': {levels.positions!a}, 'texts': {levels.texts!a}, "
            f"'numbers': {{{numbers}}}, 'missing': {levels.missing}}}"
        )

    def _table(self, code: str) -> str:
        return self.tables.setdefault(code, f"_TABLE_{len(self.tables)}")

    def _cell(self, code: str) -> str:
        return self.cells.setdefault(code, f"x{len(self.cells)}")


def _constant(value: float) -> str:
    return repr(value).replace("inf", "math.inf").replace("nan", "math.nan")
