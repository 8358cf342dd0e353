"""`cv="loo"`, `alpha="cv1se"` and `alpha_per_target=True`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import slopewise as sw


def targets(rows, width, count=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1)) + 2
    noise = np.geomspace(0.3, 10, count) * width**0.5 * rng.normal(size=(rows, count))
    return X, X @ rng.normal(size=(width, count)) + noise + 5


def refitted_losses(X, Y, weights, alpha, units, fit_intercept):
    """Return each row's mean squared error under the ridge fit of all the others."""
    A = np.c_[X / units, np.full(len(X), 1.0 * fit_intercept)]
    ridge = np.diag(np.r_[np.full(X.shape[1], alpha**0.5), 0])
    losses = []
    for row in range(len(X)):
        shares = weights * (np.arange(len(X)) != row)
        roots = np.sqrt(shares / shares.sum())[:, None]
        left, right = np.vstack([A * roots, ridge]), np.vstack([Y * roots, 0 * ridge[:, :3]])
        sizes = np.linalg.norm(left, axis=0) + 1e-300
        coef = np.linalg.lstsq(left / sizes, right)[0] / sizes[:, None]
        losses.append(np.mean((Y[row] - A[row] @ coef) ** 2))
    return np.array(losses)


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse", "mixed units"])
@pytest.mark.parametrize(("is_weighted", "fit_intercept"), [(0, True), (1, True), (1, False)])
def test_leave_one_out_is_that_of_refitting(kind, is_weighted, fit_intercept):
    X, Y = targets(25, 70 if kind == "wide" else 5)
    X *= 10.0 ** np.array([0, 9, -1, 5, 1]) if kind == "mixed units" else 1
    weights = np.arange(25) % 4 * 1.0 if is_weighted else np.ones(25)
    is_raw, alphas = kind in ("sparse", "mixed units"), [3, 0.1, 1e-3]
    units = 1 if is_raw else np.sqrt(np.cov(X.T, aweights=weights, bias=True).diagonal())
    curve = sw.path(
        sparse.csr_array(X) if kind == "sparse" else X,
        Y,
        alphas,
        sample_weight=weights if is_weighted else None,
        alpha="cv",
        cv="loo",
        fit_intercept=fit_intercept,
        standardize_penalty=not is_raw,
    ).validation_curve
    losses = np.array([refitted_losses(X, Y, weights, a, units, fit_intercept) for a in alphas])
    variance = np.cov(losses, aweights=weights, bias=True).diagonal()
    assert curve.folds == np.count_nonzero(weights)
    assert_allclose(curve.loss, np.average(losses, axis=1, weights=weights), rtol=1e-7)
    assert_allclose(curve.stderr, np.sqrt(variance / (curve.folds - 1)), rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"cv": "loo"}, {"l1_ratio": 1}])
def test_one_standard_error_takes_the_strongest_penalty_within_it(options, tmp_path):
    X, Y = targets(80, 6)
    least, model = (sw.fit(X, Y[:, 1], alpha=rule, **options) for rule in ("cv", "cv1se"))
    curve = least.validation_curve
    ceiling = curve.loss[curve.best] + curve.stderr[curve.best]
    assert model.alpha == curve.alphas[curve.loss <= ceiling].max() > least.alpha
    assert sw.path(X, Y[:, 1], alpha="cv1se", **options).validation_curve.alpha == model.alpha
    assert sw.GDRegressor(alpha="cv1se", **options).fit(X, Y[:, 1]).alpha_ == model.alpha
    model.save(tmp_path / "model.json")
    assert "within a standard error" in str(sw.load(tmp_path / "model.json").summary())


@pytest.mark.parametrize(
    "options", [{}, {"cv": "loo"}, {"cv": "loo", "alpha": "cv1se"}, {"l1_ratio": 1}]
)
def test_each_target_gets_the_fit_that_it_would_get_alone(options, tmp_path):
    X, Y = targets(80, 6)
    Y[:, 0] *= 1e-6
    options = {"alpha": "cv"} | options
    model = sw.fit(X, Y, alpha_per_target=True, **options)
    assert (model.status, model.certified, model.alpha.shape) == ("converged", True, (3,))
    for y, alpha, coef in zip(Y.T, model.alpha, model.coef, strict=True):
        curve = sw.fit(X, y, **options).validation_curve
        scored = sw.path(X, y, [alpha], standardize_penalty=True, **options)
        assert scored.validation_curve.loss[0] == pytest.approx(curve.loss[curve.chosen], rel=1e-3)
        assert_allclose(coef, scored.coef[0], rtol=1e-6)
    model.save(tmp_path / "model.json")
    loaded = sw.load(tmp_path / "model.json")
    assert_array_equal(loaded.alpha, model.alpha)
    assert "by target" in str(loaded.summary())
    assert str(sw.table([loaded])).count("alpha ") == 3
    with pytest.raises(sw.InputError, match="an alpha for each target"):
        sw.Online.resume(loaded)


def test_each_target_of_a_robust_fit_has_its_own_alpha_and_delta():
    X, Y = targets(40, 2, 2)
    model = sw.fit(X, Y, loss="huber", alpha="cv", cv=2, alpha_per_target=True)
    for k in range(2):
        alone = sw.fit(X, Y[:, k], loss="huber", alpha=model.alpha[k], standardize_penalty=True)
        assert_allclose(model.coef[k], alone.coef, rtol=1e-4)
        assert_allclose(model.loss.delta[k], alone.loss.delta, rtol=1e-4)


@pytest.mark.parametrize("rule", ["cv", "cv1se"])
def test_many_targets_choose_as_a_few_do(rule):
    X, Y = targets(1000, 100, 800)
    many, few = (
        sw.fit(X, part, alpha=rule, cv="loo", alpha_per_target=True) for part in (Y, Y[:, ::20])
    )
    assert_allclose(many.alpha[::20], few.alpha)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": "loo"}, "without alpha='cv'"),
        ({"alpha": 1, "alpha_per_target": True}, "without alpha='cv'"),
        ({"alpha": "cv", "cv": "loo", "l1_ratio": 1}, "is for ridge"),
        ({"alpha": "cv", "cv": "loo", "loss": "huber"}, "is for ridge"),
        ({"alpha": "cv", "cv": "loo", "groups": np.arange(20) // 2}, "single rows"),
        ({"alpha": "cv", "alpha_per_target": True, "method": "gd"}, "method='auto'"),
    ],
)
def test_contradictions_are_refused(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.fit(*targets(20, 2), **options)


def test_leave_one_out_with_counts_is_that_of_the_repeated_rows():
    (X, Y), counts = targets(20, 3), np.arange(20) % 4
    options = {"alpha": "cv", "cv": "loo"}
    counted = sw.fit(X, Y, counts=counts, **options).validation_curve
    repeated = sw.fit(X.repeat(counts, 0), Y.repeat(counts, 0), **options).validation_curve
    assert_allclose(counted.loss, repeated.loss)
    assert_allclose(counted.stderr, repeated.stderr)
