"""Four numbers in one vector register, so that a kernel treats four columns at once."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from slopewise.kernels.intrinsics import _address, _intrinsic

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _packed(builder: Any, values: Any) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _pointer(context: Any, builder: Any, *place: Any) -> Any:
    return builder.bitcast(_address(context, builder, *place), _VECTOR.as_pointer())


@_intrinsic(lambda *values: np.array(values))
def lanes(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Pack four numbers."""
    signature = _LANES(*[types.float64] * LANES)
    return signature, lambda context, builder, signature, values: _packed(builder, values)


@_intrinsic(lambda array, i, j: array[i, j : j + LANES].copy())
def load(typing_context: Any, array: Any, i: Any, j: Any) -> Any:
    """Read `array[i, j : j + 4]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *arguments), align=8)

    return _LANES(array, types.intp, types.intp), generate


@_intrinsic(lambda array, i, j, values: np.copyto(array[i, j : j + LANES], values))
def store(typing_context: Any, array: Any, i: Any, j: Any, values: Any) -> Any:
    """Write `array[i, j : j + 4]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _pointer(context, builder, array, *arguments[:3]), align=8)

    return types.void(array, types.intp, types.intp, _LANES), generate


@_intrinsic(lambda total, factor, values: total + factor * values)
def add_scaled(typing_context: Any, total: Any, factor: Any, values: Any) -> Any:
    """Return `total + factor * values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, factor, values = arguments
        product = builder.fmul(_packed(builder, [factor] * LANES), values, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])

    return _LANES(_LANES, types.float64, _LANES), generate
