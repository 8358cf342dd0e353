"""`path` and `alpha="cv"`."""

import json
import warnings

import matplotlib.figure
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app
from slopewise.options.methods import LOSSES
from tests.hard_cases import CASES, MUST_REJECT
from tests.test_lasso import signals

HELD_OUT_LOSSES = {
    "squared": np.square,
    "huber": np.abs,
    "quantile": np.abs,
    "epsilon_insensitive": lambda r: 2 * np.abs(r),
}


def unscaled(rows=90, width=14):
    X, y = signals(rows, width)
    return X * np.geomspace(0.01, 100, width) + 5, y


def assert_curve_is_that_of_separate_fits(X, y, weights, splitter, rtol, **options):
    """Each fold's fit must be the one that its training rows alone would give."""
    model = sw.fit(X, y, weights, alpha="cv", cv=splitter, **options)
    curve, options["standardize_penalty"] = model.validation_curve, model.standardize_penalty
    measure = HELD_OUT_LOSSES[options.get("loss", "squared")]
    for place in {curve.best, len(curve.alphas) // 2}:
        for fold, (fitted, held) in enumerate(splitter.split(y)):
            alone = sw.fit(
                X[fitted], y[fitted], weights[fitted], alpha=curve.alphas[place], **options
            )
            losses = measure(y[held] - alone.predict(X[held]))
            expected = np.average(losses, axis=0, weights=weights[held]).mean()
            assert curve.fold_losses[place, fold] == pytest.approx(expected, rel=rtol)
    assert model.alpha == curve.alphas[curve.loss.argmin()]
    assert_allclose(model.coef, sw.fit(X, y, weights, alpha=model.alpha, **options).coef)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(
    "splitter", [KFold(4), TimeSeriesSplit(3), ShuffleSplit(2, test_size=0.3, random_state=0)]
)
def test_folds_learn_nothing_from_their_held_out_rows(splitter, l1_ratio):
    X, y = unscaled()
    X[-20:] *= 3  # Any mean or scale taken from all the rows would show.
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    assert_curve_is_that_of_separate_fits(X, y, weights, splitter, 1e-6, l1_ratio=l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", LOSSES[1:])
def test_every_loss_can_be_cross_validated(loss, l1_ratio):
    X, y = unscaled()
    y[-30:] += 10 * np.random.default_rng(0).standard_t(2, 30)
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    assert_curve_is_that_of_separate_fits(
        X, y, weights, KFold(3), 1e-2, loss=loss, l1_ratio=l1_ratio
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("shape", [(60, 700), (1500, 4500, 0.01)])
def test_wide_and_sparse_data_can_be_cross_validated(shape, l1_ratio):
    X, y = signals(*shape)
    assert_curve_is_that_of_separate_fits(X, y, np.ones(len(y)), KFold(2), 1e-2, l1_ratio=l1_ratio)


@pytest.mark.parametrize("levels", [2, 300])
def test_folds_fill_in_the_means_of_their_own_training_rows(levels):
    X, y = signals(1200, 12)
    trend = np.where(X[:, 1] > 0.3, np.nan, X[:, 0] + np.linspace(0, 9, 1200))
    rare = np.where(X[:, 0] > 0, np.nan, 0.1)  # It is constant in the last fold's training rows.
    rare[-1] = 7
    groups = (np.arange(1200) % levels).astype(str)
    table = pl.DataFrame({"trend": trend, "rare": rare, "group": groups, "y": y + X[:, 0]})
    options = {"target": "y", "missing": "mean", "categorical": "group"}
    curve = sw.fit(table, alpha="cv", cv=KFold(3), **options).validation_curve
    for fold, (fitted, held) in enumerate(KFold(3).split(y)):
        alone = sw.fit(table[fitted], alpha=curve.alpha, standardize_penalty=True, **options)
        errors = table["y"].to_numpy()[held] - alone.predict(table[held])
        assert_allclose(curve.fold_losses[curve.best, fold], np.mean(errors**2), rtol=1e-6)


def test_several_targets_share_one_alpha():
    X, y = unscaled()
    Y = np.c_[y, y[::-1]]
    assert_curve_is_that_of_separate_fits(X, Y, np.ones(90), KFold(3), 1e-6, fit_intercept=False)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_one_pass_serves_every_fold_and_the_final_fit(l1_ratio):
    model = sw.fit(*signals(20_000, 60), alpha="cv", l1_ratio=l1_ratio)
    assert model.passes == 1
    assert model.validation_curve.fold_losses.shape == (100 if l1_ratio else 55, 5)


def test_a_streamed_file_sorted_by_its_target_gets_fair_folds(tmp_path, monkeypatch):
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 0)
    X, y = signals(60_000, 12)
    table = pl.DataFrame(X).with_columns(y=y).sort("y")
    paths = [tmp_path / f"{part}.parquet" for part in range(3)]
    for path, part in zip(paths, table.iter_slices(20_000), strict=True):
        part.write_parquet(path)
    streamed, whole = (sw.fit(data, target="y", alpha="cv", l1_ratio=1) for data in (paths, table))
    assert streamed.passes == 2  # One finds the columns' kinds, and one deals the rows.
    curve = streamed.validation_curve
    assert_allclose(curve.fold_losses, whole.validation_curve.fold_losses, rtol=1e-9)
    assert_allclose(curve.loss.min(), whole.mse, rtol=0.05)
    assert_allclose(curve.fold_weights, 0.2)


def test_rows_with_the_period_of_the_folds_are_still_mixed():
    day = np.arange(500) % 5
    y = day + np.random.default_rng(0).normal(0, 0.1, 500)
    assert sw.fit(np.eye(5)[day], y, alpha="cv").validation_curve.loss.min() < 0.02


@pytest.mark.parametrize("width", [12, 700])
def test_the_search_goes_below_its_grid_while_that_helps(width):
    X, _ = signals(200, width)
    y = X[:, :12] @ np.geomspace(1, 1e-4, 12)
    assert sw.fit(X, y, alpha="cv", l1_ratio=1).mse < 1e-12


def test_a_raw_penalty_is_searched_past_a_column_in_huge_units():
    case = CASES["timestamp_one_year"]()
    for l1_ratio in (0, 1):
        model = sw.fit(**case, alpha="cv", l1_ratio=l1_ratio, standardize_penalty=False)
        assert model.mse < 1.01 * sw.fit(**case).mse


@pytest.mark.parametrize("name", sorted(set(CASES) - {"one_row"}))
def test_the_hard_cases(name):
    if name in MUST_REJECT:
        with pytest.raises(sw.InputError):
            sw.fit(**CASES[name](), alpha="cv")
        return
    model = sw.fit(**CASES[name](), alpha="cv")
    curve = model.validation_curve
    assert model.status == "converged"
    assert np.isfinite(curve.fold_losses).all()


@pytest.mark.parametrize("loss", LOSSES)
def test_a_constant_target_is_ordinary(loss):
    model = sw.fit(unscaled()[0], np.full(90, 4.0), alpha="cv", l1_ratio=1, loss=loss)
    assert_array_equal(model.coef, 0)
    assert model.intercept == pytest.approx(4)


def test_only_a_chosen_alpha_on_dense_data_is_standardised():
    X, y = unscaled()
    assert sw.fit(X, y, alpha="cv").standardize_penalty
    assert sw.path(X, y).standardize_penalty
    assert not sw.fit(sparse.csr_array(X), y, alpha="cv").standardize_penalty
    assert not sw.fit(X, y, alpha=1).standardize_penalty
    assert not sw.path(X, y, [1]).standardize_penalty


def test_a_named_method_makes_the_final_fit():
    X, y = unscaled()
    model = sw.fit(X, y, alpha="cv", l1_ratio=1, method="gd")
    assert (model.method, model.alpha) == ("gd", sw.fit(X, y, alpha="cv", l1_ratio=1).alpha)


def test_listed_folds_may_be_masks_or_repeat_rows():
    X, y = unscaled()
    held, drawn = np.arange(90) >= 60, np.random.default_rng(0).integers(0, 60, 60)
    curve = sw.fit(X, y, alpha="cv", cv=iter([(drawn, held)])).validation_curve
    alone = sw.fit(X[drawn], y[drawn], alpha=curve.alpha, standardize_penalty=True)
    assert curve.loss.min() == pytest.approx(alone.evaluate(X[held], y[held]).mse)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (91, "91 folds, but there are fewer rows to hold out: 90"),
        (KFold(91), "n_splits=91"),
        (GroupKFold(2), "pass groups="),
        ([], "no folds"),
        ([1, 2], "90 rows, but cv has 2"),
        ([(1, 2, 3)], "pairs"),
        (np.arange(90) - 1, "whole numbers from 0"),
        (np.zeros(90), "all the rows one label"),
        ([([0, 1], [90])], "names row 90"),
        ([([0, 1], [])], "no rows on one side"),
        ([([0.5], [1])], "by their numbers"),
        (1, "whole number from 2"),
    ],
)
def test_bad_folds_are_refused(cv, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(*unscaled(), alpha="cv", cv=cv)


def test_folds_need_rows_that_count(penguins):
    X, y = unscaled()
    with pytest.raises(sw.InputError, match="fewer rows to hold out: 3"):
        sw.fit(X, y, np.arange(90) < 3, alpha="cv")
    with pytest.raises(sw.InputError, match="Fold 0 of cv has no rows of positive weight"):
        sw.fit(X, y, np.arange(90) < 9, alpha="cv", cv=KFold(2))
    with pytest.raises(sw.InputError, match="2 were dropped"):
        sw.fit(penguins, target="body_mass_g", alpha="cv", cv=[([0, 1], [2])])


def test_the_curve_reaches_the_shell_the_file_the_estimator_and_the_report(penguins, tmp_path):
    model = sw.fit(penguins, target="body_mass_g", alpha="cv", l1_ratio=1, cv=3)
    arguments = ["--target", "body_mass_g", "--alpha", "cv", "--l1-ratio", "1", "--cv", "3"]
    saved = tmp_path / "model.json"
    result = CliRunner().invoke(app, ["fit", str(penguins), *arguments, "-o", str(saved), "--json"])
    assert json.loads(result.stdout)["alpha"] == model.alpha
    loaded = sw.load(saved)
    assert_array_equal(loaded.validation_curve.loss, model.validation_curve.loss)
    assert "over 3 folds" in str(loaded.summary())
    assert "Validation curve" in sw.report(loaded, path=tmp_path / "report.html").read_text("utf-8")
    X, y = unscaled()
    assert sw.GDRegressor(alpha="cv").fit(X, y).alpha_ == sw.fit(X, y, alpha="cv").alpha


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("loss", LOSSES[:3])
def test_a_path_holds_the_fits_in_the_order_asked_for(loss, l1_ratio):
    (X, y), alphas = unscaled(91), [0.1, 0, 1, 0.01, 0.1]
    result = sw.path(X, y, alphas, l1_ratio=l1_ratio, loss=loss)
    assert_array_equal(result.alphas, alphas)
    for alpha, coef, intercept in zip(alphas, result.coef, result.intercept, strict=True):
        alone = sw.fit(X, y, alpha=alpha, l1_ratio=l1_ratio, loss=loss)
        assert_allclose(X @ coef + intercept, alone.predict(X), atol=2e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_an_automatic_lasso_path_begins_where_every_coefficient_is_zero(loss):
    result = sw.path(*unscaled(), l1_ratio=1, loss=loss)
    assert not result.coef[0].any()
    assert result.coef[3].any()
    assert (np.diff(result.alphas) < 0).all()


def test_a_path_of_several_targets_on_a_table(penguins):
    targets = ["body_mass_g", "bill_depth_mm"]
    result = sw.path(penguins, target=targets, alphas=[1, 10], l1_ratio=1)
    alone = sw.fit(penguins, target=targets, alpha=1, l1_ratio=1)
    assert result.feature_names == alone.feature_names
    assert result.coef.shape == (2, *alone.coef.shape)
    assert_allclose(result.coef[0, :, :3], alone.coef[:, :3], atol=1e-6)


def test_a_path_warns_once_of_fits_that_fell_short():
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = sw.path(*unscaled(), [0.1, 0.01], l1_ratio=1, method="gd", max_steps=2)
    assert [warning.category for warning in caught] == [sw.ConvergenceWarning]
    assert result.gaps.min() > 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": [1, -1]}, "item 1 is -1"),
        ({"alphas": [np.nan]}, "item 0 is nan"),
        ({"alphas": []}, "one or more"),
        ({"alphas": 100}, "a list"),
        ({"alpha": 1}, "from alphas"),
        ({"cv": 3}, "without alpha='cv'"),
        ({"validation": 0.2}, "no meaning for a path"),
        ({"l1_ratio": 1, "method": "cg"}, "does not serve"),
    ],
)
def test_bad_path_options_are_refused(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.path(*unscaled(), **options)


def test_the_plots_draw_the_numbers():
    X, y = unscaled()
    table = pl.DataFrame(X, schema=["_$a_$", *"bcdefghijklmn"])
    result = sw.path(table, y, [1, 0.1, 0], alpha="cv", l1_ratio=1)
    figure = matplotlib.figure.Figure()
    left, right = figure.subplots(1, 2)
    sw.plot.path(result, ax=left, max_features=14)
    sw.plot.validation_curve(result, ax=right)
    figure.draw_without_rendering()
    lines = {line.get_label().strip(): line for line in left.lines}
    assert_array_equal(lines["_$a_$"].get_ydata(), result.coef[::-1, 0])
    assert_array_equal(right.lines[0].get_ydata(), result.validation_curve.loss)
    with pytest.raises(sw.InputError, match="alpha='cv'"):
        sw.plot.validation_curve(sw.fit(X, y))
    with pytest.raises(sw.InputError, match="not Model"):
        sw.plot.regularisation_path(sw.fit(X, y))
