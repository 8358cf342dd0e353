"""Which rows each window holds."""

from __future__ import annotations

import re
from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers, Numbers
from slopewise.io.columns import DATE, Labels, Part
from slopewise.io.table import Table

_MICROSECONDS = {"w": 604_800e6, "d": 86_400e6, "h": 3600e6, "min": 60e6, "s": 1e6, "ms": 1e3}
_PIECE = re.compile(r"(\d+(?:\.\d+)?) ?(min|ms|[wWdDhHs])")


def checked_window(window: object) -> int | np.timedelta64 | None:
    """Return a window as a number of rows, a length of time, or None for one that expands."""
    span: Any = window
    if isinstance(window, str) and not _PIECE.sub("", window).strip():
        pieces = _PIECE.findall(window)
        length = sum(float(count) * _MICROSECONDS[unit.lower()] for count, unit in pieces)
        span = np.timedelta64(round(min(length, 2.0**62)), "us")
    if isinstance(span, timedelta | np.timedelta64):
        if np.timedelta64(span, "us") > np.timedelta64(0, "us"):
            return np.timedelta64(span, "us")
    elif span is None:
        return None
    elif isinstance(span, Integral) and not isinstance(span, bool) and int(span) > 0:
        return int(span)
    raise InputError(
        f"window must be a number of rows, a length of time such as '30d' in "
        f"{', '.join(_MICROSECONDS)}, or None to expand, not {window!r:.60}."
    )


def read_times(table: Table, name: str) -> Numbers:
    """Return a column of dates as microseconds, or one of numbers as it is."""
    return np.concatenate([_times(part, name) for part in table.parts({name: name}, {})])


def _times(part: Part, name: str) -> Numbers:
    if isinstance(part[name], Labels):
        raise InputError(f"The time {name!r} must hold dates or numbers, but it holds text.")
    if (gaps := part.gaps(name)) is not None:
        raise InputError(f"The time {name!r} has no value at {part.place(int(gaps.argmax()))}.")
    values = part.numbers(name)
    if part[name].kind != DATE:
        return values
    # Whole days are taken apart first, or the product would round by a microsecond.
    days = np.floor(values)
    within = np.round((values - days) * _MICROSECONDS["d"]).astype("timedelta64[us]")
    return days.astype(np.int64).astype("datetime64[D]") + within


def window_starts(
    window: int | np.timedelta64 | None, rows: int, times: Numbers | None
) -> tuple[Integers, int]:
    """Return the first row of the window that ends at each, and how many are not yet full.

    A window of time that ends at `t` holds the rows after `t - window`. `times` must be in order.
    """
    if window is None:
        return np.zeros(rows, np.intp), 0
    if not isinstance(window, np.timedelta64):
        window = min(window, rows + 1)
        return np.maximum(np.arange(1 - window, rows + 1 - window), 0), window - 1
    if times is None or times.dtype.kind != "M":
        raise InputError("A window that is a length of time needs time, a column of dates.")
    starts = np.searchsorted(times, times - window, side="right")
    return starts, int(np.count_nonzero(starts == 0))
