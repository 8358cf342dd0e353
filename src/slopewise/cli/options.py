"""Command-line options, generated from the definitions that the Python interface uses."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial, wraps
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from slopewise import options as registry
from slopewise.options.kinds import FLAG
from slopewise.options.registry import OTHER_NAMES

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        show_default=False,
        help="CSV or other text, JSON Lines or LIBSVM, compressed or not; Parquet, or a folder "
        "of it; Arrow; NumPy; Excel. '-' is standard input.",
    ),
]
ModelFile = Annotated[
    str, typer.Argument(metavar="MODEL", show_default=False, help="A file saved by 'fit -o'.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]


class Flag(NamedTuple):
    """One keyword of the Python interface.

    Attributes:
        kind: What Typer reads: `str`, `int`, `bool` or `list[str]`.
        parse: Turns that into the keyword's value.
        alias: Another spelling of the flag.
    """

    name: str
    kind: Any
    help: str
    panel: str
    metavar: str | None = None
    parse: Callable[[Any], Any] = lambda value: value
    alias: str | None = None

    def parameter(self) -> inspect.Parameter:
        """Declare the option to Typer. One that is not given reads as None."""
        flag = self.name.replace("_", "-")
        flags = [f"--{flag}/--no-{flag}" if self.kind is bool else f"--{flag}"]
        if self.alias:
            flags.append(self.alias)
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

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Offer our name for another library's option. The nearest spelling would mislead."""
        flags = {flag for parameter in self.params for flag in parameter.opts}
        for given in (argument.partition("=")[0] for argument in args if argument[:2] == "--"):
            ours = "--" + OTHER_NAMES.get(given[2:].replace("-", "_"), "").replace("_", "-")
            if ours in flags and given not in flags:
                ctx.fail(f"No such option: {given}. Did you mean {ours}?")
        return super().parse_args(ctx, args)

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


def table_options(only: Collection[str] = registry.COLUMN_OPTIONS) -> Iterator[Flag]:
    """Yield the options that choose columns."""
    return _options_named(only)


def reading_options() -> Iterator[Flag]:
    """Yield the options that say how a file is written."""
    return _options_named(registry.READING_OPTIONS)


def fit_options(without: Collection[str] = ()) -> Iterator[Flag]:
    """Yield the options that say how to fit."""
    return _options_named(registry.FIELDS.keys() - without)


def _options_named(names: Collection[str]) -> Iterator[Flag]:
    """Yield those of these options that can be written as text, each in its group's panel."""
    for panel, group in registry.GROUPS.items():
        for name, declared in group.items():
            if name in names and (option := _as_flag(name, declared, panel)):
                yield option


def _as_flag(name: str, declared: registry.Option, panel: str) -> Flag | None:
    default = "" if declared.default is None else f" Default: {declared.default}."
    option = Flag(name, str, declared.help + default, panel, alias=declared.alias)
    written = next((kind for kind in declared.kinds if kind.parse), None)
    if FLAG in declared.kinds:
        return option._replace(kind=bool)
    if written and written.repeats:
        return option._replace(kind=list[str], metavar=written.metavar, parse=written.gather)
    option = option._replace(parse=partial(_parsed, declared))
    if written:
        return option._replace(metavar=written.metavar)
    if not declared.words:
        return None
    is_listed = all(repr(word) in declared.help for word in declared.words)
    choices = "" if is_listed else f" One of: {', '.join(declared.words)}."
    return option._replace(help=option.help + choices, metavar="CHOICE")


def _parsed(declared: registry.Option, text: str) -> Any:
    """Read a value. Text that is none of those allowed goes on, for the check to explain."""
    if None in declared.allowed and text.lower() == "none":
        return None
    for kind in declared.kinds:
        if kind.parse:
            with suppress(ValueError):
                return kind.parse(text)
    return text


def taking(*groups: Iterable[Flag]) -> Callable[[Callable[..., None]], Callable[..., None]]:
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
