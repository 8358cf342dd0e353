"""Models side by side, and `slopewise show`."""

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import slopewise as sw
from slopewise.cli import app


@pytest.fixture(scope="module")
def models(penguins):
    return [
        sw.fit(penguins, target="body_mass_g", features="bill_length_mm"),
        sw.fit(
            penguins, target="body_mass_g", features=["bill_length_mm", "species"], errors="hc1"
        ),
    ]


def test_a_table_sets_the_figures_side_by_side(models):
    rows = sw.table(models).to_frame().rows()
    assert rows[2:4] == [
        ("bill_length_mm", "87.42***", "91.44***"),
        ("", "(6.402)", f"({models[1].stderr[0]:#.4g})"),
    ]
    assert rows[4][:2] == ("species[Chinstrap]", "")
    assert ("Errors", "classical", "robust (HC1)") in rows
    kept = sw.table({"long": models[1]}, keep="species", stars=False)
    assert [row[0] for row in kept.coefficients[::2]] == models[1].feature_names[1:]
    assert "*" not in str(kept)
    for bad in ([], [1], "a"):
        with pytest.raises(sw.InputError, match="list or a dict"):
            sw.table(bad)


def test_names_stay_text_in_every_form():
    x, y = np.random.default_rng(0).standard_normal((2, 30))
    name = "[a_b] | <i>\\input{x} & 5%\n"
    shown = sw.table({"<b>": sw.fit(pl.DataFrame({name: x, "flat": 1.0}), y)})
    assert r"\[a\_b\] \| &lt;i&gt;\\input{x} &amp; 5%\\n" in shown.to_markdown()
    assert r"{}[a\_b] \textbar{} \textless{}i\textgreater{}\textbackslash{}input\{x\} \& 5\%" in (
        shown.to_latex()
    )
    assert "<i>" not in shown._repr_html_()
    assert "<b>" not in shown._repr_html_()
    assert ["flat", "not identified"] in shown.coefficients


def test_the_shell_shows_tables_and_tests(models, tmp_path):
    def show(*arguments):
        return CliRunner().invoke(app, ["show", *map(str, arguments)])

    a, b = paths = tmp_path / "a.json", tmp_path / "b.json"
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    expected = sw.table(dict(zip("ab", models, strict=True)))
    assert show(a, b).stdout == f"{expected}\n"
    assert show(a, b, "--to", "latex").stdout == expected.to_latex()
    assert show(b, "--test", "species").stdout == f"{models[1].test('species')}\n"
    both = json.loads(show(b, "--test", "species", "--test", "bill_length_mm", "--json").stdout)
    assert both["statistic"] == pytest.approx(models[1].inference.f_test.value)
    assert show(a, "--test", "species").exit_code == 2
