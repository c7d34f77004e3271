from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kiteprior.cli.options import EncodingOption, EventsOption, FromOption, QueryOption, ToOption, selected
from kiteprior.cli.output import format_table, say, say_json, tell

if TYPE_CHECKING:
    from kiteprior.runs.coverage.results import Coverage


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
        say(_render(result))
    raise typer.Exit(0 if passed else 1)


def _render(result: "Coverage") -> str:
    from kiteprior.language.writing import counted
    from kiteprior.runs.coverage.results import INJECTION_HEADER

    watches = [
        [each.name, each.kind, ", ".join(each.laws) or "none" + (f": {each.remark}" if each.remark else "")]
        for each in result.watches
    ]
    blocks = [format_table(["name", "is a", "laws that watch it"], watches)]
    if result.lookalikes:
        groups = [[", ".join(each.names), ", ".join(each.laws), each.remedy] for each in result.lookalikes]
        blocks.append(format_table(["look alike", "all break only", "what would tell them apart"], groups))
    if result.injections:
        title = f"Each fault lasts {result.fault_rows} rows. The smallest shows in half of the trials."
        blocks.append(
            f"{title}\n{format_table(INJECTION_HEADER, (each.cells() for each in result.injections))}"
        )
    verdict = f"Unwatched: {', '.join(result.unwatched)}." if result.unwatched else "Every sensor is watched."
    if any(not each.laws for each in result.watches):
        verdict += " `kiteprior suggest` can find laws for them."
    alike = counted(len(result.lookalikes), "group") if result.lookalikes else "No groups"
    return "\n\n".join([*blocks, f"{verdict}\n{alike} of look-alikes."])
