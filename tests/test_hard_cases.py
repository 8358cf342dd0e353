"""Hard but ordinary inputs, at sizes that reach every plan of `method="auto"`."""

import numpy as np
import pytest
from scipy import sparse

import slopewise as sw
from benchmarks.workloads import counts
from tests.hard_cases import CASES, MUST_REJECT
from tests.oracles import least_squares, true_gap

VALID = [name for name in CASES if name not in MUST_REJECT]


def grown(case, rows, extra_columns, density=1.0):
    """Repeat a case's rows, and put ordinary columns beside its own, in the same storage."""
    X, rng = case["X"], np.random.default_rng(0)
    picks = np.arange(rows) * X.shape[0] // rows
    extra = rng.normal(size=(rows, extra_columns)) * (rng.random((rows, extra_columns)) < density)
    y = case["y"][picks] + np.std(case["y"][:50]) * (0.1 * extra[:, :20].sum(axis=1))
    if sparse.issparse(X) or density < 1:
        X = sparse.hstack([sparse.csr_array(X[picks] * 1.0), sparse.csr_array(extra)], format="csr")
    else:
        extra = extra if X.dtype.kind == "f" else extra > 0
        X = np.asarray(np.c_[X[picks], extra], X.dtype, order="F" if np.isfortran(X) else "C")
    weights = None if case["sample_weight"] is None else case["sample_weight"][picks]
    return case | {"X": X, "y": y, "sample_weight": weights}


def check(case, **options):
    model = sw.fit(**case, **options)
    gap = true_gap(model, **case, alpha=options.get("alpha", 0))
    assert np.isfinite(model.params).all()
    assert (model.status, model.certified) == ("converged", True)
    assert gap <= model.gap + 1e-12
    # An intercept near a billion cannot meet the targets more closely than its last digit.
    assert gap <= 1e-6 or model.mse <= np.spacing(model.intercept) ** 2
    return model


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("name", VALID)
def test_as_given(name, alpha):
    check(CASES[name](), alpha=alpha)


@pytest.mark.parametrize("name", VALID)
def test_tall_enough_for_kernels(name):
    check(grown(CASES[name](), 30_000, 9))


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("name", VALID)
def test_more_columns_than_rows(name, alpha):
    assert check(grown(CASES[name](), 80, 200), alpha=alpha).stage.factor == "row_side"


@pytest.fixture
def early_switches(thresholds):
    thresholds(narrow_width=8, little_work=0)
    return thresholds


@pytest.mark.parametrize("name", VALID)
def test_wide_enough_to_sample(name, early_switches):
    check(grown(CASES[name](), 10_000, 30))


def test_a_sample_that_misses_the_steepest_rows_still_certifies(early_switches):
    case = grown(CASES["well_scaled"](), 20_000, 30)
    assert check(case).stage.factor == "sampled"
    case["X"][7, :3] *= 1e4
    case["X"][:, 4] *= np.arange(20_000) == 11
    check(case)


@pytest.mark.parametrize("name", VALID)
def test_too_wide_to_factor(name, early_switches):
    early_switches(max_factor_width=8)
    case = grown(CASES[name](), 4000, 70, density=0.05)
    assert check(case, alpha=1e-3).stage.factor == "diagonal"
    estimated = sw.fit(**case)
    assert (estimated.status, estimated.certified) == ("converged", False)
    assert true_gap(estimated, **case) <= 1e-8


@pytest.mark.parametrize("closeness", [1e-2, 1e-4, 1e-6])
def test_an_estimate_is_not_fooled_by_nearly_equal_columns(closeness, early_switches):
    early_switches(max_factor_width=8)
    rng = np.random.default_rng(0)
    pairs = sparse.random_array((3000, 40), density=0.05, format="csr", rng=rng)
    differences = pairs.copy()
    differences.data = rng.normal(size=pairs.nnz)
    used = sparse.hstack([pairs, pairs + closeness * differences], format="csr")
    y = (pairs + differences) @ rng.normal(size=40) + 0.1 * rng.normal(size=3000)
    X = sparse.hstack([used, sparse.csr_array((3000, 9000))], format="csr")
    X = sparse.vstack([X] * 4, format="csr")
    model = sw.fit(X, np.tile(y, 4))
    assert (model.status, model.certified) == ("converged", False)
    assert model.mse <= least_squares(used, y)[1] * (1 + 1e-6)


@pytest.mark.filterwarnings("ignore::slopewise.ConvergenceWarning")
@pytest.mark.parametrize("method", ["gd", "minibatch", "sgd"])
@pytest.mark.parametrize("name", VALID)
def test_classic_methods_never_lose_ground_or_understate_their_gap(name, method):
    case = CASES[name]()
    for budget in {"max_steps": 3}, {"max_epochs": 20}:
        model = sw.fit(**case, method=method, **budget)
        assert model.history.loss[-1] <= model.history.loss[0]
        assert model.certified
        assert true_gap(model, **case) <= model.gap + 1e-12


@pytest.mark.parametrize("rows", [None, 30_000])
@pytest.mark.parametrize("name", sorted(MUST_REJECT))
def test_inputs_with_no_fit_are_refused(name, rows):
    case = grown(CASES[name](), rows, 9) if rows else CASES[name]()
    with pytest.raises(sw.InputError, match=r"at row \d+|Every weight is zero"):
        sw.fit(**case)


@pytest.mark.parametrize("width", [512, 600])
def test_a_matrix_factored_by_panels_gives_the_same_fit(width, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, width)), rng.normal(size=700)
    if width == 600:
        X[:, 1], X[:, 3] = X[:, 0], X[:, 2] + 1e-6 * X[:, 3]
    expected = sw.fit(X, y)
    monkeypatch.setattr("slopewise.linalg.cholesky.BLOCKED_FROM_WIDTH", 1)
    monkeypatch.setattr("slopewise.linalg.cholesky._THREADED_FROM_WIDTH", 1)
    model = sw.fit(X, y)
    assert (model.status, model.collinear) == ("converged", expected.collinear)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "gd", "lbfgs"])
def test_a_target_at_its_rounding_does_not_hold_up_the_others(method):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 30)), rng.normal(size=3000)
    model = sw.fit(X, np.c_[y, 1e12 + X[:, 0]], method=method, alpha=1e-4, max_steps=200)
    assert model.status == "converged"


def test_a_huge_column_does_not_swamp_a_ridge_with_few_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 120)), rng.normal(size=40)
    X[:, 0] = 1.7e18 + rng.uniform(0, 3.6e12, 40)
    model = sw.fit(X, y, alpha=1.0)
    assert model.status == "converged"
    assert true_gap(model, X, y, alpha=1.0) < 1e-10


def test_collinear_and_constant_columns_are_named_and_share_evenly():
    case = CASES["duplicated_columns"]()
    case["X"] = np.c_[case["X"], np.full(len(case["y"]), 7.0)]
    model = check(case)
    np.testing.assert_allclose(model.coef, least_squares(**case)[0], atol=1e-9)
    assert (model.collinear, model.constant) == ((0, 1, 5, 6), (7,))
    assert "collinear" in model.summary().lower()


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.float32])
def test_long_rows_in_any_layout(layout, early_switches):
    case = grown(CASES["count_weights"](), 7003, 300)
    assert check(case | {"X": layout(case["X"])}).stage.factor == "sampled"


def test_sparse_ridge_with_far_more_columns_than_rows():
    X, y = counts(3000, 20_000, 20)
    model = sw.fit(X, y, alpha=1e-3)
    assert model.stage.solver == "cg"
    assert model.certified
    exact = sw.fit(X, y, alpha=1e-3, method="exact")
    assert model.history.loss[-1] == pytest.approx(exact.history.loss[-1], rel=1e-9)


@pytest.mark.parametrize("wild", [1e9, 1e12])
def test_an_estimate_is_not_fooled_by_a_wild_row(wild):
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 9000), density=5e-4, format="csr", rng=rng)
    pair = rng.normal(size=(30_000, 2))
    y = X @ rng.normal(size=9000) + pair @ [1, -1] + rng.normal(size=30_000)
    pair[7] = wild
    model = sw.fit(sparse.hstack([X, pair], format="csr"), y)
    untangled = sw.fit(sparse.hstack([X, pair @ [[1, 0], [-1, 1]]], format="csr"), y)
    assert (model.status, model.certified) == ("converged", False)
    assert model.mse == pytest.approx(untangled.mse, rel=1e-8)


@pytest.mark.parametrize(("alpha", "fit_intercept"), [(0, True), (0.1, True), (0.1, False)])
def test_very_many_targets_are_fitted_and_updated_as_a_few_are(alpha, fit_intercept):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(5, 1, (400, 6)), rng.uniform(0.5, 2, 400)
    y = X @ rng.normal(size=(6, 3000)) + rng.normal(size=(400, 3000))
    options = {"alpha": alpha, "fit_intercept": fit_intercept}
    many, few = (sw.fit(X[:300], y[:300, :k], weights[:300], **options) for k in (3000, 3))
    assert (many.stage.factor, many.status, many.moments) == ("features", "converged", None)
    for name in "params", "stderr", "r2":
        np.testing.assert_allclose(getattr(many, name)[:3], getattr(few, name), rtol=1e-9)
    streams = sw.Online.resume(many), sw.Online.resume(few)
    for stream, count in zip(streams, (3000, 3), strict=True):
        stream.update(X[300:], y[300:, :count], weights[300:])
    np.testing.assert_allclose(streams[0].model.params[:3], streams[1].model.params, rtol=1e-6)
