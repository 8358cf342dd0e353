"""`missing="mean"` in a cross-validation: each fold fills in the means of its own training rows."""

from __future__ import annotations

from functools import partial

import numpy as np

from slopewise.core.numeric import Floats, Integers
from slopewise.design.table_design import TableDesign
from slopewise.design.terms import plain
from slopewise.matrix.base import Matrix
from slopewise.matrix.wrapping import dense_matrix, table_matrix
from slopewise.sources.block import Block
from slopewise.sources.source import MappedSource
from slopewise.validation.folds import Fold


def filled_features(design: TableDesign) -> Integers:
    """Return two rows: the features that hold a filled-in mean, and those that mark where."""
    places = {term: place for place, (term, _) in enumerate(design.layout.keys)}
    terms = ((plain(marker[0].columns[0]), marker) for marker in design.survey.indicator_terms)
    pairs = [(places[value], places[marker]) for value, marker in terms if value in places]
    return np.array(pairs, np.intp).reshape(-1, 2).T


def refilled(fold: Fold, features: Integers) -> Fold:
    """Return the fold with the means of its training rows in the `filled_features`."""
    sums, weights, lows, highs = np.stack(
        fold.training.source.sum(partial(_present, features)), axis=1
    )
    weight = weights.sum(axis=0)
    # Rounding must not make a column vary that is constant here, or scaling would magnify that.
    means = np.clip(sums.sum(axis=0) / np.where(weight, weight, 1), lows.min(0), highs.max(0))
    refill = partial(_refill, features, np.where(weight, means, 0))
    return Fold(*(side.on(MappedSource(side.source, refill)) for side in fold))


def _numbers(matrix: Matrix) -> Floats:
    """Return the first columns, which are all but those of levels if these are kept as codes."""
    numbers: Floats | None = getattr(matrix, "numbers", None)
    return matrix.to_array() if numbers is None else numbers


def _present(features: Integers, block: Block) -> list[Floats]:
    """Return the sum, the weight, the least and the greatest of the values that were there."""
    values, marks = _numbers(block.features).T[features]
    weights = block.weigh(1 - marks)
    lows = values.min(axis=1, where=weights > 0, initial=np.inf)
    highs = values.max(axis=1, where=weights > 0, initial=-np.inf)
    return [np.stack([(weights * values).sum(axis=1), weights.sum(axis=1), lows, highs])]


def _refill(features: Integers, means: Floats, block: Block) -> Block:
    numbers, (values, marks) = _numbers(block.features).copy(), features
    numbers[:, values] = np.where(numbers[:, marks], means, numbers[:, values])
    codes, width = getattr(block.features, "codes", None), block.features.shape[1]
    matrix = dense_matrix(numbers) if codes is None else table_matrix(numbers, codes, width)
    return block._replace(features=matrix)
