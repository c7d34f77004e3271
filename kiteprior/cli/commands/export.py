from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.output import say
from kiteprior.cli.training_options import RunArgument


def command(
    run: RunArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to write.")] = Path("model.onnx"),
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a run as one ONNX file, to serve without torch."""
    if out.exists() and not force:
        raise typer.BadParameter(f"{out} already exists; add --force to replace it", param_hint="-o")

    from kiteprior.deployment.exporting import export

    export(run, out)
    say(f"Wrote {out}")
