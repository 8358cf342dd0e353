"""The rows' scores, from which all errors but the classical ones are summed.

A row's score is its coordinates (see `covariance`) times its weighted residual.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from slopewise.core.numeric import Floats, Integers, Numbers
from slopewise.inference.covariance import Sandwich, Whitening
from slopewise.sources.block import Block

_FACTORS = 16


class Absorbed(NamedTuple):
    """Parameters that were partialled out of the rows, and so are not among the features.

    Attributes:
        rank: Their number, beyond the intercept and less the singletons' own.
        clustered_rank: How many of them count for clustered errors: those not nested in a cluster.
        singletons: The number of rows that a parameter of their own fits exactly.
        is_singleton: Marks those among a block's rows. They have no score and make no cluster.
        leverage: Gives what the parameters add to the leverage of each of a block's rows.
    """

    rank: int = 0
    clustered_rank: int = 0
    singletons: int = 0
    is_singleton: Callable[[Block], Numbers | None] | None = None
    leverage: Callable[[Block], Floats] | None = None


class Chunk(NamedTuple):
    """Some rows that count.

    Attributes:
        block: The rows.
        shares: Their shares of the total weight.
        coordinates: A column for each.
        residuals: Times their shares, in units of the noise. A row for each target.
        totals: For each target, these rows' part of the fit's distance from the baseline along each
            coordinate; and the sum of the logarithms of their weights.
    """

    block: Block
    shares: Floats
    coordinates: Floats
    residuals: Floats
    totals: tuple[Floats, float]

    @property
    def scores(self) -> Floats:
        """Of shape (targets, coordinates, rows)."""
        return self.coordinates * self.residuals[:, None]


class Scoring(NamedTuple):
    """All that a block needs to score its rows.

    Attributes:
        whitening: Gives the coordinates.
        basis: Its basis, worked out once.
        params: The fit, for centred columns.
        baseline: Each target's prediction if no feature mattered.
        unit: One over the root mean square of each target's residuals, after `influence`.
        weight: The total weight of the rows.
        rows: The number of observations, n.
        df: The residual degrees of freedom, n - k.
        rounding: How close to one a leverage can be told from it.
        has_counts: Whether a row stands for as many observations as its weight.
        absorbed: The parameters outside the features.
        influence: For a loss that is not squared, what takes the place of the residuals.
    """

    whitening: Whitening
    basis: Floats
    params: Floats
    baseline: Floats
    unit: Floats
    weight: float
    rows: int
    df: int
    rounding: float
    has_counts: bool = False
    absorbed: Absorbed = Absorbed()
    influence: Callable[[Floats], Floats] | None = None

    def counted(self, block: Block) -> Block:
        """Leave out the rows of no weight, and the singletons."""
        is_singleton = self.absorbed.is_singleton
        if is_singleton and (marks := is_singleton(block)) is not None:
            block = block.reweighted(1.0 - marks)
        return block.with_weight()

    def residuals(self, block: Block) -> Floats:
        return block.features.residuals(self.params, self.whitening.centre, block.targets)

    def chunks(self, block: Block, order: Integers | None = None) -> Iterator[Chunk]:
        for rows in self.whitening.chunks(block.rows):
            part = self.counted(block.take(rows if order is None else order[rows]))
            shares = part.weigh(np.full(part.rows, 1 / self.weight))
            scale = shares * self.unit[:, None]
            coordinates = self.whitening.coordinates(part.features, self.basis)
            residuals = self.residuals(part)
            effects = (((part.targets - self.baseline).T - residuals) * scale) @ coordinates.T
            if self.influence is not None:
                residuals = self.influence(residuals)
            yield Chunk(part, shares, coordinates, residuals * scale, (effects, log_weights(part)))

    def levels(self, block: Block) -> Integers:
        """Return one more than the feature of each row's absorbed level, or zero for none."""
        width = len(self.whitening.centre)
        numbers = np.where(self.whitening.diagonal, np.arange(1.0, width + 1), 0)  # type: ignore[arg-type]
        return block.features.matvec(numbers[None], np.zeros(width))[0].astype(np.intp)

    def sandwich(self, squares: Floats, by_level: Any = 0, is_complete: bool = True) -> Sandwich:
        """Turn the sums of the scores' squares, and of their level products, into a covariance."""
        paired, diagonal = self.whitening.paired, self.whitening.diagonal
        core = paired(paired(squares).mT)
        if diagonal is None:
            return Sandwich(core)
        cross, own = paired(by_level[:, :-1]) * diagonal, by_level[:, -1] * diagonal**2
        return Sandwich(core, cross, own, is_complete)


class SandwichSums(NamedTuple):
    """What the pass over the scores found.

    Attributes:
        sandwich: The covariance.
        totals: Those of all the chunks.
        clusters: The number of clusters in each way.
        notes: Sentences for the summary.
    """

    sandwich: Sandwich
    totals: tuple[Floats, float]
    clusters: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()


def log_weights(block: Block) -> float:
    """Return the sum of the logarithms of the positive weights."""
    if (weights := block.weights) is None:
        return 0.0
    if not isinstance(weights, np.ndarray):  # They are on a device.
        return _log_sum(weights + (weights == 0))
    # A logarithm for each weight would add half to a narrow fit, so they are multiplied first.
    cut = len(weights) - len(weights) % _FACTORS
    factors = weights[:cut].reshape(_FACTORS, -1)
    products = factors.prod(axis=0, dtype=np.float64)
    lost = np.flatnonzero(~((products > 1e-200) & (products < np.inf)))
    products[lost] = 1
    rest = np.append(factors[:, lost], weights[cut:])
    return _log_sum(products) + _log_sum(rest[rest > 0].astype(np.float64))


def _log_sum(values: Floats) -> float:
    return float(np.log(values).sum())


def squares(scores: Floats) -> Floats:
    """Return each target's sum of the outer products of its scores."""
    return np.array([one @ one.T for one in scores])
