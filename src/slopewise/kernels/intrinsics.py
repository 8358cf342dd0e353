"""Three things that Numba's Python cannot say: unit strides, prefetches and vector registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_INT32 = ir.IntType(32)
_FEATURES = binding.get_host_cpu_features()

CACHE_LINE_BYTES = 64
VECTOR_BYTES = 64 if _FEATURES.get("avx512f") else 32 if _FEATURES.get("avx") else 16
# A panel's sums must fit in registers beside its operands: AVX-512 has 32, the others 16.
PANEL_ROWS = 8 if VECTOR_BYTES == 64 else 4


def _intrinsic(in_python: Callable[..., Any]) -> Callable[[Any], Any]:
    """Declare an intrinsic, and the plain function that it is under `NUMBA_DISABLE_JIT=1`."""
    return (lambda definition: in_python) if config.DISABLE_JIT else intrinsic


def _address(context: Any, builder: Any, array_type: Any, array: Any, *index: Any) -> Any:
    """Point at `array[index]`, taking the last axis to be contiguous."""
    view = context.make_array(array_type)(context, builder, array)
    start = view.data
    if len(index) == 2:
        row_bytes = cgutils.unpack_tuple(builder, view.strides)[0]
        as_bytes = builder.bitcast(start, cgutils.voidptr_t)
        row = builder.gep(as_bytes, [builder.mul(index[0], row_bytes)])
        start = builder.bitcast(row, start.type)
    return builder.gep(start, [index[-1]])


@_intrinsic(lambda array, i, j: array[i, j])
def element(typing_context: Any, array: Any, i: Any, j: Any) -> Any:
    """Read `array[i, j]` from contiguous rows, so that a loop over a view vectorises too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments))

    return array.dtype(array, types.intp, types.intp), generate


@_intrinsic(lambda array, i, j: None)
def prefetch(typing_context: Any, array: Any, i: Any, j: Any) -> Any:
    """Start loading `array[i, j]`, or `array[j]` of a vector. An address past the end is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, array, arguments[0], *arguments[-array.ndim :])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = _INT32(0), _INT32(3), _INT32(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, keep_close, is_data])

    return types.void(array, types.intp, types.intp), generate


def _panel_product(vectors: int) -> Any:
    """Build `gram[i:i+R, j:j+C] += tile[:count, i:i+R].T @ tile[:count, j:j+C]`.

    R is `PANEL_ROWS` and C is `vectors` registers wide. The sums stay in registers.
    """

    def in_python(gram: Any, tile: Any, count: int, i: int, j: int) -> None:
        rows = slice(i, i + PANEL_ROWS)
        columns = slice(j, j + vectors * VECTOR_BYTES // tile.itemsize)
        gram[rows, columns] += tile[:count, rows].T @ tile[:count, columns]

    @_intrinsic(in_python)
    def add_panel(typing_context: Any, gram: Any, tile: Any, count: Any, i: Any, j: Any) -> Any:
        lanes = VECTOR_BYTES * 8 // tile.dtype.bitwidth

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            gram_array, tile_array, count, i, j = arguments
            vector = ir.VectorType(context.get_value_type(tile.dtype), lanes)
            total = ir.VectorType(context.get_value_type(gram.dtype), lanes)
            rows = [builder.add(i, i.type(row)) for row in range(PANEL_ROWS)]
            columns = [builder.add(j, j.type(lanes * column)) for column in range(vectors)]
            zero = ir.Constant(vector, None)
            sums = [[cgutils.alloca_once_value(builder, zero) for _ in columns] for _ in rows]

            def pointer(kind: Any, *place: Any) -> Any:
                return builder.bitcast(_address(context, builder, *place), kind.as_pointer())

            def repeated(value: Any) -> Any:
                first_lane = builder.insert_element(zero, value, _INT32(0))
                all_first = ir.Constant(ir.VectorType(_INT32, lanes), None)
                return builder.shuffle_vector(first_lane, zero, all_first)

            with cgutils.for_range(builder, count) as loop:
                line = tile, tile_array, loop.index
                rights = [builder.load(pointer(vector, *line, j), align=4) for j in columns]
                for row, row_sums in zip(rows, sums, strict=True):
                    left = repeated(builder.load(_address(context, builder, *line, row)))
                    for right, slot in zip(rights, row_sums, strict=True):
                        product = builder.fmul(left, right, flags=["contract"])
                        added = builder.fadd(builder.load(slot), product, flags=["contract"])
                        builder.store(added, slot)

            for row, row_sums in zip(rows, sums, strict=True):
                for column, slot in zip(columns, row_sums, strict=True):
                    target = pointer(total, gram, gram_array, row, column)
                    added = builder.fpext(builder.load(slot), total)
                    builder.store(builder.fadd(builder.load(target, align=8), added), target, 8)

        return types.void(gram, tile, types.intp, types.intp, types.intp), generate

    return add_panel


add_wide_panel = _panel_product(2)
add_narrow_panel = _panel_product(1)
