"""The part that each column plays in a fit, as the user's options say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any

from slopewise.core.errors import InputError
from slopewise.core.threads import cached_property
from slopewise.design.expressions import (
    AS_CATEGORY,
    CALENDAR,
    COLUMN,
    SPLINE,
    Expression,
    column,
    in_zones,
)
from slopewise.design.formula import read_formula, read_terms
from slopewise.design.terms import Factor, Term, columns_of, is_plain, plain
from slopewise.io.beside import find_labels, find_targets, find_weights
from slopewise.io.columns import CATEGORY, DATE, level_name
from slopewise.io.files.reading import MAX_COLUMNS, name_key
from slopewise.io.labels import absorbed_kind
from slopewise.io.table import Table, as_list, listed
from slopewise.options import OPTIONS

MISSING_CHOICES = tuple(OPTIONS["missing"].words)


@dataclass(frozen=True)
class Recipe:
    """What to make of a table.

    Attributes:
        targets: The columns to predict, or the names of `transforms`.
        terms: The features: plain columns in the table's order, and then any others.
        categorical: The columns that are categories whatever they hold.
        weights: The column of weights.
        labels: The column of each kind of label, such as the cluster.
        missing: One of `MISSING_CHOICES`.
        transforms: The expression of each target that is not a plain column.
        absorbed: The categories whose effects are fitted, but are not features.
        named: The columns that the user asked for by name, which are never left out.
        baselines: The level that has no coefficient, for the categories where the user chose it.
        where: An SQL condition that picks the rows to learn from.
        tracked: Text whose levels are all counted, even while it looks mostly distinct.
        is_constant: Whether a formula asks for no features, as `y ~ 1` does.
    """

    targets: tuple[str, ...]
    terms: tuple[Term, ...]
    categorical: frozenset[str] = frozenset()
    weights: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    missing: str = "drop"
    transforms: Mapping[str, Expression] = field(default_factory=dict)
    absorbed: tuple[str, ...] = ()
    named: frozenset[str] = frozenset()
    baselines: Mapping[str, str] = field(default_factory=dict)
    where: str | None = None
    tracked: frozenset[str] = frozenset()
    is_constant: bool = False

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that a prediction needs."""
        return list(dict.fromkeys(name for term in self.terms for name in columns_of(term)))

    @cached_property
    def in_terms(self) -> set[str]:
        """The columns that a function or an interaction uses."""
        return {name for term in self.terms if not is_plain(term) for name in columns_of(term)}

    @cached_property
    def derived(self) -> list[Factor]:
        """The factors that are expressions."""
        return list(dict.fromkeys(one for term in self.terms for one in term if one.expression))

    @property
    def unplaced_splines(self) -> list[Factor]:
        """The factors whose knots or ends wait for a look at all the rows."""
        splines = (factor for factor in self.derived if factor.tree.operation == SPLINE)
        return [factor for factor in splines if not factor.tree.value.is_placed]

    @cached_property
    def in_calendars(self) -> set[str]:
        """The columns whose year, month, weekday or hour is taken."""
        nodes = (node for factor in self.derived for node in factor.tree.nodes())
        return {node.operands[0].value for node in nodes if node.operation in CALENDAR}

    def with_zones(self, formats: Mapping[str, Any]) -> Recipe:
        """Give the calendar terms the time zones that a table's columns proved to have."""
        zones = {name: formats.get("zones", {}).get(name_key(name)) for name in self.in_calendars}
        zones = {name: zone for name, zone in zones.items() if zone not in (None, "UTC", "mixed")}
        if not zones:
            return self
        new = {one: Factor(one.name, in_zones(one.tree, zones)) for one in self.derived}
        return replace(self, terms=tuple(tuple(new.get(x, x) for x in term) for term in self.terms))

    def target_tree(self, name: str) -> Expression:
        return self.transforms.get(name) or column(name)

    @cached_property
    def responses(self) -> list[str]:
        """The numeric columns that no row can do without: the targets and the weights."""
        targets = (name for target in self.targets for name in self.target_tree(target).columns)
        return [*targets, *([] if self.weights is None else [self.weights])]

    @cached_property
    def columns(self) -> list[str]:
        """Every column that a fit reads."""
        return list(dict.fromkeys([*self.inputs, *self.responses, *self.labels.values()]))

    @property
    def fixed_kinds(self) -> dict[str, str]:
        """The kinds that do not depend on what the columns hold."""
        only_labels = {*self.labels.values()} - {*self.inputs, *self.responses}
        dates = dict.fromkeys(self.in_calendars, DATE)
        return dates | dict.fromkeys([*self.categorical, *only_labels], CATEGORY)

    def without(self, columns: Iterable[str]) -> Recipe:
        """Leave out the terms that use any of these columns."""
        if not (gone := set(columns)):
            return self
        kept = (term for term in self.terms if gone.isdisjoint(columns_of(term)))
        categorical, named = self.categorical - gone, self.named - gone
        return replace(self, terms=tuple(kept), categorical=categorical, named=named)


def make_recipe(
    table: Table,
    y: Any,
    sample_weight: Any,
    labels: Mapping[str, Any] | None,
    options: Mapping[str, Any],
) -> Recipe:
    """Check the table options against the table, and put separate columns beside it."""
    has_formula = options.get("formula") is not None
    targets = () if has_formula else find_targets(table, y, options.get("target"))
    recipe = Recipe(
        targets,
        (),
        frozenset(table.find_all(options.get("categorical"), "categorical")),
        find_weights(table, sample_weight, options.get("weights")),
        find_labels(table, labels or {}),
        options.get("missing") or "drop",
        absorbed=tuple(table.find_all(options.get("absorb"), "absorb")),
        where=options.get("where"),
    )
    dropped = table.find_all(options.get("drop"), "drop")
    taken = {*targets, recipe.weights, *dropped, *recipe.absorbed}
    taken |= {*recipe.labels.values()} - recipe.categorical
    if has_formula:
        recipe = _with_formula(recipe, table, y, options, taken, dropped)
    else:
        recipe = _with_features(recipe, table, options, taken, dropped)
    if len(recipe.inputs) > MAX_COLUMNS:
        raise InputError(
            f"The table has {len(recipe.inputs):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Choose some with features, or pass an array or a sparse matrix."
        )
    _refuse_overlap("target", recipe.targets, drop=dropped, weights=[recipe.weights])
    _refuse_overlap("target", recipe.targets, categorical=recipe.categorical)
    _refuse_overlap("weights", [recipe.weights], categorical=recipe.categorical)
    _refuse_overlap("absorb", recipe.absorbed, target=recipe.responses, drop=dropped)
    if unused := sorted(recipe.categorical - {*recipe.inputs, *recipe.absorbed}):
        raise InputError(f"categorical names {listed(unused)}, which the features leave out.")
    if recipe.absorbed:
        effects = {absorbed_kind(name): name for name in recipe.absorbed}
        recipe = replace(recipe, labels={**effects, **recipe.labels})
    if not (recipe.in_terms or options.get("baseline")):
        return recipe
    return replace(
        recipe,
        terms=_distinct(recipe.terms),
        categorical=recipe.categorical | _only_in_categories(recipe),
        baselines=_find_baselines(recipe, table, options.get("baseline")),
    )


def _with_features(
    recipe: Recipe, table: Table, options: Mapping[str, Any], taken: Set[Any], dropped: list[str]
) -> Recipe:
    features = table.find_all(options.get("features"), "features")
    terms = [term for text in as_list(options.get("terms")) for term in read_terms(text, table)]
    in_terms = [name for term in terms for name in columns_of(term)]
    _refuse_overlap("target", recipe.targets, features=features, terms=in_terms)
    _refuse_overlap("features", features, drop=dropped, absorb=recipe.absorbed)
    named = frozenset([*features, *in_terms])
    if options.get("features") is None:
        features = [name for name in table.names if name not in taken]
    return replace(recipe, terms=tuple(dict.fromkeys([*map(plain, features), *terms])), named=named)


def _with_formula(
    recipe: Recipe,
    table: Table,
    y: Any,
    options: Mapping[str, Any],
    taken: Set[Any],
    dropped: list[str],
) -> Recipe:
    for name in ("target", "features", "terms"):
        if options.get(name) is not None:
            raise InputError(f"A formula replaces {name}. Give one of them.")
    targets, terms, absorbed, named = read_formula(options["formula"], table, taken)
    if bool(targets) == (y is not None):
        raise InputError(
            "Name the target either on the formula's left side, as in 'y ~ a + b', or pass y with "
            "a formula that has none, as in '~ a + b'."
        )
    if absorbed and recipe.absorbed:
        raise InputError("Both absorb and the formula's | name categories to absorb. Choose one.")
    names = tuple(target.name for target in targets) or find_targets(table, y, None)
    _refuse_overlap("the formula's left side", names, **{"its right side": named})
    if repeated := table.repeated & {name for target in targets for name in target.columns}:
        raise InputError(f"Several columns are called {min(repeated)!r}, the target. Rename them.")
    _refuse_overlap("the formula", named, drop=dropped)
    return replace(
        recipe,
        targets=names,
        terms=tuple(terms),
        transforms={one.name: one.expression for one in targets if one.expression},
        absorbed=absorbed or recipe.absorbed,
        named=named,
        is_constant=not terms,
    )


def _distinct(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Keep the first of each product, as a:b is b:a and I(a^2) is a^2."""
    distinct: dict[object, Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(Counter(factor.tree for factor in term).items()), term)
    return tuple(distinct.values())


def _only_in_categories(recipe: Recipe) -> set[str]:
    """Find the columns that only `C` reads. A file then keeps their text, such as 02134."""
    wrapped, others = set[str](), set(recipe.responses)
    for factor in {factor for term in recipe.terms for factor in term}:
        (others if wrapped_column(factor) is None else wrapped).update(factor.columns)
    return wrapped - others


def wrapped_column(factor: Factor) -> str | None:
    """Return x if the factor is `C(x)`."""
    operation, operands, _ = factor.tree
    return (
        operands[0].value if operation == AS_CATEGORY and operands[0].operation == COLUMN else None
    )


def _find_baselines(recipe: Recipe, table: Table, given: Any) -> dict[str, str]:
    """Key the chosen levels by factor. A column's name serves for `C` of it too."""
    pairs = given.items() if isinstance(given, Mapping) else map(_pair, as_list(given))
    factors = dict.fromkeys(factor for term in recipe.terms for factor in term)
    baselines: dict[str, str] = {}
    for key, level in pairs:
        found = [one.name for one in factors if one.name == key and one.expression]
        if not found:
            name = table.find(key, "named in baseline")
            found = [one.name for one in factors if wrapped_column(one) == name]
            found = found or [one.name for one in factors if one == Factor(name)]
        if not found:
            raise InputError(f"baseline names {key!r}, which the features leave out.")
        baselines |= dict.fromkeys(found, level_name(level))
    return baselines


def _pair(text: object) -> tuple[str, str]:
    name, sign, level = str(text).partition("=")
    if not sign:
        raise InputError(f"baseline pairs a column with a level, as in arm=control, not {text!r}.")
    return name, level


def _refuse_overlap(option: str, names: Iterable[Any], **others: Iterable[Any]) -> None:
    for other, other_names in others.items():
        if other_names and (both := sorted(set(names) & set(other_names) - {None})):
            raise InputError(f"Both {option} and {other} name {listed(both)}. Choose one.")
