"""Tables with a category so large that it is absorbed, against the same fit on a dense array."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import slopewise as sw


def shops(rows, count, seed=0):
    """Shops within regions, with a size that only varies between them, and a far-off time."""
    generator = np.random.default_rng(seed)
    shop = generator.integers(count, size=rows)
    time, day = generator.normal(size=rows), generator.integers(7, size=rows)
    effect, size = generator.normal(size=(2, count))
    return pl.DataFrame(
        {
            "time": 1.7e9 + 1000 * time,
            "size": size[shop],
            "region": (shop % 5).astype(str),
            "shop": shop.astype(str),
            "day": day.astype(str),
            "weight": generator.exponential(size=rows) * (shop != 3),
            "y": time + effect[shop] + day + generator.normal(size=rows),
        }
    )


def written_out(table, model):
    columns = [
        table[name] if "[" not in name else table[name.split("[")[0]] == name.split("[")[1][:-1]
        for name in model.feature_names
    ]
    return np.array([column.to_numpy() for column in columns], float).T


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 1e-3},
        {"alpha": 1e-13},
        {"alpha": 1e-2, "standardize_penalty": True},
        {"fit_intercept": False},
        {"fit_intercept": False, "alpha": 1e-3},
    ],
    ids=str,
)
@pytest.mark.parametrize("features", [["shop"], ["time", "size", "region", "shop", "day"]], ids=len)
def test_absorbing_gives_the_fit_of_the_whole_gram_matrix(thresholds, features, options):
    thresholds(little_work=0)
    table = shops(4_000, 560)
    model = sw.fit(table, target="y", features=features, weights="weight", **options)
    X, y, weights = written_out(table, model), table["y"].to_numpy(), table["weight"].to_numpy()
    units = np.ones(X.shape[1])
    if options.get("standardize_penalty"):  # An array cannot say which columns are indicators.
        deviations = np.sqrt(np.cov(X.T, aweights=weights, bias=True).diagonal())
        units = np.where(model.design.binary, 1, deviations)
    raw = {name: value for name, value in options.items() if name != "standardize_penalty"}
    expected = sw.fit(X / units, y, weights, method="exact", **raw)
    assert model.stage.factor == "absorbed"
    assert (model.status, model.certified, model.collinear) == (
        "converged",
        True,
        expected.collinear,
    )
    assert_allclose(model.history.loss[-1], expected.history.loss[-1], rtol=1e-10)
    if (
        options.get("alpha") != 1e-13
    ):  # So faint a penalty hardly decides between collinear columns.
        assert_allclose(model.coef, expected.coef / units, atol=1e-7)


@pytest.mark.parametrize("streamed", [False, True])
def test_fifty_thousand_levels_are_certified(tmp_path, monkeypatch, streamed):
    table = shops(200_000, 50_000).drop("weight")
    table.write_csv(tmp_path / "a.csv")
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 1_000)
    data = tmp_path / "a.csv" if streamed else table
    model = sw.fit(data, target="y", categorical=["shop", "region", "day"])

    varying = table.select("time", *table["day"].to_dummies(drop_first=True), "y").cast(float)
    varying = varying.with_columns(pl.col("time") - 1.7e9, shop=table["shop"])
    within = varying.select(pl.exclude("shop") - pl.exclude("shop").mean().over("shop")).to_numpy()
    coef, (squares,), *_ = np.linalg.lstsq(within[:, :-1], within[:, -1])
    assert (model.status, model.certified) == ("converged", True)
    assert model.gap <= 1e-10
    assert_allclose(model.coef[0], coef[0], rtol=1e-8)
    assert_allclose(np.sum((table["y"].to_numpy() - model.predict(table)) ** 2), squares, 1e-10)
