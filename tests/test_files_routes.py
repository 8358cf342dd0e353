"""One table gives one model, whichever container or format holds it."""

import datetime as dt
import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import slopewise as sw
from slopewise import InputError
from slopewise.io import table_kinds
from slopewise.io.files import json_lines, typed


def named(model):
    return dict(zip(model.feature_names, model.coef, strict=True))


def written(write):
    def route(frame, folder):
        write(frame, folder / "data")
        return folder / "data"

    return route


def write_zstd(frame, path):
    with pa.CompressedOutputStream(str(path), "zstd") as file:
        file.write(frame.to_csv(index=False).encode())


def write_sheet(frame, path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([frame.columns, *frame.itertuples(index=False)]):
            sheet.write_row(number, 0, row)


def write_arrow_stream(frame, path):
    data = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(str(path), data.schema) as writer:
        writer.write_table(data, max_chunksize=7)


TYPED = {
    "pandas": lambda frame, _: frame,
    "polars": lambda frame, _: pl.from_pandas(frame),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "dict": lambda frame, _: frame.to_dict("list"),
    "parquet": written(pd.DataFrame.to_parquet),
    "feather": written(pd.DataFrame.to_feather),
    "arrow stream": written(write_arrow_stream),
    "json lines": written(
        lambda frame, path: frame.to_json(path, orient="records", lines=True, double_precision=15)
    ),
}
ROUTES = TYPED | {
    "csv": written(lambda frame, path: frame.to_csv(path, index=False)),
    "zstd": written(write_zstd),
    "excel": written(write_sheet),
}


def over(routes, *names):
    names = names or list(routes)
    return pytest.mark.parametrize("route", [routes[name] for name in names], ids=names)


@pytest.fixture(params=["whole", "streamed"])
def _any_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(table_kinds, "MEMORY_CELLS", 16)
        monkeypatch.setattr(typed, "BATCH_CELLS", 96)
        monkeypatch.setattr(json_lines, "CHUNK_BYTES", 256)


def series(dates):
    x = np.random.default_rng(0).normal(size=len(dates))
    return pd.DataFrame({"date": dates, "x": x, "y": np.arange(len(dates)) + 2 * x})


@over(ROUTES)
@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%m/%d/%Y"])
def test_text_dates_are_dates(route, spelling, tmp_path):
    frame = series(pd.date_range("2024-01-01", periods=60).strftime(spelling))
    model = sw.fit(route(frame, tmp_path), target="y")
    assert_allclose(model.coef, [1, 2], atol=1e-7)
    assert "'date' as dates" in model.summary()
    new = {"date": [frame.date[3], frame.date[4]], "x": [0, 0]}
    assert_allclose(model.predict(new), [3, 4], atol=1e-5)
    assert_allclose(model.predict({"date": "20240105", "x": 0}), [4], atol=1e-5)


@over(ROUTES, "pandas", "parquet", "csv")
@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize(("repeats", "width"), [(1, 2), (3, 24)])
def test_months_are_levels_where_they_repeat(route, repeats, width, tmp_path):
    months = pd.date_range("2021-01-01", periods=24, freq="MS").strftime("%Y-%m").tolist()
    assert len(sw.fit(route(series(months * repeats), tmp_path), target="y").coef) == width


@over(ROUTES, "pandas", "polars", "parquet", "json lines", "excel")
def test_typed_digits_stay_text(route, tmp_path):
    model = sw.fit(route(series(["02134", "10001"] * 5), tmp_path), target="y")
    assert model.feature_names == ["x", "date[10001]"]


@over(TYPED, "pandas", "arrow", "parquet", "feather")
@pytest.mark.usefixtures("_any_size")
def test_a_declared_category_keeps_its_order_and_is_not_reread(route, tmp_path):
    days = ["2021-03-02", "2021-03-01", "2021-03-03"]
    frame = series(pd.Categorical(days * 10, days))
    frame["dose"] = pd.Categorical([100, 20, 50, 20, 100] * 6)
    names = sw.fit(route(frame, tmp_path), target="y").feature_names
    assert names == ["x", "date[2021-03-01]", "date[2021-03-03]", "dose[50]", "dose[100]"]


def test_a_frame_s_dates_are_never_guessed():
    frame = series([f"{day:02}/03/2021" for day in range(1, 11)])
    with pytest.raises(InputError, match="date_order"):
        sw.fit(frame, target="y")
    assert_allclose(sw.fit(frame, target="y", date_order="dmy").coef, [1, 2], atol=1e-7)
    frame.loc[4, "date"] = "unknown"
    with pytest.raises(InputError, match="'unknown' at row 4"):
        sw.fit(frame, target="y", date_order="dmy")


@over(TYPED, "pandas", "arrow", "dict", "parquet", "feather")
@pytest.mark.parametrize("zone", ["Asia/Kolkata", "+05:30"])
def test_clock_times_are_in_the_model_s_zone(route, zone, tmp_path):
    clock = pd.DataFrame({"t": pd.date_range("2024-03-01", periods=48, freq="h"), "y": range(48)})
    zoned = clock.assign(t=clock.t.dt.tz_localize(zone))
    sw.fit(route(zoned, tmp_path), target="y").save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    clock.to_csv(tmp_path / "clock.csv")
    clock.to_parquet(tmp_path / "clock.parquet")
    in_utc = zoned.assign(t=zoned.t.dt.tz_convert("UTC"))
    texts = clock.astype(str), in_utc.astype(str)
    for new in clock, in_utc, *texts, tmp_path / "clock.csv", tmp_path / "clock.parquet":
        assert_allclose(model.predict(new), clock.y, atol=1e-5)


def test_files_may_differ_in_zones_and_levels(tmp_path):
    for name, zone, levels in ("a", "UTC", "ab"), ("b", "Asia/Tokyo", "bc"):
        when = pl.Series(np.arange(20) * 86_400_000_000).cast(pl.Datetime("us", zone))
        kind = pl.Series(list(levels) * 10, dtype=pl.Enum(list(levels)))
        frame = pl.DataFrame({"when": when, "kind": kind, "y": np.arange(20.0)})
        frame.write_parquet(tmp_path / f"{name}.parquet")
    for names in "ab", "ba":
        model = sw.fit([tmp_path / f"{name}.parquet" for name in names], target="y")
        assert named(model) == pytest.approx({"when": 1, "kind[b]": 0, "kind[c]": 0}, abs=1e-6)
    with pytest.raises(InputError, match="no time zone"):
        model.predict({"when": "1970-01-02", "kind": "a"})


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet"])
@pytest.mark.usefixtures("_any_size")
def test_partition_folders_are_columns(tmp_path, pattern):
    code, year = np.arange(60) % 3, np.arange(60) % 2
    x = np.random.default_rng(0).normal(size=60) + 2 * code
    frame = pd.DataFrame({"x": x, "region": np.array(["a p", "NA", "us"])[code], "year": year})
    frame["y"] = 2 * x - 10 * code + year
    frame.to_parquet(tmp_path / "sales", partition_cols=["region", "year"])
    (tmp_path / "sales" / "_SUCCESS").touch()
    model = sw.fit(str(tmp_path / "sales" / pattern), target="y")
    assert named(model) == pytest.approx(named(sw.fit(frame, target="y")))
    assert model.score(tmp_path / "sales" / "region=us") == pytest.approx(1)


@over(TYPED)
@pytest.mark.usefixtures("_any_size")
def test_a_list_of_numbers_is_a_column_for_each(route, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 4))
    frame = pd.DataFrame({"emb": X[:, :3].tolist(), "x": X[:, 3], "y": X @ [1, 2, 3, 4]})
    frame.loc[0, "emb"] = None
    data = route(frame, tmp_path)
    model = sw.fit(data, target="y")
    assert named(model) == pytest.approx({"emb[0]": 1, "emb[1]": 2, "emb[2]": 3, "x": 4})
    assert_allclose(model.predict(data), [np.nan, *frame.y[1:]], atol=1e-7)
    assert_allclose(model.predict({"emb": [1, 1, 1], "x": 1}), [10])
    assert sw.fit(data, target="y", drop="emb").feature_names == ["x"]
    with pytest.raises(InputError, match="lists of 3 numbers, but one of 4"):
        model.predict({"emb": [[1, 1, 1, 1]], "x": [1]})


def test_json_lines_may_bring_keys_and_types_late(save, monkeypatch):
    monkeypatch.setattr(json_lines, "CHUNK_BYTES", 256)
    rows = [{"x": k % 7, "y": 2 * (k % 7)} for k in range(9000)]
    rows += [{"y": 6, "x": 0.5, "kind": "NaN"}, {"x": float("nan"), "y": 1}]
    text = "\n".join(map(json.dumps, rows))
    model = sw.fit(save(gzip.compress(text.encode())), target="y")
    assert named(model) == pytest.approx({"x": 2, "kind[missing]": -5})
    with pytest.raises(InputError, match=r"Line 9002 .* not a whole JSON object"):
        sw.fit(save(text[:-1]), target="y")


def test_a_word_among_json_numbers_does_not_make_them_levels(save):
    text = "".join(json.dumps({"x": k or "NA", "y": 2 * k}) + "\n" for k in range(30))
    assert named(sw.fit(save(text), target="y")) == pytest.approx({"x": 2})
    with pytest.raises(InputError, match="'none' in column 'x', row 1"):
        sw.fit(save(text.replace("NA", "none")), target="y")


def test_arrow_from_polars_keeps_an_enum(tmp_path):
    arm = pl.Series(list("abc") * 3, dtype=pl.Enum(list("cba")))
    pl.DataFrame({"arm": arm, "y": range(9)}).write_ipc(tmp_path / "a", compression="zstd")
    assert sw.fit(tmp_path / "a", target="y").feature_names == ["arm[b]", "arm[a]"]


def test_an_npy_file_is_a_table_with_no_header(tmp_path):
    X = np.random.default_rng(0).normal(size=(20, 2))
    np.save(tmp_path / "all.npy", np.c_[X, X @ [1, 2]])
    np.save(tmp_path / "X.npy", X.astype(">f8"))
    model = sw.fit(tmp_path / "all.npy", target="column_3")
    assert_allclose(model.predict(tmp_path / "X.npy"), X @ [1, 2])
    np.save(tmp_path / "objects.npy", np.array([{}]))
    with pytest.raises(InputError, match="Python objects"):
        sw.fit(tmp_path / "objects.npy", target="column_1")


@pytest.mark.parametrize(
    "content",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1", b"SQLite format 3\0" + bytes(99), b'[{"x": 1}]'],
)
def test_another_format_is_called_that(save, content):
    with pytest.raises(InputError, match="not a format that Slopewise reads"):
        sw.fit(save(content), target="y")


def test_a_workbook_s_cells_keep_their_types(tmp_path):
    path = tmp_path / "a.xlsx"
    with xlsxwriter.Workbook(path) as book:
        old, sheet = book.add_worksheet(), book.add_worksheet()
        old.write_column(0, 0, ["x", 1, 2, 3])
        old.write_column(0, 1, ["y", 1, 2, 3])
        sheet.activate()
        old.hide()
        sheet.write_row(0, 0, ["site", "x", "at", "took", "note"])
        sheet.merge_range(1, 0, 2, 0, "North")
        clock, length = (book.add_format({"num_format": x}) for x in ("hh:mm", "[h]:mm"))
        for row in 1, 2:
            sheet.write_row(row, 1, [row + 0.125, None, None, "1,5"])
            sheet.write(row, 2, dt.time(6 * row), clock)
            sheet.write(row, 3, 1.5 * row, length)
    opened = table_kinds.open_table(path, {})
    (part,) = opened.parts({name: name for name in opened.names}, {})
    assert [part[name].array.tolist() for name in ("x", "at", "took")] == [
        [1.125, 2.125],
        [0.25, 0.5],
        [1.5, 3],
    ]
    assert part.native("site").to_list() == ["North", "North"]


def test_a_spilled_formula_is_a_bad_cell(tmp_path):
    write_sheet(pd.DataFrame({"x": [1, 2, 3, 777], "y": [2, 4, 6, 0]}), tmp_path / "a.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"><v>777<", b' t="e"><v>#SPILL!<'))
    with pytest.warns(sw.DataWarning, match="1 of 4 rows"):
        model = sw.fit(tmp_path / "b.xlsx", target="y")
    assert_allclose(model.coef, [2])
    assert "#SPILL!" in model.summary()


def test_a_leading_numpy_integer_does_not_truncate_a_list():
    model = sw.fit({"x": [1.0, 2, 3], "y": [1.0, 2, 3]}, target="y")
    assert_allclose(model.predict({"x": [np.int64(1), 2.5, 3.9]}), [1, 2.5, 3.9])


def test_a_region_called_na_is_not_a_blank(save):
    path = save("region,y\n" + "EU,1\nNA,5\n,9\n" * 4)
    assert "default_na" in sw.fit(path, target="y").summary()
    model = sw.fit(path, target="y", default_na=False)
    assert "default_na" not in model.summary()
    assert_allclose(model.predict(save("region,id\nNA,1\n,2\n", "new.csv")), [5, 9])
    with pytest.raises(InputError, match="'NA' in column 'x'"):
        sw.fit(save("x,y\n1,1\n2,2\nNA,3\n4,4\n"), target="y", default_na=False)


@pytest.mark.parametrize(
    ("last", "units"), [("1.5M", ["K", "M"]), ("1.5M", "K"), ("1.5M", None), ("950", "K")]
)
def test_two_units_are_not_one_scale(save, last, units):
    rows = "".join(f"{k}.5K,{k}\n" for k in range(20))
    with pytest.raises(InputError, match="two units"):
        sw.fit(save(f"volume,y\n{rows}{last},3\n"), target="y", units=units)


def test_a_second_table_is_not_merged_into_the_first(save):
    months = "".join(f"2020{k + 1:02},{k},{2 * k}\n" for k in range(12))
    path = save(f",x,y\n{months}\n Annual\n,x,y\n2020,60,10\n2021,70,5\n\n")
    with pytest.raises(InputError, match=r"another table.*skip_footer=4.*Only if"):
        sw.fit(path, target="y", features="x")
    assert_allclose(sw.fit(path, target="y", features="x", skip_footer=4).coef, [2])


def test_no_header_passes_over_comments(save):
    path = save("# Means\n#year mean\n" + "".join(f"{k} {2 * k}\n" for k in range(9)))
    model = sw.fit(path, target="column_2", header=0)
    assert (model.rows_used, model.coef[0]) == (9, pytest.approx(2))


def test_an_absent_column_names_the_header_s_line(save):
    with pytest.raises(InputError, match=r"Line 2 .* taken as the header.*--header"):
        sw.fit(save("Title\nx,y\n1,2\n3,4\n"), target="price")
