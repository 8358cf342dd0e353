"""Eight numbers that a kernel computes with as one, in vector registers.

Sparse data gives a processor nothing to vectorise, unless it works on several problems at once.
A row of eight doubles is one cache line, so it is gathered as quickly as one of them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from slopewise.core.numeric import Floats

LANES = 8
_VECTOR, _INT32 = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("wide_lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType()


def lane_table(rows: int) -> Floats:
    """Return zeros with a column for each lane, and each row in one cache line."""
    spare = np.zeros((rows + 1) * LANES)
    first = -spare.ctypes.data // spare.itemsize % LANES
    return spare[first : first + rows * LANES].reshape(rows, LANES)


def load(table: Floats, i: int) -> Any:
    """Read a row of a `lane_table`."""
    return table[i].copy()


def store(table: Floats, i: int, lanes: Any) -> None:
    """Write a row of a `lane_table`."""
    table[i] = lanes


def repeat(value: float) -> Any:
    """Put one number in every lane."""
    return np.full(LANES, value)


def lesser(left: Any, right: Any) -> Any:
    return np.minimum(left, right)


def greater(left: Any, right: Any) -> Any:
    return np.maximum(left, right)


def any_positive(lanes: Any) -> bool:
    return bool((lanes > 0).any())


def _compile_as(function: Any, result: Any, *kinds: Any) -> Callable[[Any], Any]:
    """Give a function its machine code for arguments of these kinds."""

    @type_callable(function)
    def _(context: Any) -> Any:
        def typer(first: Any, second: Any = None, third: Any = None) -> Any:
            given = [kind for kind in (first, second, third) if kind is not None]
            fits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
            return result if fits else None

        return typer

    return lower_builtin(function, *kinds)


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(table.data, _VECTOR.as_pointer()), [index])


@_compile_as(load, _LANES, types.Array, types.Integer)
def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_row(context, builder, signature, arguments), align=8)


@_compile_as(store, types.void, types.Array, types.Integer, _LanesType)
def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _row(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


@_compile_as(repeat, _LANES, types.Float)
def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[0], signature.args[0], types.float64)
    first = builder.insert_element(_VECTOR(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


@_compile_as(any_positive, types.boolean, _LanesType)
def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    signs = builder.fcmp_ordered(">", arguments[0], _VECTOR(None))
    return builder.icmp_unsigned("!=", builder.bitcast(signs, bits := ir.IntType(LANES)), bits(0))


def _arithmetic(function: Any, instruction: str) -> None:
    @_compile_as(function, _LANES, _LanesType, _LanesType)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if instruction in "<>":
            return builder.select(builder.fcmp_ordered(instruction, *arguments), *arguments)
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
_arithmetic(lesser, "<")
_arithmetic(greater, ">")
