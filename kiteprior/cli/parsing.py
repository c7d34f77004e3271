"""The typer application, put together from the modules in `commands`."""

from importlib import import_module
from typing import Annotated

import typer

from kiteprior.cli import commands
from kiteprior.version import __version__

# In the order of a user's work, as in the manual.
GROUPS = {
    "Start": ["demo"],
    "Bring data": ["data"],
    "Write a spec": ["init", "suggest", "fmt", "graph", "lsp"],
    "Test it": ["lint", "explain", "check"],
    "Train": ["train", "pretrain"],
    "Read the scores": ["evaluate", "report", "ablate"],
    "Alarms": ["predict", "coverage", "backtest"],
    "Go live": ["watch", "serve"],
    "Maintain": ["refit"],
    "Program": ["compile", "export"],
}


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
    group_of = {name: group for group, names in GROUPS.items() for name in names}
    # Only the command asked for is loaded.
    for name in [name for name in group_of if [name] == arguments[:1]] or group_of:
        module = import_module(f"{commands.__name__}.{name}")
        app.command(name, rich_help_panel=group_of[name])(module.command)
    try:
        app(arguments, prog_name="kiteprior")
    except SystemExit as finished:
        return int(finished.code or 0)
    return 0
