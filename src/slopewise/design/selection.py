"""`where`: an SQL condition that picks the rows to learn from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers
from slopewise.design.expressions import as_datetimes
from slopewise.io.columns import BOOLEAN, DATE, Column, Labels, Part, level_value, taken
from slopewise.io.files.reading import INPUT_OPTIONS
from slopewise.io.forking import require_polars_threads
from slopewise.io.table import Table

# What a fitted model or a stream can be told with more rows.
ROW_OPTIONS = (*INPUT_OPTIONS, "where")

_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|`[^`]*`")
# A query could read other files, and an aggregate would see one part of the rows at a time.
_BEYOND_THE_ROW = re.compile(
    r"(?i)--|/\*|\b(?:select|table)\b|\b(?:over|avg|sum|count|min|max|median|first|last|std\w*|"
    r"var\w*|quantile\w*|corr|covar\w*|\w+_agg|lag|lead|\w*rank|row_number)\s*\("
)


@dataclass
class Selection(Part):
    """The rows at the `positions` of a part that had `rows + excluded`."""

    positions: Integers = field(kw_only=True)
    excluded: int = field(kw_only=True)


def count_excluded(part: Part) -> int:
    return part.excluded if isinstance(part, Selection) else 0


def selected_parts(
    table: Table, columns: Mapping[str, str], kinds: Mapping[str, str], where: str | None
) -> Iterator[Part]:
    """Yield what `table.parts` does, less the rows for which `where` is false or unknown."""
    if where is None:
        yield from table.parts(columns, kinds)
        return
    callers = {own: name for name, own in columns.items()}
    found = {name: table.find(name, "named in where") for name in _columns_in(where)}
    columns = {own: own for own in found.values() if own not in callers} | dict(columns)
    for part in table.parts(columns, kinds):
        cells = {name: part[callers.get(own, own)] for name, own in found.items()}
        yield _selection(part, np.flatnonzero(_holds(where, cells, part.rows)))


def _columns_in(where: str) -> list[str]:
    import polars as pl

    require_polars_threads()
    if found := _BEYOND_THE_ROW.search(_QUOTED.sub("''", where)):
        raise InputError(
            f"where must be a condition on one row at a time, so it cannot use "
            f"{found[0].rstrip('( ')!r}."
        )
    if re.search(r"&|(?<!\|)\|(?!\|)", _QUOTED.sub("''", where)):  # In SQL these work on bits.
        raise _unusable(where, "join conditions with AND and OR, not & and |")
    try:
        return pl.sql_expr(where).meta.root_names()
    except pl.exceptions.PolarsError as error:
        raise _unusable(where, error) from error


def _holds(where: str, cells: Mapping[str, Column], rows: int) -> Any:
    """Evaluate the condition. Only a query, which knows the types, reads '2024-01-31' as a date."""
    import polars as pl

    first_error: object = None
    for series in product(*(_readings(name, column) for name, column in cells.items())):
        try:
            marks = pl.DataFrame(series).sql(f"SELECT ({where}) FROM self").to_series()
        except pl.exceptions.PolarsError as error:
            first_error = first_error or error
            continue
        if marks.dtype not in (pl.Boolean, pl.Null):
            raise _unusable(where, "it must be true or false, as age > 30 is")
        if not cells:
            marks = pl.select(pl.sql_expr(where)).to_series()
        return np.broadcast_to(marks.cast(pl.Boolean).fill_null(False).to_numpy(), rows)
    raise _unusable(where, first_error)


def _readings(name: str, column: Column) -> list[Any]:
    """Return a column in each type that a condition may take it for.

    A category of years may be compared with 2020 or '2020', and an empty column with anything.
    """
    import polars as pl

    if isinstance(column, Labels):
        readings = [pl.Series(name, column.levels, pl.String)]
        values = [level_value(level) for level in column.levels]
        if None not in values[:-1]:
            readings.append(pl.Series(name, values, pl.Float64))
        return [levels.gather(column.codes) for levels in readings]
    numbers = pl.Series(name, column.array, nan_to_null=True)
    if column.kind == DATE:
        return [as_datetimes(column.array).alias(name)]
    if not numbers.count():
        return [numbers, numbers.cast(pl.String), numbers.cast(pl.Boolean)]
    return (
        [numbers.cast(pl.Boolean), numbers.cast(pl.Int8)] if column.kind == BOOLEAN else [numbers]
    )


def _unusable(where: str, reason: object) -> InputError:
    cause = str(reason).strip().partition("\n")[0].rstrip(".")
    return InputError(f"where={where!r:.200} cannot be used: {cause}.")


def _selection(part: Part, positions: Integers) -> Selection:
    def native(name: str) -> Any:
        series: Any = part.native(name)
        return getattr(series, "iloc", series)[positions]

    changes: dict[str, Any] = {
        "rows": len(positions),
        "read": lambda name: _without_unused_levels(taken(part.read(name), positions)),
        "native": native,
        "place": lambda row: part.place(int(positions[row])),
        "columns": {
            name: _without_unused_levels(taken(column, positions))
            for name, column in part.columns.items()
        },
        "known_gaps": {},
    }
    return Selection(
        **vars(part) | changes, positions=positions, excluded=part.rows - len(positions)
    )


def _without_unused_levels(column: Column) -> Column:
    if not isinstance(column, Labels) or column.has_declared_order:
        return column
    occurs = np.bincount(column.codes, minlength=len(column.levels)) > 0
    occurs[-1] = True
    levels = [column.levels[code] for code in np.flatnonzero(occurs).tolist()]
    return column._replace(codes=(np.cumsum(occurs) - 1)[column.codes], levels=levels)
