"""One row, however it is given, gets the prediction that it would get among many."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import slopewise as sw

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "size": RNG.normal(size=60),
        "town": RNG.choice(["Ayr", "Bath", "7", None], 60).tolist(),
        "is_new": RNG.random(60) < 0.5,
        "shop": RNG.integers(1, 4, 60),
        "y": RNG.normal(size=60),
        "z": RNG.normal(size=60),
    }
)


def outcome(model, data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return model.predict(data), [str(warning.message) for warning in caught]
        except sw.InputError:
            return np.inf, []


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y"},
        {"target": ["y", "z"], "categorical": ["shop"], "alpha": 0.1},
        {"target": "y", "missing": "mean", "fit_intercept": False},
        {"target": "y", "absorb": ["shop"]},
        {"formula": "y ~ size * town + log(shop)"},
    ],
)
def test_a_dict_is_predicted_as_a_table_of_one_row(options):
    model = sw.fit(FRAME, **options)
    oddities = {"size": None}, {"size": np.nan}, {"size": np.inf}, {"town": "Rye"}, {"town": 7}
    rows = FRAME.head(12).to_dicts()
    for row in [*rows, *(rows[0] | odd for odd in (*oddities, {"shop": 9}, {"is_new": 2}))]:
        found, said = outcome(model, row)
        expected, warned = outcome(model, {name: [cell] for name, cell in row.items()})
        np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)
        assert said == warned
        for frame in pl.DataFrame([row]), pd.DataFrame([row]):
            np.testing.assert_allclose(outcome(model, frame)[0], expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("targets", [(), (3,)])
@pytest.mark.parametrize("width", [1, 4])
def test_a_row_of_numbers_is_predicted_as_among_many(width, targets):
    X = RNG.integers(0, 9, (3000, width)).astype(float)
    model = sw.fit(X, RNG.normal(size=(3000, *targets)))
    row, expected = X[0], model.predict(X)[:1]
    forms = row, row.tolist(), [row.tolist()], X[:1], X[:1].astype(np.int8), sparse.csr_array(X[:1])
    for given in forms:
        np.testing.assert_allclose(model.predict(given), expected, rtol=1e-12, strict=True)
    for given in np.full((1, width), np.inf), sparse.csr_array(np.full((1, width), np.nan)):
        with pytest.raises(sw.InputError, match="in column 0 of X"):
            model.predict(given)
