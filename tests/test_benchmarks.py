"""The benchmarks publish only the ratio to the fastest accurate peer."""

import signal
from pathlib import Path

import pytest

from benchmarks import harness
from benchmarks.harness import Race, Result, Timed, measure, tuned
from benchmarks.results import HEADER, Outcome, write_table


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="Peers are cut off by an alarm.")
def test_ratio_is_to_the_fastest_accurate_peer(monkeypatch):
    monkeypatch.setattr(harness, "_PAUSE_SECONDS", 0)

    def endless():
        raise harness.CutOff

    peers = {
        "tuned": tuned(lambda tol: Timed(4.0, tol / 2), 1e-2),
        "wrong": lambda: Timed(1.0, 1e-3),
        "slow": lambda: Timed(40.0, 0.0),
        "endless": endless,
        "absent": lambda: __import__("no_such_peer"),
        "broken": lambda: 1 / 0,
    }
    ours, results = measure(Race("work", 3, lambda: Timed(2.0, 0.0), peers, abs), budget=10)
    assert [one.status for one in results.values()] == [
        *("accurate", "not accurate", "accurate", "cut off", "not installed", "failed")
    ]
    assert 1e-7 < results["tuned"].error <= 1e-6
    assert (results["tuned"].timings, results["slow"].timings) == (3, 1)
    assert Outcome("S1", "work", 3, ours, results, []).markdown() == (
        "| S1 | work | 2,000 | tuned 4,000 | **2** | 3 | absent: not installed; broken: failed |"
    )


def test_a_wrong_answer_has_no_ratio_and_a_cut_off_peer_gives_a_bound():
    right, wrong = Result("accurate", 1.0), Result("not accurate", 1.0)
    assert Outcome("S1", "", 1, wrong, {"peer": right}, []).ratio is None
    assert Outcome("S1", "", 1, right, {"peer": wrong}, []).ratio is None
    bounded = Outcome("S1", "", 1, right, {"peer": Result("cut off", 15.0)}, [])
    assert "| peer over 15,000 | over 15 |" in bounded.markdown()


def test_writing_replaces_only_the_rows_that_ran(tmp_path):
    path = tmp_path / "speed.md"
    path.write_text("\n".join(["Before", *HEADER, "| S2 | old |", "| S10 | old |", "", "After"]))
    new = Outcome("S2", "new", 1, Result("accurate", 1.0), {}, [])
    write_table(path, [new], ["S2", "S10"])
    expected = ["Before", *HEADER, new.markdown(), "| S10 | old |", "", "After"]
    assert path.read_text().splitlines() == expected


def test_the_manual_holds_the_table():
    manual = Path(__file__).parents[1] / "docs" / "speed.md"
    assert HEADER[0] in manual.read_text(encoding="utf-8").splitlines()
