"""Whole fits on files: real ones, and ones too large to hold."""

import json
import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import slopewise as sw
from slopewise.io import table_kinds
from slopewise.io.files import text
from slopewise.io.files.file_table import open_files

pytestmark = pytest.mark.filterwarnings("ignore::slopewise.DataWarning")

# The option that each file's first message must suggest.
DEFECTS = {
    "azodyn.csv": {"encoding": "cp1252"},
    "TemperatFrance.csv": {"encoding": "cp1252"},
    "MY2023_Fuel_Consumption_Ratings.csv": {"encoding": "cp1252"},
    "Algerian_forest_fires.csv": {"skip_bad_rows": True},
}


def test_every_reference_file_fits_with_all_its_rows(shared_data):
    for entry in json.loads((shared_data / "manifest.json").read_text())["files"]:
        path, target = shared_data / entry["path"], entry["target"]
        options = {
            "target": target if isinstance(target, str) else f"column_{target + 1}",
            "drop": entry["drop"],
        }
        for name, value in DEFECTS.get(entry["name"], {}).items():
            with pytest.raises(sw.InputError, match=re.escape(f"{name}={value!r}")):
                sw.fit(path, **options)
            options[name] = value
        model = sw.fit(path, **options)
        assert model.rows_used + model.rows_dropped == entry["rows"], entry["name"]
        assert model.status == "converged", entry["name"]


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_CELLS", 20_000)
    monkeypatch.setattr(table_kinds, "MEMORY_CELLS", 1000)


@pytest.fixture
def frame():
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(2, 40_000)).round(4)
    code = np.array(["01"] * 15_000 + ["a", "b"] * 12_500)
    return pl.DataFrame({"x": x, "code": code, "y": 2 * x + (code == "a") + noise})


def test_a_column_that_turns_to_text_late_gives_the_frames_model(streamed, frame, tmp_path):
    frame.write_csv(tmp_path / "a.csv", separator=";", decimal_comma=True)
    from_file, from_frame = sw.fit(tmp_path / "a.csv", target="y"), sw.fit(frame, target="y")
    assert from_file.feature_names == from_frame.feature_names == ["x", "code[a]", "code[b]"]
    assert_allclose(from_file.coef, from_frame.coef, rtol=1e-9)


def test_a_clean_file_is_parsed_once(streamed, frame, tmp_path, monkeypatch):
    frame.reverse().write_csv(tmp_path / "a.csv")
    parsed, read_csv = [], pl.read_csv

    def counting(*arguments, **options):
        parsed.append(read_csv(*arguments, **options))
        return parsed[-1]

    monkeypatch.setattr(pl, "read_csv", counting)
    model = sw.fit(tmp_path / "a.csv", target="y")
    assert len(parsed) > 2
    assert sum(map(len, parsed)) == frame.height
    assert model.score(tmp_path / "a.csv") == pytest.approx(model.r2)
    assert sum(map(len, parsed)) == 2 * frame.height


def test_every_reference_table_saved_as_text_keeps_its_kinds(shared_data, tmp_path):
    for path in sorted((shared_data / "tables").glob("*.parquet")):
        saved = pl.read_parquet(path, n_rows=3000).drop("date", "dteday", "time_hour", strict=False)
        saved.write_csv(tmp_path / "a.csv", null_value="NA")
        files = open_files(tmp_path / "a.csv")
        frame = pl.concat(batch.frame for batch in files.batches(files.names))
        assert frame.shape == saved.shape, path.name
        numbers = saved.select(pl.selectors.numeric()).cast(pl.Float64)
        assert frame.select(pl.selectors.numeric()).equals(numbers), path.name


def test_levels_match_between_a_frame_and_its_file(tmp_path):
    frame = pl.DataFrame({"k": ["WD ", "NA", "o\u0308", "a"] * 2, "y": [1.0, 2, 4, 8] * 2})
    path = tmp_path / "a.csv"
    frame.write_csv(path)
    assert_allclose(sw.fit(frame, target="y").predict(path), frame["y"])
    assert_allclose(sw.fit(path, target="y").predict(frame), frame["y"])
