"""The `kiteprior` program: finds the command, runs it, and turns errors into messages."""

import io
import os
import sys

from kiteprior.errors import KitepriorError


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    # A redirected stream on Windows, or an ASCII locale, lacks signs such as Δ and the user's own letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(arguments)
    except KitepriorError as error:
        _complain(str(error), located=error.exit_status == 1)
        return error.exit_status
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if error.filename else ""
        _complain(f"{error.strerror or error}{where}")
        return 2
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130


def _dispatch(arguments: list[str]) -> int:
    # Importing typer takes longer than linting a spec, and a plain list of paths needs no parser.
    if arguments[:1] == ["lint"] and arguments[1:] and not any(each.startswith("-") for each in arguments):
        from kiteprior.cli.linting import run_lint

        return run_lint(arguments[1:])
    from kiteprior.cli.parsing import run_command

    return run_command(arguments)


def _complain(message: str, *, located: bool = False) -> None:
    from kiteprior.cli.output import printable

    print(printable(message if located else f"error: {message}"), file=sys.stderr)


def main() -> None:
    sys.exit(run(sys.argv[1:]))
