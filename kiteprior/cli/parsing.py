"""The typer application, put together from the modules in `commands`."""

import pkgutil
from importlib import import_module
from typing import Annotated

import typer

from kiteprior.cli import commands
from kiteprior.version import __version__

COMMAND_NAMES = tuple(module.name for module in pkgutil.iter_modules(commands.__path__))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kiteprior {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Write down a plant's physics, lint it, and train an event forecaster that uses it."""


def run_command(arguments: list[str]) -> int:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    # Only the command asked for is loaded.
    for name in [name for name in COMMAND_NAMES if [name] == arguments[:1]] or COMMAND_NAMES:
        app.command(name)(import_module(f"{commands.__name__}.{name}").command)
    try:
        app(arguments, prog_name="kiteprior")
    except SystemExit as finished:
        return int(finished.code or 0)
    return 0
