"""`slopewise rolling`."""

from typing import Annotated, Any

import typer

import slopewise as sw
from slopewise.cli.options import Files, fit_options, reading_options, table_options, taking
from slopewise.cli.terminal import check_output, open_output
from slopewise.options import COLUMN_OPTIONS, FIELDS
from slopewise.options.many import ROLLING_OPTIONS


@taking(
    table_options(only=COLUMN_OPTIONS.keys() & ROLLING_OPTIONS),
    reading_options(),
    fit_options(without=FIELDS.keys() - ROLLING_OPTIONS),
)
def rolling(
    files: Files,
    window: Annotated[
        str,
        typer.Option(
            metavar="SIZE",
            help="A number of rows; a length of time such as 30d, with --time; or 'none' for all "
            "the rows so far.",
        ),
    ],
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that puts the rows in order.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="CSV", help="Write here, not to standard output."),
    ] = None,
    **options: Any,
) -> None:
    """Fit the window that ends at each row, and write the coefficients as CSV.

    Their cells are empty until the window is full.
    """
    from slopewise.cli.spreadsheet import write_csv

    check_output(output, files)
    size = int(window) if window.isdecimal() else None if window.lower() == "none" else window
    frame = sw.rolling(files, window=size, time=time, **options).to_frame()
    with open_output(output) as file:
        write_csv((part.to_dict() for part in frame.iter_slices(100_000)), file)
