"""The notebooks and the README's picture, run in a copy of the examples."""

import shutil
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient
from PIL import Image


@pytest.fixture
def examples(penguins, tmp_path):
    return shutil.copytree(penguins.parent, tmp_path / "examples")


@pytest.mark.parametrize(
    ("name", "pictures", "printed"),
    [
        ("five_experiments", 6, "slope 4.98099133, intercept 2.75130442"),
        ("three_specifications", 0, "F 77.9256 on 2 and 327"),
        ("overfitting", 6, "degree 3   training 0.093   test 0.098"),
        ("fixed_effects", 0, "year effects & no & no & yes"),
        ("real_table", 5, "the largest stable rate is 2.454"),
    ],
)
def test_a_notebook_runs_without_warnings(examples, monkeypatch, name, pictures, printed):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # The kernel's own backend shows the figures.
    notebook = nbformat.read(examples / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300).execute(cwd=examples)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == pictures
    assert printed in "".join(output.get("text", "") for output in outputs)
    assert not [output for output in outputs if "Warning" in output.get("text", "")]


def test_a_notebook_erases_its_bar_and_shows_a_report_with_no_file(tmp_path):
    fit = "import slopewise as sw; m = sw.fit([1, 2, 3], [2, 4, 7], method='gd', progress=True)"
    cells = list(map(nbformat.v4.new_code_cell, [fit, "sw.report(m, [1, 2, 3], [2, 4, 7])"]))
    notebook = nbformat.v4.new_notebook(cells=cells)
    client, shown = NotebookClient(notebook, timeout=300), []
    update = client._update_display_id

    def watch(display_id, message):
        shown.append(message["content"]["data"]["text/plain"])
        update(display_id, message)

    client._update_display_id = watch
    client.execute(cwd=tmp_path)
    assert any("━" in text for text in shown)
    assert [output.get("data") for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
    (report,) = notebook.cells[1].outputs
    assert 'srcdoc="&lt;!doctype html&gt;' in report["data"]["text/html"]
    assert not list(tmp_path.iterdir())


def test_system_identification_follows_the_change(examples):
    command = [sys.executable, "-W", "error", "system_identification.py", "curves.png"]
    printed = subprocess.check_output(command, cwd=examples, timeout=120, text=True)
    stuck, *following = (float(line.split()[-6]) for line in printed.splitlines()[:3])
    assert stuck > -10
    assert max(following) < -45
    assert (examples / "curves.png").stat().st_size


def test_the_readme_picture_can_be_drawn_again(examples, penguins):
    command = [sys.executable, "-W", "error", "descent_picture.py", "again.png"]
    subprocess.run(command, check=True, cwd=examples, timeout=120)
    committed = penguins.parent.parent / "docs" / "images" / "descent.png"
    with Image.open(examples / "again.png") as again, Image.open(committed) as picture:
        assert again.size == picture.size
