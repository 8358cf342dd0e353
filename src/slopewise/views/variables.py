"""The columns as the user knows them, behind the features that a design makes of them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats
from slopewise.design.table_design import TableDesign
from slopewise.design.terms import plain
from slopewise.io.columns import BOOLEAN, CATEGORY, DATE, NUMBER, level_name
from slopewise.model.coefficients import features_by_column
from slopewise.views.reference import Reference
from slopewise.views.sample import Sample

# A curve has this many points, or fewer where that many rows of features would be too large.
_POINTS, _MAX_CELLS = 400, 2**22
_MAX_LEVELS, _MAX_POWER = 30, 32
_MILLISECONDS_A_DAY = 86_400_000


class Sweep(NamedTuple):
    """Made-up rows in which one column varies. The features that it has no part in are average.

    Attributes:
        x: The column's values. For a category, the positions 0, 1, ... of its `levels`.
        levels: The names of a category's levels, or None for a number.
        rows: For each of `x`, the features and then a 1 for the intercept.
        held: The typical values of any columns that this one interacts with.
    """

    x: Floats
    levels: list[str] | None
    rows: Floats
    held: dict[str, str]


class Variables:
    """The columns of one fit, with their values in a sample of at most `max_rows` rows."""

    def __init__(self, reference: Reference, max_rows: int) -> None:
        self._reference, self._max_rows, design = reference, max_rows, reference.design
        self._table = design if isinstance(design, TableDesign) else None

    @cached_property
    def features(self) -> dict[str, list[int]]:
        """For each column, the positions of the features that are made from it."""
        names = self._reference.feature_names
        if self._table is not None:
            found = features_by_column(self._table)
            return {name: found[name] for name in self._table.survey.recipe.inputs if name in found}
        if self._powers is None:
            return {name: [place] for place, name in enumerate(names)}
        base, powers = self._powers
        return {names[base]: np.flatnonzero(powers).tolist()}

    @cached_property
    def _powers(self) -> tuple[int, Floats] | None:
        """Find the column of an array of which all others are powers, such as x in 1, x, x^2."""
        reference, width = self._reference, len(self._reference.feature_names)
        if not (1 < width <= _MAX_POWER and reference.has_data):
            return None
        columns = reference.sample(50).predict(np.eye(width, width + 1))
        for base, x in enumerate(columns if columns.size else ()):
            with np.errstate(all="ignore"):
                ladder = x ** np.arange(_MAX_POWER + 1)[:, None]
                is_power = np.isclose(columns[:, None], ladder, rtol=1e-5, atol=0).all(axis=2)
            is_power[:, 0] = np.ptp(columns, axis=1) == 0
            if np.ptp(x) and is_power.any(axis=1).all():
                return base, is_power.argmax(axis=1)
        return None

    def kind(self, column: str) -> str:
        return self._table.survey.kinds[column] if self._table else NUMBER

    def is_straight(self, column: str) -> bool:
        """Tell whether a column is its own only feature."""
        return [self._reference.feature_names[k] for k in self.features[column]] == [column]

    @cached_property
    def _unencoded(self) -> tuple[Sample, dict[str, int]] | None:
        """A sample that has every numeric column as it is, and where. It takes the data itself."""
        reference, design = self._reference, self._table
        if design is None:
            names = reference.feature_names
            return reference.sample(self._max_rows), {x: k for k, x in enumerate(names)}
        recipe = design.survey.recipe
        wanted = [plain(name) for name in recipe.inputs if self.kind(name) != CATEGORY]
        lacking = [term for term in wanted if term not in recipe.terms]
        if reference.data.X is None and (lacking or design.effects):
            return None
        if not lacking:
            sample = reference.sample(self._max_rows)
        else:  # Of `log(x)` or `bs(x)`, the features alone do not tell x.
            survey = replace(design.survey, recipe=replace(recipe, terms=(*recipe.terms, *lacking)))
            design = replace(design, survey=survey)
            sample = Sample.of(reference.data.load_for(design).source, self._max_rows)
        places = {term: place for place, (term, _) in enumerate(design.layout.keys)}
        return sample, {term[0].name: places[term] for term in wanted}

    @property
    def sample(self) -> Sample | None:
        """The rows that `values` are from, if there are any."""
        return self._unencoded[0] if self._unencoded and self._unencoded[0].rows else None

    def values(self, column: str) -> Floats:
        """Return a numeric column in the rows of `sample`, with dates as days."""
        assert self._unencoded is not None
        sample, places = self._unencoded
        return sample.column(places[column])

    def sweep(self, column: str, x: Floats | None = None) -> Sweep:
        """Vary a column through its commonest levels, or through `x`, by default its range."""
        rows, levels = np.append(self._reference.means, 1), None
        points = int(np.clip(_MAX_CELLS // len(rows), 2, _POINTS))
        cells: Any = x
        if x is None:
            cells, levels = self._choices(column, points)
            x = cells if levels is None else np.arange(len(levels), dtype=float)
        rows, linked = np.tile(rows, (len(x), 1)), self._linked(column)
        varied = sorted({place for name in linked for place in self.features[name]})
        if self._table is None:
            rows[:, varied] = x[:, None] ** (1 if self._powers is None else self._powers[1][varied])
            return Sweep(x, levels, rows, {})
        table = {name: self._cells(name, [one] * len(x)) for name, one in self._typical.items()}
        (encoded,) = self._table.without_effects().encode(
            table | {column: self._cells(column, cells)}
        )
        rows[:, varied] = encoded.features.to_array()[:, varied]
        held = {name: self._spelled(name, self._typical[name]) for name in linked if name != column}
        return Sweep(x, levels, rows, held)

    def _choices(self, column: str, points: int) -> tuple[Any, list[str] | None]:
        """Return the values to try, with their names if they are levels."""
        cells: Any
        if self.kind(column) == CATEGORY:
            assert self._table is not None
            common = self._by_weight(column)[: min(_MAX_LEVELS, points)]
            cells = [level for level in self._table.levels[column] if level in common]
        elif self.kind(column) == BOOLEAN:
            cells = [0.0, 1.0]
        elif column in self._numbered_categories and self.kind(column) == NUMBER:
            cells = np.unique(self.values(column))[: min(_MAX_LEVELS, points)]
        else:
            values = self.values(column)
            return np.linspace(values.min(), values.max(), points), None
        return cells, [self._spelled(column, cell) for cell in cells]

    @cached_property
    def _numbered_categories(self) -> set[str]:
        """The columns of which a term such as `C(x)` makes levels."""
        factors = self._table.categories.values() if self._table else ()
        return {name for factor in factors for name in factor.columns}

    def _by_weight(self, column: str) -> list[str | None]:
        assert self._table is not None
        weights = self._table.survey.weights_by_level(plain(column))
        return [level for (level,) in sorted(weights, key=weights.__getitem__, reverse=True)]

    @cached_property
    def _typical(self) -> dict[str, Any]:
        """Each column's commonest level, or a median that it does hold."""
        assert self._table is not None
        return {
            name: self._by_weight(name)[0]
            if self.kind(name) == CATEGORY
            else np.quantile(self.values(name), 0.5, method="lower")
            for name in self._table.survey.recipe.inputs
        }

    def _linked(self, column: str) -> list[str]:
        """Return a column, and those that share a feature with it or with one of those."""
        linked = [column]
        for name in linked if self._table else ():
            own = set(self.features[name])
            others = (other for other in self.features if other not in linked)
            linked += [other for other in others if not own.isdisjoint(self.features[other])]
        return linked

    def _cells(self, column: str, values: Any) -> Any:
        """Return values as a table would hold them."""
        if self.kind(column) == DATE:
            return as_dates(values)
        is_category = self.kind(column) == CATEGORY
        return (
            values
            if is_category
            else np.asarray(values, bool if self.kind(column) == BOOLEAN else float)
        )

    def _spelled(self, column: str, value: Any) -> str:
        cell = self._cells(column, [value])[0]
        if self.kind(column) == DATE:
            return str(np.datetime_as_string(cell, "auto"))
        return (
            "missing"
            if cell is None
            else f"{cell:.6g}"
            if isinstance(cell, float)
            else level_name(cell)
        )


def as_dates(days: Any) -> Any:
    return np.round(np.asarray(days) * _MILLISECONDS_A_DAY).astype("datetime64[ms]")
