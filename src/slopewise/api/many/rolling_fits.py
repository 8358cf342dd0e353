"""`rolling`: a fit for the window that ends at each row."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Unpack

import numpy as np

from slopewise.api.many.estimated import Estimated, check_dataset
from slopewise.api.many.windows import checked_window, read_times, window_starts
from slopewise.api.session import Session
from slopewise.core import progress, threads
from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.design.base import Design
from slopewise.design.recipe import make_recipe
from slopewise.design.table_design import TableDesign
from slopewise.design.usable_rows import usable_rows
from slopewise.inputs.dataset import Dataset
from slopewise.io.alignment import refuse_reordered
from slopewise.io.input_kinds import InputKind, input_kind, is_file_input, is_series, series_name
from slopewise.io.table import as_list
from slopewise.io.table_kinds import open_table
from slopewise.options import OPTIONS, READING_OPTIONS, TABLE_OPTIONS, Options
from slopewise.options.many import ROLLING_OPTIONS, ManyOptions, accepted
from slopewise.options.signatures import lists_options
from slopewise.solvers.stacked_fits import TOO_FEW_ROWS, Estimates, solve_stack
from slopewise.sources.root_stack import window_roots
from slopewise.sources.statistics import LARGEST_VALUE, refuse_bad_values

_WHAT = "rolling fits"
_TASK_WINDOWS = 2**14


@dataclass(frozen=True, eq=False, repr=False)
class RollingFits(Estimated):
    """A fit for each row, of the window that ends there. It is NaN until the window is full.

    Attributes:
        design: How the data became the features.
        estimates: The coefficients and their errors.
        window: The window, as it was given.
        time: Each row's time, if there were times.
        time_name: The name of their column.
    """

    design: Design
    estimates: Estimates
    window: Any
    time: Numbers | None = None
    time_name: str = "time"

    def to_frame(self) -> Any:
        """Return a Polars frame: each row's number or time, rows, R², parameters and errors."""
        if self.time is None:
            return self._frame([("row", np.arange(len(self)))])
        return self._frame([(self.time_name, self.time)])

    def __repr__(self) -> str:
        return (
            f"RollingFits(rows={len(self)}, features={self.design.width}, window={self.window!r})"
        )


@lists_options(ManyOptions, without=OPTIONS.keys() - ROLLING_OPTIONS)
def rolling(
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    window: int | str | timedelta | np.timedelta64 | None,
    time: Any = None,
    **options: Unpack[ManyOptions],
) -> RollingFits:
    """Fit least squares or ridge to the window that ends at each row, that row included.

    Each fit is as accurate as a QR factorisation of its window, and a row that has left it
    leaves no trace. The rows and the results are held in memory, for at most 512 features.

    Args:
        X: An array, a dataframe or files.
        y: The target, or a column for each of several. A table can name its own with `target`.
        sample_weight: A relative weight for each row.
        window: A number of rows; a length of time, such as "30d"; or None for all the rows so far.
        time: The column that puts the rows in order, or each row's time. It is no feature, unless
            `features` or a formula names it.
        **options: `alpha` for ridge, `fit_intercept`, and those that say how to read a table.

    Returns:
        A fit for each row of `X`, in the order of `X`.

    Raises:
        InputError: The data or the options cannot be used.

    Examples:
        >>> rolling([1, 2, 3, 4, 5], [1, 2, 3, 6, 9], window=3).coef.round(6).ravel()
        array([nan, nan,  1.,  2.,  3.])
    """
    span, given = checked_window(window), accepted(options, ROLLING_OPTIONS, _WHAT)
    _check_input(X)
    table = {name: value for name, value in given.items() if name in TABLE_OPTIONS}
    refuse_reordered(X, {"time": time})
    _refuse_looking_ahead(X, y, sample_weight, table)
    time_name, times = _times(X, time, table)
    if isinstance(time, str) and not _is_asked_for(time_name, given):
        given["drop"] = [*as_list(given.get("drop")), time_name]
    with Session(given, X) as session:
        dataset = session.load(X, y, sample_weight)
        check_dataset(dataset, _WHAT)
        values, weights = _all_rows(dataset, _usable(dataset, X, y, sample_weight, table))
        if times is not None and len(times) != len(values):
            raise InputError(f"X has {len(values):,} rows, but time has {len(times):,}.")
        order: Any = slice(None)
        if times is not None and (times[1:] < times[:-1]).any():
            order = np.argsort(times, kind="stable")
        starts, unfilled = window_starts(span, len(values), None if times is None else times[order])
        rows = values[order], weights[order]
        estimates = _fit_windows(*rows, starts, unfilled, dataset.design, session.options)
    if not isinstance(order, slice):
        estimates = Estimates._make(array[..., np.argsort(order)] for array in estimates)
    return RollingFits(dataset.design, estimates, window, times, time_name)


def _check_input(X: Any) -> None:
    if input_kind(X) in (InputKind.DASK_ARRAY, InputKind.DASK_TABLE):
        raise InputError("Rolling fits hold their rows in memory. Compute the Dask data first.")
    if is_file_input(X) and "-" in map(str, X if isinstance(X, list | tuple) else [X]):
        raise InputError("Rolling fits read their files more than once, so not standard input.")


def _refuse_looking_ahead(X: Any, y: Any, sample_weight: Any, options: Mapping[str, Any]) -> None:
    """Refuse features whose values in a window would depend on the rows after it."""
    if options.get("missing") == "mean":
        raise InputError(
            "missing='mean' would let later rows into each window. Leave it out, or fill the gaps "
            "first from earlier rows."
        )
    if input_kind(X) is InputKind.TABLE and options.keys() & {"formula", "terms"}:
        recipe = make_recipe(open_table(X, options), y, sample_weight, None, options)
        if splines := recipe.unplaced_splines:
            raise InputError(
                f"A window cannot look ahead to place {splines[0].stem!r}. Give "
                "its knots, lower_bound and upper_bound."
            )


def _is_asked_for(name: str, options: Mapping[str, Any]) -> bool:
    """Tell whether the user has settled a column's part, by listing features or in a formula."""
    mention = re.search(rf"(?<!\w){re.escape(name)}(?![\w(])", options.get("formula") or "", re.I)
    return options.get("features") is not None or mention is not None


def _times(X: Any, time: Any, options: Mapping[str, Any]) -> tuple[str, Numbers | None]:
    """Return the name of the times, and their values."""
    if time is None:
        return "time", None
    if isinstance(time, str):
        if input_kind(X) is not InputKind.TABLE:
            raise InputError(f"time={time!r} names a column, but X has none. Pass the times.")
        table = open_table(X, options)
        name = table.find(time, "named in time")
        return name, read_times(table, name)
    table = open_table(time if is_series(time) else {"time": np.asarray(time)}, {})
    return series_name(time) or "time", read_times(table, table.names[0])


def _usable(
    dataset: Dataset, X: Any, y: Any, sample_weight: Any, table: Mapping[str, Any]
) -> Numbers | None:
    """Mark the table's rows that have every value, if any lacks one."""
    design = dataset.design
    if not (dataset.omissions.rows and isinstance(design, TableDesign)):
        return None
    reading = {name: x for name, x in table.items() if name in (*READING_OPTIONS, "weights")}
    recipe, _, parts = design.read_to_score(X, y, sample_weight, reading, {})
    marks = []
    for part in parts():
        marks.append(np.zeros(part.rows, bool))
        marks[-1][usable_rows(part, recipe, design.survey.kinds)] = True
    return np.concatenate(marks)


def _all_rows(dataset: Dataset, is_usable: Numbers | None) -> tuple[Floats, Floats]:
    """Return the features and targets of every row, and its weight, which is zero if unusable."""
    source, start = dataset.source, 0
    values, weights = np.empty((source.rows, source.width + source.n_targets)), np.ones(source.rows)
    for block in source.blocks():
        rows = slice(start, start := start + block.rows)
        values[rows, : source.width] = block.features.to_array()
        values[rows, source.width :] = block.targets
        if block.weights is not None:
            weights[rows] = block.weights
    if not np.vdot(values, values) < (LARGEST_VALUE / 4) ** 2:
        refuse_bad_values(source)
    if not weights.any():
        raise InputError("Every weight is zero, so there is nothing to fit.")
    if is_usable is None:
        return values, weights
    latest = np.maximum(np.cumsum(is_usable) - 1, 0)  # Any real row is a better filler than zeros.
    return values[latest], weights[latest] * is_usable


def _fit_windows(
    values: Floats,
    weights: Floats,
    starts: Integers,
    unfilled: int,
    design: Design,
    options: Options,
) -> Estimates:
    """Fit each full window that has as many rows as parameters, or with a penalty any."""
    count, counted = len(values), np.append(0, np.cumsum(weights > 0))
    rows = counted[1:] - counted[starts]
    least = 1 if options.is_penalised else design.width + options.fit_intercept
    is_fitted = rows >= least
    is_fitted[:unfilled] = False
    shape = len(design.target_names), design.width + 1, count
    floats = np.empty(shape), np.empty(shape), np.empty((shape[0], count))
    estimates = Estimates(*floats, rows, np.zeros(count, int), np.full(count, TOO_FEW_ROWS))
    for array in floats:
        array[..., np.flatnonzero(~is_fitted)] = np.nan

    @np.errstate(all="ignore")
    def fit(ends: Integers) -> int:
        for last, stack in window_roots(values, weights, starts[ends], ends, rows[ends]):
            is_run = last[-1] - last[0] < len(last)
            places = slice(last[0], last[-1] + 1) if is_run else last
            for array, found in zip(estimates, solve_stack(stack, design, options), strict=True):
                array[..., places] = found
        return int(ends[-1])

    # Each task begins by summing a whole window, which must be a small share of its work.
    ends, step = np.flatnonzero(is_fitted), max(_TASK_WINDOWS, 4 * int(rows.max()))
    tasks = (ends[start : start + step] for start in range(0, len(ends), step))
    for end in threads.ordered_map(fit, tasks):
        progress.report("Fitting the windows", end / count)
    return estimates
