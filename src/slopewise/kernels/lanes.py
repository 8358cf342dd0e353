"""Several numbers that a kernel computes with as one, in vector registers.

Four lanes hold four neighbouring columns. Eight hold eight fits: sparse data gives a processor
nothing to vectorise unless it works on several problems at once, and a row of eight doubles is one
cache line, so it is gathered as quickly as one of them. Lanes of one width take `+ - * /`.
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
from slopewise.kernels.intrinsics import _INT32, _address, _intrinsic

LANES, WIDE_LANES = 4, 8


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"lanes({count})")
        self.count = count

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType(), self.count)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


_NARROW, _WIDE = _Lanes(LANES), _Lanes(WIDE_LANES)


def lane_table(rows: int) -> Floats:
    """Return zeros with a column for each of eight lanes, and each row in one cache line."""
    spare = np.zeros((rows + 1) * WIDE_LANES)
    first = -spare.ctypes.data // spare.itemsize % WIDE_LANES
    return spare[first : first + rows * WIDE_LANES].reshape(rows, WIDE_LANES)


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    """Point at four lanes from `array[i, j]`, or at the eight of a lane table's row `i`."""
    if len(index) == 2:
        address = _address(context, builder, array_type, array, *index)
        return builder.bitcast(address, _NARROW.vector.as_pointer())
    start = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(start, _WIDE.vector.as_pointer()), index)


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector.count)(None))


def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_pointer(context, builder, signature.args[0], *arguments), align=8)


def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    *place, values = arguments
    builder.store(values, _pointer(context, builder, signature.args[0], *place), align=8)


@_intrinsic(lambda array, i, j: array[i, j : j + LANES].copy())
def load(typing_context: Any, array: Any, i: Any, j: Any) -> Any:
    """Read `array[i, j : j + 4]`."""
    return _NARROW(array, types.intp, types.intp), _read


@_intrinsic(lambda array, i, j, values: np.copyto(array[i, j : j + LANES], values))
def store(typing_context: Any, array: Any, i: Any, j: Any, values: Any) -> Any:
    """Write `array[i, j : j + 4]`."""
    return types.void(array, types.intp, types.intp, _NARROW), _write


@_intrinsic(lambda table, i: table[i].copy())
def load_row(typing_context: Any, table: Any, i: Any) -> Any:
    """Read a row of a `lane_table`."""
    return _WIDE(table, types.intp), _read


@_intrinsic(lambda table, i, values: np.copyto(table[i], values))
def store_row(typing_context: Any, table: Any, i: Any, values: Any) -> Any:
    """Write a row of a `lane_table`."""
    return types.void(table, types.intp, _WIDE), _write


@_intrinsic(lambda *values: np.array(values))
def lanes(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Pack four numbers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _NARROW.vector(None)
        for lane, value in enumerate(values):
            vector = builder.insert_element(vector, value, _INT32(lane))
        return vector

    return _NARROW(*[types.float64] * LANES), generate


@_intrinsic(lambda value: np.full(WIDE_LANES, value))
def repeat(typing_context: Any, value: Any) -> Any:
    """Put one number in each of eight lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0], _WIDE.vector)

    return _WIDE(types.float64), generate


@_intrinsic(lambda total, factor, values: total + factor * values)
def add_scaled(typing_context: Any, total: Any, factor: Any, values: Any) -> Any:
    """Return `total + factor * values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, values = arguments
        product = builder.fmul(_repeated(builder, factor, values.type), values, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return total(total, types.float64, total), generate


@_intrinsic(lambda values: bool((values > 0).any()))
def any_positive(typing_context: Any, values: Any) -> Any:
    """Tell whether any lane is above zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        signs = builder.fcmp_ordered(">", arguments[0], values.vector(None))
        bits = ir.IntType(values.count)
        return builder.icmp_unsigned("!=", builder.bitcast(signs, bits), bits(0))

    return types.boolean(values), generate


def lesser(left: Any, right: Any) -> Any:
    return np.minimum(left, right)


def greater(left: Any, right: Any) -> Any:
    return np.maximum(left, right)


def _lane_by_lane(function: Callable[[Any, Any], Any], instruction: str) -> None:
    """Compile a function of two sets of lanes as one instruction, or as a choice by "<" or ">"."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Lanes) and left == right else None

    @lower_builtin(function, _Lanes, _Lanes)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if instruction in "<>":
            return builder.select(builder.fcmp_ordered(instruction, *arguments), *arguments)
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_lane_by_lane(operator.add, "fadd")
_lane_by_lane(operator.sub, "fsub")
_lane_by_lane(operator.mul, "fmul")
_lane_by_lane(operator.truediv, "fdiv")
_lane_by_lane(lesser, "<")
_lane_by_lane(greater, ">")
