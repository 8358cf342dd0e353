"""The kinds of option that have a value for each feature, and how a command line writes them."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from slopewise.core.errors import InputError
from slopewise.options.kinds import ARRAY, Kind


def _pair(text: str) -> tuple[float | None, float | None]:
    ends = (end.strip().lower() for end in re.split("[:,]", text))
    lower, upper = (None if end in ("", "none") else float(end) for end in ends)
    return lower, upper


def _factors(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else float(text)


def _gather(parse: Callable[[str], Any], usage: str, texts: list[str]) -> Any:
    """Read one value for all the features, or any number of `NAME=VALUE`."""
    try:
        if len(texts) == 1 and "=" not in texts[0]:
            return parse(texts[0])
        return {name: parse(value) for name, value in (text.rsplit("=", 1) for text in texts)}
    except ValueError:
        raise InputError(f"{usage}, not {' '.join(texts)!r:.80}.") from None


BOUNDS = Kind(
    "a pair (lower, upper), a dict of pairs",
    lambda x: hasattr(x, "items") or (ARRAY.accepts(x) and len(x) == 2),
    str,
    "[NAME=]LOW:HIGH",
    repeats=True,
    gather=partial(_gather, _pair, "--bounds takes LOW:HIGH once, or NAME=LOW:HIGH for each name"),
)
FACTORS = Kind(
    "an array of numbers, a dict of them",
    ARRAY.accepts,
    str,
    "NAME=N",
    repeats=True,
    gather=partial(
        _gather, _factors, "--penalty-factor takes N,N,... once, or NAME=N for each name"
    ),
)
