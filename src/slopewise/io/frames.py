"""Read one column of a pandas or Polars frame, without a copy where it is numeric.

Narwhals is not used. Through it ten pandas columns take 780 microseconds against 90, and it calls
objects and periods unknown, so most of this would remain.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np

from slopewise.core.errors import InputError
from slopewise.io.columns import (
    BOOLEAN,
    DATE,
    NUMBER,
    Column,
    Labels,
    Values,
    as_days,
    as_labels,
    level_name,
    place_in_memory,
    whole_labels,
)
from slopewise.io.forking import require_polars_threads
from slopewise.io.lists import is_list_of_numbers

# Polars takes as long to plan a query as Python takes to number this many cells.
_FEW_ROWS = 2_000
_NANOSECONDS_A_DAY = 86_400e9
_PYTHON_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def polars_column(series: Any, name: str, as_category: bool) -> Column:
    """Convert a Polars series. `as_category` keeps every digit of long whole numbers."""
    import polars as pl

    dtype = series.dtype
    if dtype == pl.Enum:
        require_polars_threads()
        return _enum_labels(series, has_declared_order=True)
    if as_category and dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        if not series.has_nulls():
            return whole_labels(series.to_numpy(), is_like_text=True)
        return whole_labels(series.fill_null(0).to_numpy(), series.is_null().to_numpy(), True)
    if as_category and dtype.is_integer():
        return as_labels(polars_column(series.cast(pl.String), name, True))._replace(is_text=False)
    if dtype in (pl.String, pl.Categorical):
        text = series if dtype == pl.String else series.cast(pl.String)
        if len(text) <= _FEW_ROWS:
            return _listed_labels(text.to_list())
        require_polars_threads()
        if as_category and (whole := _spelled_whole_numbers(text)) is not None:
            return as_labels(polars_column(whole, name, True))._replace(is_text=True)
        return _enum_labels(text.cast(pl.Enum(text.unique(maintain_order=True).drop_nulls())))
    if dtype == pl.Time:
        return Values(series.to_physical().to_numpy() / _NANOSECONDS_A_DAY, DATE)
    if dtype.is_temporal():
        return as_days(series.to_numpy(), getattr(dtype, "time_zone", None))
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise _unusable(name, dtype)
    if dtype not in (pl.Float32, pl.Int32, pl.Int64) or series.has_nulls():
        series = series.cast(pl.Float64)
    return Values(series.to_numpy(), BOOLEAN if dtype == pl.Boolean else NUMBER)


def _spelled_whole_numbers(text: Any) -> Any:
    """Return text as integers if that loses nothing, as it would of 007. Otherwise None."""
    import polars as pl

    for some in (text.head(16), text):
        numbers = some.cast(pl.Int64, strict=False)
        if not numbers.cast(pl.String).equals(some):
            return None
    return numbers


def _listed_labels(cells: list[str | None]) -> Labels:
    levels = [*(level for level in dict.fromkeys(cells) if level is not None), None]
    codes = {level: code for code, level in enumerate(levels)}
    return Labels(np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells)), levels)


def _enum_labels(series: Any, has_declared_order: bool = False) -> Labels:
    levels = series.dtype.categories.to_list()
    codes = series.to_physical().cast(int).fill_null(len(levels)).to_numpy()
    return Labels(codes, [*levels, None], has_declared_order)


def pandas_column(series: Any, name: str, as_category: bool) -> Column:
    """Convert a pandas series. `as_category` also allows a mixture of numbers and text."""
    import pandas as pd

    dtype = series.dtype
    if as_category and dtype.kind in "iu":
        if isinstance(dtype, np.dtype):
            return whole_labels(series.to_numpy(), is_like_text=True)
        values = series.to_numpy(dtype.numpy_dtype, na_value=0)
        return whole_labels(values, series.isna().to_numpy(), True)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return Values(series.to_numpy(), BOOLEAN if dtype.kind == "b" else NUMBER)
    if isinstance(dtype, pd.CategoricalDtype):
        return Labels.of(series.array.codes, dtype.categories.tolist(), has_declared_order=True)
    if isinstance(dtype, pd.ArrowDtype):
        column = polars_column(from_arrow(series.to_frame("column"))["column"], name, as_category)
        zone = getattr(dtype.pyarrow_dtype, "tz", None)
        return column._replace(zone=zone) if zone and isinstance(column, Values) else column
    if isinstance(dtype, pd.PeriodDtype):
        return as_days(series.dt.to_timestamp().to_numpy())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return as_days(series.dt.tz_convert(None).to_numpy(), _zone_name(dtype.tz))
    if dtype.kind in "mM":
        return as_days(series.to_numpy())
    if dtype.kind in "fiub":
        return _nullable_numbers(series, BOOLEAN if dtype.kind == "b" else NUMBER)
    if dtype.kind == "c":
        raise _unusable(name, dtype)
    return _pandas_objects(series, name, as_category)


def _zone_name(zone: object) -> str | None:
    """Spell a zone as Arrow does: Asia/Kolkata or +05:30."""
    return None if zone is None else re.sub("^UTC(?=[-+])", "", str(zone))


def _nullable_numbers(series: Any, kind: str) -> Values:
    return Values(series.to_numpy(np.float64, na_value=np.nan), kind)


def _pandas_objects(series: Any, name: str, as_category: bool) -> Column:
    import pandas as pd

    content = pd.api.types.infer_dtype(series, skipna=True)
    if content in (*_PYTHON_NUMBERS, "boolean"):
        return _nullable_numbers(series, BOOLEAN if content == "boolean" else NUMBER)
    if content in ("date", "datetime", "datetime64"):
        zone = _zone_name(getattr(series.dropna().iloc[0], "tzinfo", None))
        return as_days(pd.to_datetime(series, utc=True).dt.tz_convert(None).to_numpy(), zone)
    if content == "time":
        series = series.map(lambda time: time.isoformat(), na_action="ignore")
    if content in ("time", "timedelta"):
        return as_days(pd.to_timedelta(series).to_numpy())
    try:
        codes, distinct = series.array.factorize()
    except TypeError:
        raise _unusable(name, "lists or other containers") from None
    levels = distinct.tolist()
    if content != "string" and not as_category:
        is_number = np.array([isinstance(level, Real) for level in levels], bool)
        if is_number.all():
            return _nullable_numbers(series, NUMBER)
        if is_number.any():
            row = int(np.argmax(codes == is_number.argmin()))
            raise _stray(name, series.iloc[row], row, "name the column in categorical")
    return Labels.of(codes, levels)


def from_arrow(data: Any) -> Any:
    """View Arrow data as a Polars frame, keeping the declared order of its categories."""
    import polars as pl
    import pyarrow as pa

    require_polars_threads()
    table = pa.table(data)
    ordered, columns = ordered_categories(table.schema), []
    names = distinct_names(table.column_names)
    for name, field, column in zip(names, table.schema, table.columns, strict=True):
        if getattr(field.type, "tz", None):  # Polars knows no zone such as +05:30.
            column = column.cast(pa.timestamp(field.type.unit, "UTC"))
        if field.name in ordered and pa.types.is_dictionary(field.type):
            columns.append(_as_enum(column.chunks).alias(name))
        else:
            # An Enum that an older Polars wrote has its order in the field's metadata alone.
            metadata = field.metadata if pa.types.is_dictionary(field.type) else None
            alone = pa.schema([pa.field("column", column.type, metadata=metadata)])
            columns.append(pl.DataFrame(pa.table([column], schema=alone)).to_series().alias(name))
    return pl.DataFrame(columns)


def _as_enum(chunks: list[Any]) -> Any:
    """Join chunks of Arrow's codes, each of which has its own dictionary."""
    import polars as pl

    spelled = [
        [None if level is None else level_name(level) for level in chunk.dictionary.to_pylist()]
        for chunk in chunks
    ]
    enum = pl.Enum(list(dict.fromkeys(x for levels in spelled for x in levels if x is not None)))
    pairs = zip(spelled, chunks, strict=True)
    parts = [pl.Series(levels, dtype=enum).gather(pl.Series(x.indices)) for levels, x in pairs]
    return pl.concat(parts) if parts else pl.Series(dtype=enum)


def ordered_categories(schema: Any) -> set[str]:
    """Return the columns of an Arrow schema whose levels have an order. Those of pandas all do."""
    described = (schema.pandas_metadata or {}).get("columns", ())
    names = {one.get("field_name") for one in described if one["pandas_type"] == "categorical"}
    return names | {field.name for field in schema if getattr(field.type, "ordered", False)}


def arrow_zones(schema: Any) -> dict[str, str]:
    """Return the time zones in an Arrow schema, which `from_arrow` turns into UTC."""
    return {field.name: field.type.tz for field in schema if getattr(field.type, "tz", None)}


def from_python(data: Any) -> Any:
    """Make a Polars frame of a dict of columns, a dict of cells, or a list of such dicts."""
    import polars as pl

    if isinstance(data, Mapping) and not any(map(_is_column, data.values())):
        data = [data]
    if isinstance(data, list | tuple):
        names = dict.fromkeys(name for row in data for name in row)
        data = {name: [row.get(name) for row in data] for name in names}
    try:
        if isinstance(data, Mapping):
            data = [_python_series(str(name), cells) for name, cells in data.items()]
        return pl.DataFrame(data)
    except InputError:
        raise
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The data does not form a table: {error}") from error


def python_zones(data: Any) -> dict[str, str]:
    """Return the zones of the first row of what `from_python` takes. It turns offsets into UTC."""
    row = data[0] if isinstance(data, list | tuple) and data else data
    zones = {}
    for name, cells in row.items() if isinstance(row, Mapping) else ():
        cell = cells[0] if isinstance(cells, list | tuple) and cells else cells
        if isinstance(cell, datetime) and (zone := _zone_name(cell.tzinfo)):
            zones[str(name)] = zone
    return zones


def _python_series(name: str, cells: Any) -> Any:
    import polars as pl

    if not _is_column(cells):
        raise TypeError(f"{name!r} is a single value among columns")
    if isinstance(cells, list | tuple) or str(getattr(cells, "dtype", "")) == "object":
        # Polars would give the whole list the type of a NumPy integer that starts it.
        cells = [cell.item() if _is_numpy_number(cell) else cell for cell in cells]
        cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
        if any(map(is_list_of_numbers, cells[:100])):
            lists = [None if cell is None else np.asarray(cell, float).tolist() for cell in cells]
            return pl.Series(name, lists, pl.List(pl.Float64))
        words = [row for row, cell in enumerate(cells) if isinstance(cell, str)]
        if words and any(isinstance(cell, Real) for cell in cells):
            raise _stray(name, cells[words[0]], words[0], "make the whole column text")
    return pl.Series(name, cells, strict=False)


def _is_numpy_number(cell: object) -> bool:
    return isinstance(cell, np.generic) and cell.dtype.kind in "fiub"


def _is_column(cells: object) -> bool:
    return hasattr(cells, "__len__") and not isinstance(cells, str | bytes)


def distinct_names(labels: Any) -> list[str]:
    """Turn column labels into text, and number the repeats as `a`, `a.1`, `a.2`."""
    names = [str(label) for label in labels]
    taken, repeats = set(names), dict[str, int]()
    for position, name in enumerate(names):
        if name in repeats:
            while (numbered := f"{name}.{repeats[name]}") in taken:
                repeats[name] += 1
            names[position] = numbered
            taken.add(numbered)
        repeats.setdefault(name, 1)
    return names


def _stray(name: str, value: object, row: int, remedy: str) -> InputError:
    return InputError(
        f"Column {name!r} holds numbers, but also {value!r:.60} at {place_in_memory(row)}. Correct "
        f"that value, or {remedy}."
    )


def _unusable(name: str, content: object) -> InputError:
    return InputError(
        f"Column {name!r} holds {content}, not numbers, text or dates. Leave it out with drop."
    )
