"""The quick way for one ordinary row. Anything unusual is declined, and goes the general way."""

from __future__ import annotations

from typing import Any

import numpy as np

from slopewise.data.tables.columns import BOOLEAN, CATEGORY, NUMBER
from slopewise.data.tables.growing import GrowingTable
from slopewise.data.tables.terms import plain
from slopewise.online.learner import Port

_FLOAT = np.dtype(np.float64)
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


class SingleRows:
    """Hands rows to a learner's port. This base class declines them all."""

    def learn(self, x: Any, y: Any, weight: Any) -> bool:
        """Learn a row, or return False with nothing changed."""
        return False

    def predict(self, x: Any) -> Any:
        """Return an array of one prediction, or None."""
        return None


class _Rows(SingleRows):
    def __init__(self, port: Port, max_weight: float) -> None:
        self._port, self._max_weight = port, max_weight

    def _fill(self, x: Any) -> bool:
        raise NotImplementedError

    def learn(self, x: Any, y: Any, weight: Any) -> bool:
        port = self._port
        if type(y) not in _NUMBERS:
            if type(y) not in (np.ndarray, list) or len(y if np.ndim(y) else ()) != 1:
                return False
            if type(y := y[0]) not in _NUMBERS:
                return False
        if weight is None:
            weight = 1.0
        elif type(weight) not in _NUMBERS or not 1 / self._max_weight < weight < self._max_weight:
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

    def __init__(self, port: Port, max_weight: float) -> None:
        super().__init__(port, max_weight)
        self._features = port.features
        self._shapes = port.features.shape, (1, *port.features.shape)

    def _fill(self, x: Any) -> bool:
        if type(x) is np.ndarray:
            if x.shape not in self._shapes or not (x.dtype is _FLOAT or x.dtype.kind in "fiub"):
                return False
        elif not (
            type(x) in (list, tuple)
            and len(x) == len(self._features)
            and _NUMBERS.issuperset(map(type, x))
        ):
            return False
        self._features[...] = x
        return True


class DictRows(_Rows):
    """Complete rows, as dicts, whose levels are known. It counts them for the table's survey."""

    def __init__(self, port: Port, max_weight: float, table: GrowingTable) -> None:
        super().__init__(port, max_weight)
        self._table, recipe, kinds = table, table.survey.recipe, table.survey.kinds
        self._numbers = [name for name in recipe.inputs if kinds[name] != CATEGORY]
        self._levels: dict[str, dict[Any, int]] = {}
        for position, ((factor,), (level,)) in enumerate(table.layout.keys):
            if kinds[factor.column] == CATEGORY:
                positions = self._levels.setdefault(factor.column, {})
                positions[level] = position
                if level is not None and level.isascii() and level.isdigit() and len(level) < 16:
                    positions[int(level) if str(int(level)) == level else level] = position
        self._marked: list[int] = []
        self._rows, self._weight, self._by_feature = 0, 0.0, [0.0] * table.layout.width

    @staticmethod
    def serves(table: GrowingTable) -> bool:
        """Tell whether the table's features are plain columns that a new row cannot change."""
        recipe, kinds = table.survey.recipe, table.survey.kinds
        is_plain = all(term == plain(term[0].column) for term in recipe.terms)
        is_simple = {*kinds.values()} <= {NUMBER, BOOLEAN, CATEGORY} and not table.survey.fillings
        return is_plain and is_simple and not table.pending

    def _fill(self, x: Any) -> bool:
        if type(x) is not dict:
            return False
        try:
            numbers = list(map(x.__getitem__, self._numbers))
            marked = [
                levels[x[name] if type(x[name]) is not bool else str(x[name])]
                for name, levels in self._levels.items()
            ]
        except (KeyError, TypeError):
            return False
        if not _NUMBERS.issuperset(map(type, numbers)):
            return False
        features = self._port.features
        features[: len(numbers)] = numbers
        for position in self._marked:
            features[position] = 0
        for position in marked:
            features[position] = 1
        self._marked = marked
        return True

    def learn(self, x: Any, y: Any, weight: Any) -> bool:
        recipe = self._table.survey.recipe
        if type(x) is not dict:
            return False
        if y is None:
            y = x.get(recipe.targets[0])
        if weight is None and recipe.weights is not None:
            weight = x.get(recipe.weights, "absent") or 0
        if not super().learn(x, y, weight):
            return False
        weight = 1.0 if weight is None else float(weight)
        self._rows += 1
        self._weight += weight
        for position in self._marked:
            self._by_feature[position] += weight
        return True

    def table(self) -> GrowingTable:
        """Return the table with the rows that came this way."""
        if not self._rows:
            return self._table
        return self._table.tallied(self._rows, self._weight, self._by_feature)
