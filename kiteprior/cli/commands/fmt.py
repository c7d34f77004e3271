from typing import Annotated

import typer

from kiteprior.cli.output import say, tell
from kiteprior.language.writing import counted


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(help="Specs, folders or globs; the current folder if none.", metavar="PATH..."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if a file would change.")
    ] = False,
) -> None:
    """Rewrite specs in the standard style."""
    from kiteprior.language import SpecError
    from kiteprior.language.formatting import format_paths

    result = format_paths(paths or ["."], check=check)
    for error in result.refused.values():
        tell(f"{'' if isinstance(error, SpecError) else 'error: '}{error}\n")
    for file in result.changed:
        say(f"{'Would reformat' if check else 'Reformatted'} {file}")
    counts = {
        "to reformat" if check else "reformatted": len(result.changed),
        "already formatted": len(result.unchanged),
        "left untouched because of errors": len(result.refused),
    }
    say(", ".join(f"{counted(n, 'file')} {state}" for state, n in counts.items() if n) or "No file to format")
    statuses = [error.exit_status for error in result.refused.values()]
    raise typer.Exit(max([int(check and bool(result.changed)), *statuses]))
