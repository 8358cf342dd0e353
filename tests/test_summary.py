"""What a model says about itself, in a terminal and in a notebook."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import slopewise as sw

X = np.random.default_rng(0).standard_normal((60, 3))
y = X @ [1, 2, 0] + np.random.default_rng(1).standard_normal(60)


def words(model):
    return " ".join(model.summary().split())


def test_a_summary_tells_the_whole_fit(penguins):
    model = sw.fit(penguins, target="body_mass_g")
    for fact in [
        "body_mass_g on 10 features",
        f"converged; gap to the optimum {model.gap:.2g}, certified",
        "whole Gram matrix; 1 step, 1 pass",
        "342 used, 2 dropped for a missing value: body_mass_g (2)",
        "classical standard errors; t with 331 degrees of freedom",
        "species[Gentoo] 894.612 144.613 6.186 1.82e-09 610.135 1179.09",
        "R² 0.873872, adjusted R² 0.870061",
        "F test: 229.332 on 10 and 331",
    ]:
        assert fact in words(model)
    assert str(model) == model.summary()
    assert max(map(len, model.summary().splitlines())) <= 100
    assert repr(model).startswith("Model(features=10, rows=342, method='auto', status='converged'")


@pytest.mark.parametrize(
    ("options", "fact"),
    [
        ({"alpha": 0.5}, "ridge, alpha 0.5, on the raw coefficients"),
        ({"alpha": 0.5, "l1_ratio": 0.5, "standardize_penalty": True}, "on the standardised"),
        ({"alpha": 0.5, "l1_ratio": 1}, "2 of 3 coefficients are not zero"),
        ({"alpha": "cv"}, "cross-validation"),
        ({"loss": "huber", "delta": 2}, "Huber, delta 2"),
        ({"method": "gd", "max_steps": 3, "tol": None}, "3 steps"),
        ({"fit_intercept": False}, "uncentred"),
    ],
)
def test_a_summary_names_the_choices(options, fact):
    assert fact in words(sw.fit(X, y, **options))


def test_an_estimate_is_called_one():
    assert "only an estimate" in words(replace(sw.fit(X, y), certified=False))


def test_unusable_columns_are_named():
    table = {"a": X[:, 0], "b": 2 * X[:, 0], "flat": 1.0, "id": [f"n{k}" for k in range(60)]}
    text = words(sw.fit(pl.DataFrame(table), y))
    for fact in ["Collinear columns: a, b.", "Constant columns: flat.", "left out: id (its text"]:
        assert fact in text


def test_a_wide_model_has_a_short_summary():
    wide = np.c_[np.tile(X, 400), np.ones((60, 400))]
    model = sw.fit(wide, np.tile(y, (30, 1)).T, alpha=1)
    assert len(model.summary().splitlines()) < 500
    assert "1,550 more coefficients" in words(model)
    assert "x1599" in sw.fit(wide, y, alpha=1).summary(max_coefficients=None)
    assert len(model.to_frame()) == 30 * 1601


def test_names_stay_text():
    names = ["\x1b[2J\nStatus", "<script>alert(1)</script>", "\u202e" + "long" * 500]
    table = pl.DataFrame(dict(zip(names, X.T, strict=True)) | {"<b>\x9b": y})
    model = sw.fit(table, target="<b>\x9b")
    assert all(line.isprintable() and len(line) < 150 for line in model.summary().split("\n"))
    assert r"\x1b[2J\nStatus" in model.summary()
    html = model._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script" not in html
    assert html.count("<b>") == 1
