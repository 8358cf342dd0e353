"""The command line. Each command is a module that only passes its arguments on and prints."""

import atexit
import ctypes
import gc
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import slopewise
from slopewise.cli import compare, export, fit, predict, rolling, score, show, update
from slopewise.cli.options import CommandWithPanels
from slopewise.cli.terminal import guarded

_M_ARENA_MAX = -8

_COMMANDS = (
    fit.fit,
    predict.predict,
    score.score,
    compare.compare,
    update.update,
    rolling.rolling,
    show.show,
    export.export,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"slopewise {slopewise.__version__}")
        raise typer.Exit


def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Linear regression by gradient descent: untuned, certified and fast.

    Start with: slopewise fit data.csv --target price -o model.json
    """


def _application(commands: Sequence[Callable[..., None]]) -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        epilog="Exit status: 0 done, 2 bad input or usage, 3 not converged or diverged.",
    )
    application.callback()(_common)
    for command in commands:
        application.command(cls=CommandWithPanels)(guarded(command))
    return application


app = _application(_COMMANDS)


def _application_for(arguments: list[str]) -> typer.Typer:
    """Typer builds every option of every command, so it is given only those that are needed."""
    if arguments in (["--help"], ["-h"]):
        listing = _application([])
        for command in _COMMANDS:
            listing.command(command.__name__, help=command.__doc__)(lambda: None)
        return listing
    named = [command for command in _COMMANDS if command.__name__ in arguments[:1]]
    return _application(named) if named else app


def main() -> None:
    """Run the command that `sys.argv` names."""
    _exit_on_signals()
    _tune_process()
    # Typer's own expansion on Windows would take sales[1].csv for a pattern that means sales1.csv.
    _application_for(sys.argv[1:])(prog_name="slopewise", windows_expand_args=False)


def _exit_on_signals() -> None:
    """An exit, unlike a signal's own action, removes half-written and temporary files."""

    def leave(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # A closing terminal and its shell both hang up.
        sys.exit(128 + number)

    for name in "SIGTERM", "SIGHUP", "SIGBREAK":
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, leave)


def _tune_process() -> None:
    """Settings that a library must leave alone, but a program may choose."""
    # The collector would spend a sixth of a small fit going over the imported modules.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Typer checks values with Pydantic, which would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # glibc reserves 64 MB for each thread, which would break a limit set by `ulimit -v`.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 2)
