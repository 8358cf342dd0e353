"""Bad tables, damaged designs, and what reading a table imports."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from slopewise.core.errors import InputError
from slopewise.design.stored_design import design_from_dict, design_to_dict
from tests.tables import PEOPLE, encoded, read

pytestmark = pytest.mark.filterwarnings("error::slopewise.core.errors.DataWarning")


def changed(**columns):
    return pd.DataFrame(PEOPLE | columns)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (PEOPLE, {"target": "pai"}, "no column 'pai', named in target. Did you mean 'pay'"),
        (PEOPLE, {"target": None}, "There is no target"),
        (PEOPLE, {"target": "sex"}, "'sex' must hold numbers, but it has 'm' at row 0"),
        (PEOPLE, {"y": [1] * 6}, "Both y and target"),
        (PEOPLE, {"target": None, "y": [1] * 5}, "X has 6 rows, but y has 5"),
        (PEOPLE, {"target": None, "y": [1, np.nan] * 3}, "NaN in y, at row 1"),
        (PEOPLE, {"features": ["pay"]}, "Both target and features name 'pay'"),
        (PEOPLE, {"features": "age", "drop": "age"}, "Both features and drop"),
        (PEOPLE, {"features": []}, "no columns to predict from"),
        (PEOPLE, {"missing": "mena"}, "Did you mean 'mean'"),
        (PEOPLE, {"weights": "age", "sample_weight": [1] * 6}, "Both sample_weight and weights"),
        (PEOPLE, {"sample_weight": [0] * 6}, "Every weight is zero"),
        (PEOPLE, {"encoding": "cp1252"}, "how to read a file"),
        (PEOPLE, {"terms": "log(agee)"}, "Did you mean 'age'"),
        (PEOPLE, {"terms": "print(age)"}, "cannot be read"),
        (PEOPLE, {"terms": "age:"}, "cannot be read"),
        (PEOPLE, {"terms": "town^2"}, "'town' is a category"),
        (PEOPLE, {"terms": "log(pay)"}, "Both target and terms"),
        (PEOPLE, {"terms": "age^200"}, "undefined or too large at row 0"),
        (changed(age=[1, 2, 0, 1, 1, 1]), {"terms": "log(age)"}, "'age' is 0 at row 2.*above zero"),
        (changed(age=[1, 2, 3, -np.inf, 1, 1]), {}, "'age' is -inf at row 3"),
        (changed(age=[1, 2, 3, 1e200, 1, 1]), {}, "at row 3.*too large"),
        (changed(age=[1, 2, "?", 4, 5, 6]), {}, "holds numbers, but also '.' at row 2"),
        (PEOPLE | {"age": [1, 2, "?", 4, 5, 6]}, {}, "holds numbers, but also '.' at row 2"),
        (PEOPLE | {"age": [1, 2]}, {}, "does not form a table"),
        (changed(age=[["a"]] * 6), {}, "'age' holds lists"),
        (changed(w=[1, -1] * 3), {"weights": "w"}, "'w' is -1 at row 1"),
        (changed(Age=[1] * 6), {"drop": "AGE"}, "fits several columns"),
        (changed().set_axis(["a", "b", "pay", "pay"], axis=1), {}, "Several columns are called"),
        (changed().iloc[:0], {}, "no rows"),
        (np.ones((3, 2)), {"y": [1, 2, 3]}, "target applies to a table"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(InputError, match=message):
        read(data, **{"target": "pay"} | options)


def test_too_many_levels_are_refused():
    with pytest.raises(InputError, match="'id' has over 1,000,000 levels"):
        read({"id": np.arange(1_000_001)}, np.ones(1_000_001), categorical="id")
    with pytest.raises(InputError, match="'x:c' has over 2,000 levels"):
        read({"x": [1.0] * 2_001, "c": list(map(hex, range(2_001)))}, np.ones(2_001), terms="x:c")


@pytest.fixture
def rich_design():
    table = changed(age=[1.1, None, 3, 4, 5, 6], town=pd.Categorical(PEOPLE["town"], ["b", "a"]))
    terms = ["log(age)^2:town", "sex:town"]
    options = {"weights": "w", "missing": "mean", "categorical": "sex", "terms": terms}
    return read(table.assign(w=np.arange(1, 7) / 7), target="pay", **options).design


def test_a_design_survives_json_and_pickle_exactly(rich_design):
    stored = design_to_dict(rich_design)
    for copy in (
        design_from_dict(json.loads(json.dumps(stored, allow_nan=False))),
        pickle.loads(pickle.dumps(rich_design)),
    ):
        assert design_to_dict(copy) == stored
        assert copy.survey == rich_design.survey
        assert_array_equal(encoded(copy, PEOPLE), encoded(rich_design, PEOPLE))


def damaged(value):
    """Yield copies with one value, at any depth, replaced."""
    yield from (None, "?", -1, [], {})
    if isinstance(value, dict):
        yield from (value | {key: bad} for key in value for bad in damaged(value[key]))
    elif isinstance(value, list):
        for k, item in enumerate(value):
            yield from ([*value[:k], bad, *value[k + 1 :]] for bad in damaged(item))


def test_a_damaged_design_is_refused_or_still_encodes(rich_design):
    refused = 0
    for stored in damaged(design_to_dict(rich_design)):
        try:
            design = design_from_dict(stored)
        except (KeyError, TypeError, ValueError):
            refused += 1
        else:
            assert len(design.feature_names) == design.layout.width
    assert refused > 300


def run(script, *arguments):
    subprocess.run([sys.executable, "-c", script, *map(str, arguments)], check=True)


def test_arrays_and_small_files_import_nothing_heavy(tmp_path):
    pl.DataFrame(PEOPLE).write_csv(tmp_path / "people.csv")
    script = """
import sys
from slopewise.inputs.loading import encode, load
from slopewise.options import Options
encode(load([1, 2], [3, 4], None, {}, Options({"cluster": ["a", "b"]})).design, [5])
assert "polars" not in sys.modules
list(encode(load(sys.argv[1], None, None, {"target": "pay"}, Options({})).design, sys.argv[1]))
assert not {"numba", "scipy", "pandas", "pyarrow"} & set(sys.modules)
"""
    run(script, tmp_path / "people.csv")


def test_pandas_works_without_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from slopewise.inputs.loading import load
from slopewise.options import Options
table = pd.DataFrame({"c": ["b", None, "a"], "d": pd.date_range("2020", periods=3)})
design = load(table, [1, 2, 3], None, {}, Options({})).design
assert design.feature_names == ["d", "c[b]", "c[missing]"]
"""
    run(script)
