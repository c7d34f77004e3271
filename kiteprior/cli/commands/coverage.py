from pathlib import Path
from typing import Annotated, Literal

import typer

from kiteprior.cli.options import EncodingOption, EventsOption, FromOption, QueryOption, ToOption, selected
from kiteprior.cli.output import say, say_json, tell


def command(
    subject: Annotated[Path, typer.Argument(metavar="SPEC_OR_RUN", help="A .prior file, or a run folder.")],
    data: Annotated[
        list[str] | None,
        typer.Option("--data", "-d", metavar="SOURCE", help="With a run: the data to inject faults into."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Also write the JSON here, for `report --coverage`.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if a sensor is unwatched.")] = False,
    distinct: Annotated[bool, typer.Option("--distinct", help="Exit with 1 if suspects look alike.")] = False,
    part: Annotated[
        str | None, typer.Option(help="train, validation, test or all, as for `evaluate`.")
    ] = None,
    events: EventsOption = None,
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    start: FromOption = None,
    end: ToOption = None,
    encoding: EncodingOption = None,
    query: QueryOption = None,
) -> None:
    """Say which faults the monitor would see, and which it could tell apart."""
    from kiteprior.cli.coverage_text import render
    from kiteprior.cli.progress import progress_bars
    from kiteprior.runs.coverage.survey import coverage

    with progress_bars() as progress:
        result = coverage(
            subject,
            selected(data, start, end, encoding, query) if data else None,
            out,
            part=part,
            events=events,
            progress=progress,
        )
    for warning in result.warnings:
        tell(f"warning: {warning}")
    passed = result.passed(strict=strict, distinct=distinct)
    if output_format == "json":
        say_json({"passed": passed, **result.to_json()})
    else:
        say(render(result))
    raise typer.Exit(0 if passed else 1)
