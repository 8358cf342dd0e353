"""Write a scoring as SQL."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from slopewise.core.errors import InputError
from slopewise.design.expressions import CALENDAR, COLUMN, CONDITIONS, CONSTANT, Expression
from slopewise.export.arithmetic import SECONDS_A_DAY
from slopewise.export.dialects import SqlDialect
from slopewise.export.lookups import LevelLookup, spelled_days
from slopewise.export.nodes import ABSENT, CASE, COALESCE, LOOKUP, PRESENT, Inexpressible
from slopewise.export.scoring import Predictor
from slopewise.io.columns import BOOLEAN, CATEGORY, DATE

# SQLite and DuckDB refuse expressions over 1,000 deep, and a sum is as deep as it is long.
_LONGEST_SUM = 50
_FUNCTIONS = {"log": "ln", "^": "power", COALESCE: "COALESCE"}
_FUNCTIONS |= {name: name for name in ("sqrt", "exp", "abs", "floor")}
_SIGNS = {"==": "=", "and": "AND", "or": "OR"}
_TESTS = {ABSENT: "IS NULL", PRESENT: "IS NOT NULL"}


def write_sql(scoring: Predictor, dialect: SqlDialect) -> str:
    """Return one expression, or for several targets a list of named ones."""
    sums = scoring.written(dialect.title, _Writer(scoring, dialect).write)
    if len(sums) == 1:
        return _sum(*sums.values())
    try:
        names = [dialect.name(f"prediction_{target}") for target in sums]
    except Inexpressible as error:
        raise InputError(f"A target cannot be exported to {dialect.title}: {error}.") from None
    return ",\n".join(f"{_sum(x)} AS {name}" for x, name in zip(sums.values(), names, strict=True))


def _sum(summands: Sequence[str]) -> str:
    if len(summands) <= _LONGEST_SUM:
        return "(" + "\n + ".join(summands) + ")"
    starts = range(0, len(summands), _LONGEST_SUM)
    return _sum([_sum(summands[start : start + _LONGEST_SUM]) for start in starts])


class _Writer:
    def __init__(self, scoring: Predictor, dialect: SqlDialect) -> None:
        self._kinds, self._members, self._dialect = scoring.kinds, scoring.members, dialect
        self._zoned = {name for name, zone in scoring.zones.items() if zone != "+00:00"}
        self._uses = Counter(map(dialect.name_key, scoring.kinds))
        self._keys: dict[LevelLookup, dict[int, dict[str, list[str]]]] = {}

    def write(self, tree: Expression) -> str:
        operation, operands, value = tree
        if operation == CONSTANT:
            return "NULL" if math.isnan(value) else self._dialect.constant(value)
        if operation == COLUMN:
            if self._kinds[value] == DATE:
                dialect = self._dialect
                read = dialect.zoned_seconds if value in self._zoned else dialect.seconds
                return f"({read(self._name(value))} / {SECONDS_A_DAY})"
            return self._dialect.number(self._name(value), self._kinds[value] == BOOLEAN)
        if operation == LOOKUP:
            # The category with the most levels goes innermost, where its branches are constants.
            order = sorted(range(len(operands)), key=lambda k: len(operands[k].value.positions))
            table = {tuple(cell[k] for k in order): x for cell, x in value.items()}
            return self._lookup([operands[k] for k in order], table)
        parts = list(map(self._comparand if operation in CONDITIONS else self.write, operands))
        if operation == CASE:
            cases = (f"WHEN {x} THEN {y}" for x, y in zip(parts[::2], parts[1::2], strict=False))
            otherwise = "" if parts[-1] == "NULL" else f" ELSE {parts[-1]}"
            return f"CASE {' '.join(cases)}{otherwise} END"
        if operation in CALENDAR:
            return self._dialect.calendar(operation, parts[0], value)
        if operation in _TESTS:
            return f"({parts[0]} {_TESTS[operation]})"
        if operation in _FUNCTIONS:
            return f"{_FUNCTIONS[operation]}({', '.join(parts)})"
        return f"({parts[0]} {_SIGNS.get(operation, operation)} {parts[1]})"

    def _comparand(self, tree: Expression) -> str:
        is_number = tree.operation == CONSTANT and not math.isnan(tree.value)
        return self._dialect.comparand(tree.value) if is_number else self.write(tree)

    def _name(self, name: str) -> str:
        if self._uses[self._dialect.name_key(name)] > 1:
            raise Inexpressible(f"it would not tell the column {name!r:.80} from another")
        if name in self._members:
            lists, position = self._members[name]
            return self._dialect.member(self._dialect.name(lists), position)
        return self._dialect.name(name)

    def _lookup(self, levels: Sequence[Expression], table: Mapping[tuple[int, ...], float]) -> str:
        """Nest a choice for each category, since a cell's branch is found in one of them only."""
        if not levels:
            return self._dialect.constant(table[()])
        by_first = defaultdict[int, dict[tuple[int, ...], float]](dict)
        for (first, *rest), value in table.items():
            by_first[first][tuple(rest)] = value
        choices, by_subject = [], defaultdict[str, dict[str, str]](dict)
        for first, inner in sorted(by_first.items()):
            branch = self._lookup(levels[1:], inner)
            for subject, keys in self._keys_of(levels[0])[first].items():
                if len(keys) == 1:
                    by_subject[subject][keys[0]] = branch
                else:
                    test = f"IN ({', '.join(keys)})" if keys else "IS NULL"
                    choices.append(f"CASE WHEN {subject} {test} THEN {branch} END")
        single = [self._dialect.choice(*one, len(levels) == 1) for one in by_subject.items()]
        return _first(single + choices)

    def _keys_of(self, level: Expression) -> dict[int, dict[str, list[str]]]:
        """Return for each position the readings of a cell that find it, and their values."""
        if level.value not in self._keys:
            found = self._keys[level.value] = defaultdict(dict)
            for position, subject, key in self._readings(level.operands[0], level.value):
                found[position].setdefault(subject, []).extend([key] if key else [])
        return self._keys[level.value]

    def _readings(
        self, cell: Expression, levels: LevelLookup
    ) -> Iterator[tuple[int, str, str | None]]:
        """Yield a position, a reading of the cell, and its value there, or None for NULL."""
        dialect = self._dialect
        is_category = cell.operation == COLUMN and self._kinds[cell.value] == CATEGORY
        own = self._name(cell.value) if is_category else self.write(cell)
        if levels.missing is not None:
            yield levels.missing, own, None
        number = dialect.spelled_number(own) if is_category else own
        yield from ((k, number, dialect.comparand(x)) for x, k in levels.numbers.items())
        if not is_category:
            return
        text = f"CAST({own} AS TEXT)"
        dates = {k: spelled_days(spelling) for spelling, k in levels.texts.items()}
        dates = {k: days for k, days in dates.items() if not math.isnan(days)}
        instant = f"round(1000 * {dialect.spelled_seconds(own)})"
        for k, days in dates.items():
            yield k, instant, dialect.constant(float(round(days * SECONDS_A_DAY * 1000)))
        for spelling, k in levels.texts.items():
            if k not in dates:
                yield k, f"trim({text})", dialect.text(spelling)
        by_value = {*levels.numbers.values(), *dates}
        for name, k in levels.positions.items():
            if name is not None and k not in by_value and name.strip(" ") not in levels.texts:
                yield k, text, dialect.text(name)


def _first(choices: Sequence[str]) -> str:
    """Return the first that is not NULL. A function of SQLite's takes up to 127 arguments."""
    if len(choices) > _LONGEST_SUM:
        starts = range(0, len(choices), _LONGEST_SUM)
        return _first([_first(choices[start : start + _LONGEST_SUM]) for start in starts])
    return f"COALESCE({', '.join(choices)})" if choices[1:] else "".join(choices) or "NULL"
