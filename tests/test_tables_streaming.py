"""Files too large to hold give what the same rows give in memory, in one read."""

import errno
import io
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from slopewise.core.errors import DataWarning, InputError
from slopewise.inputs.loading import encode, load_for
from slopewise.io.files.file_table import Batch
from slopewise.sources.block import Block
from tests.tables import read

pytestmark = pytest.mark.filterwarnings("ignore:.*have a missing value")


class BatchedFile:
    """Stands in for the file reader, cutting a frame where the test says."""

    unnamed = notes = ()

    def __init__(self, frame, cuts):
        self.frame, self.cuts, self.names = frame, cuts, frame.columns
        self.formats, self.reads = {}, 0

    def batches(self, columns, kinds, keep):
        self.reads += 1
        edges = [0, *self.cuts, self.frame.height]
        for start, stop in pairwise(edges):
            rows = self.frame[start:stop].select(columns)
            yield Batch(rows, lambda row, start=start: f"line {start + row + 2}", stop / edges[-1])


def stream(patch, frame, cuts):
    file = BatchedFile(frame, cuts)
    patch.setattr("slopewise.io.files.file_table.open_files", lambda *args, **reading: file)
    patch.setattr("slopewise.io.files.matrices.read_arrays", lambda X, y, *rest: (X, y, None))
    patch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", 0)
    return file


def awkward_table(rows=240):
    """Levels, gaps and whole columns that first appear late."""
    generator, row = np.random.default_rng(0), np.arange(rows)

    def with_gaps(values, gaps):
        return pl.Series(values).scatter(np.flatnonzero(gaps), None)

    return pl.DataFrame(
        {
            "time": with_gaps(1.7e9 + generator.normal(size=rows), (row > 150) & (row % 9 == 0)),
            "size": generator.uniform(1, 2, rows),
            "late number": with_gaps(generator.normal(50, 1, rows), row < 40),
            "late text": with_gaps(generator.choice(["p", "q"], rows), row < 70),
            "shop": np.array(list("zyxa"))[generator.integers(1 + 4 * row // rows)],
            "id": [f"id {k}" for k in row],
            "blank": pl.Series([None] * rows, dtype=pl.Float64),
            "w": generator.integers(0, 4, rows).astype(float),
            "y": with_gaps(generator.normal(size=rows), row % 50 == 7),
        }
    )


def joined(blocks):
    rows = [np.hstack([block.features.to_array(), block.targets]) for block in blocks]
    return np.vstack(rows)


@given(
    cuts=st.lists(st.integers(1, 239), min_size=1, max_size=8).map(sorted),
    missing=st.sampled_from(["drop", "mean"]),
    weights=st.sampled_from([None, "w"]),
    alpha=st.sampled_from([0, 1]),
    terms=st.sampled_from([[], ["log(size):shop", "shop:late text", "size:late text"]]),
)
def test_one_read_gives_the_moments_of_the_whole(cuts, **options):
    table = awkward_table()
    expected = read(table, target="y", **options)
    with pytest.MonkeyPatch.context() as patch:
        file = stream(patch, table, cuts)
        actual = read("file", target="y", **options)
        ours, theirs = actual.with_moments().stats, expected.with_moments().stats
        assert file.reads == 1
        assert_allclose(joined(actual.source.blocks()), joined(expected.source.blocks()))
    assert actual.design.feature_names == expected.design.feature_names
    assert actual.omissions == expected.omissions
    assert (ours.rows, ours.weight) == (theirs.rows, theirs.weight)
    assert_allclose(ours.mean, theirs.mean, rtol=1e-12)
    # A mean near 1.7e9, filled in, is itself only good to 2e-7.
    assert_allclose(
        ours.products, theirs.products, atol=1e-4 if options["missing"] == "mean" else 1e-10
    )


def test_a_mean_inside_a_term_costs_a_second_read_and_is_right(monkeypatch):
    options = {"target": "y", "missing": "mean", "terms": "late number^2", "drop": "time"}
    expected = read(awkward_table(), **options).with_moments().stats
    file = stream(monkeypatch, awkward_table(), [20, 40, 100])
    assert_allclose(
        read("file", **options).with_moments().stats.products, expected.products, atol=1e-7
    )
    assert file.reads == 2


@pytest.mark.parametrize(("categorical", "reads"), [(None, 1), ("id", 2)])
def test_an_identifier_neither_costs_a_read_nor_fills_memory(monkeypatch, categorical, reads):
    monkeypatch.setattr("slopewise.design.survey.IDENTIFIER_LEVELS", 1_500)
    table, options = awkward_table(1_800), {"target": "y"}
    expected = read(table, categorical=categorical, **options).with_marginals().stats
    file = stream(monkeypatch, table, [300, 1_400, 1_600])
    actual = read("file", categorical=categorical, **options).with_marginals().stats
    assert_allclose(actual.squares, expected.squares)
    assert file.reads == reads


def test_later_passes_come_from_the_spool_with_the_same_clusters(monkeypatch):
    table = awkward_table().drop_nulls(["time", "late number", "y"])
    file = stream(monkeypatch, table, [50, 100])
    source = read("file", target="y", weights="w", cluster="shop").source
    passes = [list(source.blocks()) for _ in range(4)]
    assert file.reads == 3
    for blocks in passes:
        assert_array_equal(joined(blocks), joined(passes[0]))
        assert_array_equal(np.concatenate([block.weights for block in blocks]), table["w"])
        clusters = np.concatenate([block.labels["cluster"] for block in blocks])
        assert len(set(zip(clusters, table["shop"], strict=True))) == len(set(clusters)) == 4


def test_each_block_of_an_epoch_is_a_fair_draw_from_a_sorted_file(monkeypatch):
    monkeypatch.setattr("slopewise.inputs.spool._BLOCK_BYTES", 2**16)
    y = np.arange(50_001.0)
    stream(monkeypatch, pl.DataFrame({"x": 2 * y, "y": y}), [20_000])
    source, generator = read("file", target="y").source, np.random.default_rng(0)
    first, second = list(source.epoch(generator)), list(source.epoch(generator))
    assert len(first) > 10
    assert_allclose([block.targets.mean() for block in first], y.mean(), rtol=0.01)
    assert_array_equal(np.sort(joined(first), axis=0), np.column_stack([2 * y, y]))
    assert_array_equal(np.concatenate([block.positions for block in first]), joined(first)[:, 1])
    assert not np.array_equal(joined(first), joined(second))
    assert_array_equal(joined(source.epoch(None))[:, 1], y)


def test_new_rows_stream_in_order_with_one_warning(monkeypatch):
    table = awkward_table()
    design = read(table[:170], target="y").design
    with pytest.warns(DataWarning, match="'a' in column 'shop'"):
        (whole,), scored = encode(design, table), load_for(design, table).source
    stream(monkeypatch, table, [30, 190, 220])
    with pytest.warns(DataWarning, match="'a' in column 'shop'") as caught:
        parts = list(encode(design, "file"))
    assert len(caught) == 1
    assert_array_equal(np.vstack([x.features.to_array() for x in parts]), whole.features.to_array())
    with pytest.warns(DataWarning, match="'a' in column 'shop'"):
        source = load_for(design, "file").source
    for _ in range(2):
        assert_array_equal(joined(source.blocks()), joined(scored.blocks()))


def test_a_separate_target_follows_the_batches(monkeypatch):
    stream(monkeypatch, pl.DataFrame({"x": np.arange(9.0)}), [2, 5])
    assert joined(read("file", np.arange(9)).source.blocks()).tolist() == [[k, k] for k in range(9)]
    with pytest.raises(InputError, match="X has 9 rows, but y has 10"):
        read("file", np.arange(10))


@pytest.mark.parametrize("memory_cells", [0, 1_000])
def test_an_infinity_is_named_by_its_line(monkeypatch, memory_cells):
    stream(monkeypatch, pl.DataFrame({"x": [1, 2, 3, np.inf], "y": np.ones(4)}, strict=False), [2])
    monkeypatch.setattr("slopewise.io.table_kinds.MEMORY_CELLS", memory_cells)
    with pytest.raises(InputError, match="'x' is inf at line 5"):
        read("file", target="y")


def test_a_file_that_changes_between_passes_is_refused(monkeypatch):
    file = stream(monkeypatch, awkward_table(), [100])
    source = read("file", target="y").source
    file.frame = file.frame[:200]
    with pytest.raises(InputError, match="changed while"):
        source.sum(Block.moments)


def test_a_full_disk_is_a_clear_error(monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    stream(monkeypatch, awkward_table(), [100])
    monkeypatch.setattr("tempfile.TemporaryFile", FullDisk)
    with pytest.raises(InputError, match=r"No space left on device.*TMPDIR"):
        read("file", target="y").source.epoch(None)
