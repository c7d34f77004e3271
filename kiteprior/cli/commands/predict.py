import sys
from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.options import DataOption
from kiteprior.cli.output import tell, tell_notes
from kiteprior.cli.training_options import DetailsOption, DeviceOption, RunArgument
from kiteprior.language.writing import counted


def command(
    run: RunArgument,
    data: DataOption,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A .csv, .csv.gz or .parquet file; by default standard output."),
    ] = None,
    device: DeviceOption = "auto",
    details: DetailsOption = False,
) -> None:
    """Write each row's probabilities, alarm, cause and health."""
    from kiteprior.data.loading import load_dataset
    from kiteprior.data.sources import refuse_overwriting
    from kiteprior.runs.folder import load_run
    from kiteprior.runs.prediction import predict_blocks, write_csv, write_forecasts

    if out:
        refuse_overwriting(out, data)
    loaded = load_run(run, device)
    dataset = load_dataset(loaded.spec, data)
    tell_notes([*dataset.notes, *loaded.monitor.notes])
    blocks = predict_blocks(loaded, dataset, details=details)
    if out is None:
        write_csv(blocks, sys.stdout)
    else:
        write_forecasts(blocks, out)
        tell(f"Wrote {counted(sum(map(len, dataset.series)), 'row')} to {out}")
