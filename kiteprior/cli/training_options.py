"""Options shared by the commands that train or run a model."""

from pathlib import Path
from typing import Annotated

import typer

RunArgument = Annotated[Path, typer.Argument(help="A run folder written by `train`.", show_default=False)]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result on CPU.")]
ConfigOption = Annotated[Path | None, typer.Option(help="A YAML file of training settings.")]
PresetOption = Annotated[str | None, typer.Option(help="Start from the settings of `paper` or `hepa`.")]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
ResumeOption = Annotated[bool, typer.Option("--resume", help="Finish a training that was interrupted.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace an earlier result in the output folder.")]
DetailsOption = Annotated[
    bool, typer.Option("--details", help="Add each law's residual, measured and expected value, and limit.")
]
