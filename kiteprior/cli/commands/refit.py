from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kiteprior.cli.options import (
    DataOption,
    DeviceOption,
    EncodingOption,
    EventsOption,
    ForceOption,
    FromOption,
    QueryOption,
    RunArgument,
    ToOption,
    selected,
    words,
)
from kiteprior.cli.output import format_table, say, say_json, tell, tell_notes

if TYPE_CHECKING:
    from kiteprior.runs.refitting.baseline import Refit
    from kiteprior.runs.refitting.changes import Change

_MOST_SHOWN = 12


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
        say(_render(result))
    for warning in _first_few(result.warnings):
        tell(f"warning: {warning}")
    tell(f"Saved to {out}; {run} is unchanged" if out else "Nothing was written; add -o FOLDER to keep it")


def _render(result: "Refit") -> str:
    from kiteprior.runs.refitting.changes import ROWS_BROKEN

    shares = [
        (name, f"{before:.1%}", f"{after:.1%}")
        for name, (before, after) in result.shares.items()
        if name != "event_likely" or result.run.forecaster
    ]
    overall = format_table(["share of these rows with", "before", "after"], shares)
    changes = sorted(result.changes, key=lambda change: -(change.figure(ROWS_BROKEN).before or 0))
    return "\n\n".join([result.summary, *_first_few([_table(change) for change in changes]), overall])


def _first_few(texts: list[str]) -> list[str]:
    rest = len(texts) - _MOST_SHOWN
    return [*texts[:_MOST_SHOWN], f"and {rest:,} more; --format json has them all"] if rest > 1 else texts


def _table(change: "Change") -> str:
    from kiteprior.language.writing import counted
    from kiteprior.runs.refitting.groups import title

    heading = f"{title(change.law, (change.asset, change.mode))}, on {counted(change.rows, 'row')}"
    rows = [
        (each.name, *(_number(value, each.unit) for value in (each.before, each.after)), each.unit)
        for each in change.figures
    ]
    return format_table([heading, "before", "after", "unit"], rows)


def _number(value: float | None, unit: str) -> str | None:
    if value is None:
        return None
    return f"{value:.1f}" if unit == "%" else f"{float(f'{value:.4g}'):z,.12g}"
