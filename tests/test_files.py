"""Files as people save them give the rows of the clean file, or a message that settles them."""

import bz2
import gzip
import io
import json
import lzma
import re
import sys
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from slopewise.data.files import KindChanged, chunks, layout, open_files, parquet, text
from slopewise.errors import DataWarning, InputError

CLEAN = "city,price,n\nParis,1234.5,3\nNew York,-22.25,\nKöln,0.125,12000\n"
ROWS = pl.DataFrame(
    {
        "city": ["Paris", "New York", "Köln"],
        "price": [1234.5, -22.25, 0.125],
        "n": [3.0, None, 12e3],
    }
)


def whole(table, kinds=None, keep=None):
    frames = [batch.frame for batch in table.batches(table.names, kinds, keep)]
    return pl.concat(frames, how="vertical_relaxed")


@pytest.fixture
def save(tmp_path):
    def save(content, name="a.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    return lambda content, kinds=None, **options: whole(open_files(save(content), **options), kinds)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(text, "CHUNK_CELLS", 500)
    monkeypatch.setattr(chunks, "_FOOTER_BYTES", 100)


def column(cells, separator=";"):
    rows = [("x", "y"), *zip(cells, range(len(cells)), strict=True)]
    return "".join(f"{x}{separator}{y}\n" for x, y in rows)


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "aligned": 'city   price\tn\nParis  1234.5    3\n"New York" -22.25 ?\n  Köln .125  12000. \n',
    "aligned words": "city        price      n\nParis      1234.5      3\nNew York   -22.25     NA\n"
    "Köln        0.125  12000\n",
    "single spaces": 'city price n\nParis 1234.5 3\n"New York" -22.25 NA\nKöln 0.125 12000\n',
    "spaces around cells": CLEAN.replace(",", " , "),
    "spaced quote": 'city, price, n\nParis, "1,234.5", 3\nNew York, -22.25,\nKöln, .125, 12e3',
    "title": "Prices in 2024\n\n" + CLEAN,
    "padded title": "Prices,,\n,,\n" + CLEAN,
    "comments": "# Exported: 2015-07-28\n# Rows, in all: 3\n" + CLEAN,
    "header as a comment": "# " + CLEAN,
    "details": "Author,Ann\nRows,3\n\n" + CLEAN,
    "groups above": "Place,Figures,\n" + CLEAN,
    "units below": CLEAN.replace("n\n", "n\n,EUR,count\n", 1),
    "empty rows": CLEAN.replace("3\n", "3\n\n  \n,,\n") + ",,\n\n",
    "separator after the header": CLEAN.replace("n\n", "n,\n", 1),
    "joined files": CLEAN.replace("Köln", "\ufeffcity,price,n\nKöln"),
    "decomposed accent": CLEAN.replace("ö", "o\u0308"),
    "money": 'city,price,n\nParis,"$1,234.50 ",3%\nNew York,($22.25),N/A\nKöln,$0.125,"12,000%"\n',
    "euros": "city;price;n\nParis;1.234,5 €;3\nNew York;\u221222,25 €;NA\nKöln;0,125 €;12\xa0000\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_clean_rows(read, spelling):
    assert_frame_equal(read(SPELLINGS[spelling]), ROWS)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,2,3\n2,4,6\n", ["column_1", "column_2", "column_3"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["column_1", "column_2"], 2),
        ("1,5  2,5\n3,5  4,5\n", ["column_1", "column_2"], 2),
        ("a b c\n1  3\n4 5 6\n7  9\n", ["a", "b", "c"], 3),
        ("a a\tb\tc\n1\t\t2\n3\t\t4\n", ["a a", "b", "c"], 2),
        ("a,?,1\nb,2,3\nc,4,5\n", ["column_1", "column_2", "column_3"], 3),
        ("1.5,,,,\n1,2,3,4,5\n1,2,3,4,5\n", [f"column_{k}" for k in range(1, 6)], 3),
        ("Title\n1,2.5\n3,4.5\n", ["column_1", "column_2"], 2),
        ("0,1,2\n.5,.1,.2\n.3,.4,.6\n", ["0", "1", "2"], 2),
        ("land,2019,2020\nA,5,6\nB,7,9\n", ["land", "2019", "2020"], 2),
        ("900,902,octane\n.1,.2,88\n.3,.4,87\n", ["900", "902", "octane"], 2),
        (",y\n0,1.5\n1,2.5\n", ["Unnamed: 0", "y"], 2),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', ["Unnamed: 0", "x", "y"], 2),
        ("a,a,\n1,2,\n3,4,\n", ["a", "a.1", "Unnamed: 2"], 2),
        ("a,b\n1,2,\n3,4,\n", ["a", "b", "Unnamed: 2"], 2),
        ('*,^a.*$,a\n"$1",b,14/3/21\n$2,c,1/3/21\n', ["* ", "^a.*$ ", "a"], 2),
        ("#,name\n1,a\n2,b\n", ["#", "name"], 2),
        ('"two\nlines",y\n1,2\n', ["two\nlines", "y"], 1),
        ("body mass\n1.5\n2\n", ["body mass"], 2),
        ("x\n1,5\n2,25\n", ["x"], 2),
        ("city\nNew York\nSan Jose\n", ["city"], 2),
        ("city,kind\nParis,a\nRome,b\n", ["city", "kind"], 2),
        ("tags,y\na;b,1\nc;d,2\n", ["tags", "y"], 2),
        ("a b\tc d\n31 Jan 2024\t5 Main St 7\n1 Feb 2024\t6 High St 9\n", ["a b", "c d"], 2),
        ("x^2,y\nx^3,1\nx^4,2\n", ["x^2", "y"], 2),
        ('size,y\n5" pipe,1\n6" pipe,2\n', ["size", "y"], 2),
    ],
)
def test_the_header_is_found(read, content, names, rows):
    frame = read(content)
    assert (frame.columns, frame.height) == (names, rows)


def test_options_overrule_what_is_found(read):
    assert read("1,2\n3,4\n", header=1).columns == ["1", "2"]
    assert read("a,b\nc,d\n", header=0).height == 2
    assert read("a,b\nc,d\ne,f\n", header=2).columns == ["c", "d"]
    assert read("a:b\n1:2\n", separator=":").row(0) == (1, 2)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2021-03-14", "2021-03-14"),
        ("2021/3/14", "2021-03-14"),
        ("14/03/2021", "2021-03-14"),
        ("3/14/21", "2021-03-14"),
        ("03.04.2021", "2021-04-03"),
        ("14-Mar-99", "1999-03-14"),
        ("14MAR2021", "2021-03-14"),
        ("Sun, 14 March 2021", "2021-03-14"),
        ("Sept. 1st, 2021", "2021-09-01"),
        ("2021-03-14T05:06:07", "2021-03-14 05:06:07"),
        ("20210314T050607", "2021-03-14 05:06:07"),
        ("2021-03-14 05:06:07.25Z", "2021-03-14 05:06:07.25"),
        ("2021-03-14T05:06:07-03:30", "2021-03-14 08:36:07"),
        ("2021-03-14 05:06:07+01", "2021-03-14 04:06:07"),
        ("3/14/2021 12:06 AM", "2021-03-14 00:06"),
        ("1:30 pm", "1970-01-01 13:30"),
    ],
)
def test_dates_in_common_spellings(read, cell, expected):
    assert read(column([cell, "", cell]))["x"].to_list()[:2] == [
        datetime.fromisoformat(expected),
        None,
    ]


@pytest.mark.parametrize(
    ("content", "line", "option", "expected"),
    [
        (column(["7", "1,234"]), 3, {"decimal": ","}, [7, 1.234]),
        (column(["7", '"1,234"'], ","), 3, {"decimal": "."}, [7, 1234]),
        (column(["7", "1.234"]), 3, {"decimal": ","}, [7, 1234]),
        (column(["03/04/2021"]), 2, {"date_order": "mdy"}, [datetime(2021, 3, 4)]),
        (column(["1", "2", "oops"]), 4, {"na_values": "oops"}, [1, 2, None]),
        (column(["oops", "1", "2"]), 2, {"na_values": "oops"}, [None, 1, 2]),
        (column([*"1-2-3-4---"]), 3, {"na_values": "-"}, [1, None, 2, None, 3, None, 4]),
        (column(["1.5 kg", "2 kg"]), 2, {"units": "kg"}, [1.5, 2]),
        ("x,y\n1,2\n3\n5,6\n", 3, {"skip_bad_rows": True}, [1, 5]),
        ("w,y,x\n1,2,3\n3,4,5,6\n5,6\n7,8,9\n", 3, {"skip_bad_rows": True}, [3, 9]),
        ("x,y\na,1\nb,2\nTotal,3\n,\n", 4, {"skip_footer": 1}, ["a", "b"]),
    ],
)
def test_what_is_ambiguous_names_the_place_and_the_option(read, content, line, option, expected):
    flag = "--" + next(iter(option)).replace("_", "-")
    with pytest.raises(InputError, match=f"(?i)line {line} of .*{flag}") as error:
        read(content)
    assert re.search("column,? '[xy]'", str(error.value))
    assert read(content, **option)["x"].to_list()[:7] == expected


@pytest.mark.parametrize(
    ("cells", "culprit"),
    [
        (["1.5", "2.5", "3,5"], "3,5"),
        (["$5", "€6"], "€6"),
        (["5%", "0.06"], "0.06"),
        (["1", "2", "5k"], "5k"),
        (["1.5", "<0.5", "2.5-", "3.5*"], "<0.5"),
        (["2021-01-01", "2021-01-02", "2021-02-30"], "2021-02-30"),
        (["2021-01-01", "2021-01-02", "soon"], "soon"),
        (["13/01/2021", "14/01/2021", "01/15/2021"], "01/15/2021"),
    ],
)
def test_a_cell_unlike_its_column_is_refused(read, cells, culprit):
    with pytest.raises(InputError, match=re.escape(f"{culprit!r} in column 'x', line")):
        read(column(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["4WD", "2WD"],
        ["1Story", "1.5Fin", "2Story", "2.5Unf"] * 3,
        ["36 months", "60 months"],
        ["1", "2", "A", "B", "C"],
        ["1.2.10", "1.3.11"],
        ["None", "Stone"],
        [*map(str, range(100)), *(f"PC {k}" for k in range(30))],
    ],
)
def test_levels_that_look_like_numbers_stay_text(read, cells):
    assert read(column(cells))["x"].to_list() == cells


def test_a_fixed_kind_is_kept_to(read):
    assert read("x,y\n007,TRUE\n", {"x": "text", "y": "number"}).row(0) == ("007", 1)
    with pytest.raises(InputError, match=r"'a' in column 'x', line 2"):
        read("x,y\na,1\n", {"x": "number"})


def test_a_numeric_code_for_missing_matches_by_value(read):
    assert read(column(["-999.0", "-999", "1.5"]), na_values=-999)["x"].to_list() == [
        None,
        None,
        1.5,
    ]


@pytest.mark.usefixtures("small_chunks")
class TestLateSurprises:
    def test_a_first_decimal(self, read):
        assert read(column([2] * 3000 + ["2,6"]))["x"][-1] == 2.6

    def test_a_decimal_mark_or_date_order_shown_only_at_the_end(self, read):
        assert read(column(["1.234"] * 3000 + ["0,5"]))["x"][0] == 1234
        assert read(column(["03/04/2021"] * 3000 + ["03/14/2021"]))["x"][0].month == 3

    def test_a_first_thousand_among_decimal_commas(self, read):
        assert read(column(["0,5"] * 3000 + ["1.234"]))["x"][-1] == 1234

    def test_a_first_wide_gap_between_single_spaces(self, read):
        assert read(column(["1"] * 3000 + [" 2  "], " "))["x"][-1] == 2

    def test_a_first_value(self, read):
        assert read(column([""] * 3000 + ["a"]))["x"][-1] == "a"

    def test_a_stray_word(self, read):
        with pytest.raises(InputError, match="'oops' in column 'x', line 3002"):
            read(column([*range(3000), "oops"]))

    def test_numbers_after_a_run_of_words(self, save):
        table = open_files(save(column(["unknown"] * 1000 + list(range(3000)))))
        with pytest.raises(KindChanged):
            whole(table)
        with pytest.raises(InputError, match="'unknown' in column 'x', line 2 "):
            whole(table)

    def test_text_after_a_run_of_codes(self, save):
        cells = ["01"] * 1000 + ["a", "b"] * 1000
        table = open_files(save(column(cells)))
        with pytest.raises(KindChanged):
            whole(table)
        assert whole(table)["x"].to_list() == cells

    def test_a_bad_byte(self, read):
        content = column(["a"] * 3000 + ["é"]).encode("cp1252")
        with pytest.raises(InputError, match=r"Line 3002 .* --encoding"):
            read(content)
        assert read(content, encoding="cp1252")["x"][-1] == "é"

    @pytest.mark.parametrize("culprit", [b"\xe9;1", b"a;1\xa0000"])
    def test_a_bad_byte_beyond_the_sample(self, read, monkeypatch, culprit):
        monkeypatch.setattr(text, "_HEAD_BYTES", 1000)
        with pytest.raises(InputError, match=r"Line 3002 .* --encoding"):
            read(column(["a"] * 3000).encode() + culprit)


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
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (b"PAR1\x15\x04" + bytes(40), "cut short"),
        (b"PK\x03\x04" + bytes(40), "not an Excel workbook"),
    ],
)
def test_a_damaged_file_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_limits(read, monkeypatch, small_chunks):
    with pytest.raises(InputError, match="more columns than the limit"):
        read("a," * layout.MAX_COLUMNS + "\n")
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
    assert_frame_equal(whole(table), pl.concat([ROWS, rome, ROWS.reverse()]))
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
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SPELLINGS["gzip"])))
    table = open_files("-")
    assert whole(table).equals(ROWS)
    assert whole(table).equals(ROWS)
    copy = table.parts[0].origin.path
    del table
    assert not copy.exists()


def test_a_file_that_changes_is_refused(save):
    table = open_files(save(CLEAN))
    save(CLEAN + "Rome,1,1\n")
    with pytest.raises(InputError, match="changed"):
        whole(table)


def test_parquet_comes_in_slices_with_its_own_types(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_CELLS", 16)
    frame = pl.DataFrame({"code": ["01", "NA", "3"], "^x.*$": [1.0, float("nan"), 3.0]})
    frame.write_parquet(tmp_path / "a.parquet")
    table = open_files(tmp_path / "a.parquet")
    assert len(list(table.batches(table.names))) == 2
    assert whole(table).fill_nan(None).rows() == [("01", 1), ("NA", None), ("3", 3)]


def test_a_sheet_is_read_to_the_last_digit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("Blank")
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


def test_a_kept_cell_is_not_taken_for_missing(save):
    (batch,) = open_files(save("country,x\nNA,1.5\nZA,NA\n")).batches(["x"], keep=["country"])
    assert batch.kept["country"].to_list() == ["NA", "ZA"]


@pytest.mark.parametrize(
    ("cells", "remark"),
    [(["Paris", "PARIS"], "both 'PARIS' and 'Paris'"), (["1", "A", "B", "C"], "25% of its cells")],
)
def test_doubtful_text_gets_a_note(save, cells, remark):
    table = open_files(save(column(cells)))
    whole(table)
    assert remark in table.notes[0]
