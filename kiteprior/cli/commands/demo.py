from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.training_options import ConfigOption, DeviceOption, SeedOption


def command(
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A new folder; by default runs/demo-N.")
    ] = None,
    seed: SeedOption = 0,
    config: ConfigOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Simulate a small pumped network, train with and without its priors, and show what they gained."""
    from kiteprior.cli.output import format_table, say
    from kiteprior.cli.progress import progress_bars
    from kiteprior.cli.scores_text import alarms_text
    from kiteprior.demonstration import demo
    from kiteprior.runs.claim import next_folder

    folder = out or next_folder("demo")
    with progress_bars() as progress:
        result = demo(folder, seed=seed, config=config, device=device, progress=progress)
    spec, gains = result.run.spec, result.gains
    say(
        f"Simulated a pumped network with leaks and overflows, and compiled {folder / 'plant.prior'}: "
        f"{len(spec.variables)} variables, {len(spec.constraints)} laws and rules, "
        f"{len(spec.edges)} causal edges.\n"
    )
    say(f"Test h-AUROC\n{format_table(list(gains.columns), gains.itertuples(index=False))}\n")
    say(alarms_text(result.run.metrics["test"]["alarms"]))
    say(f"\nNext: kiteprior report {result.run.path} --data {folder / 'plant.csv'}")
