"""Take the user's tensors in, without moving their rows."""

from __future__ import annotations

from typing import Any

from slopewise.core.errors import InputError
from slopewise.matrix.device import plain
from slopewise.matrix.device.row_values import RowValues
from slopewise.matrix.device.transfer import Device, download


def on_device(tensor: Any, name: str) -> RowValues:
    """Wrap a tensor whose first axis runs over the rows, without copying it."""
    tensor = plain(tensor)
    device = Device.of(tensor)
    if device.xp.isdtype(tensor.dtype, "complex floating"):
        raise InputError(f"{name} must hold real numbers, not {tensor.dtype}.")
    device.require_float64()
    return RowValues(device, tensor, -tensor.ndim)


def from_device(tensor: Any, name: str) -> Any:
    """Leave features where they are, and fetch anything else, such as starting coefficients."""
    return on_device(tensor, name) if name == "X" else download(plain(tensor))
