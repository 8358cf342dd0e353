"""A factor as JSON values, and back. Reading checks every node against the known operations."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slopewise.core.codec import from_json_values, omit_defaults, to_json_values
from slopewise.design import expressions as ex
from slopewise.design.expressions import Expression
from slopewise.design.splines import DEGREE, Spline
from slopewise.design.terms import Factor, logarithm, raised

_MAX_DEPTH = 200
# For each operation: how many operands it has, and the type of its value.
_SHAPES: dict[str, tuple[int, Any]] = {
    ex.COLUMN: (0, str),
    ex.CONSTANT: (0, float),
    ex.IS_LEVEL: (1, str),
    ex.SPLINE: (1, Spline),
    **dict.fromkeys(ex.CALENDAR, (1, str | None)),
    **dict.fromkeys([*ex.UNARY, ex.AS_CATEGORY], (1, None)),
    **dict.fromkeys(ex.BINARY, (2, None)),
}


@dataclass
class _Node:
    operation: str
    operands: list[Any] = field(default_factory=list)
    value: Any = None


@dataclass
class _Factor:
    name: str
    expression: _Node | None = None


class _FirstFormatFactor(NamedTuple):
    column: str
    function: str | None = None
    power: float = 1.0


def factor_to_dict(factor: Factor) -> dict[str, Any]:
    return to_json_values(
        _Factor(factor.name, _node(factor.expression) if factor.expression else None)
    )


def _node(tree: Expression) -> _Node:
    return _Node(tree.operation, list(map(_node, tree.operands)), tree.value)


def factor_from_dict(stored: Any) -> Factor:
    """Read `factor_to_dict`'s result, or a factor of format 1. Raises `Damaged` or `ValueError`."""
    if isinstance(stored, dict) and "column" in stored:
        name, function, power = from_json_values(stored, _FirstFormatFactor, "terms")
        if function not in (None, "log") or not math.isfinite(power):
            raise ValueError(f"the factor of {name!r:.60} has an unknown function or power")
        return raised(logarithm(name) if function else Factor(name), power)
    factor: _Factor = from_json_values(stored, _Factor, "terms")
    return Factor(factor.name, _tree(factor.expression, 0) if factor.expression else None)


def _tree(node: _Node, depth: int) -> Expression:
    if node.operation not in _SHAPES:
        raise ValueError(f"there is no operation {node.operation!r:.60}")
    count, kind = _SHAPES[node.operation]
    if len(node.operands) != count or depth > (
        0 if node.operation == ex.AS_CATEGORY else _MAX_DEPTH
    ):
        raise ValueError(f"the operation {node.operation!r} is out of place")
    operands = tuple(_tree(from_json_values(x, _Node, "terms"), depth + 1) for x in node.operands)
    value = kind and from_json_values(node.value, kind, "terms")
    reads_a_column = node.operation in (ex.IS_LEVEL, *ex.CALENDAR)
    if (reads_a_column and operands[0].operation != ex.COLUMN) or not _is_sound(value):
        raise ValueError(f"the operation {node.operation!r} has impossible arguments")
    return Expression(node.operation, operands, value)


def _is_sound(value: object) -> bool:
    if not isinstance(value, Spline):
        return not isinstance(value, float) or math.isfinite(value)
    position, df, knots, lower, upper = value
    if knots is None or lower is None or upper is None:
        return False
    is_ordered = [*knots] == sorted(knots) and all(lower < knot < upper for knot in knots)
    has_ends = -math.inf < lower < upper < math.inf
    return is_ordered and has_ends and 1 <= position <= df == len(knots) + DEGREE


for _record in (_Node, _Factor):
    omit_defaults(_record)
