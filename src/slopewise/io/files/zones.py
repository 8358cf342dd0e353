"""Time zones. Dates are held as UTC, and a model remembers the zones that it was fitted on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from slopewise.core.errors import InputError
from slopewise.io.files.reading import name_key

_MIXED = "mixed"


class Zones:
    """The zones of a table's columns, and of those in the `formats` of the model that reads it."""

    def __init__(self, formats: Mapping[str, Any]) -> None:
        fitted = formats.get("zones")
        self._fitted = fitted if isinstance(fitted, dict) else {}
        self.found: dict[str, str] = {}

    def note(self, name: str, zones: Iterable[str]) -> None:
        """Take note of zones that a column states."""
        for zone in zones:
            zone = "+00:00" if zone == "UTC" else zone
            if self.found.setdefault(name_key(name), zone) != zone:
                self.found[name_key(name)] = _MIXED

    def is_zoned(self, name: str) -> bool:
        """Tell whether the model was fitted on times with a zone in this column."""
        return bool(self._fitted) and name_key(name) in self._fitted

    def as_utc(self, name: str, clock: Any, place: Callable[[int], str]) -> Any:
        """Read a Polars series of times with no zone as clock times in the model's zone."""
        import polars as pl

        zone = str(self._fitted[name_key(name)])
        if offset := re.fullmatch(r"([-+])(\d\d):(\d\d)", zone):
            sign = -1 if offset[1] == "-" else 1
            return clock - sign * timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        try:
            zoned = clock.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
            lost = zoned.is_null() & clock.is_not_null()
            cause = f"the clocks of {zone}, the model's zone, skip or repeat that time"
        except pl.exceptions.PolarsError:
            zoned, lost = None, clock.is_not_null()
            cause = "the model was fitted on times in several zones or offsets"
        if lost.any():
            row = lost.arg_true()[0]
            raise InputError(
                f"{clock[row]} in column {name!r}, {place(row)}, has no time zone, and {cause}. "
                "Give the times their zone."
            )
        return clock if zoned is None else without_zone(zoned)


def without_zone(times: Any) -> Any:
    """Return a Polars series of times with a zone as plain UTC."""
    return times.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
