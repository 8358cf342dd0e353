"""Arrays of other libraries, such as PyTorch and CuPy, through the array API.

One in the host's memory is viewed as a NumPy array. Any other stays on its device, as a kind of
matrix. Importing this package imports neither of those libraries nor array-api-compat.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import numpy as np

from slopewise.core.errors import InputError, import_extra

_DLPACK_HOST_MEMORY = (1, 3)  # Ordinary, and pinned for CUDA.


def is_tensor(values: object) -> bool:
    """Tell whether this is an array of the array API's kind, and not NumPy's."""
    kind = type(values)
    if not hasattr(kind, "__dlpack__") or isinstance(values, np.ndarray):
        return False
    return hasattr(kind, "__array_namespace__") or _library(values) in ("torch", "cupy")


def is_on_device(values: object) -> bool:
    """Tell whether these are `RowValues`, without importing their module."""
    return hasattr(type(values), "to_host")


def _library(values: object) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in type(values).__mro__)
    return next((name for name in packages if name in ("torch", "cupy")), "")


def compat() -> Any:
    return import_extra("array_api_compat", "gpu", "An array on a device")


def plain(tensor: Any) -> Any:
    """Return the same values with no record of gradients. A fit is not differentiated."""
    if _library(tensor) != "torch":
        return tensor
    if tensor.layout != sys.modules["torch"].strided or tensor.is_meta:
        raise InputError("A tensor must hold dense values. Pass a sparse one as a SciPy matrix.")
    return tensor.detach()


def host_view(tensor: Any) -> Any:
    """Return a tensor as a NumPy array on the same memory, or None if it is on a device."""
    tensor = plain(tensor)
    if tensor.__dlpack_device__()[0] not in _DLPACK_HOST_MEMORY:
        return None
    if str(tensor.dtype) == "torch.bfloat16":  # NumPy has no such type.
        tensor = tensor.float()
    with suppress(RuntimeError):  # How a simulated device declines.
        return np.asarray(tensor)
    return None


def like(given: Any, result: Any) -> Any:
    """Return a result as the kind of array that it was computed from."""
    if not is_tensor(given):
        return result
    if not isinstance(result, np.ndarray):
        return result.values
    library = sys.modules["torch"] if _library(given) == "torch" else given.__array_namespace__()
    return library.asarray(result, device=given.device)
