"""The engine behind `absorb`, against dense linear algebra on the levels written out."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from slopewise.matrix.base import ArrayMatrix
from slopewise.problem.absorbed import parameters
from slopewise.problem.absorbed.absorption import absorb
from slopewise.problem.absorbed.forest import Forest
from slopewise.sources.block import Block
from slopewise.sources.factorizing import in_rising_order
from slopewise.sources.memory import MemorySource
from slopewise.sources.source import Source
from slopewise.sources.statistics import gather_moments

ROWS = 900


def levels(shape, generator):
    worker, year = np.arange(ROWS) // 6, np.arange(ROWS) % 6
    firm = generator.integers(60, size=ROWS)
    hops = generator.integers(-2, 3, (ROWS // 6, 6)) * (generator.random((ROWS // 6, 6)) < 0.15)
    stuck = (firm[: ROWS // 6, None] + hops.cumsum(axis=1)).ravel() % 60
    return {
        "one": [generator.integers(400, size=ROWS)],
        "crossed": [firm, worker],
        "sparse": [generator.integers(400, size=ROWS), generator.integers(300, size=ROWS)],
        "stuck": [worker, stuck, year],
        "chain": [worker, (np.arange(ROWS) + 3) // 6],
        "nested": [worker, firm, firm // 7, worker // 50],
        "cohort": [worker, year + worker % 9, year],  # Age is the year less the year of birth.
        "constant": [worker, 0 * year],
    }[shape]


def make_block(shape, is_weighted):
    generator = np.random.default_rng(0)
    codes = levels(shape, generator)
    values = generator.normal(size=(ROWS, 6)) + 100
    for one in codes:
        values += generator.normal(size=(one.max() + 1, 6))[one]
    weights = generator.exponential(size=ROWS) * (generator.random(ROWS) < 0.9)
    labels = {str(k): one for k, one in enumerate(codes)}
    block = Block(ArrayMatrix(values[:, :4]), values[:, 4:], weights if is_weighted else None)
    return block._replace(labels=labels).take(generator.permutation(ROWS))


class Streamed(Source):
    def __init__(self, block):
        self.block, self.rows, self.width, self.n_targets, self.cells = block, ROWS, 4, 2, 4 * ROWS

    def blocks(self, min_rows=1):
        return [self.block.take(slice(start, start + 300)) for start in range(0, ROWS, 300)]


def indicators(block):
    root = np.sqrt(block.weigh(np.ones(ROWS)))[:, None]
    return root, root * np.hstack([np.eye(one.max() + 1)[one] for one in block.labels.values()])


SHAPES = ["one", "crossed", "sparse", "stuck", "chain", "nested", "cohort", "constant"]


@pytest.mark.parametrize(
    ("shape", "route"),
    [
        *product(SHAPES, ["memory", "weighted", "collected"]),
        ("cohort", "thinned"),
        ("nested", "thinned"),
    ],
)
def test_the_within_rows_rank_and_leverages_are_those_of_dummies(shape, route, monkeypatch):
    if route == "thinned":
        monkeypatch.setattr("slopewise.problem.absorbed.cells.held_cells_limit", lambda sizes: 0)
    block = make_block(shape, route != "memory")
    source = MemorySource(block) if route in ("memory", "weighted") else Streamed(block)
    found = absorb(source, gather_moments(source), list(block.labels), 1e-10)

    root, dummies = indicators(block)
    left, values, _ = np.linalg.svd(dummies, full_matrices=False)
    basis = left[:, values > 1e-9]
    whole = root * np.hstack([block.features.to_array(), block.targets])
    within = whole - basis @ (basis.T @ whole)
    rows = np.vstack([np.hstack([b.features.to_array(), b.targets]) for b in found.source.blocks()])
    assert (found.rank, found.certified) == (basis.shape[1], True)
    assert found.error <= 5e-11
    assert_allclose(root * (rows - found.moments.mean), within, atol=1e-5)
    assert_allclose(found.moments.products, within.T @ within, rtol=1e-9, atol=1e-8)
    assert_allclose(
        block.weigh(parameters.distances(found)(block)), (basis**2).sum(axis=1), atol=1e-9
    )


@pytest.mark.parametrize("shape", SHAPES[1:-1])
def test_the_forest_bounds_what_is_unexplained(shape):
    block = make_block(shape, is_weighted=True)
    source = MemorySource(block)
    found = absorb(source, gather_moments(source), list(block.labels), 1e-10)
    weights, product = np.concatenate(found.categories.weights[1:]), found.held.whole.schur_product
    effects = np.random.default_rng(1).normal(size=(len(weights), 8))
    demands = product(effects)
    slack = Forest.of(found.held, weights).bound(demands) - effects.T @ demands
    assert np.linalg.eigvalsh(slack)[0] > -1e-8


def test_three_large_categories_get_an_estimate_that_says_so(monkeypatch):
    monkeypatch.setattr("slopewise.problem.absorbed.forest._MAX_SMALL_LEVELS", 2)
    block = make_block("stuck", is_weighted=False)
    source = MemorySource(block)
    found = absorb(source, gather_moments(source), list(block.labels), 1e-10)
    assert not found.certified
    assert found.error <= 5e-11
    assert found.rank == np.linalg.matrix_rank(indicators(block)[1])


@pytest.mark.parametrize("shape", ["one", "sparse"])
@pytest.mark.parametrize("kind", [MemorySource, Streamed])
def test_singletons_are_found_until_none_is_left(shape, kind):
    block = make_block(shape, is_weighted=True)
    source, kept = kind(block), block.weights > 0
    for _ in range(100):
        for codes in block.labels.values():
            kept &= np.bincount(codes, kept)[codes] > 1
    found = absorb(source, gather_moments(source), list(block.labels), 1e-10)
    singletons = parameters.Singletons.of(source, found.categories, are_counts=False)
    assert singletons.rows == np.count_nonzero(block.weights) - kept.sum() > 0
    assert_array_equal(singletons.among(block) | (block.weights == 0), ~kept)


@pytest.mark.parametrize(("low", "high"), [(0, 50), (-7, 90_000), (-(2**62), 2**62)])
def test_whole_numbers_are_numbered_in_rising_order(low, high):
    values = np.random.default_rng(0).integers(low, high, 40_000).repeat(7)
    distinct, codes = np.unique(values, return_inverse=True)
    for found, expected in zip(in_rising_order(values), (codes, distinct), strict=True):
        assert_array_equal(found, expected)
