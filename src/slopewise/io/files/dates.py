"""Dates and times as people write them. The patterns suit both Polars and `re`."""

from __future__ import annotations

import re
from collections.abc import Callable

import polars as pl

DATETIME = pl.Datetime("us")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ENDINGS = "uary|ruary|ch|il|e|y|ust|t|tember|ober|ember"
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:{_ENDINGS})?\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_PART = "[0-9]{1,2}"
_DAY_OF_MONTH = rf"{_PART}(?:st|nd|rd|th|\.)?"
_YEAR = "(?:[0-9]{4}|[0-9]{2})"
_DAY = "|".join(
    [
        f"[0-9]{{4}}[-/.](?:{_PART}|{_MONTH})[-/.]{_PART}",
        f"{_PART}/{_PART}/{_YEAR}|{_PART}-{_PART}-{_YEAR}",
        rf"{_PART}\.{_PART}\.[0-9]{{4}}|[0-3][0-9]\.[01][0-9]\.[0-9]{{2}}",  # Not version 1.2.10.
        f"{_DAY_OF_MONTH}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        f"{_MONTH}[-/ ]{_DAY_OF_MONTH},?[-/ ]{_YEAR}",
    ]
)
_CLOCK = (
    "(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?"
    " ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?P<zone>[-+][0-9]{2}(?::?[0-9]{2})?)?"
)
_COMPACT = "([0-9]{4})([0-9]{2})([0-9]{2})T([0-9]{2})([0-9]{2})([0-9]{2})"
_SPELLED = f"^(?:{_WEEKDAY}(?P<day>{_DAY}))?(?:(?:^|T|,? +){_CLOCK})?$"
_NEAR_YEAR = "((?:1[6-9]|2[01])[0-9]{2})"
_MONTH_NUMBER = "(0[1-9]|1[0-2])"
_YEAR_MONTH = f"^{_NEAR_YEAR}(?:[-/]{_MONTH_NUMBER}|[-/ ]({_MONTH}))$"
_MONTH_YEAR = f"^(?:{_MONTH_NUMBER}[-/]|({_MONTH}),?[-/ ]){_NEAR_YEAR}$"
_UNIX_TIME = "([0-9:]{8}(?: utc| gmt| [-+][0-9]{4})?)"
_CTIME = f"^{_WEEKDAY}({_MONTH}) +({_PART}) {_UNIX_TIME} {_NEAR_YEAR}$"
_REWRITTEN = {
    f"^{_COMPACT}Z?$": "${1}-${2}-${3} ${4}:${5}:${6}",
    _YEAR_MONTH: "${1}-${2}${3}-01",
    _MONTH_YEAR: "${3}-${1}${2}-01",
    _CTIME: "${4}-${1}-${2} ${3}",
}
DATE = f"(?i){'|'.join([_SPELLED, *_REWRITTEN])}"  # It also matches an empty cell.
MONTH_ALONE = f"(?i){_YEAR_MONTH}|{_MONTH_YEAR}"
# Only in a column that is known to hold dates is 20210105 not a number.
_DIGITS = {f"^{_NEAR_YEAR}{_MONTH_NUMBER}([0-3][0-9])$": "${1}-${2}-${3}"}
_ZONE = (
    r"(?i)(?:[0-9]:[0-9]{2}|T[0-9]{6})(?:[.,][0-9]+)? ?(?:[ap]m)? ?"
    r"((?:z|utc|gmt)?[-+][0-9]{2}(?::?[0-9]{2})?|z|utc|gmt)(?: [0-9]{4})?$"
)
# Where this is no date, as the season 2012-13, it shows that 2011-12 is no month either.
LIKE_A_MONTH = "[0-9]{4}[-/][0-9]+|[0-9]+[-/][0-9]{4}"

_COMMON = re.compile(
    f"(?:[0-9]{{4}}-{_PART}-{_PART}|{_PART}(?P<mark>[-/.]){_PART}(?P=mark)[0-9]{{4}})"
    f"(?:(?P<gap>[ T]){_PART}:{_PART}(?P<seconds>:{_PART}(?P<fraction>[.][0-9]+)?)?(?P<utc>Z?))?"
)
_YEAR_LAST = f"^[A-Za-z,. ]*?({_PART})[-/.]({_PART})[-/.]{_YEAR}(?:$|[ ,T])"


def _first_two_parts(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    first, second = cells.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
    return first, second


def orders_shown(cells: pl.Series) -> dict[str, int]:
    """Count for each order of day and month the cells that are a date only in that order."""
    first, second = _first_two_parts(cells.filter(cells.str.contains(DATE)))
    return {
        "dmy": int((first.is_between(13, 31) & (second <= 12)).sum()),
        "mdy": int((second.is_between(13, 31) & (first <= 12)).sum()),
    }


def is_ambiguous(cells: pl.Series) -> pl.Series:
    """Find the dates, such as 03/04/2021, whose value depends on the order of day and month."""
    first, second = _first_two_parts(cells)
    return (first <= 12) & (second <= 12) & (first != second)


def zones_of(cells: pl.Series) -> pl.Series:
    """Return each date's offset from UTC, as in +05:30, or null if it states none."""
    offset = cells.str.extract(_ZONE).str.replace_all("[A-Za-z:]", "").str.replace("^$", "+")
    return offset.str.pad_end(5, "0").str.replace("(..)$", ":${1}")


def read_dates(cells: pl.Series, order: Callable[[], str]) -> pl.Series:
    """Read text as dates, asking for the `order` of day and month if need be. Others give null."""
    dates = uniform_dates(cells, order)
    return written_dates(cells, order()) if dates is None else dates


def uniform_dates(cells: pl.Series, order: Callable[[], str]) -> pl.Series | None:
    """Read a column that is all in one common format, which is twenty times as quick."""
    first = _COMMON.fullmatch(cells.drop_nulls()[0] if cells.count() else "")
    if first is None:
        return None
    pattern = "%Y-%m-%d"
    if first["mark"]:
        pattern = first["mark"].join(["%d", "%m", "%Y"] if order() == "dmy" else ["%m", "%d", "%Y"])
    if first["gap"]:
        pattern += f"{first['gap']}%H:%M{':%S' * bool(first['seconds'])}"
        pattern += "%.f" * bool(first["fraction"]) + first["utc"]
    dates = cells.str.strptime(DATETIME, pattern, strict=False, cache=not first["gap"])
    has_whole_years = (dates.dt.year() >= 1000).all()  # "%Y" would take 21 for the year 21.
    return dates if has_whole_years and dates.null_count() == cells.null_count() else None


def written_dates(cells: pl.Series, order: str) -> pl.Series:
    """Read dates in any spelling, as UTC. A time alone falls on 1970-01-01. Others give null."""
    distinct = cells.drop_nulls().unique()
    spelled = distinct
    for pattern, usual in (_REWRITTEN | _DIGITS).items():
        spelled = spelled.str.replace(f"(?i){pattern}", usual)
    parts = spelled.str.to_lowercase().str.extract_groups(f"(?i){_SPELLED}").struct.unnest()
    written = pl.col("day").is_not_null() | pl.col("hour").is_not_null()
    moment = _day(order) + pl.duration(microseconds=(_seconds() * 1e6).round().cast(pl.Int64))
    dates = parts.select(pl.when(written).then(moment)).to_series()
    return cells.replace_strict(distinct, dates, default=None, return_dtype=DATETIME)


def _day(order: str) -> pl.Expr:
    text = pl.col("day").fill_null("1970-01-01")
    parts = text.str.extract_all(f"[0-9]+|{'|'.join(_MONTHS)}")
    first, second, third = (parts.list.get(index, null_on_oob=True) for index in range(3))
    year_first = first.str.len_bytes() == 4
    month_first = first.is_in(_MONTHS) | (pl.lit(order == "mdy") & ~second.is_in(_MONTHS))
    month = pl.when(month_first & ~year_first).then(first).otherwise(second)
    month = month.replace({name: str(number) for number, name in enumerate(_MONTHS, 1)})
    day = pl.when(year_first).then(third).when(month_first).then(second).otherwise(first)
    year = pl.when(year_first).then(first).otherwise(third)
    century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))  # As in POSIX.
    year = pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year)
    iso = pl.concat_str(year, month.str.zfill(2), day.str.zfill(2), separator="-")
    return iso.str.strptime(DATETIME, "%Y-%m-%d", strict=False)


def _seconds() -> pl.Expr:
    def number(text: pl.Expr) -> pl.Expr:
        return text.str.replace(",", ".").cast(pl.Float64).fill_null(0)

    hour, half = number(pl.col("hour")), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone = number(pl.col("zone").str.replace(":", "").str.pad_end(5, "0"))
    zone_minutes = zone.sign() * (zone.abs() // 100 * 60 + zone.abs() % 100)
    return (hour * 60 + number(pl.col("minute")) - zone_minutes) * 60 + number(pl.col("second"))
