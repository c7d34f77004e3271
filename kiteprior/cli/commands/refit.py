from pathlib import Path
from typing import Annotated, Literal

import typer

from kiteprior.cli.options import (
    DataOption,
    EncodingOption,
    EventsOption,
    FromOption,
    QueryOption,
    ToOption,
    selected,
)
from kiteprior.cli.output import say, say_json, tell, tell_notes
from kiteprior.cli.training_options import DeviceOption, ForceOption, RunArgument
from kiteprior.cli.words import words


def command(
    run: RunArgument,
    data: DataOption,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A folder for the new run. Without it, nothing is written."),
    ] = None,
    law: Annotated[
        list[str] | None,
        typer.Option(help="Refit only this law or rule; by default every law. Repeats."),
    ] = None,
    asset: Annotated[
        list[str] | None,
        typer.Option(help="Refit only this series of a fleet, or this part of a plant. Repeats."),
    ] = None,
    start: FromOption = None,
    end: ToOption = None,
    events: EventsOption = None,
    false_alarms_per_day: Annotated[
        float | None, typer.Option(help="The budget for the new limits; by default the run's own.")
    ] = None,
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    device: DeviceOption = "auto",
    force: ForceOption = False,
    encoding: EncodingOption = None,
    query: QueryOption = None,
) -> None:
    """Give laws or assets a new baseline after an overhaul, with no retraining."""
    from kiteprior.cli.refit_text import first_few, render
    from kiteprior.runs.refitting.baseline import refit

    result = refit(
        run,
        selected(data, start, end, encoding, query),
        out,
        laws=words(law),
        assets=asset or (),
        events=events,
        false_alarms_per_day=false_alarms_per_day,
        device=device,
        force=force,
    )
    tell_notes(result.notes)
    if output_format == "json":
        say_json(result.to_json())
    else:
        say(render(result))
    for warning in first_few(result.warnings):
        tell(f"warning: {warning}")
    tell(f"Saved to {out}; {run} is unchanged" if out else "Nothing was written; add -o FOLDER to keep it")
