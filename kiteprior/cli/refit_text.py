"""What `refit` prints."""

from kiteprior.cli.output import format_table
from kiteprior.language.writing import counted
from kiteprior.runs.refitting.baseline import Refit
from kiteprior.runs.refitting.changes import ROWS_BROKEN, Change
from kiteprior.runs.refitting.groups import title

_MOST_SHOWN = 12


def render(result: Refit) -> str:
    shares = [
        (name, f"{before:.1%}", f"{after:.1%}")
        for name, (before, after) in result.shares.items()
        if name != "event_likely" or result.run.forecaster
    ]
    overall = format_table(["share of these rows with", "before", "after"], shares)
    changes = sorted(result.changes, key=lambda change: -(change.figure(ROWS_BROKEN).before or 0))
    return "\n\n".join([result.summary, *first_few([_table(change) for change in changes]), overall])


def first_few(texts: list[str]) -> list[str]:
    rest = len(texts) - _MOST_SHOWN
    return [*texts[:_MOST_SHOWN], f"and {rest:,} more; --format json has them all"] if rest > 1 else texts


def _table(change: Change) -> str:
    heading = f"{title(change.law, (change.asset, change.mode))}, on {counted(change.rows, 'row')}"
    rows = [
        (each.name, *(_number(value, each.unit) for value in (each.before, each.after)), each.unit)
        for each in change.figures
    ]
    return format_table([heading, "before", "after", "unit"], rows)


def _number(value: float | None, unit: str) -> str | None:
    if value is None:
        return None
    return f"{value:.1f}" if unit == "%" else f"{float(f'{value:.4g}'):z,.12g}"
