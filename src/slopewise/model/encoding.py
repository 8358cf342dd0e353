"""Turn records into JSON values and back, as their type annotations say.

A record is a dataclass or a named tuple. Its fields may be numbers, text, arrays, mappings,
tuples, other records, or unions of those, so a new field is stored with no code of its own. The
annotations choose every class that is built: nothing in a file can name one.
"""

from __future__ import annotations

import base64
import dataclasses
import inspect
import math
import re
from collections.abc import Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.design.base import ArrayDesign, Design

# Nobody reads a longer array, and its digits would take twenty times as long as its bytes.
MAX_SPELLED_OUT = 2**12
_NOT_FINITE = ("nan", "inf", "-inf")
_ARRAY_TYPES = {Floats: np.dtype("<f8"), Integers: np.dtype("<i8")}


class Damaged(Exception):
    """A stored value is not what its annotation promises. The message says where."""


@cache
def field_types(record: type) -> dict[str, Any]:
    """Return the annotation of each field that a record's constructor takes."""
    hints = get_type_hints(record)
    return {name: hints[name] for name in inspect.signature(record).parameters}


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


def _choices(kind: Any) -> list[Any] | None:
    """Return a union's members other than None."""
    if get_origin(kind) not in (Union, UnionType):
        return None
    return [choice for choice in get_args(kind) if choice is not NoneType]


def _tag(record: type) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", record.__name__).lower()


def _item_types(kind: Any, count: int) -> tuple[Any, ...]:
    items = get_args(kind)
    return items[:1] * count if get_origin(kind) is list or items[-1] is ... else items


def to_json_values(value: Any, kind: Any) -> Any:
    """Return `value` as JSON values. JSON has no NaN or infinity, so those become text."""
    if value is None or kind is Any:
        return value
    if choices := _choices(kind):
        if len(choices) > 1 and _is_record(type(value)):
            return {"kind": _tag(type(value)), **to_json_values(value, type(value))}
        if isinstance(value, np.ndarray) and Floats in choices:
            return to_json_values(value, Floats)
        return to_json_values(value, choices[0] if len(choices) == 1 else Any)
    if kind is Design:
        return value.to_dict()
    if _is_record(kind):
        return {
            name: to_json_values(getattr(value, name), one)
            for name, one in field_types(kind).items()
        }
    if kind in _ARRAY_TYPES:
        array = np.asarray(value, _ARRAY_TYPES[kind])
        if array.size <= MAX_SPELLED_OUT and 0 not in array.shape[:-1]:
            return spell_out(array)
        return _packed(array)
    if get_origin(kind) in (Mapping, dict):
        return {key: to_json_values(item, get_args(kind)[1]) for key, item in value.items()}
    if get_origin(kind) in (tuple, list):
        return list(map(to_json_values, value, _item_types(kind, len(value))))
    if kind is float:
        return float(value) if math.isfinite(value) else str(float(value))
    if kind in (bool, int, str):
        return kind(value)
    raise TypeError(f"A model file cannot hold a field of type {kind}.")


def _packed(array: Numbers) -> dict[str, Any]:
    """Return an array's bytes. Of a symmetric or triangular matrix, half of them will do."""
    stored: dict[str, Any] = {"shape": list(array.shape)}
    if array.ndim == 2 and len(array) == array.shape[1]:
        bits, lower = array.view(np.int64), np.tri(len(array), dtype=bool)
        if (bits == bits.T).all():
            stored["half"], array = "symmetric", array[lower]
        elif not bits[~lower].any():
            stored["half"], array = "lower", array[lower]
        elif not bits.T[~lower].any():
            stored["half"], array = "upper", array.T[lower]
    return stored | {"base64": base64.b64encode(array.tobytes()).decode()}


def _unpacked(stored: Mapping[str, Any], dtype: np.dtype[Any]) -> Numbers:
    values = np.frombuffer(base64.b64decode(stored["base64"], validate=True), dtype)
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


def spell_out(array: Numbers) -> Any:
    """Return an array as nested lists, however long."""
    is_finite = np.isfinite(array)
    if is_finite.all():
        return array.tolist()
    cells = array.astype(object)
    cells[~is_finite] = array[~is_finite].astype(str)
    return cells.tolist()


def decode(stored: Any, kind: Any, place: str) -> Any:
    """Rebuild a value from `to_json_values`. An absent field takes its default, so old files still open.

    Raises:
        Damaged: `stored`, which is at `place` in its file, does not fit `kind`.
    """
    try:
        return _decode(stored, kind, place)
    except KeyError as error:
        raise Damaged(f"{place or 'it'} lacks {error}") from error
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise Damaged(f"in {place}, {error}") from error


def _decode(stored: Any, kind: Any, place: str) -> Any:
    if kind is Any or (stored is None and NoneType in get_args(kind)):
        return stored
    if choices := _choices(kind):
        return _decode(stored, choices[0] if len(choices) == 1 else _chosen(stored, choices), place)
    if kind is Design:
        return design_from_dict(_expect(stored, dict))
    if _is_record(kind):
        return kind(**decode_fields(_expect(stored, dict), kind, place))
    if kind in _ARRAY_TYPES:
        return _decode_array(stored, _ARRAY_TYPES[kind])
    if get_origin(kind) in (Mapping, dict):
        item_type = get_args(kind)[1]
        return {key: _decode(x, item_type, place) for key, x in _expect(stored, dict).items()}
    if get_origin(kind) in (tuple, list):
        items = zip(stored, _item_types(kind, len(_expect(stored, list))), strict=True)
        return get_origin(kind)(_decode(item, one, place) for item, one in items)
    if kind is float and (type(stored) is int or stored in _NOT_FINITE):
        return float(stored)
    if kind is int and not -(2**63) <= _expect(stored, int) < 2**63:
        raise ValueError("the number is too large")
    return _expect(stored, kind)


def decode_fields(stored: Mapping[str, Any], record: type, place: str) -> dict[str, Any]:
    """Return the arguments that rebuild a record."""
    arguments = {}
    for name, parameter in inspect.signature(record).parameters.items():
        where = f"{place}.{name}" if place else name
        if name in stored:
            arguments[name] = decode(stored[name], field_types(record)[name], where)
        elif parameter.default is parameter.empty:
            raise Damaged(f"{where} is missing")
    return arguments


def _chosen(stored: Any, choices: list[Any]) -> Any:
    if type(stored) in (list, dict) and Floats in choices:
        return Floats
    for choice in choices:
        if type(stored) is choice or (type(stored) is dict and stored["kind"] == _tag(choice)):
            return choice
    raise ValueError(f"{stored!r:.60} is of no known kind")


def _decode_array(stored: Any, dtype: np.dtype[Any]) -> Numbers:
    if type(stored) is dict:
        return _unpacked(stored, dtype)
    cells = np.array(_expect(stored, list), object)
    types = (int, float) if dtype.kind == "f" else (int,)
    for cell in cells.ravel().tolist():
        if type(cell) is list:
            raise ValueError("the rows differ in length")
        if type(cell) not in types and cell not in _NOT_FINITE:
            raise ValueError(f"{cell!r:.60} is not a number")
    return cells.astype(dtype.type)


def _expect(stored: Any, kind: type) -> Any:
    if type(stored) is not kind:
        raise TypeError(f"{stored!r:.60} should be of type {kind.__name__}")
    return stored


def design_from_dict(stored: Mapping[str, Any]) -> Design:
    """Rebuild a schema from `Design.to_dict`.

    Raises:
        KeyError, TypeError, ValueError: It is damaged.
    """
    if stored["kind"] == "array":
        return ArrayDesign.from_dict(stored)
    if stored["kind"] == "table":
        from slopewise.design.table_design import TableDesign

        return TableDesign.from_dict(stored)
    raise InputError(f"There is no kind of schema called {stored['kind']!r:.60}.")
