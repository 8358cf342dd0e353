"""After a fork, whatever can work does, and the rest says what to do."""

import json
import os

import pytest

from tests.processes import run_python

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")

IN_A_CHILD = """
import faulthandler, json, multiprocessing
import numpy as np, pandas as pd, polars as pl, pyarrow as pa

path, target = {path!r}, "body_mass_g"
frame = pd.read_csv(path).dropna()
columns = frame.to_dict("list")
{parent}

def work():
    faulthandler.dump_traceback_later(30, exit=True)
    import slopewise as sw

    outcomes = dict()
    for call in {calls!r}:
        try:
            eval(call, globals(), dict(sw=sw))
            outcomes[call] = "works"
        except sw.InputError as error:
            outcomes[call] = "refused" if '"spawn"' in str(error) else str(error)
    print(json.dumps(outcomes), flush=True)

child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
assert child.exitcode == 0
"""
READ = "sw.fit(path, target=target)"
NEED_NO_POOL = [
    "sw.fit([1, 2, 3], [2, 4, 7])",
    "sw.fit(frame, target=target)",
    "model.predict(frame.iloc[0].to_dict())",
    "model.predict(frame)",
]
NEED_THE_POOL = [
    READ,
    "model.predict(path)",
    "model.predict(pa.table(columns))",
    "model.predict(pl.LazyFrame(columns))",
    "model.to_frame()",
    "sw.fit(np.eye(3), pl.DataFrame(np.eye(3)))",
    "sw.fit({'g': ['a', 'b'] * 50_000}, np.arange(100_000))",
    "sw.fit({'g': pl.Series(['a', 'b'] * 2, dtype=pl.Enum(['a', 'b']))}, [1, 2, 3, 4])",
    "sw.Online().update(path, target=target)",
]


def outcomes(path, parent, calls):
    return json.loads(run_python(IN_A_CHILD.format(path=str(path), parent=parent, calls=calls)))


def test_only_what_needs_the_parent_s_threads_is_refused(penguins):
    parent = f"import slopewise as sw; model = {READ}"
    expected = dict.fromkeys(NEED_THE_POOL, "refused") | dict.fromkeys(NEED_NO_POOL, "works")
    assert outcomes(penguins, parent, list(expected)) == expected


@pytest.mark.parametrize(
    ("parent", "expected"),
    [
        ("import slopewise as sw; sw.fit(frame, target=target)", "works"),
        ("pl.read_csv(path)", "refused"),
    ],
)
def test_it_is_the_parent_s_use_of_polars_that_counts(penguins, parent, expected):
    assert outcomes(penguins, parent, [READ]) == {READ: expected}
