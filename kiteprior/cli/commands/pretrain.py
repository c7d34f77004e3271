from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.options import (
    ConfigOption,
    DataOption,
    DeviceOption,
    EncodingOption,
    ForceOption,
    FromOption,
    PresetOption,
    QueryOption,
    ResumeOption,
    SeedOption,
    SplitOption,
    ToOption,
    selected,
)
from kiteprior.cli.output import say, tell


def command(
    specs: Annotated[list[Path], typer.Argument(help="A .prior file for each plant.", show_default=False)],
    data: DataOption,
    out: Annotated[Path, typer.Option("--out", "-o", help="The encoder folder.")] = Path("encoder"),
    seed: SeedOption = 0,
    config: ConfigOption = None,
    preset: PresetOption = None,
    device: DeviceOption = "auto",
    split: SplitOption = None,
    resume: ResumeOption = False,
    force: ForceOption = False,
    start: FromOption = None,
    end: ToOption = None,
    encoding: EncodingOption = None,
    query: QueryOption = None,
) -> None:
    """Train an encoder without labels. With several plants, give one --data for each, in the same order."""
    if len(specs) not in (1, len(data)):
        raise typer.BadParameter(f"{len(specs)} specs need {len(specs)} --data options, not {len(data)}")

    from kiteprior.cli.progress import is_leader, progress_bars
    from kiteprior.runs.transfer import pretrain

    sources = [data] if len(specs) == 1 else [[source] for source in data]
    with progress_bars() as progress:
        encoder = pretrain(
            [
                (spec, selected(own, start, end, encoding, query))
                for spec, own in zip(specs, sources, strict=True)
            ],
            out,
            seed=seed,
            config=config,
            preset=preset,
            split=split,
            device=device,
            resume=resume,
            force=force,
            progress=progress,
        )
    if is_leader():
        for warning in encoder.warnings:
            tell(f"warning: {warning}")
        say(f"Saved to {out}. Use it with: kiteprior train SPEC --data DATA --encoder {out}")
