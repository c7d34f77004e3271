from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kiteprior.cli.output import say, tell
from kiteprior.errors import ConfigError
from kiteprior.storage import atomic_file


class Format(StrEnum):
    svg = "svg"
    dot = "dot"
    mermaid = "mermaid"


_ENDINGS = {".svg": "svg", ".dot": "dot", ".gv": "dot", ".mmd": "mermaid", ".mermaid": "mermaid"}


def command(
    spec: Annotated[Path, typer.Argument(help="A .prior file.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The file to write; by default standard output.")
    ] = None,
    format: Annotated[
        Format | None, typer.Option(help="By default the one that the ending of -o names, or svg.")
    ] = None,
    laws: Annotated[bool, typer.Option(help="Draw the laws too, or only the causal graph.")] = True,
) -> None:
    """Draw a spec's variables, causal edges and laws."""
    from kiteprior.language import drawing, load_spec

    if out and out.suffix.lower() == ".prior":
        raise ConfigError(f"{out} is named like a spec", "choose a file that ends in .svg, .dot or .mmd")
    chosen = format or (_ENDINGS.get(out.suffix.lower()) if out else "svg")
    if chosen is None:
        raise ConfigError(
            f"cannot tell a format from {out}", "end it in .svg, .dot or .mmd, or give --format"
        )
    draw = {"svg": drawing.to_svg, "dot": drawing.to_dot, "mermaid": drawing.to_mermaid}[chosen]
    picture = draw(load_spec(spec), laws=laws)
    if out is None:
        say(picture.rstrip())
        return
    with atomic_file(out) as draft:
        draft.write_text(picture, encoding="utf-8")
    tell(f"Wrote {out}")
