"""The `kiteprior` program: finds the command, runs it, and turns errors into messages."""

import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

import kiteprior
from kiteprior.cli import commands
from kiteprior.errors import KitepriorError

COMMAND_NAMES = tuple(module.name for module in pkgutil.iter_modules(commands.__path__))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kiteprior {kiteprior.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Write down a plant's physics, lint it, and train an event forecaster that uses it."""


def build_app(names: tuple[str, ...] = COMMAND_NAMES) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name in names:
        app.command(name)(import_module(f"{commands.__name__}.{name}").command)
    return app


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    # Loading only the command asked for keeps `lint` quick.
    names = tuple(name for name in COMMAND_NAMES if [name] == arguments[:1]) or COMMAND_NAMES
    try:
        build_app(names)(arguments, prog_name="kiteprior")
    except SystemExit as finished:
        return int(finished.code or 0)
    except KitepriorError as error:
        _complain(str(error), located=error.exit_status == 1)
        return error.exit_status
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if error.filename else ""
        _complain(f"{error.strerror or error}{where}")
        return 2
    return 0


def _complain(message: str, *, located: bool = False) -> None:
    from kiteprior.cli.output import printable

    print(printable(message if located else f"error: {message}"), file=sys.stderr)


def main() -> None:
    sys.exit(run(sys.argv[1:]))
