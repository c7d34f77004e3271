from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.options import (
    DataOption,
    EncodingOption,
    EventsOption,
    FromOption,
    NormalOption,
    QueryOption,
    ToOption,
    UnfailedOption,
    selected,
)


class CheckFormat(StrEnum):
    text = "text"
    json = "json"


def command(
    spec: Annotated[Path, typer.Argument(help="The .prior file.", show_default=False)],
    data: DataOption,
    output: Annotated[
        CheckFormat, typer.Option("--format", help="How to print the report.")
    ] = CheckFormat.text,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    allow: Annotated[
        float,
        typer.Option(metavar="PERCENT", help="The share of rows that may be broken, stuck or out of range."),
    ] = 0.0,
    events: EventsOption = None,
    normal: NormalOption = None,
    unfailed: UnfailedOption = None,
    start: FromOption = None,
    end: ToOption = None,
    encoding: EncodingOption = None,
    query: QueryOption = None,
) -> None:
    """Hold a spec against data, with no training. Exits with 1 where they disagree."""
    from kiteprior.checking.agreement import check
    from kiteprior.cli.check_text import render
    from kiteprior.cli.output import say, say_json

    report = check(
        spec,
        selected(data, start, end, encoding, query),
        events=events,
        normal=normal,
        unfailed=unfailed,
        allow=allow,
    )
    passed = report.passed(strict=strict)
    if output is CheckFormat.json:
        say_json({"passed": passed, **report.to_json()})
    else:
        say(render(report, strict=strict))
    raise typer.Exit(0 if passed else 1)
