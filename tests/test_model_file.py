"""The model file: exact on a round trip, and clear about damage."""

import inspect
import json
import pickle
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import slopewise as sw
from slopewise.core import codec
from slopewise.core.numeric import Floats, Integers
from slopewise.design.base import Design
from slopewise.design.stored_design import design_to_dict
from slopewise.model import file_format

FIXTURES = Path(__file__).parent / "fixtures"
TERMS = ["flipper_length_mm^2", "log(bill_length_mm)", "bill_depth_mm:sex"]


def line(rows=40, width=3):
    X = np.sin(np.arange(rows * width).reshape(rows, width) ** 2.0)
    return X, X.sum(axis=1) + np.cos(np.arange(rows) ** 2.0)


def assert_identical(left, right):
    """Compare every field of two records, to the bit."""
    if isinstance(left, Design):
        assert design_to_dict(left) == design_to_dict(right)
    elif isinstance(left, np.ndarray):
        assert_array_equal(left, right, strict=True)
    elif is_dataclass(left) or hasattr(left, "_fields"):
        assert type(left) is type(right)
        for name in inspect.signature(type(left)).parameters:
            assert_identical(getattr(left, name), getattr(right, name))
    else:
        assert left == right or (left != left and right != right)


def strict_json(path):
    return json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"errors": "robust", "fit_intercept": False},
        {"cluster": np.arange(40) % 5},
        {"alpha": 0.1, "l1_ratio": 0.5, "standardize_penalty": True},
        {"alpha": "cv"},
        {"loss": "huber"},
        {"loss": "quantile", "quantile": 0.9},
        {"method": "gd", "max_steps": 5000, "tol": None, "learning_rate": 1e-3},
        {"method": "gd", "validation": 0.25, "callback": lambda row: row.step > 2},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("targets", [1, 2])
def test_a_round_trip_is_exact(options, targets, path):
    X, y = line()
    model = sw.fit(np.c_[X, X[:, 0], np.zeros(40)], np.c_[y, y**2][:, :targets], **options)
    model.save(path)
    assert strict_json(path)["coef"] == model.params[:, :-1].tolist()
    for again in (sw.load(path), pickle.loads(pickle.dumps(model))):
        assert_identical(model, again)
        assert again.summary() == model.summary()
    written = path.read_bytes()
    sw.load(path).save(path)
    assert path.read_bytes() == written


def test_a_table_model_predicts_the_same_after_a_round_trip(penguins, path):
    model = sw.fit(penguins, target="body_mass_g", terms=TERMS, missing="mean", errors="robust")
    model.save(path)
    for again in (sw.load(path), pickle.loads(pickle.dumps(model))):
        assert_identical(model, again)
        assert_array_equal(again.predict_interval(penguins), model.predict_interval(penguins))


def test_a_wide_model_keeps_its_coefficients_readable(path):
    model = sw.fit(*line(10, 5000), alpha=1)
    model.save(path)
    assert strict_json(path)["coef"] == [model.coef.tolist()]
    assert "base64" in strict_json(path)["history"]["coef"]
    assert_identical(model, sw.load(path))


@dataclass
class Record:
    values: Floats
    counts: Integers
    pair: tuple[float, str]
    added_later: int | None = None


@pytest.mark.parametrize("repeats", [0, 1, 2000])
def test_any_annotated_record_can_be_stored(repeats):
    values = np.tile([np.nan, np.inf, -np.inf, -0.0, 5e-324, 0.1], (repeats, 1))
    record = Record(values, np.full(repeats, 2**62 + 1), (-np.inf, "\udc80"))
    stored = json.loads(json.dumps(codec.to_json_values(record, Record), allow_nan=False))
    del stored["added_later"]
    again = codec.from_json_values(stored, Record, "record")
    assert_identical(record, again)
    assert again.values.tobytes() == values.tobytes()


@pytest.mark.parametrize("shaped", [np.tril, np.triu, lambda matrix: matrix + matrix.T])
def test_half_of_a_symmetric_or_triangular_matrix_is_stored(shaped):
    matrix = shaped(np.random.default_rng(0).normal(size=(100, 100)))
    stored = codec.to_json_values(matrix, Floats)
    assert len(stored["base64"]) < 0.7 * matrix.nbytes
    assert codec.from_json_values(stored, Floats, "matrix").tobytes() == matrix.tobytes()
    with pytest.raises(codec.Damaged, match="not half"):
        codec.from_json_values(stored | {"shape": [10**6, 10**6]}, Floats, "matrix")


def test_a_model_that_would_not_load_replaces_no_file(path):
    model = sw.fit(*line(), loss="huber")
    path.write_text("old")
    curvature = model.curvature._replace(spread=np.full(1, np.nan))
    for change in ({"params": model.params * np.inf}, {"curvature": curvature}):
        with pytest.raises(sw.InputError, match="not saved"):
            replace(model, **change).save(path)
    assert path.read_text() == "old"


def test_files_of_version_one_still_open(penguins):
    X, y = line()
    table = sw.fit(penguins, target="body_mass_g", terms=TERMS, errors="robust")
    for name, fresh, data in [("array", sw.fit(X, y), X), ("table", table, penguins)]:
        kept = sw.load(FIXTURES / f"{name}_model_v1.json")
        assert kept.feature_names == fresh.feature_names
        assert_allclose(kept.stderr, fresh.stderr, rtol=1e-8)
        assert_allclose(kept.predict_interval(data), fresh.predict_interval(data), rtol=1e-8)
        assert_allclose(kept.moments.products, fresh.moments.products, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a Slopewise model"),
        (b"x,y\n1,2\n", "not a Slopewise model"),
        (b'{"coef": [1]}', "not a Slopewise model"),
        (pickle.dumps({"format": file_format.FORMAT}), "not a Slopewise model"),
        (b'{"format": "slopewise-model", "version": 1, "coef": [[1.0', "not valid JSON"),
        (b'{"format": "\xff"}', "not valid JSON"),
        (b'{"a": ' + b"[" * 100_000, "not valid JSON"),
        (b'{"format": "slopewise-model", "version": 3}', "newer Slopewise"),
        (b'{"format": "slopewise-model", "version": "1"}', "not a version"),
        (b'{"format": "slopewise-model", "version": 1}', "damaged"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_is_named(content, message, path):
    path.write_bytes(content)
    with pytest.raises(sw.InputError, match=message) as caught:
        sw.load(path)
    assert str(path) in str(caught.value)


def places(value, route=()):
    """Yield the route to every value of an object, and to the first item of every list."""
    items = value.items() if isinstance(value, dict) else []
    for key, item in enumerate(value[:1]) if isinstance(value, list) else items:
        yield (*route, key)
        yield from places(item, (*route, key))


@pytest.mark.parametrize("name", ["array", "table"])
def test_damage_anywhere_is_refused_or_harmless(name, penguins):
    original = strict_json(FIXTURES / f"{name}_model_v1.json")
    data = line()[0] if name == "array" else penguins
    expected = file_format.model_from_dict(original, sw.Model).predict(data)
    for *route, key in places(original):
        for damage in (..., None, "text", [], {}, 10**400):
            parent = stored = json.loads(json.dumps(original))
            for step in route:
                parent = parent[step]
            parent[key] = damage
            if damage is ...:
                del parent[key]
            try:
                model = file_format.model_from_dict(stored, sw.Model)
            except codec.Damaged:
                continue
            assert "Status" in model.summary(), (route, key, damage)
            assert_allclose(model.predict(data), expected, err_msg=str((route, key, damage)))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def cut_short(stored):
        yield "{"
        raise OSError(28, "No space left on device")

    model = sw.fit(*line())
    path.write_text("old")
    monkeypatch.setattr(file_format, "_pieces", cut_short)
    with pytest.raises(sw.InputError, match="No space left"):
        model.save(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_path_that_is_no_file_is_refused(path):
    for bad in (path, path.parent, None):
        with pytest.raises(sw.InputError, match="model file"):
            sw.load(bad)


@pytest.mark.filterwarnings("ignore::slopewise.DataWarning")
def test_a_slim_file_tells_nothing_of_the_rows_that_predictions_do_not(path):
    X, y = line()
    rows = {"x": X[:, 0], "town": ["b", "a"] * 20, "firm": [1, 2, 3, 4] * 10, "y": y}
    rows = [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
    dropped = {"x": 1.0, "town": "secret", "firm": 1, "y": None}
    stored = []
    for table in rows, [*rows[::-1], dropped, *rows, *rows]:
        model = sw.fit(table, formula="y ~ x + town | firm", where="x < 98765")
        model.save(path, slim=True)
        assert_array_equal(sw.load(path).predict(table), model.predict(table))
        stored.append(json.loads(path.read_text(), parse_float=lambda text: round(float(text), 9)))
    assert stored[0] == stored[1]
    assert "98765" not in path.read_text()
    assert list(stored[0])[-4:] == ["coef", "intercept", "slim", "schema"]


def test_a_slim_model_refuses_to_do_more_than_predict(path):
    X, y = line()
    (model := sw.fit(X, y)).save(path, slim=True)
    slim = pickle.loads(pickle.dumps(sw.load(path)))
    slim.save(path)
    assert sw.load(path).score(X, y) == model.score(X, y)
    assert str(slim) == "Model(features=3, slim=True)"
    for more in (
        slim.summary,
        slim.to_frame,
        lambda: slim.r2,
        lambda: slim.stderr,
        lambda: slim.history,
        lambda: slim.predict_interval(X),
        lambda: slim.save(path, slim=False),
        lambda: sw.Online.resume(path),
    ):
        with pytest.raises(sw.InputError, match="saved slim"):
            more()
    path.write_text(json.dumps(strict_json(path) | {"intercept": ["nan"]}))
    with pytest.raises(sw.InputError, match="damaged"):
        sw.load(path)
