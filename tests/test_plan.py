"""The plan that each shape of data gets, and the passes that it then takes."""

import numpy as np
import pytest
from scipy import sparse

import slopewise as sw
from slopewise.problem.problem import Problem
from slopewise.solvers.plan import Task, make_plan, starts_with_moments
from slopewise.solvers.shape import Shape

RIDGE, LASSO = Task(is_penalised=True), Task(is_penalised=True, has_l1=True)


def dense(rows, width, **more):
    return Shape(rows, width, rows * width, **more)


def thin(rows, width, per_row=30, **more):
    return Shape(rows, width, rows * per_row, **more)


@pytest.mark.parametrize(
    ("shape", "task", "expected"),
    [
        (dense(100, 3), Task(), "newton/dense"),
        (dense(10**6, 512), Task(), "newton/dense"),
        (dense(10**5, 2000), Task(), "cg/sampled newton/dense"),
        (dense(10**5, 2000), Task(wants_errors=True), "newton/dense"),
        (dense(10**5, 2000), Task(method="exact"), "newton/dense"),
        (dense(400, 5000), Task(), "newton/row_side"),
        (dense(400, 5000), RIDGE, "newton/row_side newton/dense"),
        (dense(400, 50_000, is_in_memory=False), RIDGE, "cg/diagonal"),
        (thin(10**5, 5000), RIDGE, "cg/diagonal newton/dense"),
        (thin(10**5, 5000), Task(), "cg/diagonal newton/dense"),
        (thin(10**5, 5000), Task(wants_errors=True), "newton/dense"),
        (dense(10**4, 768, targets=300), RIDGE, "newton/dense"),
        (thin(10**6, 10**5), Task(), "cg/diagonal"),
        (thin(10**6, 10**5, 4, levels=range(3, 10**5)), Task(), "newton/absorbed"),
        (dense(10**5, 200), LASSO, "active_set/dense"),
        (dense(400, 5000), LASSO, "homotopy/working_set active_set/working_set proximal/diagonal"),
        (thin(10**5, 10**5), LASSO, "proximal/diagonal active_set/working_set proximal/diagonal"),
        (dense(100, 3), Task("quantile"), "first_fit/dense interior_point/dense"),
        (dense(10**7, 20), Task("quantile"), "first_fit/dense near_kinks/dense"),
        (
            dense(100, 3),
            Task("huber"),
            "first_fit/dense damped_newton/dense interior_point/dense polishing/dense",
        ),
        (thin(10**6, 10**5), Task("huber", True), "lbfgs/diagonal"),
        (thin(10**6, 10**5, has_random_access=True), Task("quantile"), "dual_ascent/diagonal"),
        (dense(100, 3), Task(method="adam"), "adam/diagonal"),
    ],
)
def test_the_plan_follows_from_the_shape(shape, task, expected):
    shape = shape._replace(has_moments=starts_with_moments(shape, task))
    stages = make_plan(shape, task).stages
    assert " ".join(f"{stage.solver}/{stage.factor}" for stage in stages) == expected


@pytest.mark.parametrize(("task", "certificate"), [(Task(), "estimate"), (RIDGE, "ridge")])
def test_only_a_penalty_gives_a_proof_with_no_matrix(task, certificate):
    assert make_plan(thin(10**6, 10**5), task).stages[0].certificate == certificate


@pytest.mark.parametrize(
    ("rows", "width", "density", "options", "factor", "most_passes"),
    [
        (20_000, 50, 1, {}, "dense", 1),
        (20_000, 50, 1, {"alpha": "cv", "l1_ratio": 1}, "dense", 1),
        (20_000, 600, 1, {}, "sampled", 4),
        (100, 2000, 1, {"alpha": 0.1}, "row_side", 2),
        (100, 2000, 1, {"alpha": 0.3, "l1_ratio": 1}, "working_set", 16),
        (20_000, 10_000, 0.002, {"alpha": 1e-3}, "diagonal", 20),
        (20_000, 10, 1, {"loss": "huber"}, "dense", 16),
    ],
)
def test_a_model_keeps_its_plan(rows, width, density, options, factor, most_passes, tmp_path):
    rng = np.random.default_rng(0)
    if density < 1:
        X = sparse.random_array((rows, width), density=density, format="csr", rng=rng)
    else:
        X = rng.normal(size=(rows, width))
    model = sw.fit(X, X[:, :5] @ np.arange(5.0) + rng.normal(size=rows), **options)
    assert model.stage in model.plan.stages
    assert (model.stage.factor, model.status) == (factor, "converged")
    assert model.passes <= most_passes
    model.save(tmp_path / "model.json")
    assert sw.load(tmp_path / "model.json").plan == model.plan


def test_a_problem_can_stand_on_moments_alone():
    X, y = sw.make_data(500, [2, -1], intercept=3)
    model = sw.fit(X, y)
    problem = Problem.of_moments(model.moments)
    params = np.array([[1.0, 0.5, 2.0]])
    expected = np.mean((y - X @ params[0, :-1] - 2) ** 2)
    assert problem.measure(params).loss[0] == pytest.approx(expected)
