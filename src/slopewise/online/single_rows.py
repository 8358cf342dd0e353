"""The quick way for one ordinary row. Anything unusual is declined, and goes the general way."""

from __future__ import annotations

import re
import struct
from functools import partial
from typing import Any

import numpy as np

from slopewise.design.growing import GrowingTable
from slopewise.design.survey import PLACEHOLDER
from slopewise.design.terms import is_plain
from slopewise.io.columns import CATEGORY, DATE, EMPTY
from slopewise.online.learner import Port

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# Weights beyond this factor from 1 need the checks of the general way.
_ORDINARY = 1e12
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
    def __init__(self, port: Port) -> None:
        self._port = port

    def _fill(self, x: Any) -> bool:
        raise NotImplementedError

    def learn(self, x: Any, y: Any, weight: Any) -> bool:
        port = self._port
        if type(y) not in _NUMBERS:
            is_single = (
                y.shape == (1,) if type(y) is np.ndarray else type(y) is list and len(y) == 1
            )
            if not is_single or type(y := y[0]) not in _NUMBERS:
                return False
        if weight is None:
            weight = 1.0
        elif type(weight) not in _NUMBERS or not 1 / _ORDINARY < weight < _ORDINARY:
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
            and _NUMBERS.issuperset(map(type, x))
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
        self._levels: dict[str, dict[Any, int]] = {}
        self._placeholders: list[int] = []
        numbers = {}
        for position, ((factor,), (level,)) in enumerate(table.layout.keys):
            if kinds[factor.name] == CATEGORY:
                positions = self._levels.setdefault(factor.name, {})
                positions[level] = position
                if level is not None and _WHOLE_NUMBER.fullmatch(level):
                    positions.setdefault(int(level), position)
            elif kinds[factor.name] == EMPTY:
                self._placeholders.append(position)
            else:
                numbers[factor.name] = position
        self._numbers = list(numbers)
        # Packing checks and writes the numbers in one go, leaving the places of empty columns.
        places = set(numbers.values())
        slots = ("d" if k in places else "8x" for k in range(max(places, default=-1) + 1))
        self._pack = partial(struct.Struct("".join(slots)).pack_into, port.features.data, 0)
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
        try:
            self._pack(*map(x.__getitem__, self._numbers))
            if not (self._levels or self._empty):
                return True
            marked = [levels[_level(x[name])] for name, levels in self._levels.items()]
            if self._empty and any(_level(x[name]) is not None for name in self._empty):
                return False
        except (KeyError, struct.error):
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


def _level(cell: Any) -> Any:
    """Return what a cell is looked up by. Only text, a whole number or a gap is ever found."""
    if type(cell) in (str, int) or cell is None:
        return cell
    return None if type(cell) is float and cell != cell else ...
