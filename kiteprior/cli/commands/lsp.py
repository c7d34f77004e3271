from importlib.util import find_spec
from typing import Annotated

import typer

from kiteprior.errors import MissingExtraError


def command(
    # Many editors pass these unasked.
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,
    editor_process: Annotated[str | None, typer.Option("--clientProcessId", hidden=True)] = None,
) -> None:
    """Run the language server for an editor, on standard input and output."""
    if find_spec("pygls") is None:
        raise MissingExtraError("the language server", "lsp")
    from kiteprior.language.lsp.server import server

    server.start_io()
