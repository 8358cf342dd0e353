"""A linear model, exported by Slopewise. It needs only the standard library.

`predict(row)` takes a dict of a row's cells, in which None and NaN are missing.
"""

import math
import unicodedata
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)


def _is_missing(cell: Any) -> bool:
    # pandas' NA is neither equal nor unequal to itself.
    return cell is None or type(cell).__name__ == "NAType" or cell != cell


def _number(cell: Any) -> float:
    if isinstance(cell, str):
        cell = {"true": 1, "false": 0, "": None}.get(cell.lower(), cell)
    return math.nan if _is_missing(cell) else float(cell)


def _member(cells: Any, position: int) -> Any:
    return cells[position] if hasattr(cells, "__len__") else None


def _zone(name: str | None) -> tzinfo | None:
    if name == "mixed":
        raise ValueError("The model was fitted on times in several zones. Give this time its own.")
    if name is None:
        return UTC
    return datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def _days(cell: Any, zone: str | None = None) -> float:
    """Count a date, or its ISO 8601 text, in days from 1970. A plain time is one in `zone`."""
    if _is_missing(cell) or cell == "":
        return math.nan
    if isinstance(cell, timedelta):
        return cell / _DAY
    if isinstance(cell, time):
        cell = datetime.combine(_EPOCH, cell)
    moment = cell if isinstance(cell, datetime) else datetime.fromisoformat(str(cell))
    return (moment.replace(tzinfo=moment.tzinfo or _zone(zone)) - _EPOCH) / _DAY


def _calendar(field: str, seconds: float, zone: str | None) -> float:
    if math.isnan(seconds):
        return math.nan
    clock = (_EPOCH + timedelta(seconds=seconds)).astimezone(_zone(zone))
    return clock.isoweekday() if field == "weekday" else getattr(clock, field)


def _spelling(cell: Any) -> str:
    """Spell a cell as the levels are."""
    if isinstance(cell, date):
        moment = _EPOCH + timedelta(milliseconds=round(_days(cell) * 86_400_000))
        text = moment.isoformat(timespec="milliseconds").removesuffix("+00:00")
        return text.removesuffix(":00.000").removesuffix(".000").removesuffix("T00:00")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _level(cell: Any, levels: dict[str, Any]) -> int | None:
    """Find a cell's level by its spelling, or else by what that means. None is an unseen one."""
    if _is_missing(cell):
        return levels["missing"]
    if (text := _spelling(cell)) in levels["spellings"]:
        return levels["spellings"][text]
    text = unicodedata.normalize("NFC", text).strip().replace("\u00a0", " ")
    if text in levels["texts"]:
        return levels["texts"][text]
    try:
        if text[4:8:3] == "--" and text[10:11] in ("T", " "):
            return levels["texts"].get(_spelling(datetime.fromisoformat(text)))
        return levels["numbers"].get(_number(text))
    except ValueError:
        return None


def _floor(value: float) -> float:
    return math.floor(value) if math.isfinite(value) else value


def _first(*values: float) -> float:
    return next((value for value in values if not math.isnan(value)), math.nan)
