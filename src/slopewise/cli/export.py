"""`slopewise export`."""

from typing import Annotated, Literal

import typer

from slopewise.cli.options import ModelFile
from slopewise.cli.terminal import check_output, open_output
from slopewise.core.errors import InputError


def export(
    model_file: ModelFile,
    to: Annotated[Literal["sql", "python", "onnx"], typer.Option(help="What to write.")],
    dialect: Annotated[
        Literal["duckdb", "sqlite", "postgres"] | None,
        typer.Option(help="The database that will run the SQL. By default duckdb."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
) -> None:
    """Write a saved model as SQL, Python or ONNX, to run without Slopewise."""
    from slopewise.model.opening import load

    check_output(output, [model_file])
    exported = load(model_file).export(to, dialect=dialect)
    with open_output(output) as file:
        if isinstance(exported, str):
            exported = f"{exported.rstrip()}\n".encode()
        elif file.isatty():
            raise InputError("ONNX is not text. Name a file for it with -o.")
        file.write(exported)
