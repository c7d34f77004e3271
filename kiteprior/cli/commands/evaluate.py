from typing import Annotated, Literal

import typer

from kiteprior.cli.options import (
    DataOption,
    DeviceOption,
    EncodingOption,
    EventsOption,
    FromOption,
    QueryOption,
    RunArgument,
    TablesOption,
    ToOption,
    selected,
)
from kiteprior.cli.output import say, say_json, tell
from kiteprior.cli.scores_text import strata_text


def command(
    run: RunArgument,
    data: DataOption,
    part: Annotated[
        str | None,
        typer.Option(
            help="train, validation, test or all. By default: test of the run's own data, all of other data."
        ),
    ] = None,
    events: EventsOption = None,
    device: DeviceOption = "auto",
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    start: FromOption = None,
    end: ToOption = None,
    encoding: EncodingOption = None,
    query: QueryOption = None,
    tables: TablesOption = False,
) -> None:
    """Score a run's forecasts and alarms against labelled data."""
    from kiteprior.runs.folder import load_run
    from kiteprior.runs.scorecard import scorecard
    from kiteprior.runs.scoring import evaluate
    from kiteprior.runs.verdicts import run_verdict_texts, verdict_text

    loaded = load_run(run, device)
    result = evaluate(loaded, selected(data, start, end, encoding, query), part=part, events=events)
    for warning in result.warnings:
        tell(f"warning: {warning}")
    if output_format == "json":
        say_json(result.to_json())
        return
    lines, stored = scorecard(loaded, result.scores["alarms"], result.part), run_verdict_texts(loaded)
    for event, details in result.verdict_details.items():
        lines.append(verdict_text(event, details))
        if event in stored:
            lines.append(f"From training: {stored[event]}")
    say("\n".join(lines) + (f"\n\n{strata_text(result.scores)}" if tables else ""))
