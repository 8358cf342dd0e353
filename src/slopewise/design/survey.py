"""What a fit must know of a table before it can lay out its features.

Surveys of parts add up, in any grouping, to the survey of the whole. So the parts may be the
batches of a file, the partitions on a cluster, or chunks that arrive over time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats, Rows
from slopewise.design.distinct import DistinctSketch
from slopewise.design.expressions import check_kinds
from slopewise.design.gathered_moments import MAX_WIDTH, Gathered, part_moments, widest_terms
from slopewise.design.layout import Effect, Layout, combined_levels
from slopewise.design.recipe import Recipe
from slopewise.design.selection import count_excluded
from slopewise.design.terms import Level, Term, missing_marker, plain, term_name
from slopewise.design.usable_rows import (
    count_rows,
    missing_value_error,
    needed_columns,
    needed_inputs,
    row_weights,
    usable_rows,
)
from slopewise.io.columns import CATEGORY, DATE, EMPTY, IDENTIFIER, Labels, Part, Values, as_labels

MAX_LEVELS = 1_000_000
MAX_SLOPES = 2_000  # A number times a category takes a full column for each level.
# Text that is mostly distinct so far is only sketched past this many levels, to bound the memory.
IDENTIFIER_LEVELS = 100_000
# A column with no value so far is encoded as ones. That is right both for a category's missing
# level and for a number filled with 1, so it can turn out to be either.
PLACEHOLDER = 1.0


class Filling(NamedTuple):
    """A numeric column's mean, and the weights of the rows that have a value and that lack one."""

    mean: float = PLACEHOLDER
    present: float = 0.0
    absent: float = 0.0

    def merged(self, other: Filling) -> Filling:
        present = self.present + other.present
        if self.present and other.present:
            mean = self.mean + (other.mean - self.mean) * other.present / present
        else:
            mean = self.mean if self.present else other.mean
        return Filling(mean, present, self.absent + other.absent)


@dataclass(frozen=True)
class Survey:
    """The kinds, levels and gaps of some rows.

    Attributes:
        recipe: What is to be made of them.
        rows: How many were read and picked by `where`.
        used: How many of those have every value that the fit needs.
        weight: The total weight of the used rows.
        kinds: The kind of each column.
        gaps: The number of missing values in each column that has any.
        declared: The declared order of the levels, for the categories that have one.
        levels: For each term with a category, the weight of the used rows at each level. A level
            that occurs only in other rows is there with no weight.
        fillings: For `missing="mean"`, what fills each numeric column.
        gathered: The moments of the used rows, if they were asked for.
        excluded: How many more rows `where` left out.
        sketches: For each of the identifiers among several parts, a count of its distinct values.
    """

    recipe: Recipe
    rows: int
    used: int
    weight: float
    kinds: Mapping[str, str]
    gaps: Mapping[str, int] = field(default_factory=dict)
    declared: Mapping[str, list[str]] = field(default_factory=dict)
    levels: Mapping[Term, Mapping[Level, float]] = field(default_factory=dict)
    fillings: Mapping[str, Filling] = field(default_factory=dict)
    gathered: Gathered | None = None
    excluded: int = 0
    sketches: Mapping[str, DistinctSketch] = field(default_factory=dict)

    @classmethod
    def of(
        cls, part: Part, recipe: Recipe, gather: bool = False, identifiers: Collection[str] = ()
    ) -> Survey:
        """Survey a part. `gather` adds its moments and sketches. `identifiers` are known ones."""
        kinds = {
            name: IDENTIFIER if name in identifiers else _kind(part, name, recipe)
            for name in recipe.columns
        }
        for name, tree in [*recipe.derived, *recipe.transforms.items()]:
            check_kinds(name, tree, kinds)
        rows = usable_rows(part, recipe, kinds)
        weights, used = row_weights(part, recipe, rows), count_rows(part, rows)
        gaps = {name: part.count_gaps(name) for name, kind in kinds.items() if kind != IDENTIFIER}
        numeric = (name for name in recipe.inputs if kinds[name] not in (CATEGORY, IDENTIFIER))
        filled = numeric if recipe.missing == "mean" else ()
        survey = cls(
            recipe,
            rows=part.rows,
            used=used,
            weight=float(used if weights is None else weights.sum()),
            kinds=kinds,
            gaps={name: count for name, count in gaps.items() if count},
            declared={
                name: [level for level in column.levels if level is not None]
                for name in recipe.inputs
                if kinds[name] == CATEGORY
                and isinstance(column := part[name], Labels)
                and column.has_declared_order
            },
            levels={
                term: _tally(part, term, kinds, rows, weights)
                for term in dict.fromkeys([*map(plain, recipe.inputs), *recipe.terms])
                if any(factor.kind(kinds) == CATEGORY for factor in term)
            },
            fillings={name: _filling(part, name, rows, weights) for name in filled},
            excluded=count_excluded(part),
        )
        survey._check_terms()
        if not gather:
            return survey
        sketches = {
            name: _sketch(part, name, name in identifiers)
            for name, kind in kinds.items()
            if kind == IDENTIFIER
        }
        return replace(survey, gathered=survey._gather(part, rows), sketches=sketches)

    def __add__(self, other: Survey) -> Survey:
        kinds = {
            name: _common_kind(name, kind, other.kinds[name]) for name, kind in self.kinds.items()
        }
        left, right = self._knowing(kinds), other._knowing(kinds)
        levels = {}
        for term in dict.fromkeys([*left.levels, *right.levels]):
            if term[0].kind(kinds) != IDENTIFIER:
                levels[term] = totals = Counter(left.weights_by_level(term))
                totals.update(right.weights_by_level(term))
        total = Survey(
            self.recipe,
            rows=left.rows + right.rows,
            used=left.used + right.used,
            weight=left.weight + right.weight,
            kinds=kinds,
            gaps=Counter(left.gaps) + Counter(right.gaps),
            declared={**right.declared, **left.declared},
            levels=levels,
            fillings={
                name: filling.merged(right.fillings[name])
                for name, filling in left.fillings.items()
                if name in right.fillings
            },
            excluded=left.excluded + right.excluded,
        )
        for name in self.recipe.inputs:
            is_long = total.distinct(name) > IDENTIFIER_LEVELS and name not in self.recipe.tracked
            if is_long and total.is_mostly_distinct(name):
                kinds[name] = IDENTIFIER
                del levels[plain(name)]
        total._check_terms()
        given_up = (name for name, kind in kinds.items() if kind == IDENTIFIER)
        sketches = {name: left._sketch(name) + right._sketch(name) for name in given_up}
        return replace(total, gathered=total._merge_gathered(left, right), sketches=sketches)

    def _sketch(self, name: str) -> DistinctSketch:
        if name in self.sketches:
            return self.sketches[name]
        levels = [level for (level,) in self.levels.get(plain(name), {})]
        return DistinctSketch.of(levels, self.rows - self.gaps.get(name, 0))

    def for_recipe(self, recipe: Recipe) -> Survey:
        """Forget the moments, and the columns and terms that `recipe` no longer has."""
        columns, terms = set(recipe.columns), {*recipe.terms, *map(plain, recipe.inputs)}

        def kept(by_column: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in by_column.items() if name in columns}

        return replace(
            self,
            recipe=recipe,
            kinds=kept(self.kinds),
            gaps=kept(self.gaps),
            declared=kept(self.declared),
            levels={term: dict(levels) for term, levels in self.levels.items() if term in terms},
            fillings=kept(self.fillings),
            gathered=None,
            sketches={},
        )

    def weights_by_level(self, term: Term) -> Mapping[Level, float]:
        """Return `levels[term]`. A term with no category has one level, which all rows share."""
        return self.levels[term] if term in self.levels else {(None,) * len(term): self.weight}

    def distinct(self, name: str) -> int:
        """Count a category's values."""
        levels = self.levels.get(plain(name), {})
        return len(levels) - ((None,) in levels)

    def is_mostly_distinct(self, name: str) -> bool:
        """Tell whether a column looks like names or free text, and nobody asked to keep it."""
        return not _is_asked_for(name, self.recipe) and self.rarely_repeats(name)

    def rarely_repeats(self, name: str) -> bool:
        """Tell whether over half of a column's text is distinct, and it is no declared category."""
        values = self.rows - self.gaps.get(name, 0)
        return name not in self.declared and values >= 20 and 2 * self.distinct(name) > values

    @property
    def costly_gaps(self) -> dict[str, int]:
        """The number of missing values in each column where one costs its row."""
        needed = needed_columns(self.recipe, self.kinds)
        return {name: self.gaps[name] for name in needed if name in self.gaps}

    @property
    def indicator_terms(self) -> list[Term]:
        """The terms that mark where a mean was filled in."""
        return [missing_marker(name) for name, one in self.fillings.items() if one.absent]

    @property
    def fills(self) -> dict[str, float]:
        """What stands in for a missing number, in the columns where anything does."""
        empty = {name: PLACEHOLDER for name, kind in self.kinds.items() if kind == EMPTY}
        return empty | {name: filling.mean for name, filling in self.fillings.items()}

    def _knowing(self, kinds: Mapping[str, str]) -> Survey:
        """Drop every row if a column that was empty in all of them proves to be needed."""
        lacking = [name for name in needed_inputs(self.recipe, kinds) if self.kinds[name] == EMPTY]
        if not (lacking and self.rows):
            return self
        if self.recipe.missing == "error":
            raise missing_value_error(lacking[0], f"any of a run of {self.rows:,} rows")
        levels = {term: dict.fromkeys(weights, 0.0) for term, weights in self.levels.items()}
        return replace(self, used=0, weight=0.0, levels=levels, gathered=None)

    def _gather(self, part: Part, rows: Rows) -> Gathered | None:
        terms = [term for term in self.recipe.terms if term[0].kind(self.kinds) != IDENTIFIER]
        # A mean inside a term is not linear in the indicator, so it could not be moved later.
        fills_a_term = any(
            self.fillings[name].absent and self.kinds[name] != EMPTY
            for name in self.recipe.in_terms & self.fillings.keys()
        )
        if self.recipe.unplaced_splines:
            return None
        if not self.weight or fills_a_term or not 0 < len(terms) <= MAX_WIDTH:
            return None
        effects = [
            Effect(term, {level: 0 for level, size in self.weights_by_level(term).items() if size})
            for term in terms + self.indicator_terms
        ]
        skipped = widest_terms({term: len(levels) for term, levels in effects})
        layout = Layout((one for one in effects if one.term not in skipped), self.kinds, self.fills)
        if not layout.width:
            return None
        return Gathered(layout.keys, part_moments(part, self.recipe, rows, layout), skipped)

    def _merge_gathered(self, left: Survey, right: Survey) -> Gathered | None:
        if not (left.weight and right.weight):
            return left.gathered if left.weight else right.gathered
        if left.gathered is None or right.gathered is None:
            return None
        if not self.fillings:
            return left.gathered.merged(right.gathered)
        filled = {name: one.mean for name, one in self.fillings.items() if one.absent}
        if any(self.kinds[name] != EMPTY for name in self.recipe.in_terms & filled.keys()):
            return None
        first, second = (
            gathered.refilled({name: mean - own[name].mean for name, mean in filled.items()})
            for gathered, own in ((left.gathered, left.fillings), (right.gathered, right.fillings))
        )
        return first.merged(second)

    def _check_terms(self) -> None:
        for term, levels in self.levels.items():
            is_dense = any(factor.kind(self.kinds) not in (CATEGORY, EMPTY) for factor in term)
            count = len(levels) - ((None,) * len(term) in levels)
            _check_level_count(term, count, MAX_SLOPES if is_dense else MAX_LEVELS)


def _check_level_count(term: Term, count: int, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"{term_name(term)!r} has over {limit:,} levels, which is the limit. Leave it "
            "out, or group its rare levels."
        )


def _is_asked_for(name: str, recipe: Recipe) -> bool:
    asked_for = recipe.categorical, recipe.named, recipe.in_terms, recipe.labels.values()
    return any(name in names for names in asked_for)


def _sketch(part: Part, name: str, is_unread: bool) -> DistinctSketch:
    if is_unread:  # Hashing a file's text is much quicker than numbering its levels.
        return DistinctSketch.of(part.native(name))
    return DistinctSketch.of(as_labels(part[name]).levels, part.rows - part.count_gaps(name))


def _kind(part: Part, name: str, recipe: Recipe) -> str:
    if name in recipe.responses:
        part.numbers(name)
    if name in recipe.in_calendars and name not in part.columns:
        raw = part.read(name)
        if isinstance(raw, Values) and raw.kind != DATE and not np.isnan(raw.array).all():
            return raw.kind  # The check of the term then says what is wrong.
    column, values = part[name], part.rows - part.count_gaps(name)
    if not values:
        return EMPTY
    if not isinstance(column, Labels) or column.has_declared_order or _is_asked_for(name, recipe):
        return column.kind
    is_distinct = len(column.levels) - 1 > max(IDENTIFIER_LEVELS, values / 2)
    return IDENTIFIER if is_distinct and name not in recipe.tracked else CATEGORY


def _common_kind(name: str, left: str, right: str) -> str:
    kinds = {left, right} - {EMPTY} or {EMPTY}
    if IDENTIFIER in kinds:
        return IDENTIFIER
    if len(kinds) > 1:
        raise InputError(
            f"Column {name!r} holds a {left} in some rows and a {right} in later ones. Correct it, "
            "or name it in categorical."
        )
    return kinds.pop()


def _tally(
    part: Part, term: Term, kinds: Mapping[str, str], rows: Rows, weights: Floats | None
) -> dict[Level, float]:
    codes, levels = combined_levels(part, term, kinds)
    _check_level_count(term, len(levels) - 1, MAX_LEVELS)
    totals = dict.fromkeys(levels, 0.0)
    sums = np.bincount(codes[rows], weights, len(levels))
    for level, weight in zip(levels, sums.tolist(), strict=True):
        totals[level] += weight
    return totals


def _filling(part: Part, name: str, rows: Rows, weights: Floats | None) -> Filling:
    values = np.asarray(part.numbers(name)[rows], np.float64)
    weights, gaps = np.ones(len(values)) if weights is None else weights, np.isnan(values)
    present, absent = float(weights[~gaps].sum()), float(weights[gaps].sum())
    if not present:
        return Filling(absent=absent)
    # Measured from one of its values, a constant column's mean is exact.
    origin = values[np.argmax(~gaps & (weights > 0))]
    return Filling(
        float(origin + weights[~gaps] @ (values[~gaps] - origin) / present), present, absent
    )
