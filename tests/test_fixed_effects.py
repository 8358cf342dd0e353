"""`absorb`, against pyfixest and against statsmodels with the levels written out."""

import json
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app

EFFECTS = ["worker", "firm", "year"]
MODEL = {"target": "y", "features": ["a", "b"]}
DUMMIES = "y ~ a + b + C(worker) + C(firm) + C(year)"


def panel(workers=120, firms=12, kept=0.9, seed=0):
    generator = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(6 * workers), 6)
    firm = generator.integers(firms, size=len(worker))
    effect = sum(generator.normal(size=key.max() + 1)[key] for key in (worker, firm, year))
    a, b, noise = generator.normal(size=(3, len(worker)))
    table = pd.DataFrame(
        {
            "a": a + effect,
            "b": 1000 * b + 1e6,
            "worker": 7 * worker + 100,
            "firm": [f"firm {k}" for k in firm],
            "year": year + 2001,
            "town": worker % 17,
            "weight": generator.exponential(size=len(worker)),
            "n": generator.integers(1, 3, size=len(worker)),
            "y": a - b + 2 * effect + noise * (1 + np.abs(a)),
        }
    )
    return table.sample(frac=kept, random_state=seed, ignore_index=True)


TABLE, SPARSE = panel(), panel(200, 25, kept=0.4)


def feols(table, effects, **options):
    pf, table = pytest.importorskip("pyfixest"), table.assign(b=table.b - 1e6)
    # Given a cluster with an effect's name, pyfixest 0.60 may count the wrong effect as nested.
    table = table.assign(person=table.worker, employer=table.firm)
    with warnings.catch_warnings(action="ignore"):
        demeaner = pf.MapDemeaner(fixef_tol=1e-11)
        return pf.feols(f"y ~ a + b | {'+'.join(effects)}", table, demeaner=demeaner, **options)


@pytest.mark.parametrize("effects", [["worker"], ["year", "worker"], EFFECTS], ids=len)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"vcov": "iid"}),
        ({"errors": "hc1", "weights": "weight"}, {"vcov": "hetero", "weights": "weight"}),
        ({"cluster": "worker"}, {"vcov": {"CRV1": "person"}}),
        ({"cluster": "town", "weights": "weight"}, {"vcov": {"CRV1": "town"}, "weights": "weight"}),
        ({"cluster": ["town", "firm"]}, {"vcov": {"CRV1": "town+employer"}}),
    ],
    ids=str,
)
def test_errors_are_pyfixests_with_singletons_and_nesting(effects, ours, theirs):
    model = sw.fit(SPARSE, **MODEL, absorb=effects, **ours)
    expected = feols(SPARSE, effects, **theirs)
    assert (model.status, model.certified, model.feature_names) == ("converged", True, ["a", "b"])
    assert model.gap <= 1e-10
    assert model.rows_used - model.singletons == expected._N < len(SPARSE)
    assert_allclose(model.coef, expected.coef(), rtol=1e-9)
    assert_allclose(model.stderr, expected.se(), rtol=1e-8)
    assert_allclose(model["a"].p, expected.pvalue()["a"], rtol=1e-6, atol=1e-14)
    assert_allclose(model.within_r2, expected._r2_within, rtol=1e-9)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"errors": "robust"}, {"cov_type": "HC3"}),
        (
            {"errors": "hac", "lags": 3},
            {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "use_correction": True}},
        ),
    ],
    ids=str,
)
def test_everything_is_that_of_the_dummies(ours, theirs):
    model = sw.fit(TABLE, **MODEL, absorb=EFFECTS, weights="weight", **ours)
    expected = smf.wls(DUMMIES, TABLE, weights=TABLE.weight).fit(**theirs)
    assert_allclose(model.stderr, expected.bse[["a", "b"]], rtol=1e-8)
    assert_allclose(model.predict(TABLE), expected.fittedvalues, atol=1e-7)
    assert_allclose(model.diagnose(TABLE)["fitted"], expected.fittedvalues, atol=1e-7)
    found = model.r2, model.score(TABLE), model.inference.adjusted_r2, model.aic
    figures = expected.rsquared, expected.rsquared, expected.rsquared_adj, expected.aic
    assert_allclose(found, figures, rtol=1e-9)
    assert_allclose(model.test("a = 1").statistic, expected.f_test("a = 1").fvalue, rtol=1e-7)
    years = model.effects("year")
    assert years["year"].to_list() == list(range(2001, 2007))
    assert_allclose((years["effect"] - years["effect"][0])[1:], expected.params.filter(like="year"))


@pytest.mark.parametrize("errors", [{"errors": "robust"}, {"cluster": "town"}], ids=str)
def test_counts_repeat_the_rows(errors):
    counted = sw.fit(SPARSE, **MODEL, absorb=EFFECTS, counts="n", **errors)
    repeated = sw.fit(SPARSE.loc[SPARSE.index.repeat(SPARSE.n)], **MODEL, absorb=EFFECTS, **errors)
    assert counted.singletons == repeated.singletons > 0
    assert_allclose(counted.stderr, repeated.stderr, rtol=1e-8)


def test_the_rank_counts_components_and_nested_categories():
    table = pd.concat([TABLE, TABLE.assign(worker=TABLE.worker + 1, firm=TABLE.firm + "'")])
    model = sw.fit(table, **MODEL, absorb=[*EFFECTS, "town"])
    design = pd.get_dummies(table[[*EFFECTS, "town"]].astype(str)).to_numpy(float)
    assert model.inference.rank == 2 + np.linalg.matrix_rank(design)


def test_what_the_effects_explain_is_not_identified():
    table = TABLE.assign(age=TABLE.year - TABLE.worker % 30 + 0.1, c=TABLE.b + TABLE.town / 3)
    model = sw.fit(table, formula="y ~ a + age + b + c | worker + firm + year")
    assert model.identified.tolist() == [True, False, False, False]
    expected = sw.fit(TABLE, **MODEL, absorb=EFFECTS)
    assert_allclose(model["a"][1:3], expected["a"][1:3], rtol=1e-8)
    assert_allclose(model.predict(table), expected.predict(TABLE), atol=1e-7)
    assert "not identified" in model.summary()


def test_an_exact_fit_converges():
    model = sw.fit(TABLE.assign(y=TABLE.a + TABLE.town + TABLE.year), **MODEL, absorb=EFFECTS)
    assert model.status == "converged"
    assert model.gap <= 1e-10
    assert_allclose(model.coef, [1, 0], atol=1e-10)


def test_a_penalty_spares_the_effects():
    model = sw.fit(TABLE, **MODEL, absorb=EFFECTS, alpha=0.5, standardize_penalty=False)
    design = smf.ols(DUMMIES, TABLE.assign(b=TABLE.b - 1e6)).exog
    ridge = np.diag(np.append(np.zeros(design.shape[1] - 2), [0.5, 0.5]) * len(TABLE))
    solved = np.linalg.solve(design.T @ design + ridge, design.T @ TABLE.y)
    assert_allclose(model.predict(TABLE), design @ solved, atol=1e-7)


def test_several_targets_are_fitted_at_once():
    both = sw.fit(
        TABLE, target=["y", "weight"], features=["a", "b"], absorb=EFFECTS, cluster="town"
    )
    one = sw.fit(TABLE, target="weight", features=["a", "b"], absorb=EFFECTS, cluster="town")
    assert_allclose(both.stderr[1], one.stderr, rtol=1e-8)
    assert_allclose(both.predict(TABLE)[:, 1], one.predict(TABLE), atol=1e-8)
    assert both.effects("firm").columns == ["target", "firm", "effect", "rows"]


@pytest.mark.parametrize("route", ["polars", "floats", "file", "streamed", "dask", "compiled"])
def test_every_route_gives_one_model(route, tmp_path, monkeypatch, request):
    table = SPARSE.assign(worker=SPARSE.worker.astype("Int64").where(SPARSE.index != 3))
    options = {**MODEL, "absorb": EFFECTS, "cluster": "town", "weights": "weight"}
    expected = sw.fit(table, **options)
    table.to_csv(path := tmp_path / "a.csv", index=False)
    if route == "streamed":
        monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 100)
        request.getfixturevalue("small_chunks")
    for module in ("inference.cluster_table", "sources.factorizing") if route == "compiled" else ():
        monkeypatch.setattr(f"slopewise.{module}.SMALL_CELLS", 0)
    data = {
        "polars": pl.from_pandas(table),
        "floats": table.astype({"worker": float, "year": float}),
        "dask": dd.from_pandas(table, npartitions=3),
        "compiled": table,
    }.get(route, path)
    model = sw.fit(data, **options)
    assert (model.rows_dropped, model.inference.df) == (1, expected.inference.df)
    assert_allclose(model.stderr, expected.stderr, rtol=1e-8)
    assert_allclose(model.inference.f_test.value, expected.inference.f_test.value, rtol=1e-8)
    assert_array_equal(model.effects("worker")["worker"], expected.effects("worker")["worker"])
    with pytest.warns(sw.DataWarning, match="a missing value in column 'worker'"):
        found, wanted = np.asarray(model.predict(data)), expected.predict(table)
    assert_allclose(np.delete(found, 3), np.delete(wanted, 3), atol=1e-7)


def test_a_saved_model_predicts_and_an_unseen_level_is_the_average(tmp_path):
    model = sw.fit(TABLE, **MODEL, absorb=EFFECTS)
    model.save(tmp_path / "m.json")
    loaded = sw.load(tmp_path / "m.json")
    assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
    assert loaded.summary() == model.summary()
    assert "firm (12 levels)" in model.summary()
    with pytest.warns(sw.DataWarning, match="'new' in column 'firm'"):
        assert_allclose(loaded.predict(TABLE.assign(firm="new")).mean(), TABLE.y.mean())
    stored = json.loads((tmp_path / "m.json").read_text())
    stored["schema"]["effects"][0]["rows"].pop()
    (tmp_path / "m.json").write_text(json.dumps(stored))
    with pytest.raises(sw.InputError, match="one value for each level"):
        sw.load(tmp_path / "m.json")


def test_the_estimator_the_shell_and_a_table(tmp_path):
    model, X = sw.fit(TABLE, **MODEL, absorb=EFFECTS), TABLE[["a", "b", *EFFECTS]]
    estimator = sw.GDRegressor(absorb=EFFECTS).fit(X, TABLE.y)
    assert_allclose(estimator.predict(X), model.predict(TABLE))
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    words = [
        "--target",
        "y",
        "--features",
        "a,b",
        "--absorb",
        "worker,firm",
        "--absorb",
        "year",
        "--json",
    ]
    shown = json.loads(CliRunner().invoke(app, ["fit", str(tmp_path / "a.csv"), *words]).stdout)
    assert_allclose([shown["stderr"]["a"], shown["within_r2"]], [model.stderr[0], model.within_r2])
    assert ["firm effects", "no", "yes"] in sw.table([sw.fit(TABLE, **MODEL), model]).facts


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda options: sw.fit(TABLE, **options, loss="huber"), "squared loss"),
        (lambda options: sw.fit(TABLE, **options, alpha="cv"), "held-out rows"),
        (lambda options: sw.fit(TABLE, **options, fit_intercept=False), "include a constant"),
        (lambda options: sw.path(TABLE, **options), "only by a single fit"),
        (lambda options: sw.Online(**options).update(TABLE), "absorb"),
        (lambda options: sw.Online.resume(sw.fit(TABLE, **options)), "cannot be updated"),
        (lambda options: sw.fit(TABLE, **options).predict_interval(TABLE), "no intervals"),
        (lambda options: sw.fit(TABLE, **options).effects("town"), "It absorbed 'worker'"),
        (lambda options: sw.fit(TABLE, **options).predict(TABLE[["a", "b"]]), "'worker'"),
    ],
)
def test_what_cannot_be_served_is_refused(call, complaint):
    with pytest.raises(sw.InputError, match=complaint):
        call({**MODEL, "absorb": "worker"})


@pytest.mark.parametrize("features", [["a", "b", "town"], []], ids=len)
@pytest.mark.parametrize("is_split", [False, True])
def test_large_categories_among_the_features_take_the_same_route(thresholds, features, is_split):
    table = TABLE.assign(firm=TABLE.firm + np.where(is_split & (TABLE.town == 5), "'", ""))
    options = {"target": "y", "features": features + EFFECTS, "categorical": EFFECTS}
    expected = sw.fit(table, **options, errors="hc1")
    thresholds(narrow_width=9, little_work=0, max_direct_levels=9, large_category=5 + len(features))
    model = sw.fit(table, **options, errors="hc1")
    assert model.plan.stages[0].solver == "absorption"
    assert_array_equal(model.identified, expected.identified)
    assert model.intercept_identified == expected.intercept_identified
    assert_allclose(model.coef[model.identified], expected.coef[model.identified], atol=1e-7)
    assert_allclose(model.predict(table), expected.predict(table), atol=1e-7)
    assert model.inference.df == expected.inference.df
    if features and not is_split:
        assert_allclose(model.stderr[:2], expected.stderr[:2], rtol=1e-8)
        clustered = feols(table, EFFECTS, vcov={"CRV1": "person"}).se()
        assert_allclose(sw.fit(table, **options, cluster="worker").stderr[:2], clustered, rtol=1e-8)
        with pytest.raises(sw.InputError, match="absorbed levels have no"):
            model.test("firm[firm 3] = 0")


@pytest.mark.parametrize("digits", [3, 12])
def test_weights_of_any_spread_converge(digits):
    table = panel(1500, 150)
    table["weight"] = 10 ** np.random.default_rng(0).uniform(0, digits, len(table))
    model = sw.fit(table, **MODEL, absorb=EFFECTS, weights="weight")
    expected = sw.fit(
        table, **MODEL | {"features": ["a", "b", *EFFECTS]}, categorical=EFFECTS, weights="weight"
    )
    assert (model.status, expected.stage.factor) == ("converged", "absorbed")
    assert model.gap <= 1e-10
    assert model.certified or digits > 3
    assert_allclose(model.coef, expected.coef[:2], rtol=1e-7)


@pytest.mark.parametrize("last", ["9", "009"])
def test_a_file_may_spell_its_levels_otherwise_after_many_whole_numbers(
    last, tmp_path, monkeypatch
):
    table = panel(1500).astype({"worker": str})
    table.loc[len(table) - 5 :, "worker"] = last
    table.loc[:5, "worker"] = "9"
    table.to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 100)
    monkeypatch.setattr("slopewise.io.files.text.CHUNK_CELLS", 9_000)
    monkeypatch.setattr("slopewise.io.frames._FEW_ROWS", 0)
    model, expected = (
        sw.fit(x, **MODEL, absorb=EFFECTS, cluster="worker") for x in (tmp_path / "a.csv", table)
    )
    assert model.design.effects[0].names == expected.design.effects[0].names
    assert_allclose(model.stderr, expected.stderr, rtol=1e-8)
    assert_allclose(model.predict(tmp_path / "a.csv"), expected.predict(table), atol=1e-7)


def test_a_category_inside_an_absorbed_one_is_told_from_rounding_among_many_rows():
    table = panel(30_000, 300).sort_values("town")
    table = table.assign(town=table.town.astype(str), c=table.a + table.year / 3)
    model = sw.fit(table, formula="y ~ b + a + c + town | worker + firm + year")
    expected = sw.fit(table, **MODEL, absorb=EFFECTS)
    assert (model.status, model.certified) == ("converged", True)
    assert model.gap <= 1e-10
    assert model.identified.tolist() == [True] + [False] * 18
    assert_allclose(model["b"][1:3], expected["b"][1:3], rtol=1e-8)


def test_words_beside_an_array_of_as_many_rows_are_its_clusters():
    X, y = [1, 2, 4], [3, 4, 9]
    model = sw.fit(X, y, cluster=["a", "b", "c"])
    assert_allclose(model.stderr, sw.fit(X, y, cluster=[0, 1, 2]).stderr)
