"""Frames become the right features, under the right names."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from slopewise.core.errors import DataWarning, InputError
from slopewise.design.stored_design import design_to_dict
from slopewise.inputs.loading import encode, load_for
from slopewise.matrix.base import ArrayMatrix
from slopewise.matrix.wrapping import compiled
from slopewise.sources.statistics import gather_moments
from tests.tables import PEOPLE, encoded, features, read

pytestmark = pytest.mark.filterwarnings("error::slopewise.core.errors.DataWarning")

LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "dict": dict,
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


def test_numbers_come_first_and_each_category_has_a_baseline(frame):
    dataset = read(frame(PEOPLE), target=" PAY")
    assert list(features(dataset).items()) == [
        ("age", PEOPLE["age"]),
        ("sex[m]", [1, 0, 0, 0, 1, 0]),
        ("sex[missing]", [0, 0, 0, 1, 0, 0]),
        ("town[b]", [1, 0, 1, 0, 0, 1]),
    ]
    assert dataset.source.indicators == (range(1, 3), range(3, 4))
    assert dataset.source.names[-1] == "pay"
    assert dataset.source.in_memory().targets.ravel().tolist() == PEOPLE["pay"]


@pytest.mark.parametrize(
    ("options", "levels"),
    [
        ({"alpha": 0.1}, ["sex[f]", "sex[m]", "sex[missing]", "town[a]", "town[b]"]),
        ({"fit_intercept": False}, ["sex[f]", "sex[m]", "sex[missing]", "town[b]"]),
    ],
)
def test_baselines_go_only_where_they_would_be_redundant(options, levels):
    assert read(PEOPLE, target="pay", **options).design.feature_names == ["age", *levels]


def test_a_declared_order_sets_the_baseline_and_unused_levels_get_no_column():
    order, sizes = ["none", "small", "large"], ["large", "small", "large"]
    in_pandas = pd.DataFrame({"size": pd.Categorical(sizes, order, ordered=True), "y": [1, 2, 3]})
    in_polars = pl.DataFrame({"size": pl.Series(sizes, dtype=pl.Enum(order)), "y": [1, 2, 3]})
    for table in (in_pandas, in_polars, pa.table(in_pandas)):
        assert features(read(table, target="y")) == {"size[large]": [1, 0, 1]}


def test_numbers_as_a_category_sort_by_value_and_match_however_they_are_spelled(frame):
    table = frame({"hour": [10.0, 2.0, 9.0, 2.0], "y": [1.0, 2.0, 3.0, 4.0]})
    design = read(table, target="y", categorical="hour").design
    assert design.feature_names == ["hour[9]", "hour[10]"]
    for hours in ([9, 10], ["9.0", "10"]):
        assert_array_equal(encoded(design, frame({"hour": hours})), np.eye(2))


def test_a_level_called_missing_is_not_the_missing_level():
    table = {"c": ["a", "missing", None], "y": [1, 2, 3]}
    assert features(read(table, target="y")) == {"c[missing]": [0, 1, 0], "c[missing]'": [0, 0, 1]}


def test_dates_times_and_other_types_become_numbers(frame):
    columns = {
        "day": [dt.date(1970, 1, 3), dt.date(1969, 12, 31)],
        "moment": [dt.datetime(1970, 1, 2, 12), dt.datetime(1970, 1, 1, 6)],
        "zoned": [dt.datetime(1970, 1, 2, hour, tzinfo=dt.UTC) for hour in (6, 18)],
        "clock": [dt.time(6), dt.time(18)],
        "wait": [dt.timedelta(hours=36), dt.timedelta(0)],
        "flag": [True, False],
        "price": [Decimal("1.50"), Decimal("2.25")],
    }
    assert features(read(frame(columns), [1, 2])) == {
        "day": [2, -1],
        "moment": [1.5, 0.25],
        "zoned": [1.25, 1.75],
        "clock": [0.25, 0.75],
        "wait": [1.5, 0],
        "flag": [1, 0],
        "price": [1.5, 2.25],
    }


def test_a_date_column_takes_iso_text_but_not_numbers():
    design = read({"day": [dt.date(2020, 1, 1), dt.date(2021, 1, 1)]}, [1, 2]).design
    assert encoded(design, {"day": "1970-01-11"}) == [[10]]
    with pytest.raises(InputError, match="holds numbers, but the model was fitted on dates"):
        encoded(design, {"day": 2020})


def test_columns_that_cannot_help_are_left_out_and_named(frame):
    columns = {
        "Unnamed: 0": list(range(30)),
        "x": [k % 7 for k in range(30)],
        "blank": [None] * 30,
        "name": [f"person {k}" for k in range(30)],
        "country": ["NO"] * 30,
        "y": [1.0] * 30,
    }
    dataset = read(frame(columns), target="y")
    assert dataset.design.feature_names == ["x"]
    assert set(dataset.omissions.columns) == {"Unnamed: 0", "blank", "name", "country"}
    assert "person" not in json.dumps(design_to_dict(dataset.design))
    assert encoded(dataset.design, {"x": 3}) == [[3]]
    assert read(frame(columns), target="y", categorical="name").source.width == 30


def test_an_unnamed_column_of_measurements_stays():
    assert read({"": [0.5, 2.0, 1.0], "y": [1, 2, 3]}, target="y").source.width == 1


def test_numbers_that_a_stray_word_turned_to_text_get_a_warning():
    table = {"power": [*map(str, range(50, 80))] * 3 + ["?"], "y": [1] * 91}
    with pytest.warns(DataWarning, match="'power' is text.*holds numbers and '.'"):
        read(table, target="y")
    assert read(table, target="y", categorical="power").source.width == 30


@pytest.mark.parametrize("library", [lambda x: pd.DataFrame(x, dtype="Int64"), pl.DataFrame])
def test_long_whole_numbers_stay_distinct_as_levels(library):
    table = library({"id": [2**60, 2**60 + 1, None]})
    names = read(table, [1, 2, 3], categorical="id").design.feature_names
    assert names == [f"id[{2**60 + 1}]", "id[missing]"]


def test_a_table_with_no_rows_has_no_predictions(frame):
    design = read(PEOPLE, target="pay").design
    assert encoded(design, frame({name: [] for name in PEOPLE})).shape == (0, 4)


def gappy(missing):
    x = [None] * missing + [float(k) for k in range(missing, 100)]
    return {"x": x, "c": ["only here"] + ["a", "b", "b"] * 33, "y": [1.0] * 100}


def test_rows_with_a_missing_number_are_dropped_with_their_levels(frame):
    dataset = read(frame(gappy(5)), target="y")
    assert (dataset.source.rows, *dataset.omissions[:2]) == (95, 5, {"x": 5})
    assert dataset.design.feature_names == ["x", "c[b]"]
    (part,) = encode(dataset.design, frame(gappy(5)))
    assert part.incomplete.tolist() == [True] * 5 + [False] * 95
    assert np.isfinite(part.features.to_array()).all()


def test_many_dropped_rows_warn_and_most_refuse():
    with pytest.warns(DataWarning, match="6 of 100 rows.*'x' lacks 6.*missing='mean'"):
        read(gappy(6), target="y")
    with pytest.raises(InputError, match=r"51 of 100 rows.*'x' lacks 51.*missing='mean'"):
        read(gappy(51), target="y")
    with pytest.raises(InputError, match="'x' has no value at row 0"):
        read(gappy(1), target="y", missing="error")


def test_the_mean_is_weighted_and_fills_new_rows_too():
    table = {"x": [1.0, None, 4.0], "z": [3, 3, 7], "w": [2, 1, 1], "y": [1, 2, 3]}
    dataset = read(table, target="y", weights="w", missing="mean")
    assert features(dataset) == {"x": [1, 2, 4], "z": [3, 3, 7], "x[missing]": [0, 1, 0]}
    assert encoded(dataset.design, {"x": None, "z": None}).tolist() == [[2, 4, 1]]


def test_a_level_with_no_weight_is_as_if_absent():
    table = {"c": ["a", "b", "c"], "y": [1, 2, 3]}
    assert features(read(table, target="y", sample_weight=[0, 1, 1])) == {"c[c]": [0, 0, 1]}


def test_an_unseen_level_is_the_training_average_with_one_warning():
    design = read(PEOPLE, target="pay", terms="age:town").design
    new = {"town": ["z", "a"], "sex": ["x", "m"], "age": [10, 20]}
    with pytest.warns(DataWarning, match="'x' in column 'sex'; 'z' in column 'town'") as caught:
        values = encoded(design, new)
    assert len(caught) == 1
    assert_allclose(values, [[10, 5, 2 / 6, 1 / 6, 3 / 6], [20, 0, 1, 0, 0]])


def test_rows_with_unseen_levels_multiply_like_their_dense_form():
    generator = np.random.default_rng(0)
    design = read(PEOPLE, target="pay").design
    new = PEOPLE | {"town": ["z", "a", "z", "z", "z", "b"], "sex": ["m", "x"] * 3}
    with pytest.warns(DataWarning):
        block = load_for(design, new, None, generator.random(6)).source.in_memory()
    dense = block._replace(features=ArrayMatrix(block.features.to_array()))
    assert_allclose(block.moments().products, dense.moments().products, atol=1e-12)
    assert_allclose(block.marginals().products, dense.marginals().products, atol=1e-12)
    coef, shift = generator.normal(size=(2, 4)), generator.normal(size=4)
    for product, vectors in (("matvec", coef), ("row_squares", coef[0])):
        results = (getattr(one.features, product)(vectors, shift) for one in (block, dense))
        assert_allclose(*results)


def test_terms_are_computed_alike_in_fit_and_predict(frame):
    terms = ["Age ^ 2", "log(age)", "age:town", "town:age", "sex:town", "age**-1:log(age)^2"]
    dataset = read(frame(PEOPLE), target="pay", terms=terms)
    age, values = np.array(PEOPLE["age"]), features(dataset)
    assert_allclose(values["age^2"], age**2)
    assert_allclose(values["log(age)"], np.log(age))
    assert_allclose(values["age^-1:log(age)^2"], np.log(age) ** 2 / age)
    assert values["age:town[b]"] == [30, 0, 50, 0, 0, 10]
    assert values["sex[m]:town[b]"] == [1, 0, 0, 0, 0, 0]
    assert len(values) == 9
    assert encoded(dataset.design, frame(PEOPLE)).T.tolist() == list(values.values())


def test_a_term_may_use_a_dropped_column_and_then_keeps_every_level():
    dataset = read(PEOPLE, target="pay", drop=["age", "sex"], terms="age:town")
    assert dataset.design.feature_names == ["age:town[a]", "age:town[b]", "town[b]"]


def test_a_term_may_name_a_column_with_odd_characters():
    table = {"a:b": [1, 2], "m^2": [3, 4], "y": [0, 1]}
    assert features(read(table, target="y", terms="a:b:m^2^2"))["a:b:m^2^2"] == [9, 32]


def test_separate_targets_weights_and_names():
    X = pd.DataFrame([[1, 2, 3], [4, 5, 7]], columns=[0, "y", "y"])
    dataset = read(X, pd.Series([1.0, 2.0], name="price"), [1, 3])
    assert dataset.source.names == ["0", "y", "y.1", "price"]
    assert dataset.source.in_memory().weights.tolist() == [1, 3]
    assert features(read(X, [8, 9]))["y"] == [2, 5]
    assert read(X, target=0).design.target_names == ["0"]
    assert read(X[0].rename("size"), [1, 2]).design.feature_names == ["size"]
    assert read(X.to_numpy(), pl.Series("price", [1, 2])).design.target_names == ["price"]
    assert read(PEOPLE, target=["pay", "age"]).source.in_memory().targets[1].tolist() == [2, 40]


def test_clusters_are_numbered_from_zero_and_are_no_feature():
    dataset = read(PEOPLE, target="pay", cluster="town")
    assert "town[b]" not in dataset.design.feature_names
    labelled = read(np.arange(6), PEOPLE["pay"], cluster=PEOPLE["town"])
    beside = read(PEOPLE, target="pay", cluster=pd.Series([7, 9, 7, 9, 9, 7]))
    for source in (dataset.source, labelled.source, beside.source):
        assert source.in_memory().labels["cluster"].tolist() == [0, 1, 0, 1, 1, 0]


def test_frames_and_arrays_stand_in_for_each_other():
    values = np.array([[1.0, 2.0], [3.0, 5.0]])
    table = pd.DataFrame(values, columns=["a", "b"])
    of_table, of_array = read(table, [1, 2]).design, read(values, [1, 2]).design
    for design, data in [(of_table, values), (of_table, table[["b", "a"]]), (of_array, table)]:
        assert_array_equal(encoded(design, data), values)
        assert_array_equal(
            load_for(design, data, [1, 2]).source.in_memory().features.to_array(), values
        )
    assert_array_equal(encoded(of_table, table.iloc[1]), values[1:])
    assert load_for(of_array, table.assign(t=[1, 2]), target="t").source.width == 2
    with pytest.raises(InputError, match="fitted on 2 columns"):
        encoded(of_table, np.ones((2, 3)))
    with pytest.raises(InputError, match="Pass a dataframe"):
        encoded(read(PEOPLE, target="pay").design, np.ones((2, 3)))


def test_rows_with_text_need_no_names():
    design = read(PEOPLE, target="pay").design
    rows = pd.DataFrame(PEOPLE).drop(columns="pay").to_numpy()
    assert_array_equal(encoded(design, rows), encoded(design, PEOPLE))
    assert encoded(design, ["m", 25, "a"]).tolist() == [[25, 1, 0, 0]]


def test_an_unnamed_series_of_dates_is_a_column():
    days = pd.date_range("1970-01-02", periods=2)
    for X in (days, pd.Series(days, name="day")):
        assert encoded(read(X, [1, 2]).design, days).tolist() == [[1], [2]]


def test_predictions_can_carry_columns_along():
    (part,) = encode(read(PEOPLE, target="pay").design, pl.DataFrame(PEOPLE), keep=["Pay", "sex"])
    assert {name: list(x) for name, x in part.kept.items()} == {
        name: PEOPLE[name] for name in ("pay", "sex")
    }


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("target", [0, 3])
def test_a_large_numeric_frame_equals_its_array(library, target):
    values = np.random.default_rng(0).normal(size=(60_000, 8))
    source = read(library(values), target=library(values).columns[target]).source
    expected = read(np.delete(values, target, axis=1), values[:, target]).source
    assert_allclose(gather_moments(source).products, gather_moments(expected).products, atol=1e-8)
    ours, theirs = source.in_memory().features, expected.in_memory().features
    assert_array_equal(ours.take(np.array([5, 2])).to_array(), theirs.to_array()[[5, 2]])
    assert_array_equal(compiled(ours).to_array(), theirs.to_array())


@pytest.mark.parametrize("width", [8, 300])
def test_one_gap_in_a_large_numeric_frame_is_found(width):
    values = np.random.default_rng(0).normal(size=(400_000 // width, width))
    values[1_000, 5] = np.nan
    weights = np.arange(len(values)) != 1_000
    for sample_weight in (None, weights):
        dataset = read(pd.DataFrame(values), target=0, sample_weight=sample_weight)
        assert dataset.omissions[:2] == (1, {"5": 1})
        assert_allclose(dataset.with_marginals().stats.mean[:-1], values[weights, 1:].mean(axis=0))
