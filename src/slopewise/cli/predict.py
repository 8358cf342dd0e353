"""`slopewise predict`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

import slopewise as sw
from slopewise.cli.options import Files, ModelFile, reading_options, taking
from slopewise.cli.terminal import check_output, open_output
from slopewise.core import progress
from slopewise.core.errors import InputError

if TYPE_CHECKING:
    from slopewise.model.model import Model


@taking(reading_options())
def predict(
    model_file: ModelFile,
    files: Files,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="CSV", help="Write here, not to standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column to copy to the output. May be repeated."),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="LEVEL", help="Add the ends of a prediction interval, such as for 0.95."
        ),
    ] = None,
    original_scale: Annotated[
        bool,
        typer.Option("--original-scale", help="Undo the log, log1p or sqrt of a formula's target."),
    ] = False,
    **reading: Any,
) -> None:
    """Write a prediction for each row, in order, as CSV.

    A row that lacks a number which the model needs gets an empty cell, and is counted.
    """
    from slopewise.cli.spreadsheet import write_csv

    check_output(output, [model_file, *files])
    model = sw.load(model_file)
    if interval is not None and not isinstance(model, sw.Model):
        raise InputError("--interval takes one model, but this file holds one for each group.")
    # A bar would tangle with rows that go to the same terminal.
    with progress.display("auto" if output else False), open_output(output) as file:
        write_csv(_batches(model, files, keep or [], interval, original_scale, reading), file)


def _batches(
    model: Model,
    files: Sequence[str],
    keep: Sequence[str],
    level: float | None,
    original_scale: bool,
    reading: Mapping[str, Any],
) -> Iterator[dict[str, Any]]:
    from slopewise.design.base import counting_blanks

    targets, names = model.target_names, ["prediction"]
    parts: Iterator[tuple[Any, ...]] = model.predict_parts(files, keep=keep, **reading)
    if level is not None:
        names += ["lower", "upper"]
        parts = model.interval_parts(files, level, keep=keep, **reading)
    if len(targets) > 1:
        names = [f"{name}_{target}" for name in names for target in targets]
    is_empty = True
    for part, *results in counting_blanks(parts):
        if clash := part.kept.keys() & names:
            raise InputError(f"Column {clash.pop()!r} cannot be kept: the output has its own.")
        if original_scale:
            results = list(map(model.design.on_original_scale, results))
        yield {**part.kept, **dict(zip(names, chain(*results), strict=True))}
        is_empty = False
    if is_empty:
        yield {name: [] for name in chain(keep, names)}
