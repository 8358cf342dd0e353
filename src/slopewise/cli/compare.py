"""`slopewise compare`."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer

import slopewise as sw
from slopewise.cli.options import AsJson, Files, fit_options, reading_options, table_options, taking
from slopewise.cli.reporting import Report, read_once, write_report
from slopewise.cli.terminal import check_output, say, say_json
from slopewise.options.methods import METHOD_OPTIONS


def _each(parse: Callable[[str], Any], text: str) -> list[Any]:
    return [parse(part.strip()) for part in text.split(",")]


_OPTIONS = [
    option._replace(parse=partial(_each, option.parse), help=f"{option.help} Commas list several.")
    if option.name in ("alpha", *METHOD_OPTIONS) and option.kind is str
    else option
    for option in fit_options(without=("method", "errors", "cluster", "lags", "time"))
]


@taking(table_options(), reading_options(), _OPTIONS)
def compare(
    files: Files,
    methods: Annotated[
        str | None,
        typer.Option(
            "--methods",
            "--method",
            metavar="NAMES",
            help="The methods, with commas between. Default: gd,minibatch,momentum,adam.",
        ),
    ] = None,
    report: Report = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Run several methods, or rates, from one start beside the exact solution.

    \b
      slopewise compare penguins.csv --target body_mass_g --methods gd,sgd,adam
      slopewise compare data.csv --target y --learning-rate 0.01,0.1,1 --max-steps 100
    """
    check_output(report, files)
    names = None if methods is None else _each(str, methods)
    first = {"alpha": options["alpha"][0]} if "alpha" in options else {}
    data = files if report is None else read_once(files, options | first, may_absorb=False)
    comparison = sw.compare(data, methods=names, **options)
    if report is not None:
        write_report(comparison, files, data, report, options)
    if as_json:
        say_json({"features": comparison.exact.feature_names, "runs": comparison.rows()})
    else:
        say(comparison.summary())
