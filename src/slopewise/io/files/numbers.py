"""Numbers as people write them: 1,234.5 and 1.234,5, $19 and 58%, (3.50) for a loss.

The patterns suit both Polars and `re`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import polars as pl

_SPACE = "[ \u00a0\u202f\u2009]"
_MINUS = "[-\u2212\u2013]"
_SIGN = rf"(?:\+|{_MINUS})?"
_CURRENCY = "(?:(?:US|AU|CA|NZ|HK|A|C|R)?[$]|[€£¥₹₩₽₺₪₫₱฿]|USD|EUR|GBP|CHF|JPY|INR|kr|zł|Kč)"


def _digits(decimal: str) -> str:
    mark, other = ("[.]", ",") if decimal == "." else (",", "[.]")
    group = f"(?:{other}|{_SPACE}|['\u2019])"
    whole = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if decimal == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # Indian groups: 3,80,41,754.
    return f"(?:(?:{whole}|[0-9]+)(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def _cell(digits: str) -> str:
    amount = f"(?:{_CURRENCY}{_SPACE}*)?(?:{digits})(?:{_SPACE}?(?:{_CURRENCY}|%))?"
    signed = f"{_SIGN}{amount}|{_CURRENCY}{_SPACE}*{_MINUS}(?:{digits})"
    return rf"^(?:{signed}|(?:{_CURRENCY}{_SPACE}*)?\({amount}\)|{_SIGN}(?i:inf|infinity))$"


_EITHER = f"{_digits('.')}|{_digits(',')}"
NUMBER_PATTERN = _cell(_EITHER)
FLAGGED = f"^[<>~≈≤≥]=? ?{_SIGN}(?:{_EITHER})$|^{_SIGN}(?:{_EITHER})[-*]$"  # <0.5, 4.2*
QUANTITY = rf"^{_SIGN}(?:{_EITHER}){_SPACE}?([^-+0-9\s.,:/_][^0-9]{{0,11}}[23]?)$"
_WRITTEN_WITH = {decimal: _cell(_digits(decimal)) for decimal in ".,"}


def marks_shown(cells: pl.Series) -> dict[str, int]:
    """Count for each decimal mark the cells that are a number only with that mark."""
    point, comma = (cells.str.contains(_WRITTEN_WITH[mark]) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def is_ambiguous(cells: pl.Series) -> pl.Series:
    """Find the numbers, such as 1,234, whose value depends on the decimal mark."""
    return cells.str.contains("^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$")


def without_units(cells: pl.Series, units: Sequence[str]) -> pl.Series:
    """Take any of `units` off the end of each number."""
    if not units:
        return cells
    return cells.str.replace(_ending_in(units), "${1}")


def units_of(cells: pl.Series, units: Sequence[str]) -> pl.Series:
    """Return which of `units` each number has."""
    return cells.str.extract(_ending_in(units), 2)


def _ending_in(units: Sequence[str]) -> str:
    choices = "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", unit) for unit in units)
    return f"([0-9]){_SPACE}*({choices})$"


def signs(cells: pl.Series) -> pl.Series:
    """Return each number's currency or percent sign."""
    return cells.str.extract(f"({_CURRENCY}|%)")


def plain_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Read the numbers with no sign of currency and no groups. Any other cell gives null."""
    if decimal == ",":
        cells = cells.str.replace(".", "x", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def written_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Read numbers in any spelling. Any other cell gives null."""
    cell = pl.first()
    bare = cell.str.replace_all(_CURRENCY, "").str.replace("^[^0-9.,iI]+", "")
    bare = bare.str.replace_all(f"[^-+0-9a-zA-Z{decimal}]", "").str.replace(",", ".")
    size = bare.cast(pl.Float64, strict=False)
    value = pl.when(cell.str.contains(f"^[^0-9]*(?:{_MINUS}|[(])")).then(-size).otherwise(size)
    checked = pl.when(cell.str.contains(_WRITTEN_WITH[decimal])).then(value)
    return cells.to_frame().select(checked.alias(cells.name)).to_series()
