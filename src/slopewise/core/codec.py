"""Turn records into JSON values and back, as their type annotations say, with cattrs.

A record is a dataclass or a named tuple, so a new field is stored with no code of its own. The
annotations choose every class that is built: nothing in a file can name one.
"""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import eq
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import cattrs
import numpy as np
from cattrs import cols, gen

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.core.packing import Packed, packed
from slopewise.core.positions import Positions

# Nobody reads a longer array, and its digits would take twenty times as long as its bytes.
MAX_SPELLED_OUT = 2**12
# JSON has no NaN or infinity, so those become text.
_NOT_FINITE = ("nan", "inf", "-inf")
_ARRAY_TYPES = {Floats: np.dtype("<f8"), Integers: np.dtype("<i8")}

converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})


class Damaged(Exception):
    """A stored value is not what its annotation promises. The message says where."""


def to_json_values(value: Any, kind: Any = None) -> Any:
    return converter.unstructure(value, kind)


def from_json_values(stored: Any, kind: Any, place: str = "") -> Any:
    """Rebuild a value. An absent field takes its default, so old files still open.

    Raises:
        Damaged: `stored`, which is at `place` in its file, does not fit `kind`.
    """
    try:
        return converter.structure(stored, kind)
    except (cattrs.BaseValidationError, ValueError, TypeError, KeyError) as error:
        complaint, _, path = cattrs.transform_error(error, place, _complaint)[0].rpartition(" @ ")
        where = path.lstrip(".") or "it"
        raise Damaged(f"in {where}, {complaint}" if complaint else f"{where} is missing") from error


def _complaint(error: BaseException, kind: Any) -> str:
    return "" if isinstance(error, KeyError) else str(error)


def omit_defaults(record: type) -> None:
    """Leave out the fields of a dataclass that have their defaults, to keep files short."""
    make = partial(gen.make_dict_unstructure_fn, converter=converter, _cattrs_omit_if_default=True)
    converter.register_unstructure_hook_factory(partial(eq, record), lambda kind: make(kind))


def register_custom(kind: Any, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> None:
    """Store fields of exactly this annotation by functions of their own."""
    converter.register_unstructure_hook_func(partial(eq, kind), encode)
    converter.register_structure_hook_func(partial(eq, kind), lambda stored, _: decode(stored))


def register_tagged(union: Any, members: Mapping[str, type]) -> None:
    """Store a union of records with a "kind" beside their fields."""

    def tagged(value: Any) -> dict[str, Any]:
        tag = next(tag for tag, member in members.items() if isinstance(value, member))
        return {"kind": tag, **to_json_values(value)}

    def untagged(stored: Any) -> Any:
        if (tag := _expect(stored, dict).get("kind")) not in list(members):
            raise ValueError(f"{tag!r:.60} is no known kind")
        return converter.structure(stored, members[tag])

    register_custom(union, tagged, untagged)


def _encode_array(dtype: np.dtype[Any], value: Any) -> Any:
    array = np.asarray(value, dtype)
    is_short = array.size <= MAX_SPELLED_OUT and 0 not in array.shape[:-1]
    return spell_out(array) if is_short else _packed(array)


def spell_out(array: Numbers) -> Any:
    """Return an array as nested lists, however long."""
    is_finite = np.isfinite(array)
    if is_finite.all():
        return array.tolist()
    cells = array.astype(object)
    cells[~is_finite] = array[~is_finite].astype(str)
    return cells.tolist()


def _packed(array: Numbers) -> dict[str, Any]:
    """Return an array's bytes. Those of many zeros, or of a mirrored half, are left out."""
    stored: dict[str, Any] = {"shape": list(array.shape)}
    if array.ndim == 2 and len(array) == array.shape[1]:
        bits, lower = array.view(np.int64), np.tri(len(array), dtype=bool)
        if (bits == bits.T).all():
            stored["half"], array = "symmetric", array[lower]
        elif not bits[~lower].any():
            stored["half"], array = "lower", array[lower]
        elif not bits.T[~lower].any():
            stored["half"], array = "upper", array.T[lower]
    if "half" not in stored and isinstance(sparse := packed(array), Packed):
        stored["nonzero"], array = _as_text(sparse.bits), sparse.values
    return stored | {"base64": _as_text(array)}


def _as_text(array: Numbers) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _from_text(text: str, dtype: Any) -> Numbers:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)


def _encode_positions(positions: Sequence[int]) -> Any:
    if isinstance(positions, Positions):
        return {"marks": _as_text(positions.bits)}
    return list(map(int, positions))


def _decode_positions(stored: Any) -> Sequence[int]:
    if type(stored) is dict:
        return Positions(np.unpackbits(_from_text(stored["marks"], np.uint8)))
    return converter.structure(stored, tuple[int, ...])


def _unpacked(stored: Mapping[str, Any], dtype: np.dtype[Any]) -> Numbers:
    values = _from_text(stored["base64"], dtype)
    if "nonzero" in stored:
        bits = _from_text(stored["nonzero"], np.uint8)
        return Packed(tuple(stored["shape"]), bits, values.astype(dtype.type)).unpacked()
    if (half := stored.get("half")) is None:
        return values.reshape(stored["shape"]).astype(dtype.type)
    size = math.isqrt(2 * len(values))
    if stored["shape"] != [size, size] or half not in ("symmetric", "lower", "upper"):
        raise ValueError("the values are not half of a matrix of that shape")
    matrix, lower = np.zeros((size, size), dtype.type), np.tri(size, dtype=bool)
    if half != "upper":
        matrix[lower] = values
    if half != "lower":
        matrix.T[lower] = values
    return matrix


def _decode_array(dtype: np.dtype[Any], stored: Any) -> Numbers:
    if type(stored) is dict:
        return _unpacked(stored, dtype)
    cells = np.array(_expect(stored, list), object)
    types = (int, float) if dtype.kind == "f" else (int,)
    flat = cells.ravel().tolist()
    for cell in () if set(map(type, flat)).issubset(types) else flat:
        if type(cell) is list:
            raise ValueError("the rows differ in length")
        if type(cell) not in types and cell not in _NOT_FINITE:
            raise ValueError(f"{cell!r:.60} is not a number")
    return cells.astype(dtype.type)


def _expect(stored: Any, kind: type) -> Any:
    if type(stored) is not kind:
        raise TypeError(f"{stored!r:.60} should be of type {kind.__name__}")
    return stored


def _decode_names(stored: Any) -> list[str]:
    """Check a million names sooner than a hook for each would."""
    is_text = set(map(type, _expect(stored, list))) <= {str}
    return list(stored if is_text else converter.structure(stored, tuple[str, ...]))


def _encode_number(value: Any) -> Any:
    """A loss's parameter is one number, or a column of them."""
    if isinstance(value, np.ndarray):
        return to_json_values(value, Floats)
    return float(value) if math.isfinite(value) else str(float(value))


def _decode_number(stored: Any, kind: Any) -> Any:
    if kind is not float and type(stored) in (list, dict):
        return converter.structure(stored, Floats)
    return float(stored if type(stored) is int or stored in _NOT_FINITE else _expect(stored, float))


def _decode_whole(stored: Any, _: Any) -> int:
    if not -(2**63) <= _expect(stored, int) < 2**63:
        raise ValueError("the number is too large")
    return stored


def _optional_of(kind: Any) -> Any:
    """Return X if `kind` is `X | None`."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else ()
    return members[0] if members[1:] == (NoneType,) else None


def _encoder_if_given(kind: Any) -> Callable[[Any], Any]:
    given = _optional_of(kind)
    return lambda value: None if value is None else converter.unstructure(value, given)


def _decoder_if_given(kind: Any) -> Callable[[Any, Any], Any]:
    given = _optional_of(kind)
    return lambda stored, _: None if stored is None else converter.structure(stored, given)


def _register() -> None:
    # cattrs compiles a function for each record, even for the many that a model leaves at None.
    converter.register_unstructure_hook_factory(_optional_of, _encoder_if_given)
    converter.register_structure_hook_factory(_optional_of, _decoder_if_given)
    for kind, dtype in _ARRAY_TYPES.items():
        register_custom(kind, partial(_encode_array, dtype), partial(_decode_array, dtype))
    register_custom(Sequence[int], _encode_positions, _decode_positions)
    register_custom(list[str], lambda names: list(map(str, names)), _decode_names)
    converter.register_unstructure_hook(float, _encode_number)
    converter.register_unstructure_hook(float | Floats, _encode_number)
    converter.register_structure_hook(float, _decode_number)
    converter.register_structure_hook(float | Floats, _decode_number)
    converter.register_structure_hook(int, _decode_whole)
    for simple in (bool, int, str):
        converter.register_unstructure_hook(simple, simple)
    for simple in (bool, str):
        converter.register_structure_hook(simple, _expect)
    converter.register_unstructure_hook_factory(
        cols.is_namedtuple, cols.namedtuple_dict_unstructure_factory
    )
    converter.register_structure_hook_factory(
        cols.is_namedtuple, cols.namedtuple_dict_structure_factory
    )


_register()
