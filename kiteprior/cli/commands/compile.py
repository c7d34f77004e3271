from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.options import (
    DataOption,
    EncodingOption,
    EventsOption,
    FromOption,
    NormalOption,
    QueryOption,
    SplitOption,
    ToOption,
    UnfailedOption,
    selected,
)


def command(
    spec: Annotated[Path, typer.Argument(help="The .prior file.", show_default=False)],
    data: DataOption = [],  # noqa: B006
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The folder to write; by default compiled/SPEC.")
    ] = None,
    split: SplitOption = None,
    events: EventsOption = None,
    normal: NormalOption = None,
    unfailed: UnfailedOption = None,
    start: FromOption = None,
    end: ToOption = None,
    encoding: EncodingOption = None,
    query: QueryOption = None,
) -> None:
    """Compile a spec to tensors and a manifest. With data, fit its laws and add the tensors of every row."""
    from kiteprior.cli.compile_text import notes, summary
    from kiteprior.cli.output import say, tell_notes
    from kiteprior.compiler.compiling import compile_spec

    out = out or Path("compiled", spec.stem)
    compiled = compile_spec(
        spec,
        selected(data, start, end, encoding, query) if data or normal or unfailed else None,
        out,
        events=events,
        normal=normal,
        unfailed=unfailed,
        split=split,
    )
    tell_notes(notes(compiled))
    say(f"{summary(compiled)}\n\nwrote {out}")
