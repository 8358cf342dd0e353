"""Coefficients by name, covariances, tests and diagnostics, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

import slopewise as sw

TARGET, FEATURES = "body_mass_g", ["bill_length_mm", "flipper_length_mm", "species"]
FORMULA = "body_mass_g ~ bill_length_mm + flipper_length_mm + species"
ORDER = [0, 3, 4, 1, 2]  # Ours has the numbers before the levels.


@pytest.fixture(scope="module")
def birds(penguins):
    table = pd.read_csv(penguins).dropna().reset_index(drop=True)
    return table.assign(nest=table.index % 41, w=1.0 + table.index % 3)


def fit(birds, **options):
    return sw.fit(birds, target=TARGET, features=FEATURES, **options)


@pytest.mark.parametrize("kind", ["classical", "robust", "clustered"])
def test_a_saved_model_answers_as_statsmodels_does(kind, birds, tmp_path):
    options, theirs = {
        "classical": ({}, {}),
        "robust": ({"errors": "robust"}, {"cov_type": "HC3"}),
        "clustered": (
            {"cluster": "nest"},
            {"cov_type": "cluster", "cov_kwds": {"groups": birds.nest}},
        ),
    }[kind]
    fit(birds, **options).save(tmp_path / "m.json")
    model, expected = (
        sw.load(tmp_path / "m.json"),
        smf.ols(FORMULA, birds).fit(use_t=True, **theirs),
    )
    assert_allclose(model.covariance(), expected.cov_params().iloc[ORDER, ORDER], rtol=1e-8)
    row = expected.params, expected.bse, expected.tvalues, expected.pvalues
    row = [column["bill_length_mm"] for column in (*row, expected.conf_int().T)]
    assert_allclose(model["bill_length_mm"][1:7], np.hstack(row), rtol=1e-8)
    assert_allclose([model.aic, model.bic], [expected.aic, expected.bic], rtol=1e-10)
    for ours, rows, values in [
        ("species[Gentoo] = species[Chinstrap]", [[0, -1, 1, 0, 0]], [0]),
        ("species[Gentoo] == species[Adelie]", [[0, 0, 1, 0, 0]], [0]),
        ("2 * (bill_length_mm - 1) = `flipper_length_mm` / 2", [[0, 0, 0, 2, -0.5]], [2]),
        ("(intercept) + 40*bill_length_mm = -1e3", [[1, 0, 0, 40, 0]], [-1000]),
        ("species", np.eye(5)[1:3], [0, 0]),
        ("species[Adelie] = species[Gentoo] = species[Chinstrap]", np.eye(5)[1:3], [0, 0]),
        (["species", "species[Gentoo]", "bill_length_mm = 50"], np.eye(5)[1:4], [0, 0, 50]),
    ]:
        result, known = model.test(ours), expected.f_test((np.array(rows), np.array(values)))
        assert_allclose([result.statistic, result.p], [known.fvalue, known.pvalue], rtol=1e-8)
        if len(rows) == 1:
            contrast = expected.t_test(np.array(rows))
            assert_allclose(result.estimate, contrast.effect[0] - values[0], rtol=1e-8)
            assert_allclose(result.stderr, contrast.sd.item(), rtol=1e-8)
    figures = model.aic, result.p, model.inference.adjusted_r2, *model.inference.f_test[:2]
    assert {type(figure) for figure in figures} == {float}


@pytest.mark.parametrize(
    ("restriction", "complaint"),
    [
        ("bill_lenght_mm = 0", "Did you mean 'bill_length_mm'"),
        ("bill_length_mm * flipper_length_mm = 0", "not a linear restriction"),
        ("bill_length_mm = ", "not a linear restriction"),
        ("bill_length_mm / 0", "not a linear restriction"),
        ("1 = 1", "restricts no coefficient"),
        (["bill_length_mm = 1", "bill_length_mm = 2"], "contradict"),
        ([], "list of them"),
    ],
)
def test_a_bad_restriction_is_refused(restriction, complaint, birds):
    with pytest.raises(sw.InputError, match=complaint):
        fit(birds).test(restriction)


@pytest.mark.parametrize("options", [{}, {"errors": None}, {"method": "gd"}, {"loss": "huber"}])
def test_what_the_data_cannot_settle_gets_no_number(options):
    x, z, noise = np.random.default_rng(0).standard_normal((3, 50))
    table = pd.DataFrame({"a": x, "b": 2 * x + 1, "flat": 1.0, "z": z})
    model = sw.fit(table, x + z + noise, **options)
    assert model.identified.tolist() == [False, False, False, True]
    assert model.to_frame()["coef"].is_nan().to_list() == [True] * 4 + [False]
    assert (np.isnan(model["a"].coef), model["a"].identified) == (True, False)
    rows = [line.split() for line in model.summary().splitlines()]
    marked = [row[0] for row in rows if row[1:3] == ["not", "identified"]]
    assert marked == ["(intercept)", "a", "b", "flat"]
    if not options:
        expected = sw.fit(table[["a", "z"]], x + z + noise)["a"]
        assert_allclose(model.test("a + 2 * b")[-2:], expected[1:3], rtol=1e-9)
        assert np.isnan(model.covariance()).sum() == 24
        assert_allclose(model.vif()["vif"][:3], [np.inf, np.inf, np.nan])
        for restriction in ("a = b", "flat", "intercept"):
            with pytest.raises(sw.InputError, match="not identified"):
                model.test(restriction)


def test_a_joint_test_keeps_its_digits_on_a_polynomial():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(10, 11, 200), rng.standard_normal(200)
    model = sw.fit(x[:, None] ** np.arange(1, 5), y)
    assert_allclose(model.test("x0, x1, x2, x3").statistic, model.inference.f_test.value, 1e-6)


def test_no_p_value_prints_as_zero():
    X, y = sw.make_data(5000, [100, 1], random_state=0)
    model = sw.fit(X, y)
    assert model.summary().count("<1e-300") >= 2
    assert "p <1e-300" in str(model.test("x0"))


@pytest.mark.parametrize("weights", [None, "w"])
def test_diagnostics_match_statsmodels(weights, birds, tmp_path, small_chunks):
    model, fitted = fit(birds, weights=weights), smf.ols(FORMULA, birds).fit()
    root = np.sqrt(birds.w.to_numpy()) if weights else np.ones(len(birds))
    design = fitted.model.exog
    expected = sm.OLS(birds[TARGET] * root, design * root[:, None]).fit()
    influence = expected.get_influence()
    known = [expected.fittedvalues / root, expected.resid / root, influence.hat_matrix_diag]
    known += [influence.resid_studentized_external, influence.cooks_distance[0]]
    birds.to_csv(tmp_path / "t.csv", index=False)
    for data in (birds, tmp_path / "t.csv"):
        assert_allclose(model.diagnose(data), np.column_stack(known), rtol=1e-8)
    if not weights:
        inflation = [variance_inflation_factor(design, k) for k in ORDER[1:]]
        assert_allclose(model.vif()["vif"], inflation, rtol=1e-8)
        assert_allclose(fit(birds, errors=None).vif()["vif"], inflation, rtol=1e-8)


def test_a_file_of_the_first_format_answers_too(penguins):
    model = sw.load(penguins.parent.parent / "tests" / "fixtures" / "array_model_v1.json")
    assert_allclose(model.aic, 40 * (np.log(2 * np.pi * model.mse) + 1) + 8)
    assert_allclose(model.test("x0, x1, x2").statistic, model.inference.f_test.value)
