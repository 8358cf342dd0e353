"""Every example in the manual runs, and its outputs and tables are current."""

import doctest
import importlib
import os
import pkgutil
import re
import shutil
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import slopewise as sw
from docs import write_outputs, write_tables

ROOT = Path(__file__).parent.parent
SOURCE = Path(sw.__file__).parent
WITH_EXAMPLES = sorted(
    ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts)
    for file in SOURCE.rglob("*.py")
    if ">>> " in file.read_text(encoding="utf-8")
)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", write_outputs.PAGES, ids=lambda page: os.path.relpath(page, ROOT))
def test_a_page_runs_and_shows_what_it_prints(page):
    text = page.read_text(encoding="utf-8")
    assert write_outputs.run(page) == text, f"run: python docs/write_outputs.py {page}"


def test_only_rounding_may_separate_an_output_from_its_page():
    assert write_outputs.agree("gap 1.6e-25,  coef 20.7712", "gap 3e-27, coef 20.7713")
    assert not write_outputs.agree("coef 20.7712", "coef 20.8")
    assert not write_outputs.agree("converged 1", "budget 1")
    assert not write_outputs.agree("1 2", "1")


def test_the_reference_lists_every_public_name():
    index = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in sw.__all__ if not re.search(rf"`sw\.{name}\b", index)] == []


def test_the_reference_names_what_exists():
    for page in (ROOT / "docs" / "reference").glob("*.md"):
        for name in re.findall(r"^::: (.*)", page.read_text(encoding="utf-8"), re.M):
            assert pkgutil.resolve_name(name)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted
    assert not failed


def test_generated_tables_are_current():
    for page, text in write_tables.pages():
        assert page.read_text(encoding="utf-8") == text, "run: python docs/write_tables.py"
