"""The one walk over a design, which turns a model into a sum of trees for each target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np

from slopewise.core.errors import InputError
from slopewise.core.numeric import Floats
from slopewise.design.base import ArrayDesign, Design
from slopewise.design.cell_averages import cell_averages
from slopewise.design.expressions import IS_LEVEL, IS_MISSING, Expression, column, number
from slopewise.design.fixed_effects import FixedEffect
from slopewise.design.terms import Level, Term, plain, term_name
from slopewise.design.usable_rows import needed_inputs
from slopewise.export.arithmetic import factor_value, lowered
from slopewise.export.lookups import CategoryLookups, LevelLookup, lookup
from slopewise.export.nodes import (
    ABSENT,
    CASE,
    COALESCE,
    LEVEL,
    NO_VALUE,
    PRESENT,
    Inexpressible,
    apply,
    joined,
)
from slopewise.io.columns import CATEGORY, DATE, NUMBER
from slopewise.io.files.reading import name_key
from slopewise.io.lists import Lists, fitted_lengths

if TYPE_CHECKING:
    from slopewise.design.table_design import TableDesign

Written = TypeVar("Written")


class Summand(NamedTuple):
    """What a term adds to a prediction, in the operations of `nodes.py`."""

    name: str
    tree: Expression


@dataclass(frozen=True)
class Predictor:
    """How a model predicts.

    Attributes:
        kinds: The kind of each column that it reads.
        sums: What adds up to each target's prediction.
        zones: The time zone of each column of times that had one.
        members: For a column such as `emb[0]`, its column of lists and its position there.
        matrix: For a model of an array, the same sums as its `params`.
    """

    kinds: Mapping[str, str]
    sums: Mapping[str, list[Summand]]
    zones: Mapping[str, str] = field(default_factory=dict)
    members: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    matrix: Floats | None = None

    def written(
        self, language: str, write: Callable[[Expression], Written]
    ) -> dict[str, list[Written]]:
        """Write each target's summands, or name the first that `language` cannot express."""

        def checked(summand: Summand) -> Written:
            try:
                return write(summand.tree)
            except Inexpressible as error:
                raise InputError(
                    f"The term {summand.name!r:.80} cannot be exported to {language}: {error}."
                ) from None

        return {target: list(map(checked, summands)) for target, summands in self.sums.items()}


def scoring_of(design: Design, params: Floats) -> Predictor:
    """Return what `Model.predict` computes."""
    sums = {
        target: [Summand("(intercept)", number(row[-1]))]
        for target, row in zip(design.target_names, params, strict=True)
    }
    if isinstance(design, ArrayDesign):
        names = design.feature_names
        for summands, row in zip(sums.values(), params[:, :-1].tolist(), strict=True):
            pairs = zip(names, row, strict=True)
            summands += (Summand(name, apply("*", coef, column(name))) for name, coef in pairs)
        return Predictor(dict.fromkeys(names, NUMBER), sums, matrix=params)
    table = cast("TableDesign", design)
    walk = _Walk(table)
    for target, summands in enumerate(sums.values()):
        summands += walk.summands(target, params[target, :-1])
    read = {name for one in summands for name in one.tree.columns}
    kinds = {name: table.survey.kinds.get(name, CATEGORY) for name in table.inputs if name in read}
    zones = {name: table.formats.get("zones", {}).get(name_key(name)) for name in kinds}
    lists = Lists(fitted_lengths(table.formats), {}).members
    members = {one: (name, k) for name, own in lists.items() for k, one in enumerate(own)}
    return Predictor(kinds, sums, {name: zone for name, zone in zones.items() if zone}, members)


class _Walk:
    """Follows `Layout`, which encodes the rows that `predict` is given."""

    def __init__(self, design: TableDesign) -> None:
        self._design, self._survey, self._fills = design, design.survey, design.survey.fills
        self._categories = CategoryLookups(design, partial(lowered, read=partial(self._read, {})))
        self._categories.note_empty_cells()
        self._features = defaultdict[Term, dict[Level, int]](dict)
        for position, (term, level) in enumerate(design.layout.keys):
            self._features[term][level] = position
        self._coded = [term for term in self._features if self._categories.among(term) == term]
        positions = [self._features[term] for term in self._coded]
        self._margins, self._cell_averages = cell_averages(
            self._coded, positions, self._survey.levels, design.width
        )
        self._absorbed = list(map(self._absorbed_level, design.effects))

    def summands(self, target: int, coef: Floats) -> Iterator[Summand]:
        averages = self._cell_averages @ coef
        for term in self._features:
            factors = [self._coefficient(term, coef, averages)]
            for factor in term:
                if factor.kind(self._survey.kinds) != CATEGORY:
                    factors.append(factor_value(factor.tree, partial(self._read, self._fills)))
            yield Summand(term_name(term), joined("*", factors))
        for effect, level in zip(self._design.effects, self._absorbed, strict=True):
            cells: list[Level] = [(name,) for name in effect.names]
            values = dict(zip(cells, effect.values[target], strict=True))
            yield Summand(effect.column, apply(COALESCE, lookup([level], values), 0))
        yield from self._requirements()

    def _coefficient(self, term: Term, coef: Floats, averages: Floats) -> Expression:
        """Return that of a row's levels, else the average beside its known ones, else of all."""
        own = {level: coef[position] for level, position in self._features[term].items()}
        if not self._categories.among(term):
            return number(own[(None,) * len(term)])
        cells = dict.fromkeys(self._categories.cells(term), 0.0) | own
        choices = [self._categories.lookup(term, cells)]
        for margin in self._margins:
            if self._coded[margin.term] == term:
                beside = {known: averages[row] for known, row in margin.rows.items()}
                choices.append(self._categories.lookup(margin.known, beside))
        weights = self._survey.weights_by_level(term)
        shares = np.array([weights[level] for level in own]) / self._survey.weight
        return apply(COALESCE, *choices, shares @ list(own.values()))

    def _absorbed_level(self, effect: FixedEffect) -> Expression:
        kind = self._survey.kinds.get(effect.column, CATEGORY)
        if kind == CATEGORY:
            levels = LevelLookup.of_column(effect.names, is_absorbed=True)
        else:
            levels = LevelLookup.of_numbers(effect.names, kind == DATE)
        return Expression(LEVEL, (column(effect.column),), levels)

    def _requirements(self) -> Iterator[Summand]:
        """Make the sum missing with each needed column whose own term would not."""
        for name in needed_inputs(self._survey.recipe, self._survey.kinds):
            if self._survey.kinds[name] == CATEGORY:
                gap = Expression(LEVEL, (column(name),), LevelLookup({None: 0}, {}, {}, 0))
                is_missing = apply(PRESENT, lookup([gap], {(None,): 1}))
            elif plain(name) not in self._features:
                is_missing = apply(ABSENT, column(name))
            else:
                continue
            yield Summand(name, apply(CASE, is_missing, NO_VALUE, 0))

    def _read(self, fills: Mapping[str, float], node: Expression) -> Expression:
        if node.operation == IS_MISSING:
            return apply(CASE, apply(ABSENT, *node.operands), 1, 0)
        if node.operation == IS_LEVEL:
            return apply(COALESCE, self._categories.is_level(node.columns[0], node.value), 0)
        return apply(COALESCE, node, fills[node.value]) if node.value in fills else node
