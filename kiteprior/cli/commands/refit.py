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
    from kiteprior.runs.refitting.review import Episode, Review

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
    add: Annotated[
        bool, typer.Option("--add", help="Add these rows to what counts as normal, and forget nothing.")
    ] = False,
    marks: Annotated[
        Path | None,
        typer.Option(
            help='Add the alarms marked false: the page\'s "All marks", or the folder of the service.'
        ),
    ] = None,
    monitor: Annotated[
        str | None, typer.Option(help="Whose marks to take, if there are several monitors.")
    ] = None,
    start: FromOption = None,
    end: ToOption = None,
    events: EventsOption = None,
    false_alarms_per_day: Annotated[
        float | None, typer.Option(help="The budget for the new limits; by default the run's own.")
    ] = None,
    accept_losses: Annotated[
        bool, typer.Option("--accept-losses", help="Write it even if it loses a real fault or blinds a law.")
    ] = False,
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    device: DeviceOption = "auto",
    force: ForceOption = False,
    encoding: EncodingOption = None,
    query: QueryOption = None,
) -> None:
    """Add healthy rows to what counts as normal, or give laws a new baseline after an overhaul."""
    from kiteprior.runs.refitting.baseline import refit

    def show(result: "Refit") -> None:
        tell_notes(result.notes)
        if output_format == "json":
            say_json(result.to_json())
        else:
            say(_render(result))
        losses = result.losses if accept_losses or not out else ()
        for warning in [*_first_few(result.warnings), *_first_few(list(losses))]:
            tell(f"warning: {warning}")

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
        add=add,
        marks=marks,
        monitor=monitor,
        accept_losses=accept_losses,
        on_reviewed=show,
    )
    if out:
        tell(f"Saved to {out}; {run} is unchanged")
    elif result.losses and not accept_losses:
        tell("Nothing was written; with -o it would be refused, unless you add --accept-losses")
    else:
        tell("Nothing was written; add -o FOLDER to keep it")


def _render(result: "Refit") -> str:
    from kiteprior.runs.refitting.changes import ROWS_BROKEN

    shares = [
        (name, f"{before:.1%}", f"{after:.1%}")
        for name, (before, after) in result.shares.items()
        if name != "event_likely" or result.run.forecaster
    ]
    overall = format_table(["share of these rows with", "before", "after"], shares)
    changes = sorted(result.changes, key=lambda change: -(change.figure(ROWS_BROKEN).before or 0))
    tables = _first_few([_table(change) for change in changes])
    return "\n\n".join([result.summary, *tables, overall, _review(result.review)])


def _review(review: "Review") -> str:
    faults = len(review.faults_caught) + len(review.faults_lost) + len(review.faults_missed)
    lines = [
        f"Past alarms: {len(review.alarms_gone):,} gone, {len(review.alarms_kept):,} kept, "
        f"{len(review.alarms_new):,} new.",
        *_listed("gone", review.alarms_gone),
        *_listed("new", review.alarms_new),
        f"Real faults: {len(review.faults_lost):,} lost, {len(review.faults_caught):,} caught, "
        f"{len(review.faults_missed):,} missed as before."
        if faults
        else "Real faults: none is known. Give a log with --events, to see whether any would be lost.",
        *_listed("lost", review.faults_lost),
    ]
    return "\n".join(lines)


def _listed(fate: str, episodes: list["Episode"]) -> list[str]:
    return [
        f"  {line}"
        for line in _first_few([f"{fate:<4}  {each}  {', '.join(each.causes)}" for each in episodes])
    ]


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
