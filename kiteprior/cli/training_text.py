"""What `train` prints before and after the work."""

from typing import Any

from kiteprior.cli.output import format_table, say, tell, tell_notes
from kiteprior.cli.progress import is_leader
from kiteprior.cli.scores_text import alarms_text, comparison_text, strata_text
from kiteprior.evaluation.folds.account import COLUMNS, cells, heading, standing
from kiteprior.learning.problem import Problem
from kiteprior.monitoring.sensitivity import EXPLANATION, sensitivities
from kiteprior.runs.run import Run
from kiteprior.runs.training import split_table
from kiteprior.runs.verdicts import run_verdict_texts


def announce(problem: Problem) -> None:
    if not is_leader():
        return
    tell_notes(problem.notes)
    table = split_table(problem)
    say(format_table(list(table.columns), table.itertuples(index=False)) + "\n")


def summarise(run: Run) -> None:
    if not is_leader():
        return
    for warning in run.metrics["warnings"]:
        tell(f"warning: {warning}")
    test = run.metrics["test"]
    if run.forecaster is None:
        say("There is no event to learn from, so this run monitors the laws and forecasts nothing.\n")
    else:
        say(f"Test part\n{strata_text(test)}\n")
    if run.metrics["baselines"]:
        say(comparison_text(test, run.metrics["baselines"], run.metrics["verdicts"]) + "\n")
    if "folds" in run.metrics:
        say(_folds_text(run.metrics["folds"]) + "\n")
    for text in run_verdict_texts(run).values():
        say(f"{text}\n")
    if laws := sensitivities(run.spec, run.state, run.monitor):
        header = ["law", "measured", "smallest sudden fault", "smallest lasting fault"]
        say(f"{format_table(header, (law.cells() for law in laws))}\n{EXPLANATION}\n")
    say("\n".join([*run.monitor.description, alarms_text(test["alarms"])]))
    if not run.spec.constraints:
        say("The spec has no laws. `kiteprior suggest`, with the same spec and data, proposes some.")
    say(f"\nSaved to {run.path}")


def _folds_text(folds: dict[str, Any]) -> str:
    blocks = [
        f"{format_table([event, *COLUMNS], cells(contenders))}\n{standing(contenders)}"
        for event, contenders in folds["by_event"].items()
    ]
    return heading(folds) + "\n" + "\n\n".join(blocks)
