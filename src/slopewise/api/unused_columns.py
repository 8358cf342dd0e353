"""Fit a sparse matrix without its unused columns, which are most of those of hashed text.

Their coefficients are zero whatever the loss and penalty, so they are put back only at the end.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from slopewise.core.history import capacity
from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.core.positions import Positions
from slopewise.core.thresholds import THRESHOLDS
from slopewise.design.base import ArrayDesign
from slopewise.inputs.dataset import Dataset
from slopewise.matrix.compiled import SparseMatrix
from slopewise.model.curvature import Curvature
from slopewise.model.model import Model
from slopewise.options import Options
from slopewise.sources.block import Block
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import Source

# These speak of every column by its position, or watch them all.
_BY_COLUMN = frozenset(
    {"callback", "coef_init", "validation", "bounds", "positive", "penalty_factor"}
)
# A column costs a fit about as much as this many stored values do.
_COLUMN_COST = 16


def fit_used_columns(
    fit: Callable[[Dataset], Model], dataset: Dataset, options: Options
) -> Model | None:
    """Return the model of `fit` on the used columns, if leaving out the rest is worth a copy."""
    source = dataset.source
    if source.width <= max(THRESHOLDS.max_factor_width, source.cells // _COLUMN_COST):
        return None
    if options.method != "auto" or options.asks_for_errors or _BY_COLUMN & options.given.keys():
        return None
    whole = source.in_memory() if type(source) is MemorySource else None
    if whole is None or not isinstance(whole.features, SparseMatrix):
        return None
    marks = whole.features.used_columns()
    used = np.flatnonzero(marks)
    if not 0 < 2 * len(used) <= source.width:
        return None
    narrow = _UsedColumns(whole._replace(features=whole.features.renumbered(used)), source, used)
    design = ArrayDesign(len(used), source.n_targets)
    model = fit(dataset.on(narrow)._replace(design=design))
    return replace(_widened(model, marks, used), design=dataset.design)


class _UsedColumns(MemorySource):
    """Its messages name the columns as the user knows them."""

    def __init__(self, whole: Block, original: Source, used: Integers) -> None:
        super().__init__(whole)
        self.numbering, self._original, self._used = original.numbering, original, used

    def describe(self, column: int) -> str:
        if column < self.width:
            return self._original.describe(int(self._used[column]))
        return self._original.describe(column - self.width + self._original.width)


def _widened(model: Model, marks: Numbers, used: Integers) -> Model:
    widen = partial(_with_zeros, used, len(marks))
    constant = ~marks
    constant[used[np.asarray(model.constant, np.intp)]] = True
    unidentified = None
    if not np.any(model.alpha):
        unsettled = np.append(~marks, False)
        unsettled[np.append(used, len(marks))[np.asarray(model.unidentified or (), np.intp)]] = True
        unidentified = Positions(unsettled)
    curvature = model.curvature
    if curvature is None:
        assert model.moments is not None
        curvature = Curvature.of_moments(model.moments, model.params, model.quality.mse)
    gradient = widen(curvature.gradient) if curvature.gradient is not None else None
    mean, variance = widen(curvature.mean), widen(curvature.variance)
    history, most = model.history, capacity(len(model.params) * len(marks))
    if len(history) > most:
        history = history.take(np.linspace(0, len(history) - 1, most).astype(np.intp))
    return replace(
        model,
        params=widen(model.params),
        history=replace(history, coef=widen(history.coef)),
        collinear=tuple(used[list(model.collinear)].tolist()),
        constant=Positions(constant),
        unidentified=unidentified,
        moments=None,
        root=None,
        curvature=Curvature(curvature.weight, mean, variance, None, curvature.spread, gradient),
        inference=None,
        why_no_errors="there are too many columns" if model.inference else model.why_no_errors,
    )


def _with_zeros(used: Integers, width: int, values: Floats) -> Floats:
    """Spread values along their last axis. Any beyond the features' stay at its end."""
    count = len(used)
    result = np.zeros((*values.shape[:-1], values.shape[-1] - count + width))
    for row in np.ndindex(values.shape[:-1]):
        if values[row].any():  # Untouched zeros take no memory.
            result[row][used], result[row][width:] = values[row][:count], values[row][count:]
    return result
