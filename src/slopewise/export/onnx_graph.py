"""Write a scoring as an ONNX graph, in which every value is a column of doubles."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from slopewise.core.errors import InputError
from slopewise.core.version import __version__
from slopewise.design.expressions import CALENDAR, COLUMN, CONSTANT, Expression
from slopewise.export.arithmetic import SECONDS_A_DAY
from slopewise.export.lookups import LevelLookup
from slopewise.export.nodes import ABSENT, CASE, COALESCE, LEVEL, LOOKUP, PRESENT, Inexpressible
from slopewise.export.scoring import Predictor
from slopewise.io.columns import CATEGORY, level_name

_ML = "ai.onnx.ml"
# The first versions in which LabelEncoder takes doubles.
_OPSETS, _IR_VERSION = {"": 20, _ML: 4}, 9
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow", ABSENT: "IsNaN"}
_OPERATORS |= {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}
_OPERATORS |= {x: x.title() for x in ("log", "sqrt", "exp", "abs", "floor", "and", "or")}
_OPERATORS |= {"==": "Equal"}
# The Gregorian calendar repeats after 400 years.
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097


def write_onnx(scoring: Predictor) -> bytes:
    """Return a model whose one output has a row for each row, and a column for each target."""
    if not scoring.kinds:
        raise InputError(
            "The term '(intercept)' cannot be exported to ONNX alone: no input counts the rows."
        )
    graph = _Graph(scoring.kinds)
    if (params := scoring.matrix) is not None:
        inputs = [_declared("X", TensorProto.DOUBLE, len(scoring.kinds))]
        product = graph.node("MatMul", "X", graph.constant(params[:, :-1].T))
        graph.node("Add", product, graph.constant(params[:, -1]))
    else:
        sums = scoring.written("ONNX", graph.write).values()
        inputs = [
            _declared(name, TensorProto.STRING if kind == CATEGORY else TensorProto.DOUBLE, 1)
            for name, kind in scoring.kinds.items()
        ]
        graph.node("Concat", *(graph.node("Sum", *summands) for summands in sums), axis=1)
    graph.nodes[-1].output[0] = name = graph.free_name("prediction")
    output = _declared(name, TensorProto.DOUBLE, len(scoring.sums))
    return helper.make_model(
        helper.make_graph(graph.nodes, "linear model", inputs, [output], graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="slopewise",
        producer_version=__version__,
    ).SerializeToString()


def _declared(name: str, kind: int, width: int) -> Any:
    return helper.make_tensor_value_info(name, kind, ["rows", width])


class _Graph:
    """The nodes so far. Its methods take and return the names of values."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        self._kinds = kinds
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._positions: dict[LevelLookup, str] = {}

    def free_name(self, name: str) -> str:
        while name in self._kinds:
            name += "_"
        return name

    def node(self, operator: str, *inputs: str | float, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        output = self.free_name(f"value{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        name = self.free_name(f"constant{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.asarray(value, np.float64), name))
        return name

    def write(self, tree: Expression) -> str:
        operation, operands, value = tree
        if operation == CONSTANT:
            return self.constant(value)
        if operation == COLUMN:
            if not value:
                raise Inexpressible("an input must have a name")
            return _checked(value)
        if operation == LEVEL:
            if value not in self._positions:
                self._positions[value] = self._position(operands[0], value)
            return self._positions[value]
        parts = list(map(self.write, operands))
        if operation == LOOKUP:
            return self._lookup(parts, [len(one.value.positions) for one in operands], value)
        if operation in (CASE, COALESCE):
            result = parts.pop()
            while parts:
                choice = parts.pop()
                holds = parts.pop() if operation == CASE else self._is_present(choice)
                result = self.node("Where", holds, choice, result)
            return result
        if operation in CALENDAR:
            return self._calendar(operation, parts[0], value)
        if operation == PRESENT:
            return self._is_present(*parts)
        return self.node(_OPERATORS[operation], *parts)

    def _is_present(self, value: str) -> str:
        return self.node("Equal", value, value)

    def _encoded(self, value: str, table: Mapping[Any, float], key_type: type) -> str:
        """Look a value up. One that the table lacks gives NaN."""
        return self.node(
            "LabelEncoder",
            value,
            domain=_ML,
            keys_tensor=numpy_helper.from_array(np.array(list(table), key_type)),
            values_tensor=numpy_helper.from_array(np.array(list(table.values()), np.float64)),
            default_tensor=numpy_helper.from_array(np.array([np.nan])),
        )

    def _position(self, cell: Expression, levels: LevelLookup) -> str:
        own = self.write(cell)
        if cell.operation == COLUMN and self._kinds[cell.value] == CATEGORY:
            return self._encoded(own, _spellings(levels), object)
        # The format has a NaN key match any NaN.
        missing = math.nan if levels.missing is None else levels.missing
        return self._encoded(own, {**levels.numbers, math.nan: missing}, float)

    def _lookup(
        self, positions: Sequence[str], sizes: Sequence[int], table: Mapping[Any, float]
    ) -> str:
        """Number the cells as an array of shape `sizes` would."""
        if math.prod(sizes) > 2**53:
            raise Inexpressible("its levels have too many combinations to number")
        cell = positions[0]
        for position, size in zip(positions[1:], sizes[1:], strict=True):
            cell = self.node("Add", self.node("Mul", cell, size), position)
        cells = np.ravel_multi_index(tuple(np.array(list(table)).T), sizes).tolist()
        return self._encoded(cell, dict(zip(cells, table.values(), strict=True)), float)

    def _divided(self, value: str, divisor: int) -> tuple[str, str]:
        """Return the quotient and the remainder, as `divmod` does."""
        quotient = self.node("Floor", self.node("Div", value, divisor))
        return quotient, self.node("Sub", value, self.node("Mul", quotient, divisor))

    def _calendar(self, field: str, seconds: str, zone: str | None) -> str:
        if zone:
            raise Inexpressible(f"it goes by the clocks of {zone}, and ONNX knows no time zones")
        days, of_day = self._divided(seconds, SECONDS_A_DAY)
        if field == "hour":
            return self._divided(of_day, 3600)[0]
        if field == "weekday":  # 1970 began on a Thursday.
            return self.node("Add", self._divided(self.node("Add", days, 3), 7)[1], 1)
        cycles, day = self._divided(days, _CYCLE_DAYS)
        months = self.node("Add", self.node("Mul", cycles, 12 * _CYCLE_YEARS), self._month(day))
        years, month = self._divided(months, 12)
        return self.node("Add", years, 1970) if field == "year" else self.node("Add", month, 1)

    def _month(self, day: str) -> str:
        """Count the whole months of a cycle before `day`: the nearest start, or the one before."""
        count = 12 * _CYCLE_YEARS
        starts = np.arange(count + 1).astype("datetime64[M]").astype("datetime64[D]").astype(int)
        nearest = self.node("Round", self.node("Div", day, _CYCLE_DAYS / count))
        is_early = self.node("Less", day, self._encoded(nearest, dict(enumerate(starts)), float))
        return self.node("Where", is_early, self.node("Sub", nearest, 1), nearest)


def _spellings(levels: LevelLookup) -> dict[str, float]:
    """List the texts of each level, since ONNX can neither trim nor safely parse them."""
    found: dict[str, float] = {text: k for text, k in levels.texts.items() if text}
    for value, position in levels.numbers.items():
        found[level_name(value)] = found[repr(value)] = position
    found[""] = math.nan if levels.missing is None else levels.missing
    if levels.missing is not None and levels.positions.get("", levels.missing) != levels.missing:
        raise Inexpressible("its empty text is a level, and so cannot mark a missing value")
    return found | {_checked(name): k for name, k in levels.positions.items() if name is not None}


def _checked(text: str) -> str:
    if text.encode("utf-8", "replace").decode() != text:
        raise Inexpressible(f"{text!r:.60} holds a character that UTF-8 cannot")
    return text
