"""A device, and the only two ways across to it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Numbers
from slopewise.matrix.device import compat


class Device(NamedTuple):
    """Where an array lives: its library's namespace `xp`, and that library's name for the place."""

    xp: Any
    place: Any

    @classmethod
    def of(cls, tensor: Any) -> Device:
        return cls(compat().array_namespace(tensor), compat().device(tensor))

    def require_float64(self) -> None:
        try:
            dtype = self.xp.zeros(1, dtype=self.xp.float64, device=self.place).dtype
        except (TypeError, ValueError):
            dtype = None
        if dtype is None or dtype != self.xp.float64:  # JAX answers with float32 by default.
            raise InputError(
                f"The device {self.place} has no float64, which the sums behind a certified fit "
                "need. Move the data to the CPU, or in JAX set jax_enable_x64."
            )

    def upload(self, values: Any) -> Any:
        """Copy numbers from the host, as truth values, 64-bit integers or float64."""
        values = np.asarray(values)
        dtype = {"b": bool, "f": np.float64}.get(values.dtype.kind, np.int64)
        return self.xp.asarray(np.array(values, dtype, order="C"), device=self.place)


def download(values: Any) -> Numbers:
    """Copy an array to the host."""
    if compat().is_cupy_array(values) or compat().is_torch_array(values):
        return np.asarray(compat().to_device(values, "cpu")).copy()
    return np.array(np.from_dlpack(values, device="cpu"))
