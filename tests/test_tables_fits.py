"""Whole fits on tables, against independent solutions."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

import slopewise as sw

pytestmark = pytest.mark.filterwarnings("ignore:.*(have a missing value|not seen in training)")

DENSE_TABLES = [
    *("ames", "bike_sharing", "california_housing", "diamonds", "gasoline_nir"),
    *("king_county", "nyc_flights", "wine_quality"),
]


def shared_table(folder, name):
    entries = json.loads((folder / "manifest.json").read_text())["tables"]
    entry = next(entry for entry in entries if entry["name"] == name)
    return folder / entry["path"], entry


def least_mse(features, y):
    """Solve by `lstsq` on centred, scaled columns, with the largest category swept out."""
    text = features.select_dtypes(exclude="number").fillna("?")
    groups = text.pop(text.nunique().idxmax()) if text.shape[1] else np.zeros(len(y))
    levels = [pd.get_dummies(text, dtype=float)] if text.shape[1] else []
    columns = pd.concat([features.select_dtypes("number"), *levels, y], axis=1).astype(float)
    columns = columns.loc[:, columns.nunique() > 1]
    centred = (columns - columns.groupby(groups).transform("mean")) / columns.std()
    triangle = np.linalg.qr(centred.to_numpy(), mode="r")
    coef = np.linalg.lstsq(triangle[:, :-1], triangle[:, -1], rcond=1e-11)[0]
    return np.sum((triangle[:, -1] - triangle[:, :-1] @ coef) ** 2) / len(y) * y.var()


@pytest.mark.parametrize("name", DENSE_TABLES)
def test_real_tables_reach_the_optimum_at_default_settings(shared_data, name):
    path, entry = shared_table(shared_data, name)
    model = sw.fit(path, target=entry["target"], drop=entry["drop"])
    table = pd.read_parquet(path).drop(columns=entry["drop"])
    table = table.dropna(subset=table.select_dtypes("number").columns)
    y = table.pop(entry["target"])
    mse, best = np.mean((y - model.predict(table)) ** 2), least_mse(table, y)
    assert (model.status, model.certified, model.rows_used) == ("converged", True, len(y))
    assert model.gap <= 1e-10
    assert abs(mse - best) <= 1e-10 * (mse + 1e-12 * y.var())


def test_review_texts_reach_the_ridge_optimum(shared_data):
    path, entry = shared_table(shared_data, "movie_review_sentiment")
    table, alpha = pd.read_parquet(path), 1e-3
    y = table.pop(entry["target"]).to_numpy()
    X = sparse.csr_array(CountVectorizer().fit_transform(table.iloc[:, 0]), dtype=float)
    model = sw.fit(X, y, alpha=alpha)

    def objective(coef):
        return np.var(y - X @ coef) + alpha * coef @ coef

    mean = X.mean(axis=0)
    centred = sparse.linalg.LinearOperator(
        X.shape, lambda coef: X @ coef - mean @ coef, lambda r: X.T @ r - mean * r.sum()
    )
    damp = np.sqrt(alpha * len(y))
    best = objective(sparse.linalg.lsqr(centred, y - y.mean(), damp, atol=1e-14, btol=1e-14)[0])
    reached = np.mean((y - model.predict(X)) ** 2) + alpha * model.coef @ model.coef
    assert model.certified
    assert abs(reached - best) <= 1e-10 * reached


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"terms": ["x^2", "log(x)", "x:a"]}, "x + a + b + I(x**2) + np.log(x) + x:a"),
        ({"terms": ["a:b", "x:a", "x:b", "x:a:b"]}, "x * a * b"),
        ({"features": "a", "terms": ["x:a", "a:b"]}, "a + x:a + a:b"),
        ({"fit_intercept": False}, "0 + x + a + b"),
    ],
)
def test_terms_give_the_coefficients_of_statsmodels(options, formula):
    generator, rows = np.random.default_rng(0), 300
    table = pd.DataFrame({name: generator.uniform(1, 5, rows) for name in "xwy"})
    table = table.assign(a=generator.choice([*"pqr"], rows), b=generator.choice([*"uv"], rows))
    model = sw.fit(table, target="y", weights="w", **options)
    expected = smf.wls(f"y ~ {formula}", table, weights=table["w"]).fit()
    assert_allclose(sorted(model.coef), sorted(expected.params.drop("Intercept", errors="ignore")))
    assert_allclose(model.predict(table), expected.fittedvalues)
    assert_allclose(model.score(table), model.r2)


def test_an_unseen_level_predicts_the_average_of_the_levels():
    table = pl.DataFrame({"c": ["a", "a", "a", "b"], "y": [1, 1, 1, 5]})
    assert_allclose(sw.fit(table, target="y").predict({"c": ["b", "new"]}), [5, 2])


@pytest.fixture
def sorted_file(tmp_path, monkeypatch):
    """A file that counts as large, sorted by its target, with a level that first appears late."""
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 1_000)
    monkeypatch.setattr("slopewise.inputs.spool._BLOCK_BYTES", 2**16)
    generator, rows = np.random.default_rng(0), 20_000
    x, rare = generator.normal(size=rows), generator.random(rows) < 0.1
    y = 2 * x + 20 * rare + generator.normal(size=rows)
    table = pl.DataFrame({"x": x, "c": np.where(rare, "a", "b"), "y": y}).sort("y")
    for number, rows in enumerate(table.iter_slices(5_000)):
        rows.write_csv(tmp_path / f"part{number}.csv")
    return str(tmp_path / "part*.csv"), sw.fit(table, target="y")


def test_large_files_are_fitted_in_one_read(sorted_file):
    files, expected = sorted_file
    model = sw.fit(files, target="y")
    assert (model.passes, model.feature_names) == (1, ["x", "c[b]"])
    assert_allclose(model.params, expected.params, rtol=1e-10)
    assert_allclose(model.score(files), expected.r2, rtol=1e-10)


@pytest.mark.parametrize("method", ["sgd", "minibatch"])
def test_stochastic_methods_converge_on_a_sorted_file(sorted_file, method):
    files, expected = sorted_file
    model = sw.fit(files, target="y", method=method)
    assert model.status == "converged"
    assert model.mse < 1.011 * expected.mse
