"""Files as people save them give the rows of the clean file, or a message that settles them."""

import bz2
import gzip
import lzma
import re
from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import slopewise as sw
from slopewise.core.errors import InputError, KindChanged
from slopewise.io.files import dates, text
from slopewise.io.files.file_table import open_files
from tests.files import CLEAN, ROWS, column, whole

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
    "aligned words": "city        price      n\nParis      1234.5      3\n"
    "New York   -22.25     NA\n"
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
        ("Thu Mar  4 05:06:07 2021", "2021-03-04 05:06:07"),
        ("Thu Mar 04 05:06:07 +0100 2021", "2021-03-04 04:06:07"),
        ("2021-03", "2021-03-01"),
        ("03/2021", "2021-03-01"),
        ("Jan 1980", "1980-01-01"),
        ("1980 SEPTEMBER", "1980-09-01"),
        ("1:30 pm", "1970-01-01 13:30"),
    ],
)
def test_dates_in_common_spellings(read, cell, expected):
    assert read(column([cell, ""]))["x"].to_list() == [
        datetime.fromisoformat(expected),
        None,
    ]


def test_seasons_are_not_months(read):
    seasons = ["2009-10", "2010-11", "2011-12", "2012-13"]
    assert read(column(seasons))["x"].to_list() == seasons


@pytest.mark.parametrize(
    "first", ["2021-03-14", "2021-03-14T05:06:07.5Z", "14/03/2021", "14.3.2021 5:06", "14-03-2021"]
)
@pytest.mark.parametrize(
    "other",
    [
        *("2021-3-4", "21-03-04", "2021-03-04T05:06:07Z", "2021-03-04T05:06:07.123456Z"),
        *("2021-02-30", "4/3/2021", "04/03/21", "04/03/2021 10:00", "03/14/2021", "04-03-21"),
        *("04.03.2021 23:59", "04.03.2021 24:00", "4.3.2021 5:06 pm", "2021-03-04x"),
    ],
)
def test_the_quick_way_to_read_dates_agrees_with_the_general_one(first, other):
    cells = pl.Series([first, None, other])
    assert dates.uniform_dates(cells[:2], lambda: "dmy") is not None
    quick = dates.uniform_dates(cells, lambda: "dmy")
    assert quick is None or quick.to_list() == dates.written_dates(cells, "dmy").to_list()


def test_a_no_break_space_is_a_space(save):
    path = save("home\u00a0town,y\nNew York,1\nNew\u00a0York,2\nParis,5\n")
    assert sw.fit(path, target="y", features="home town").coef.tolist() == pytest.approx([3.5])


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
