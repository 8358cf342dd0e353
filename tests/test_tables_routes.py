"""One table gives one model, by every route and in every order."""

import tempfile
from itertools import permutations
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import slopewise as sw

pytestmark = pytest.mark.filterwarnings("ignore:.*have a missing value")

FITS = [
    {"target": "y"},
    {"target": "y", "missing": "complete", "where": "size > 1.1 AND shop <> 's0'"},
    {"formula": "log(y) ~ bs(size, df=5) + shop + C(grade) * size + weekday(day)"},
]


def generated(generator, rows=120):
    table = pd.DataFrame(
        {
            "size": generator.uniform(1, 2, rows).round(6),
            "grade": generator.integers(3, size=rows),
            "shop": [f"s{k}" for k in generator.integers(4, size=rows)],
            "day": (np.datetime64("2021-01-01") + generator.integers(400, size=rows)).astype(str),
            "name": [f"name {k}" for k in range(rows)],
            "y": generator.uniform(1, 9, rows).round(6),
        }
    )
    gaps = generator.random((rows, 2)) < 0.05
    return table.assign(size=table["size"].mask(gaps[:, 0]), shop=table.shop.mask(gaps[:, 1]))


def in_files(table, folder, count):
    pieces = np.array_split(np.arange(len(table)), count)
    for k, rows in enumerate(pieces):
        table.iloc[rows].to_csv(Path(folder) / f"{k}.csv", index=False)
    return str(Path(folder) / "*.csv")


@pytest.mark.parametrize("options", FITS)
@settings(max_examples=3, deadline=None)
@given(seed=st.integers(0, 1_000), order=st.sampled_from(["shop", "size", "day", "grade", "y"]))
def test_every_route_and_order_gives_one_model(options, seed, order):
    table = generated(np.random.default_rng(seed))
    expected, table = sw.fit(table, **options), table.sort_values(order, ignore_index=True)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        table.to_parquet(parquet := Path(folder) / "table.parquet")
        table.to_json(lines := Path(folder) / "table.jsonl", orient="records", lines=True)
        files = in_files(table, folder, 5)
        frames = table, pl.from_pandas(table), pa.table(table), dd.from_pandas(table, npartitions=3)
        models = [sw.fit(route, **options) for route in (*frames, parquet, lines, files)]
        patch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 0)
        models.append(sw.fit(files, **options))
    if "formula" not in options:
        models.append(sw.Online(**options).update(table[:70]).update(table[70:]).model)
    for model in models:
        assert model.feature_names == expected.feature_names
        assert model.omissions.columns == expected.omissions.columns
        assert model.rows_used == expected.rows_used
        assert model.omissions.excluded == expected.omissions.excluded
        assert_allclose(model.params, expected.params, rtol=1e-6, atol=1e-8)


def test_a_panel_keeps_its_customers_when_sorted_by_month(tmp_path, monkeypatch):
    generator, customer = np.random.default_rng(0), np.tile(np.arange(100), 6)
    taste = generator.normal(size=100)[customer]
    price = taste + generator.normal(size=600)
    names = {"customer": [f"c{k}" for k in customer], "receipt": [f"r{k}" for k in range(600)]}
    table = pd.DataFrame({**names, "price": price, "y": 3 * taste - price})
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 0)
    monkeypatch.setattr("slopewise.design.survey.IDENTIFIER_LEVELS", 50)
    for route in in_files(table, tmp_path, 6), dd.from_pandas(table, npartitions=6):
        model = sw.fit(route, target="y")
        assert_allclose(model.coef[0], -1)
        assert list(model.omissions.columns) == ["receipt"]


@pytest.mark.parametrize("cells", [np.arange(60.0).astype(str), [None] * 60, ["same"] * 60])
def test_a_named_column_is_never_left_out(cells):
    table = pd.DataFrame({"price": cells, "x": np.arange(60) % 7, "y": np.arange(60)})
    for options in {"target": "y", "features": ["price", "x"]}, {"formula": "y ~ price + x"}:
        with pytest.raises(sw.InputError, match="'price' is named as a feature"):
            sw.fit(table, **options)


def test_an_empty_cell_is_an_unseen_level_whatever_the_baselines():
    generator = np.random.default_rng(0)
    a, b = generator.choice(list("pqr"), 200), generator.choice(list("uvw"), 200)
    table = pd.DataFrame({"a": a, "b": b, "y": generator.normal(size=200) + 5 * (b == "u")})
    table = table[table.a + table.b != "rw"]
    new = {"a": ["r", "r", "new", "p"], "b": ["w", "new", "u", "u"], "y": [0, 1, 2, 3]}
    means = [table.y[rows].mean() for rows in (table.a == "r", table.a == "r", table.b == "u")]
    means.append(table.y[table.a + table.b == "pu"].mean())
    for first, second in zip(permutations("pqr"), permutations("wvu"), strict=True):
        orders = {"a": pd.CategoricalDtype(first), "b": pd.CategoricalDtype(second)}
        model = sw.fit(table.astype(orders), formula="y ~ a * b")
        with pytest.warns(sw.DataWarning, match="'r:w'"):
            predicted, scores, ends = (
                model.predict(new),
                model.evaluate(new),
                model.predict_interval(new),
            )
        assert_allclose(predicted, means)
        assert_allclose(scores.mse, np.mean((predicted - new["y"]) ** 2))
        assert_allclose(np.mean(ends, axis=0), means)


def test_levels_that_are_spelled_almost_alike_are_named():
    towns = ["Leeds", "LEEDS", "Leeds.", "York", "\uff39ork", "Hull"]
    with pytest.warns(sw.DataWarning, match="'LEEDS', 'Leeds', 'Leeds.'; 'York', '\uff39ork'\\."):
        sw.fit({"town": towns * 2, "y": range(12)}, target="y")
