"""The quick way for one ordinary row. Anything unusual is declined, and goes the general way."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.core.numeric import NUMBER_TYPES
from slopewise.design.dict_rows import DictReader, level_key
from slopewise.design.growing import GrowingTable
from slopewise.design.survey import PLACEHOLDER
from slopewise.design.terms import is_plain
from slopewise.io.columns import DATE, EMPTY
from slopewise.online.learner import Port

# Weights beyond this factor from 1 need the checks of the general way.
_ORDINARY = 1e12
_FLOAT = np.dtype(np.float64)


class SingleRows:
    """Hands rows to a learner's port. This base class declines them all."""

    def learn(self, x: Any, y: Any, weight: Any) -> bool:
        """Learn a row, or return False with nothing changed."""
        return False

    def predict(self, x: Any) -> Any:
        """Return an array of one prediction, or None."""
        return None


class _Rows(SingleRows):
    def __init__(self, port: Port) -> None:
        self._port = port

    def _fill(self, x: Any) -> bool:
        raise NotImplementedError

    def learn(self, x: Any, y: Any, weight: Any) -> bool:
        port = self._port
        if type(y) not in NUMBER_TYPES:
            is_single = (
                y.shape == (1,) if type(y) is np.ndarray else type(y) is list and len(y) == 1
            )
            if not is_single or type(y := y[0]) not in NUMBER_TYPES:
                return False
        if weight is None:
            weight = 1.0
        elif type(weight) not in NUMBER_TYPES or not 1 / _ORDINARY < weight < _ORDINARY:
            return False
        try:
            port.target[0], port.weight[0] = y, weight
            return self._fill(x) and port.learn() == 1
        except OverflowError:  # A Python integer can be too large for a float.
            return False

    def predict(self, x: Any) -> Any:
        port = self._port
        port.target[0] = 0
        try:
            if port.predict is not None and self._fill(x) and port.predict():
                return port.prediction.copy()
        except OverflowError:
            pass
        return None


class ArrayRows(_Rows):
    """Rows of numbers, as arrays or lists."""

    def __init__(self, port: Port) -> None:
        super().__init__(port)
        self._features = port.features
        self._shapes = port.features.shape, (1, *port.features.shape)

    def _fill(self, x: Any) -> bool:
        if type(x) is np.ndarray:
            if x.shape not in self._shapes or not (x.dtype is _FLOAT or x.dtype.kind in "fiub"):
                return False
        elif not (
            type(x) in (list, tuple)
            and len(x) == len(self._features)
            and NUMBER_TYPES.issuperset(map(type, x))
        ):
            return False
        self._features[...] = x
        return True


class DictRows(_Rows):
    """Rows, as dicts, that bring no new level or gap. It counts them for the table's survey."""

    def __init__(self, port: Port, table: GrowingTable) -> None:
        super().__init__(port)
        self._table, recipe, kinds = table, table.survey.recipe, table.survey.kinds
        self._recipe = recipe
        self._empty = [name for name in recipe.inputs if kinds[name] == EMPTY]
        keys = table.layout.keys
        self._placeholders = [k for k, ((one,), _) in enumerate(keys) if kinds[one.name] == EMPTY]
        self._read, self._buffer = DictReader(keys, kinds).read, port.features.data
        self._marked: list[int] = []
        self._rows, self._weight = 0, 0.0
        self._tally = [0] * table.layout.width, [0.0] * table.layout.width

    @staticmethod
    def serves(table: GrowingTable) -> bool:
        """Tell whether each feature is a plain column, and stays the same as rows are added."""
        survey = table.survey
        recipe = survey.recipe
        is_as_read = all(map(is_plain, recipe.terms)) and not (recipe.transforms or recipe.where)
        has_every_level = table.max_width or not table.doubtful
        return bool(is_as_read and has_every_level and not survey.fillings) and (
            DATE not in survey.kinds.values()
        )

    def _fill(self, x: Any) -> bool:
        if type(x) is not dict:
            return False
        if (marked := self._read(x, self._buffer)) is None:
            return False
        if not (marked or self._empty):
            return True
        if self._empty and any(level_key(x.get(name, ...)) is not None for name in self._empty):
            return False
        features = self._port.features
        for position in self._placeholders:
            features[position] = PLACEHOLDER
        for position in self._marked:
            features[position] = 0
        for position in marked:
            features[position] = 1
        self._marked = marked
        return True

    def learn(self, x: Any, y: Any, weight: Any) -> bool:
        recipe = self._recipe
        if type(x) is not dict:
            return False
        if y is None:
            y = x.get(recipe.targets[0])
        if weight is None and recipe.weights is not None:
            weight = x.get(recipe.weights) or 0
        if not _Rows.learn(self, x, y, weight):
            return False
        weight = 1.0 if weight is None else float(weight)
        self._rows += 1
        self._weight += weight
        rows, weights = self._tally
        for position in self._marked:
            rows[position] += 1
            weights[position] += weight
        return True

    def table(self) -> GrowingTable:
        """Return the table with the rows that came this way."""
        if not self._rows:
            return self._table
        return self._table.tallied(self._rows, self._weight, zip(*self._tally, strict=True))
