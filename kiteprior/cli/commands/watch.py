import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.options import EncodingOption
from kiteprior.cli.output import tell, tell_notes
from kiteprior.cli.training_options import DetailsOption, DeviceOption, RunArgument
from kiteprior.errors import ConfigError


def command(
    run: RunArgument,
    follow: Annotated[
        Path | None,
        typer.Option(
            "--follow", "-f", metavar="FILE", help="Read this file as it grows, not standard input."
        ),
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep what is needed to carry on after a restart.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of the future of the `known` variables.")
    ] = None,
    device: DeviceOption = "cpu",
    silence: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Say that the feed is silent after this long without a row, as in 90 (seconds) or 10min. "
            "The default is three steps.",
        ),
    ] = None,
    details: DetailsOption = False,
    encoding: EncodingOption = None,
) -> None:
    """Read CSV rows as they come, and write each one's forecast and alarm as a line of JSON."""
    from kiteprior.data.sources.text import require_encoding
    from kiteprior.runs.folder import load_run
    from kiteprior.streaming.sources import followed_lines, standard_input, with_pauses
    from kiteprior.streaming.watcher import Watcher

    require_encoding(encoding)
    loaded = load_run(run, device)
    encoding = encoding or loaded.spec.encoding
    if follow and state and loaded.spec.time is None:
        raise ConfigError(
            f"the spec has no `time`, so after a restart the old rows of {follow} would look new",
            "send only new rows on standard input, as with `tail -n 0 -F`",
        )
    if not follow and sys.stdin.isatty():
        tell("Reading rows from the terminal: the header first, and Ctrl-D to end.")
    tell_notes(loaded.monitor.notes)
    source = follow.name if follow else "input"
    watcher = Watcher(
        loaded,
        state=state,
        schedule=schedule,
        warn=_warn,
        source=source,
        silence=True if silence is None else silence,
        details=details,
        encoding="UTF-8",
    )
    lines = followed_lines(follow, encoding=encoding) if follow else standard_input(encoding)
    for record in watcher.records(with_pauses(lines)):
        print(json.dumps(record, default=str), flush=True)


def _warn(text: str) -> None:
    tell(f"warning: {text}")
