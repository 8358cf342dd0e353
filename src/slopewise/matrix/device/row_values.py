"""Values of each row, such as residuals, that stay on a device while NumPy code works on them.

Losses and block functions are written once, for NumPy. NumPy hands its functions over to this
class, which calls their namesakes in the array API. There is one rule: a result that still has a
value for each row stays on the device, and any other comes back as a NumPy array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial, partialmethod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Numbers, on_host
from slopewise.matrix.device.transfer import Device, download

_STANDARD_NAMES = {
    "absolute": "abs",
    "power": "pow",
    "invert": "logical_not",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
}


def refuse_host_copy(*_: object, **__: object) -> NoReturn:
    raise InputError(
        "This needs the rows in the host's memory, but they are on a device. Move them to the CPU."
    )


class RowValues(NDArrayOperatorsMixin):
    """An array on a device, whose `axis` runs over the rows.

    The axis is counted from the end, so that broadcasting leaves it as it is.
    """

    def __init__(self, device: Device, values: Any, axis: int) -> None:
        self.device, self.values, self.axis = device, values, axis
        self.shape: tuple[int, ...] = tuple(values.shape)
        self.ndim = len(self.shape)

    __array__ = refuse_host_copy

    def to_host(self) -> Numbers:
        return download(self.values)

    def _result(self, values: Any, axis: int | None) -> Any:
        return download(values)[()] if axis is None else RowValues(self.device, values, axis)

    def _operand(self, values: Any, as_truth: bool = False) -> Any:
        """Put any operand on the device. The array API has no arithmetic on mixed kinds."""
        xp = self.device.xp
        values = values.values if isinstance(values, RowValues) else self.device.upload(values)
        return xp.astype(values, xp.bool if as_truth else xp.float64, copy=False)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **options: Any
    ) -> Any:
        name = _STANDARD_NAMES.get(ufunc.__name__, ufunc.__name__)
        if (name, method, options) == ("add", "reduceat", {"axis": self.axis}):
            return self._run_sums(self.device.upload(np.append(inputs[1], self.shape[self.axis])))
        if method != "__call__" or options or not hasattr(self.device.xp, name):
            refuse_host_copy()
        operands = [self._operand(one, name.startswith("logical")) for one in inputs]
        values = getattr(self.device.xp, name)(*operands)
        result = self._result(values, _axis_after(name, inputs))
        if not out:
            return result
        if not (isinstance(out[0], RowValues) and isinstance(result, RowValues)):
            refuse_host_copy()
        out[0].values = result.values  # The array itself may be the user's, and is left alone.
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _FUNCTIONS.get(function, refuse_host_copy)(*arguments, **options)

    def _reduce(
        self,
        name: str,
        axis: int | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if where is not True:
            return _where(where, self, initial)._reduce(name, axis, keepdims, initial)
        operand = self._operand(self, as_truth=name in ("any", "all"))
        if initial is not None and 0 in self.shape:
            return initial
        values = getattr(self.device.xp, name)(operand, axis=axis, keepdims=keepdims)
        axis = self.axis if axis is None else axis % self.ndim - self.ndim
        left = None if axis == self.axis else self.axis + (axis > self.axis and not keepdims)
        result = self._result(values, left)
        if initial is None:
            return result
        return (np.maximum if name == "max" else np.minimum)(result, initial)

    sum, mean = partialmethod(_reduce, "sum"), partialmethod(_reduce, "mean")
    min, max = partialmethod(_reduce, "min"), partialmethod(_reduce, "max")
    any, all = partialmethod(_reduce, "any"), partialmethod(_reduce, "all")

    def _run_sums(self, edges: Any) -> Floats:
        """Sum the rows between `edges`, as differences of running sums."""
        xp, axis = self.device.xp, self.ndim + self.axis
        running = xp.cumulative_sum(self._operand(self), axis=axis, include_initial=True)
        return np.diff(download(xp.take(running, edges, axis=axis)), axis=axis)

    def astype(self, dtype: type, copy: bool = True) -> RowValues:
        xp = self.device.xp
        values = xp.astype(self.values, getattr(xp, np.dtype(dtype).name), copy=False)
        return RowValues(self.device, values, self.axis)

    def clip(self, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(self, low), high)

    @property
    def T(self) -> RowValues:
        values = self.device.xp.permute_dims(self.values, tuple(range(self.ndim))[::-1])
        return RowValues(self.device, values, -self.ndim - self.axis - 1)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """Index by whole numbers, slices and None, and by a mask or positions along one axis."""
        items = list(key) if isinstance(key, tuple) else [key]
        items += [slice(None)] * (self.ndim - len([item for item in items if item is not None]))
        values, basic, axes = self.values, list[Any](), iter(range(-self.ndim, 0))
        survivors: list[int | None] = []  # For each axis of the result, the one that it was.
        for item in items:
            axis = 0 if item is None else next(axes)
            if isinstance(item, np.ndarray | RowValues | list):
                values = self.device.xp.take(values, self._positions(item), axis=self.ndim + axis)
                item = slice(None)
            elif isinstance(item, slice):  # The standard leaves bounds past the end undefined.
                item = slice(*item.indices(self.shape[axis]))
            elif item is not None:
                basic.append(int(item))
                continue
            basic.append(item)
            survivors.append(axis)
        left = survivors.index(self.axis) - len(survivors) if self.axis in survivors else None
        return self._result(values[tuple(basic)], left)

    def __setitem__(self, key: Any, values: Any) -> None:
        """Set places along the first axis. The standard cannot scatter, so this makes a copy."""
        shape = (len(self),) + (1,) * (self.ndim - 1)
        marks, spread = np.zeros(shape, bool), np.zeros(shape)
        marks[key] = True
        if np.ndim(key):
            spread[key], values = on_host(values), spread
        self.values = _where(marks, values, self).values

    def _positions(self, index: Any) -> Any:
        xp = self.device.xp
        index = index.values if isinstance(index, RowValues) else self.device.upload(index)
        return xp.nonzero(index)[0] if index.dtype == xp.bool else index


def _first(*operands: Any) -> RowValues:
    return next(one for one in operands if isinstance(one, RowValues))


def _axis_after(name: str, inputs: Sequence[Any]) -> int | None:
    """Return the rows' axis in the result of a ufunc, or None if it was summed over."""
    axis = _first(*inputs).axis
    if name == "vecdot":
        return axis + 1 or None
    if name != "matmul":
        return axis
    left, right = inputs
    if isinstance(left, RowValues):
        return None if axis == -1 else axis + (np.ndim(right) == 1)
    return None if axis == -min(right.ndim, 2) else axis


def _where(condition: Any, *choices: Any) -> RowValues:
    rows = _first(condition, *choices)
    values = rows.device.xp.where(rows._operand(condition, True), *map(rows._operand, choices))
    return rows._result(values, rows.axis)


def _concatenate(arrays: Any, axis: int = 0) -> RowValues:
    arrays = list(arrays)
    rows = _first(*arrays)
    return rows._result(rows.device.xp.concat([*map(rows._operand, arrays)], axis=axis), rows.axis)


def _along_axis(name: str, rows: RowValues, axis: int = -1, dtype: Any = None) -> RowValues:
    return rows._result(getattr(rows.device.xp, name)(rows._operand(rows), axis=axis), rows.axis)


def _einsum(pattern: str, left: Any, right: Any) -> Any:
    return (left * right).sum(axis=0) if pattern == "ij,ij->j" else refuse_host_copy()


def _flatnonzero(rows: RowValues) -> Integers:
    return download(rows._positions(rows != 0))


def _searchsorted(rows: RowValues, wanted: Floats) -> Integers:
    return download(rows.device.xp.searchsorted(rows._operand(rows), rows._operand(wanted)))


def _bincount(groups: Any, weights: Any, count: int) -> Floats:
    """The standard cannot scatter, so the rows are sorted into runs."""
    rows = _first(groups, weights)
    xp, groups = rows.device.xp, rows._operand(groups)
    order = xp.argsort(groups)
    edges = xp.searchsorted(xp.take(groups, order), rows._operand(np.arange(count + 1)))
    if weights is None:
        return np.diff(download(edges))
    return rows._result(xp.take(rows._operand(weights), order), -1)._run_sums(edges)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.ndim: lambda rows: rows.ndim,
    np.ones_like: lambda rows: rows._result(rows.device.xp.ones_like(rows.values), rows.axis),
    np.where: _where,
    np.clip: RowValues.clip,
    np.concatenate: _concatenate,
    np.sort: partial(_along_axis, "sort"),
    np.cumsum: partial(_along_axis, "cumulative_sum"),
    np.count_nonzero: lambda rows: int((rows != 0).sum()),
    np.nanmax: lambda rows, initial: rows.max(where=~np.isnan(rows), initial=initial),
    np.flatnonzero: _flatnonzero,
    np.searchsorted: _searchsorted,
    np.einsum: _einsum,
    np.bincount: _bincount,
}
