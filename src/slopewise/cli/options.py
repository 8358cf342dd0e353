"""Command-line options, generated from the definitions that the Python interface uses."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial, wraps
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from slopewise.data.files import READING_FIELDS
from slopewise.data.tables import TABLE_OPTIONS
from slopewise.options import FIELDS, Kind

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        show_default=False,
        help="Text such as CSV, compressed or not; Parquet; Excel. '-' is standard input.",
    ),
]
ModelFile = Annotated[
    str, typer.Argument(metavar="MODEL", show_default=False, help="A file saved by 'fit -o'.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]

_REPEATABLE = ("target", "features", "drop", "terms", "categorical")
_OTHER_SPELLINGS = {"terms": "--term", "features": "--feature", "separator": "--sep"}
_METAVARS = {"terms": "TERM", "missing": "CHOICE", "cluster": "COL"}
# Each panel of the help starts at one option, and runs on in the order of FIELDS.
_PANELS = {
    "method": "Method, loss and penalty",
    "learning_rate": "Steps",
    "max_epochs": "Start and stop",
    "errors": "Standard errors",
    "record": "Running",
}


class Option(NamedTuple):
    """One keyword of the Python interface.

    Attributes:
        kind: What Typer reads: `str`, `int`, `bool` or `list[str]`.
        parse: Turns that into the keyword's value.
    """

    name: str
    kind: Any
    help: str
    panel: str
    metavar: str | None = None
    parse: Callable[[Any], Any] = lambda value: value

    def parameter(self) -> inspect.Parameter:
        """Declare the option to Typer. One that is not given reads as None."""
        flag = self.name.replace("_", "-")
        flags = [f"--{flag}/--no-{flag}" if self.kind is bool else f"--{flag}"]
        if self.name in _OTHER_SPELLINGS:
            flags.append(_OTHER_SPELLINGS[self.name])
        repeats = " May be repeated." if self.kind == list[str] else ""
        declaration = typer.Option(
            *flags,
            help=self.help + repeats,
            metavar=self.metavar,
            rich_help_panel=self.panel,
            show_default=False,
        )
        annotation: Any = Annotated[self.kind | None, declaration]
        return inspect.Parameter(
            self.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )


class CommandWithPanels(TyperCommand):
    """Lists the options under their panels' titles. Rich's boxes would cut long names short."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                default = f"{parameter.param_type_name.capitalize()}s"
                title = getattr(parameter, "rich_help_panel", None) or default
                name = parameter.metavar if title == "Arguments" else record[0]  # Without its type.
                panels.setdefault(title, []).append((name or record[0], record[1]))
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=24)


def table_options(only: Collection[str] = TABLE_OPTIONS) -> Iterator[Option]:
    """Yield the options that choose columns."""
    for name, help in TABLE_OPTIONS.items():
        if name in only and name not in READING_FIELDS:
            kind = list[str] if name in _REPEATABLE else str
            yield Option(name, kind, help, "Columns", _METAVARS.get(name, "COL"))


def reading_options() -> Iterator[Option]:
    """Yield the options that say how a file is written."""
    for name, field in READING_FIELDS.items():
        kind = list[str] if field["kind"] is list else field["kind"]
        metavar = {int: "N", bool: None}.get(kind, "TEXT")
        yield Option(name, kind, field["help"], "Reading files", metavar)


def fit_options(without: Collection[str] = ()) -> Iterator[Option]:
    """Yield those options of `fit` that can be written as text."""
    panel = ""
    for name, field in FIELDS.items():
        panel = _PANELS.get(name, panel)
        if name in without:
            continue
        allowed, help = field.metadata["allowed"], field.metadata["help"]
        kinds = [kind for kind in allowed if isinstance(kind, Kind)]
        words = [word for word in allowed if isinstance(word, str)]
        if field.default is not None:
            help += f" Default: {field.default}."
        if any(kind.accepts(True) for kind in kinds):
            yield Option(name, bool, help, panel)
        elif any(kind.parse for kind in kinds):
            metavar = _METAVARS.get(name, "N")
            yield Option(name, str, help, panel, metavar, partial(_parsed, allowed))
        elif words:
            help += f" One of: {', '.join(words)}."
            yield Option(name, str, help, panel, "CHOICE", partial(_parsed, allowed))


def _parsed(allowed: Collection[Kind | str | None], text: str) -> Any:
    """Read a value. Text that is none of those allowed goes on, for `Options` to explain."""
    if None in allowed and text.lower() == "none":
        return None
    for kind in allowed:
        if isinstance(kind, Kind) and kind.parse:
            with suppress(ValueError):
                return kind.parse(text)
    return text


def taking(*groups: Iterable[Option]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command more options. Those that the user gave arrive in its `**options`."""
    options = {option.name: option for group in groups for option in group}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            for name, option in options.items():
                if (value := arguments.pop(name)) is not None:
                    arguments[name] = option.parse(value)
            command(**arguments)

        *own, _ = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [*own, *(option.parameter() for option in options.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
