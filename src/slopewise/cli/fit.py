"""`slopewise fit`."""

import os
from contextlib import nullcontext
from typing import Annotated, Any

import typer

import slopewise as sw
from slopewise.cli.options import AsJson, Files, fit_options, reading_options, table_options, taking
from slopewise.cli.reporting import Report, read_once, reporting_divergence, write_report
from slopewise.cli.show import print_model
from slopewise.cli.terminal import check_model_output, check_output
from slopewise.core.errors import InputError
from slopewise.inputs.dask_scheduler import on_cluster


@taking(table_options(), reading_options(), fit_options())
def fit(
    files: Files,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model as JSON.")
    ] = None,
    slim: Annotated[
        bool, typer.Option("--slim", help="Save only what predictions need, and no statistics.")
    ] = False,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Fit each group of rows apart, by this column. May be repeated."
        ),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Have this Dask cluster's workers read the files."),
    ] = None,
    **options: Any,
) -> None:
    """Fit a model to one or more files, and print its summary.

    \b
    Only --target is needed:
      slopewise fit penguins.csv --target body_mass_g -o model.json
    """
    check_model_output(output, files)
    check_output(report, files)
    if output and report and os.path.realpath(output) == os.path.realpath(report):
        raise InputError("-o and --report name the same file. Give each its own.")
    if slim and output is None:
        raise InputError("--slim says how to save the model. Name its file with -o.")
    if slim and by:
        raise InputError("--slim saves one model, not one for each group. Leave one option out.")
    if by and report:
        raise InputError("A report shows one model, not one for each group. Leave --by out.")
    with nullcontext(files) if scheduler is None else on_cluster(scheduler, files) as data:
        loaded = data if report is None else read_once(data, options)
        columns = [name for names in by or () for name in names.split(",")]
        with reporting_divergence(files, loaded, report, options):
            model: Any = (
                sw.fit_groups(data, by=columns, **options) if by else sw.fit(loaded, **options)
            )
        if slim:
            model.save(output, slim=True)
        elif output is not None:
            model.save(output)
        if report is not None:
            write_report(model, files, loaded, report, options)
    print_model(model, as_json)
