"""A table that arrives over time, so that its levels, gaps and means keep changing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from slopewise.core.errors import InputError
from slopewise.core.numeric import Integers
from slopewise.design.base import Omissions
from slopewise.design.booleans import with_both_levels
from slopewise.design.features import MOSTLY_DISTINCT, choose_features, row_number_columns
from slopewise.design.layout import Effect, Key, Layout
from slopewise.design.recipe import Recipe, make_recipe
from slopewise.design.selection import selected_parts
from slopewise.design.stored_survey import survey_from_dict, survey_to_dict
from slopewise.design.survey import Survey
from slopewise.design.table_design import TableDesign, paired_targets
from slopewise.design.terms import Term, columns_of, missing_marker, plain
from slopewise.design.usable_rows import needed_inputs
from slopewise.io.columns import CATEGORY, EMPTY, IDENTIFIER, Part
from slopewise.io.table import Table
from slopewise.io.table_kinds import open_table

# Mostly distinct text could still prove to be a category, but past this it is given up for good.
MAX_DOUBTFUL_LEVELS = 5_000
_MAX_NOTES = 10


class Arrival(NamedTuple):
    """Some new rows.

    Attributes:
        table: The table with them.
        part: The rows.
        recipe: Names their targets and weights, which may differ from one arrival to the next.
        survey: The survey of these rows alone.
        late: Numeric columns that were empty until now, so that no earlier row can be used.
    """

    table: GrowingTable
    part: Part
    recipe: Recipe
    survey: Survey
    late: Sequence[str] = ()


# Reads some rows a part at a time, from their start at each call, given a table's `max_width`.
Reader: TypeAlias = Callable[[int], Iterator[Arrival]]


@dataclass(frozen=True, eq=False)
class GrowingTable:
    """The rows so far. Every level has a feature, since any could later be the baseline.

    Attributes:
        survey: Their kinds, levels and gaps.
        formats: The conventions of their files.
        left_out: For each column that was given up, the reason.
        max_width: The most features that mostly distinct text may bring the total to, in case it
            proves to be a category. With 0, a column gets features only once a fit would use it.
        notes: The first few sentences on how they were read.
    """

    survey: Survey
    formats: Mapping[str, Any] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    max_width: int = 0
    notes: tuple[str, ...] = ()

    @property
    def n_targets(self) -> int:
        return len(self.survey.recipe.targets)

    @cached_property
    def doubtful(self) -> list[str]:
        """The columns that are mostly distinct so far."""
        return list(filter(self.survey.is_mostly_distinct, self.survey.recipe.inputs))

    @cached_property
    def pending(self) -> set[str]:
        """The columns that a fit would leave out for now."""
        kinds = self.survey.kinds
        return {*self.doubtful, *(x for x in self.survey.recipe.inputs if kinds[x] == EMPTY)}

    @cached_property
    def layout(self) -> Layout:
        """The encoder of the features that are learnt."""
        survey, effects = self.survey, []
        for term in [*survey.recipe.terms, *survey.indicator_terms]:
            if self.max_width or not self._is_pending(term):
                weights = survey.weights_by_level(term)
                effects.append(Effect(term, {level: 0 for level in weights if weights[level]}))
        return Layout(effects, survey.kinds, survey.fills)

    def _is_pending(self, term: Term) -> bool:
        return not self.pending.isdisjoint(columns_of(term))

    @property
    def settled_features(self) -> Integers | None:
        """The positions of the features that are not pending, unless that is all of them."""
        if not (self.max_width and self.pending):
            return None
        return np.flatnonzero([not self._is_pending(term) for term, _ in self.layout.keys])

    def positions(self, keys: Sequence[Key]) -> Integers:
        """Return where each of these features is in the layout, or -1."""
        positions = {key: position for position, key in enumerate(self.layout.keys)}
        return np.array([positions.get(key, -1) for key in keys], np.intp)

    def refills(self, earlier: GrowingTable) -> list[tuple[int, int, float]]:
        """List each feature whose filled-in mean has moved, with its indicator and the move."""
        moves = []
        for name, now in self.survey.fillings.items():
            if (before := earlier.survey.fillings[name]).absent and before.mean != now.mean:
                if name in self.survey.recipe.in_terms:
                    raise InputError(
                        f"The mean filled in for column {name!r} has moved, and a term uses it, so "
                        "the fit cannot go on exactly. Go on with method='auto'."
                    )
                keys = [(plain(name), (None,)), (missing_marker(name), (None,))]
                value, indicator = self.positions(keys).tolist()
                moves.append((value, indicator, now.mean - before.mean))
        return moves

    def features(self, has_baselines: bool, has_intercept: bool) -> tuple[TableDesign, Omissions]:
        """Return the design that a fit of all the rows would have."""
        design, omissions = choose_features(
            self.survey, has_baselines, has_intercept, self.formats, self.left_out
        )
        return design, omissions._replace(notes=self.notes)

    def without_baselines(self) -> GrowingTable:
        """Forget the user's baselines, for a learner that keeps a coefficient for every level."""
        recipe = replace(self.survey.recipe, baselines={})
        return replace(self, survey=replace(self.survey, recipe=recipe))

    def open(self, data: Any, y: Any, sample_weight: Any, options: Mapping[str, Any]) -> Reader:
        """Open more rows."""
        design = TableDesign(self.survey, False, formats=self.formats)
        options = {**design.row_options, **options}
        opened = design.open_rows(data, options)
        recipe, _, parts = design.read_to_score(opened, y, sample_weight, options, {}, learns=True)
        weights = self.survey.recipe.weights
        if weights is not None and recipe.weights is None and sample_weight is None:
            raise InputError(f"The table has no column {weights!r}, the model's weights.")

        def read(max_width: int) -> Iterator[Arrival]:
            table = self if max_width == self.max_width else replace(self, max_width=max_width)
            for part in parts():
                yield (arrival := table._with(part, recipe, opened))
                table = arrival.table

        return read

    @classmethod
    def begin(cls, data: Any, y: Any, sample_weight: Any, options: Mapping[str, Any]) -> Reader:
        """Open the first rows, choosing their columns as a fit does."""
        opened = open_table(data, options)
        recipe = make_recipe(opened, y, sample_weight, None, options)
        if recipe.absorbed:
            raise InputError("A stream cannot absorb categories. Name them in categorical.")
        if splines := recipe.unplaced_splines:
            raise InputError(
                f"A stream cannot look ahead to place {splines[0].stem!r}. Give "
                "its knots, lower_bound and upper_bound, or resume from a fit of the first rows."
            )
        columns = {name: name for name in recipe.columns if name not in opened.beside}
        weights = None if recipe.weights in opened.beside else recipe.weights

        def read(max_width: int) -> Iterator[Arrival]:
            table, zoned = None, recipe
            for part in selected_parts(opened, columns, recipe.fixed_kinds, recipe.where):
                if table is None:
                    left_out = row_number_columns(opened, part, recipe)
                    kinds = {name: part[name].kind for name in recipe.inputs}
                    coded = with_both_levels(recipe, kinds, options.get("formula"))
                    zoned = coded.with_zones(opened.formats)
                    own = replace(zoned.without(left_out), weights=weights)
                    nothing = Survey(own, 0, 0, 0.0, dict.fromkeys(own.columns, EMPTY))
                    table = cls(nothing, {}, left_out, max_width)
                yield (arrival := replace(table, formats=opened.formats)._with(part, zoned, opened))
                table = arrival.table

        return read

    def _with(self, part: Part, recipe: Recipe, opened: Table) -> Arrival:
        old = self.survey
        recipe = recipe.without(self.left_out)
        new = self._conformed(Survey.of(part, recipe), recipe)
        total = old + new if old.rows else replace(new, excluded=old.excluded + new.excluded)
        needed = needed_inputs(old.recipe, total.kinds) if old.used else []
        late = [name for name in needed if old.kinds[name] == EMPTY]
        notes = tuple(dict.fromkeys([*self.notes, *opened.notes]))[:_MAX_NOTES]
        table = replace(self, survey=total, notes=notes)._without_identifiers()
        return Arrival(table, part, recipe.without(table.left_out), new, late)

    def _conformed(self, new: Survey, recipe: Recipe) -> Survey:
        """Give a survey this table's names for the targets, and its word for numbers."""
        own, known = self.survey.recipe, self.survey.kinds
        names = {name: name for name in own.columns if name in new.kinds}
        names |= paired_targets(own, recipe)
        kinds = dict(known)
        for name, theirs in names.items():
            if known[name] == EMPTY or new.kinds[theirs] in (EMPTY, CATEGORY, IDENTIFIER):
                kinds[name] = new.kinds[theirs]
        gaps = {name: new.gaps[theirs] for name, theirs in names.items() if theirs in new.gaps}
        return replace(new, recipe=own, kinds=kinds, gaps=gaps)

    def _without_identifiers(self) -> GrowingTable:
        survey = self.survey
        given_up = [name for name, kind in survey.kinds.items() if kind == IDENTIFIER]
        given_up += [name for name in self.doubtful if survey.distinct(name) > MAX_DOUBTFUL_LEVELS]
        if not given_up and self.doubtful and 0 < self.max_width < self.layout.width:
            given_up = [max(self.doubtful, key=survey.distinct)]
        if not given_up:
            return self
        return replace(
            self,
            survey=survey.for_recipe(survey.recipe.without(given_up)),
            left_out={**self.left_out, **dict.fromkeys(given_up, MOSTLY_DISTINCT)},
        )._without_identifiers()

    def tallied(self, rows: int, weight: float, by_level: Iterable[Any]) -> GrowingTable:
        """Count rows of known levels. `by_level` gives their number and weight for each feature."""
        old = self.survey
        levels = {term: dict(weights) for term, weights in old.levels.items()}
        gaps = Counter(old.gaps)
        gaps.update({name: rows for name, kind in old.kinds.items() if kind == EMPTY})
        for (term, level), (count, size) in zip(self.layout.keys, by_level, strict=True):
            if count:
                levels[term][level] += size
                gaps[term[0].name] += count * (level == (None,))
        survey = replace(
            old,
            rows=old.rows + rows,
            used=old.used + rows,
            weight=old.weight + weight,
            levels=levels,
            gaps=+gaps,
        )
        return replace(self, survey=survey)

    def in_terms_of(self, keys: Sequence[Key]) -> sparse.csr_array:
        """Write each feature as a sum of a fit's features, which lack baselines, and a constant.

        Returns a column for each feature, and a row for each of `keys` and then the constant.
        """
        known = {_cell(key): k for k, key in enumerate(keys)}
        known[frozenset()] = len(keys)
        sums = {cell: Counter({k: 1}) for cell, k in known.items()}
        cells = list(map(_cell, self.layout.keys))
        # The levels of a category add up to the rest of their term.
        equations: dict[Any, list[Any]] = {}
        for cell in cells:
            for pair in cell:
                if (factor := pair[0][0]).kind(self.survey.kinds) == CATEGORY:
                    equations.setdefault((cell - {pair}, factor), []).append(cell)
        while len(sums) < len({*sums, *cells}):
            count = len(sums)
            for (rest, _), members in equations.items():
                unknown = [cell for cell in members if cell not in sums]
                if len(unknown) == 1 and rest in sums:
                    left = sums[rest].copy()
                    for cell in members:
                        left.subtract(sums.get(cell))
                    sums[unknown[0]] = left
            if len(sums) == count:
                raise InputError("the model lacks the columns of some baseline levels")
        entries = [(k, j, x) for j, cell in enumerate(cells) for k, x in sums[cell].items()]
        rows, columns, values = np.array(entries).T
        return sparse.csr_array((values, (rows, columns)), (len(keys) + 1, len(cells)), float)

    def to_dict(self) -> dict[str, Any]:
        """Return the survey as JSON values. The model's design and omissions hold the rest."""
        return {**survey_to_dict(self.survey), "left_out": dict(self.left_out)}

    @classmethod
    def from_dict(cls, stored: Any, formats: Mapping[str, Any], max_width: int) -> GrowingTable:
        """Rebuild a table from `to_dict`. Damage raises `KeyError`, `TypeError` or `ValueError`."""
        left_out = {str(name): str(why) for name, why in dict(stored["left_out"]).items()}
        return cls(survey_from_dict(stored, EMPTY), formats, left_out, max_width)


def _cell(key: Key) -> frozenset[Any]:
    """Identify a feature whatever the order of its factors."""
    return frozenset(Counter(zip(*key, strict=True)).items())
