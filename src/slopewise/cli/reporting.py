"""The `--report` option of `fit` and `compare`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slopewise.core import progress, threads
from slopewise.options.methods import METHOD_OPTIONS

if TYPE_CHECKING:
    from slopewise.inputs.dataset import Dataset


def _a_file(path: str | None) -> str | None:
    if path == "-":
        raise typer.BadParameter("it must name a file.")
    return path


Report = Annotated[
    str | None,
    typer.Option(
        metavar="HTML", callback=_a_file, help="Write an interactive report to this file."
    ),
]


def read_once(files: Any, options: Mapping[str, Any]) -> Dataset:
    """Load the data for both the fit and its report. Standard input cannot be read twice."""
    from slopewise.inputs.loading import load
    from slopewise.options import split_options

    shared = {name: value for name, value in options.items() if name not in METHOD_OPTIONS}
    table, checked = split_options(shared)
    with threads.limit(checked.n_threads), progress.display(checked.progress):
        return load(files, None, None, table, checked)
