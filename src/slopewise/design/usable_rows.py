"""Which rows of a part can be used, and the block that they make."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TypeAlias

import numpy as np

from slopewise.core.errors import DataWarning, InputError, warn
from slopewise.core.numeric import Floats, Integers, Numbers, Rows
from slopewise.design.expressions import evaluate, undefined_error
from slopewise.design.recipe import Recipe
from slopewise.io.columns import CATEGORY, EMPTY, IDENTIFIER, Labels, Part, as_labels
from slopewise.io.whole_levels import WholeLevels, WholeNumbering
from slopewise.matrix.base import Matrix
from slopewise.matrix.table_matrices import stack_rows
from slopewise.sources.block import Block
from slopewise.sources.factorizing import factorize
from slopewise.sources.statistics import LARGEST_VALUE

# For each kind of label, the number of each label.
Numbering: TypeAlias = dict[str, dict[str | None, int] | WholeNumbering]


def needed_inputs(recipe: Recipe, kinds: Mapping[str, str]) -> list[str]:
    """Return the features in which a missing value leaves a row without a prediction."""
    if recipe.missing == "mean":
        return []
    excused = (EMPTY, IDENTIFIER) if recipe.missing == "complete" else (EMPTY, IDENTIFIER, CATEGORY)
    return [name for name in recipe.inputs if kinds[name] not in excused]


def needed_columns(recipe: Recipe, kinds: Mapping[str, str]) -> list[str]:
    """Return the columns in which a missing value costs a fit the row."""
    needed = [*recipe.responses, *needed_inputs(recipe, kinds), *recipe.labels.values()]
    return list(dict.fromkeys(needed))


def incomplete_rows(part: Part, columns: Iterable[str]) -> Numbers | None:
    """Mark the rows that lack a value in any of the columns, if there are such rows."""
    gaps = [marks for marks in map(part.gaps, columns) if marks is not None]
    return np.logical_or.reduce(gaps) if gaps else None


def usable_rows(part: Part, recipe: Recipe, kinds: Mapping[str, str]) -> Rows:
    """Return the rows that have every value that a fit needs."""
    for name in recipe.responses:
        part.numbers(name)
    needed = needed_columns(recipe, kinds)
    incomplete = incomplete_rows(part, needed)
    if incomplete is None:
        return slice(None)
    if recipe.missing == "error":
        row = int(incomplete.argmax())
        name = next(n for n in needed if (gaps := part.gaps(n)) is not None and gaps[row])
        raise missing_value_error(name, part.place(row))
    return np.flatnonzero(~incomplete)


def missing_value_error(name: str, place: str) -> InputError:
    return InputError(
        f"Column {name!r} has no value at {place}, and missing='error'. Fill it in, or choose "
        "missing='drop' or 'mean'."
    )


def check_dropped(
    rows: int, used: int, gaps: Mapping[str, int], is_fit: bool, responses: Collection[str] = ()
) -> None:
    """Warn if over 5% of the rows were dropped, and refuse to fit on less than half of them."""
    if not rows:
        raise InputError("The table has no rows.")
    dropped = rows - used
    if 20 * dropped <= rows:
        return
    worst = sorted(gaps, key=gaps.__getitem__, reverse=True)
    counts = ", ".join(f"{name!r} lacks {gaps[name]:,}" for name in worst[:10])
    message = (
        f"{dropped:,} of {rows:,} rows ({dropped / rows:.0%}) have a missing value and cannot be "
        f"used: {counts}{', and more columns lack some' if worst[10:] else ''}."
    )
    if is_fit and set(gaps) <= set(responses):
        message += " Remove those rows, or fill their values in."
    elif is_fit:
        message += " To keep rows, leave such features out with drop, or use missing='mean'."
    if not used or (is_fit and 2 * dropped > rows):
        raise InputError(message)
    warn(message, DataWarning)


def count_rows(part: Part, rows: Rows) -> int:
    return part.rows if isinstance(rows, slice) else len(rows)


def row_weights(part: Part, recipe: Recipe, rows: Rows) -> Floats | None:
    if recipe.weights is None:
        return None
    weights = part.numbers(recipe.weights)
    if (negative := weights < 0).any():
        raise part.refuse(recipe.weights, negative, "but weights must not be negative.")
    return np.asarray(weights[rows], np.float64)


def row_targets(part: Part, recipe: Recipe, rows: Rows) -> Floats:
    """Return the targets, less any absorbed effects: what is left for the features to explain."""
    columns = [_target(part, recipe, name, rows) for name in recipe.targets]
    if part.offsets is not None:
        columns = list(map(np.subtract, columns, part.offsets))
    if len(columns) == 1:
        return np.asarray(columns[0][rows], np.float64)[:, None]
    return stack_rows(columns, rows, part.rows, np.float64)


def _target(part: Part, recipe: Recipe, name: str, rows: Rows) -> Numbers:
    if (tree := recipe.transforms.get(name)) is None:
        return part.numbers(name)
    values = evaluate(tree, part, part.numbers)
    if (bad := among(rows, ~(np.abs(values) < LARGEST_VALUE / 4))).any():
        raise undefined_error(name, tree, part, bad)
    return values


def row_labels(part: Part, recipe: Recipe, rows: Rows, numbering: Numbering) -> dict[str, Integers]:
    """Number the rows' labels from zero, adding new ones to the `numbering` of earlier parts.

    A numbering of whole numbers stays one for as long as the labels are such.
    """
    numbered = {}
    for kind, column in recipe.labels.items():
        labels, known = as_labels(part[column]), numbering.setdefault(kind, {})
        if isinstance(known, WholeNumbering) and isinstance(labels.levels, WholeLevels):
            codes, present = factorize(labels.codes[rows])
            numbering[kind], positions = known.extended(labels.levels.numbers[present])
            numbered[kind] = positions[codes]
        else:
            numbering[kind] = known = dict(known) if isinstance(known, WholeNumbering) else known
            numbered[kind] = _numbered(labels, rows, known)
    return numbered


def whole_table_labels(
    part: Part, recipe: Recipe, rows: Rows
) -> tuple[dict[str, Integers], dict[str, Mapping[str | None, int]]]:
    """Number the labels of a table that is one part. Whole numbers are not spelled for that."""
    found: dict[str, tuple[Integers, Mapping[str | None, int]]] = {}
    for column in dict.fromkeys(recipe.labels.values()):
        labels, numbering = as_labels(part[column]), dict[str | None, int]()
        if isinstance(labels.levels, WholeLevels):
            # The numbers decide which fold a group is dealt to, but absorbing has no folds.
            by_appearance = labels.levels.is_like_text and not recipe.absorbed
            codes, numbers = labels.codes[rows], labels.levels.numbers
            if by_appearance or not isinstance(rows, slice):
                codes, present = factorize(codes, by_appearance)
                numbers = numbers[present]
            found[column] = codes.astype(np.intp, copy=False), WholeNumbering(numbers)
        else:
            found[column] = _numbered(labels, rows, numbering), numbering
    by_kind = {kind: found[column] for kind, column in recipe.labels.items()}
    return {k: one[0] for k, one in by_kind.items()}, {k: one[1] for k, one in by_kind.items()}


def _numbered(labels: Labels, rows: Rows, numbering: dict[str | None, int]) -> Integers:
    codes = labels.codes[rows]
    numbers = np.zeros(len(labels.levels), np.intp)
    by_appearance = isinstance(labels.levels, WholeLevels) and labels.levels.is_like_text
    for code in factorize(codes, by_appearance)[1].tolist():
        numbers[code] = numbering.setdefault(labels.levels[code], len(numbering))
    return numbers[codes]


def make_block(features: Matrix, part: Part, recipe: Recipe, rows: Rows) -> Block:
    """Put the rows' targets and weights with their features."""
    return Block(features, row_targets(part, recipe, rows), row_weights(part, recipe, rows))


def among(rows: Rows, marks: Numbers) -> Numbers:
    """Clear the marks outside `rows`."""
    kept = np.zeros_like(marks)
    kept[rows] = marks[rows]
    return kept
