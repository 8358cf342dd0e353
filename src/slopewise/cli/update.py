"""`slopewise update`."""

from typing import Annotated, Any

import typer

from slopewise.cli.options import (
    AsJson,
    Files,
    ModelFile,
    fit_options,
    reading_options,
    table_options,
    taking,
)
from slopewise.cli.show import print_model
from slopewise.cli.terminal import check_model_output, notice
from slopewise.options import FIELDS
from slopewise.options.methods import METHOD_OPTIONS

_TAKEN = {*METHOD_OPTIONS, "progress", "n_threads"} - {"sampling"}


@taking(
    table_options(only=("target", "weights", "where")),
    reading_options(),
    fit_options(without=FIELDS.keys() - _TAKEN),
)
def update(
    model_file: ModelFile,
    files: Files,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Save here, and keep the old model."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="CHOICE",
            help="'auto' serves any model, exactly where it can. Also 'sgd', 'nlms', 'adam' and "
            "the other stochastic methods. By default that of the last update.",
        ),
    ] = None,
    forget: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="Each row multiplies the weights of earlier ones by this. By default as in the "
            "last update, or 1.",
        ),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Teach a saved model the rows of more files, and print its summary.

    By default the result is the fit of the old rows and the new together, or close to it.
    """
    from slopewise.online.saved import update_file

    check_model_output(output, files)

    def on_wait() -> None:
        notice(f"Waiting for another update of {output or model_file} to finish.")

    model = update_file(model_file, files, output, on_wait, method=method, forget=forget, **options)
    print_model(model, as_json)
