from enum import StrEnum
from typing import Annotated

import typer


class LintFormat(StrEnum):
    text = "text"
    json = "json"
    github = "github"
    sarif = "sarif"


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(help="Specs, folders or globs; the current folder if none.", metavar="PATH..."),
    ] = None,
    output: Annotated[
        LintFormat, typer.Option("--format", help="How to print the findings.")
    ] = LintFormat.text,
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
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Pass a folder that holds no spec, as a hook must.")
    ] = False,
) -> None:
    """Check specs for errors and likely modelling mistakes."""
    from kiteprior.cli.linting import run_lint

    status = run_lint(
        paths or (),
        output,
        select=select or (),
        ignore=ignore or (),
        strict=strict,
        fix=fix,
        allow_empty=allow_empty,
    )
    raise typer.Exit(status)
