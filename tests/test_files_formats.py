"""Encodings, archives, Parquet, workbooks, several files, and new files for a fitted model."""

import gzip
import io
import json
import re
import sys
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from slopewise.core.errors import DataWarning, InputError
from slopewise.io.files import chunks, dialect, text, typed
from slopewise.io.files.file_table import open_files
from tests.files import CLEAN, ROWS, column, whole


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_an_encoding_is_never_guessed(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.replace("ö", "o").encode(encoding))
    assert_frame_equal(read(CLEAN.encode(encoding), encoding=encoding), ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ('x,y\n1,a\n2,"b\n3,c\n4,"d"\n', "Line 3 .* opens a quote"),
        ('x,y\n1,a\n2,"b', "Line 3 .* opens a quote"),
        ('x,y\n1,"a,b"\n2\n3,c\n', "Line 3 .* 1 field, not 2"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "Line 2 .* 4 fields, not 2"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (b"PAR1\x15\x04" + bytes(40), "cut short"),
        (b"PK\x03\x04" + bytes(40), "not an Excel workbook"),
    ],
)
def test_a_damaged_file_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_limits(read, monkeypatch, small_chunks):
    with pytest.raises(InputError, match="more columns than the limit"):
        read("a," * dialect.MAX_COLUMNS + "\n")
    monkeypatch.setattr(chunks, "MAX_LINE_BYTES", 5000)
    monkeypatch.setattr(text, "_HEAD_BYTES", 1000)
    with pytest.raises(InputError, match=r"Line 3 .* longer than the limit"):
        read("x,y\n1,a\n2," + "b" * 20_000 + "\n3,c\n")


@pytest.mark.parametrize(
    "option",
    [
        {"encoding": "klingon"},
        {"decimal": ";"},
        {"header": -1},
        {"separator": "ab"},
        {"sheet": "A"},
    ],
)
def test_a_bad_option_is_named(read, option):
    with pytest.raises(InputError, match=next(iter(option))):
        read(CLEAN, **option)


def test_several_files_are_matched_by_name(save, tmp_path):
    save(CLEAN, "1.csv")
    save("N;Price;extra;CITY\n5;1,5;z;Rome\n", "2.csv")
    ROWS.reverse().select("n", "city", "price").write_parquet(tmp_path / "3.parquet")
    table = open_files(tmp_path / "*")
    rome = pl.DataFrame({"city": ["Rome"], "price": [1.5], "n": [5.0]})
    frames = [batch.frame for batch in table.batches(ROWS.columns)]
    assert_frame_equal(pl.concat(frames), pl.concat([ROWS, rome, ROWS.reverse()]))
    with pytest.raises(InputError, match=r"1\.csv has no column 'extra', which .*2\.csv has"):
        whole(table)
    places = [batch.place(0) for batch in table.batches(["n"])]
    assert places[1:] == [f"line 2 of {tmp_path}/2.csv", f"row 1 of {tmp_path}/3.parquet"]
    with pytest.raises(InputError, match=r"4\.csv has no column 'n'"):
        whole(open_files([tmp_path / "1.csv", save("city,price\nA,1\n", "4.csv")]))


def test_a_missing_file_or_a_folder_is_named(save, tmp_path):
    save(CLEAN, "prices [old].csv")
    assert open_files(tmp_path / "prices [old].csv").names == ROWS.columns
    with pytest.raises(InputError, match=r"no file .* Did you mean .*prices \[old\]"):
        open_files(tmp_path / "prices.csv")
    with pytest.raises(InputError, match="is a folder"):
        open_files(tmp_path)


def test_standard_input_can_be_read_twice_and_leaves_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    table = open_files("-")
    assert whole(table).equals(ROWS)
    assert whole(table).equals(ROWS)
    copy = table.files[0].origin.path
    del table
    assert not copy.exists()


def test_a_file_that_changes_is_refused(save):
    table = open_files(save(CLEAN))
    save(CLEAN + "Rome,1,1\n")
    with pytest.raises(InputError, match="changed"):
        whole(table)


def test_parquet_comes_in_slices_with_its_own_types(tmp_path, monkeypatch):
    monkeypatch.setattr(typed, "BATCH_CELLS", 16)
    frame = pl.DataFrame({"code": ["01", "NA", "3"], "^x.*$": [1.0, float("nan"), 3.0]})
    frame.write_parquet(tmp_path / "a.parquet")
    table = open_files(tmp_path / "a.parquet")
    assert len(list(table.batches(table.names))) == 2
    assert whole(table).fill_nan(None).rows() == [("01", 1), ("NA", None), ("3", 3)]


def test_a_sheet_is_read_to_the_last_digit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Blank")
        book.add_worksheet("Notes").write_column(0, 0, ["Exported in May", "Do not edit"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 0, "A title")
        sheet.write_row(2, 0, ["x", "when", "code"])
        for row, value in enumerate([1e-7 / 3, 1.234], 3):
            sheet.write_row(row, 0, [value, None, "a\nb"])
            sheet.write(row, 1, datetime(2021, 3, 4), book.add_format({"num_format": "d/m/yy"}))
        book.add_worksheet("Other").write_column(0, 0, ["z", 1, 2, "oops"])
    frame = whole(open_files(tmp_path / "a.xlsx"))
    assert frame["x"].to_list() == pytest.approx([1e-7 / 3, 1.234], rel=1e-15, abs=0)
    assert frame.row(1)[1:] == (datetime(2021, 3, 4), "a b")
    with pytest.raises(InputError, match="'oops' in column 'z', row 4"):
        whole(open_files(tmp_path / "a.xlsx", sheet="Other"))
    with pytest.raises(InputError, match="no sheet 'Dta'"):
        open_files(tmp_path / "a.xlsx", sheet="Dta")


def test_a_new_file_is_read_as_the_fitted_one_was(save):
    fitted = open_files(save("x;when\n1,5;03/14/2021\n-;\n"), na_values="-")
    whole(fitted)
    formats = json.loads(json.dumps(fitted.formats))
    new = whole(open_files(save("1,234;03/04/2021\n-;\n"), formats))
    assert new.to_dict(as_series=False) == {
        "x": [1.234, None],
        "when": [datetime(2021, 3, 4), None],
    }


def test_numbers_that_named_the_fitted_columns_name_a_new_files(save):
    table = open_files(save("900,950\n1,2\n"), {"columns": ["900", "950"]})
    assert whole(table).rows() == [(1, 2)]


def test_rows_to_predict_keep_their_place_and_spelling(save):
    table = open_files(save("id,x\n007,1.50\n,\nNA,2\n1\n,\n"), skip_bad_rows=True)
    with pytest.warns(DataWarning, match="Left out line 5"):
        (batch,) = table.batches(["x"], {"x": "number"}, keep=["id", "x"])
    assert batch.frame["x"].to_list() == [1.5, None, 2]
    assert batch.kept["id"].to_list() == ["007", "", "NA"]
    assert batch.kept["x"][0] == "1.50"


def test_notes_account_for_what_was_left_out(save):
    table = open_files(save("Title\nx,y\n1,2\n,\n3\nx,y\n4,5\n"), skip_bad_rows=True)
    assert whole(table).height == 2
    assert sorted(re.match(r"Left out line (\d) ", note)[1] for note in table.notes) == [*"1456"]
    assert any(note.endswith(": not part of the table.") for note in table.notes)


def test_a_kept_cell_is_not_taken_for_missing(save):
    (batch,) = open_files(save("country,x\nNA,1.5\nZA,NA\n")).batches(["x"], keep=["country"])
    assert batch.kept["country"].to_list() == ["NA", "ZA"]


def test_doubtful_text_gets_a_note(save):
    table = open_files(save(column(["1", "A", "B", "C"])))
    whole(table)
    assert "25% of its cells" in table.notes[0]
