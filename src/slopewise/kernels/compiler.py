"""How kernels are compiled and cached, and how they call the formulas."""

from __future__ import annotations

import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import config, njit
from numba.core import event
from numba.extending import overload, register_jitable

from slopewise.core.progress import announce, has_audience
from slopewise.kernels.cache import KernelCache
from slopewise.kernels.intrinsics import VECTOR_BYTES

Function = TypeVar("Function", bound=Callable[..., Any])

# Full `fastmath` would assume that NaN never occurs, and so hide bad input. Kernels allocate
# nothing, which lets them do without reference counts (`_nrt`) in their inner loops.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "_nrt": False}
_INLINED = _OPTIONS | {"forceinline": True}
_SECONDS_BEFORE_NOTICE = 0.5


def _digest() -> str:
    """Identify what the code depends on that Numba's cache does not notice.

    That is the files of a kernel's callees, and the vector width, which follows the processor
    even where `NUMBA_CPU_NAME` makes Numba's own key the same for all.
    """
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("kernels/*.py"), *package.glob("objective/*.py")])
    source = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(source + b"%d" % VECTOR_BYTES).hexdigest()[:12]


_DIGEST = _digest()


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls: without the GIL, and cached on disk where possible."""
    if config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # Compiled arithmetic never warns.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # There is no writable cache folder.
        compiled._cache = KernelCache(function)  # What `cache=True` does, with Numba's own class.
    return compiled


def inlined(function: Function) -> Function:
    """Let kernels call a plain function."""
    return register_jitable(**_INLINED)(function)


def in_order(function: Function) -> Function:
    """Let kernels call a plain function whose arithmetic must not be rearranged."""
    return register_jitable(**_INLINED | {"fastmath": False})(function)


def bridge(function: Function) -> Function:
    """Make `function(formula, ...)` in a kernel run the formula's method of the same name.

    The formula is a `NamedTuple`. Its class is part of the kernel's signature, so the method
    is compiled inline and the kernel can still be cached.
    """

    @overload(function, strict=False, jit_options=_INLINED)
    def _(formula: Any, *arguments: Any) -> Any:
        return getattr(formula.instance_class, function.__name__)

    return function


class _CompilationNotice(event.Listener):
    """Explain the pause once compilations add up to a long one. Numba compiles one at a time."""

    def __init__(self) -> None:
        self._running: list[tuple[threading.Timer, float]] = []
        self._patience = _SECONDS_BEFORE_NOTICE
        self._said = False

    def _say(self) -> None:
        if not self._said:
            self._said = True
            announce("Slopewise is compiling its kernels, on first use only.")

    def _concerns_us(self, compilation: event.Event) -> bool:
        return compilation.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST)

    def on_start(self, compilation: event.Event) -> None:
        if self._concerns_us(compilation) and has_audience():
            timer = threading.Timer(self._patience, self._say)
            self._running.append((timer, time.monotonic()))
            timer.start()

    def on_end(self, compilation: event.Event) -> None:
        if self._concerns_us(compilation) and self._running:
            timer, began = self._running.pop()
            timer.cancel()
            self._patience -= time.monotonic() - began


event.register("numba:compile", _CompilationNotice())
