"""The `--report` option of `fit` and `compare`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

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
    from slopewise.api.session import Session

    with Session({name: x for name, x in options.items() if name not in METHOD_OPTIONS}) as session:
        return session.load(files)
