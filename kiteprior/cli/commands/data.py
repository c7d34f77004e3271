from typing import Annotated

import typer

from kiteprior.cli.output import format_table, say, tell


def command(
    name: Annotated[
        str | None, typer.Argument(help="A built-in data set. Without one, all are listed.")
    ] = None,
    fetch: Annotated[
        bool, typer.Option("--fetch", help="Download what is missing, and verify every file.")
    ] = False,
) -> None:
    """List the built-in data sets, show one's credit, licence and files, or fetch it."""
    from kiteprior.data import registry
    from kiteprior.data.builtin import catalogue, download
    from kiteprior.errors import ConfigError

    if name is None:
        if fetch:
            raise ConfigError(
                "--fetch needs a data set", f"choose from {', '.join(registry.dataset_names())}"
            )
        table = catalogue.list_datasets()
        say(format_table(table.columns, table.to_numpy().tolist()))
        return
    entry = registry.entry(name.lower())
    if fetch:
        download.verify(entry, download.fetch(entry, progress=tell))
    say(catalogue.describe(entry))
