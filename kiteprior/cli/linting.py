"""The body of `lint`. It does without typer, whose start-up takes longer than linting a plant."""

from collections.abc import Sequence

from kiteprior.cli.options import words
from kiteprior.cli.output import say, say_json, tell
from kiteprior.language.linting.running import lint_paths
from kiteprior.language.rendering import render, summary


def run_lint(
    paths: Sequence[str],
    output: str = "text",
    *,
    select: Sequence[str] = (),
    ignore: Sequence[str] = (),
    strict: bool = False,
    fix: bool = False,
    allow_empty: bool = False,
) -> int:
    """Print the findings and return the exit status."""
    result = lint_paths(
        paths or ["."],
        select=words(select),
        ignore=words(ignore),
        strict=strict,
        fix=fix,
        allow_empty=allow_empty,
    )
    tally = summary(result.diagnostics, len(result.files), result.fixed)
    if output == "text":
        say("\n\n".join(filter(None, [render(result.diagnostics, result.sources), tally])))
        return int(result.failed)
    from kiteprior.language.linting import formats

    if output == "github":
        for diagnostic in result.diagnostics:
            say(formats.as_github(diagnostic))
    else:
        say_json((formats.as_json if output == "json" else formats.as_sarif)(result.diagnostics))
    tell(tally)
    return int(result.failed)
