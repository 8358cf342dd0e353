"""However a table is saved and cut into chunks, every line is accounted for."""

import csv
import io
from contextlib import suppress
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slopewise.core.errors import InputError
from slopewise.io.files import chunks, numbers, text
from slopewise.io.files.file_table import open_files

# Each starts and ends with a letter, as outer spaces are taken off.
words = st.text('ab ,;|"\t\n', max_size=6).map("k{}é".format)
amounts = st.integers(-(10**8), 10**8).map(lambda cents: cents / 100)
tables = st.lists(st.tuples(amounts, words, st.none() | amounts), min_size=3, max_size=30)
styles = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)
chunk_sizes = st.sampled_from([1, 9, 1 << 20])


def written(rows, style, decimal="."):
    def spelled(cell):
        return f"{cell:.2f}".replace(".", decimal) if isinstance(cell, float) else cell

    buffer = io.StringIO()
    csv.writer(buffer, **style).writerows([map(spelled, row) for row in rows])
    return buffer.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "a.csv"

    def read(content, chunk_size, **options):
        """Return the columns' names, the rows, and the line of each row."""
        path.write_bytes(content.encode())
        with (
            patch.object(text, "CHUNK_CELLS", chunk_size),
            patch.object(chunks, "_FOOTER_BYTES", 9),
        ):
            table = open_files(path, **options)
            batches = list(table.batches(table.names))
        rows = [row for batch in batches for row in batch.frame.rows()]
        places = [batch.place(row) for batch in batches for row in range(batch.frame.height)]
        return table.names, rows, [int(place.split()[1]) for place in places]

    return read


@given(tables, styles, st.sampled_from(".,"), st.sampled_from(["", "A title\n\n"]), chunk_sizes)
@settings(max_examples=80)
def test_the_layout_is_found_and_each_row_knows_its_line(read, rows, style, decimal, title, size):
    header = title + written([("x", "word", "y")], style)
    names, found, lines = read(header + written(rows, style, decimal), size)
    assert (names, found) == (["x", "word", "y"], rows)
    before = (header + written(rows[:index], style) for index in range(len(rows)))
    assert lines == [start.count("\n") + 1 for start in before]


@given(tables, styles, st.data(), chunk_sizes)
def test_a_ragged_row_is_named_or_skipped_alone(read, rows, style, data, size):
    rows = rows * 2
    at = data.draw(st.integers(0, len(rows)))
    short, long = (1.5, "k"), (1.5, "k", 2.5, 3.5)
    bad = data.draw(st.sampled_from([[short], [long], [short, long], [long, short]]))
    start = written([("x", "word", "y"), *rows[:at]], style)
    content = start + written([*bad, *rows[at:]], style)
    line = start.count("\n") + 1
    with pytest.raises(InputError, match=f"Line {line} of .* has {len(bad[0])} fields"):
        read(content, size)
    assert read(content, size, skip_bad_rows=True)[1] == rows


@given(st.text('12a,;. "\n\r\t-#', max_size=60), chunk_sizes)
@settings(max_examples=200)
def test_any_text_is_read_the_same_in_any_chunks_or_is_refused(read, content, size):
    with suppress(InputError):
        assert read(content, size) == read(content, 1 << 20)


@given(
    st.lists(amounts, min_size=1),
    st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]),
    st.sampled_from(["{}", "${}", "{} €", "{}%", "CHF {}"]),
)
def test_formatted_numbers_keep_their_value(values, marks, template):
    cells = [template.format(f"{x:,.2f}".translate(str.maketrans(",.", marks))) for x in values]
    shown = numbers.marks_shown(pl.Series(cells))
    assert shown[marks[1]] == sum(shown.values()) == len(values)
    assert numbers.written_numbers(pl.Series(cells), marks[1]).to_list() == values
