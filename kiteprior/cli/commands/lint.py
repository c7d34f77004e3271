from enum import StrEnum
from typing import Annotated

import typer

from kiteprior.cli.output import say, say_json, tell


class Format(StrEnum):
    text = "text"
    json = "json"
    github = "github"
    sarif = "sarif"


def _split(lists: list[str] | None) -> list[str]:
    return [code for listed in lists or () for code in listed.replace(",", " ").split()]


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(help="Specs, folders or globs; the current folder if none.", metavar="PATH..."),
    ] = None,
    output: Annotated[Format, typer.Option("--format", help="How to print the findings.")] = Format.text,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on warnings too. Advice never fails.")
    ] = False,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="CODES", help="Besides errors, report only these, such as W2,W401."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="CODES", help="Do not report these warnings or advice, such as A."),
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Apply the safe fixes to the files.")] = False,
) -> None:
    """Check specs for errors and likely modelling mistakes."""
    from kiteprior.language.linting.running import lint_paths
    from kiteprior.language.rendering import render, summary

    result = lint_paths(paths or ["."], select=_split(select), ignore=_split(ignore), strict=strict, fix=fix)
    tally = summary(result.diagnostics, len(result.files), result.fixed)
    if output is Format.text:
        say("\n\n".join(filter(None, [render(result.diagnostics, result.sources), tally])))
    else:
        from kiteprior.language.linting import formats

        if output is Format.github:
            for diagnostic in result.diagnostics:
                say(formats.as_github(diagnostic))
        else:
            say_json((formats.as_json if output is Format.json else formats.as_sarif)(result.diagnostics))
        tell(tally)
    raise typer.Exit(int(result.failed))
