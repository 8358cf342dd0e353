"""A `Source` of one's own, passed as `X`."""

import numpy as np
import pytest

import slopewise as sw
from slopewise.io.arrays import as_block
from slopewise.sources.source import Source


class Halves(Source):
    def __init__(self, X, y):
        self.X, self.y = X, y
        (self.rows, self.width), self.n_targets, self.cells = X.shape, 1, X.size

    def blocks(self, min_rows=1):
        half = self.rows // 2
        yield as_block(self.X[:half], self.y[:half])
        yield as_block(self.X[half:], self.y[half:])._replace(start=half)


@pytest.fixture
def data():
    return sw.make_data(200, coef=[1, -2, 3])


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"alpha": "cv", "l1_ratio": 1}])
def test_a_source_gives_what_its_arrays_give(data, options):
    source, expected = Halves(*data), sw.fit(*data, **options)
    model = sw.fit(source, **options)
    np.testing.assert_allclose(model.params, expected.params, atol=1e-6)
    np.testing.assert_allclose(model.predict(source), model.predict(data[0]))
    assert model.score(source) == pytest.approx(model.score(*data))


def test_a_second_fit_reads_the_rows_afresh(data):
    source = Halves(*data)
    first = sw.fit(source)
    source.y = 2 * source.y
    np.testing.assert_allclose(sw.fit(source).params, 2 * first.params)


@pytest.mark.parametrize("name", ["y", "sample_weight", "cluster", "target"])
def test_nothing_beside_a_source_is_ignored(data, name):
    with pytest.raises(sw.InputError, match=f"leave {name} out"):
        sw.fit(Halves(*data), **{name: np.ones(200)})
