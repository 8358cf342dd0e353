"""The `--report` option of `fit` and `compare`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

import slopewise as sw
from slopewise.options import READING_OPTIONS, split_options
from slopewise.options.methods import METHOD_OPTIONS
from slopewise.options.registry import FIT_GROUPS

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


def read_once(files: Any, options: Mapping[str, Any], may_absorb: bool = True) -> Dataset:
    """Load the data for both the fit and its report. Standard input cannot be read twice."""
    from slopewise.api.session import Session

    with Session({name: x for name, x in options.items() if name not in METHOD_OPTIONS}) as session:
        return session.load(files, may_absorb=may_absorb)


def write_report(
    result: Any, files: Any, loaded: Any, path: str, options: Mapping[str, Any]
) -> None:
    """Report on the loaded rows. Files that can be read again also tell the x of a `log(x)`."""
    from slopewise.io.files.origins import expand

    again = files if all(map(os.path.isfile, expand(files))) else None
    reading = {name: value for name, value in options.items() if name in READING_OPTIONS}
    sw.report(result, again, path=path, loaded=loaded, **reading)


@contextmanager
def reporting_divergence(
    files: Any, loaded: Any, path: str | None, options: Mapping[str, Any]
) -> Iterator[None]:
    """If the fit inside diverges, report that run beside the exact solution before failing."""
    try:
        yield
    except sw.DivergenceError:
        if path is not None:
            method = split_options(options)[1].method
            errors = FIT_GROUPS["Standard errors"]
            kept = {name: value for name, value in options.items() if name not in errors}
            kept["method"] = method
            run = sw.compare(loaded, **kept)
            write_report(run, files, loaded, path, options)
            typer.echo(f"The report in {path} shows how it diverged.", err=True)
        raise
