"""KITE and its rivals on twelve data sets: rebuilds the `accuracy` and `brier` tables."""

from functools import partial
from typing import Any

from benchmarks.arms import built_in
from benchmarks.folds import (
    CHOSEN_ON,
    DATA_SETS,
    FOLDS,
    UNTOUCHED,
    headline,
    rows_with_means,
)
from benchmarks.jobs import Job, cell, publish, results, run_jobs
from kiteprior.evaluation.folds.account import KITE, TITLES
from kiteprior.evaluation.folds.blocks import fold_splits
from kiteprior.evaluation.folds.scoring import cross_validate
from kiteprior.learning.config import Config

_HEADINGS = [name[0].upper() + name[1:] for name in TITLES.values()]


def crossed(name: str) -> dict[str, Any]:
    """What `train --folds 5` gives for the first event."""
    whole = built_in(name)
    return next(iter(cross_validate(whole, fold_splits(whole, FOLDS), Config())["by_event"].values()))


def jobs() -> dict[str, Job]:
    return {f"{name}-folds-0": partial(crossed, name) for name in DATA_SETS}


def on_folds(contender: str, name: str) -> list[float]:
    return [headline(name, each[contender])["h_auroc"] for each in results(f"{name}-folds")]


def _between(interval: list[float] | None, sign: str = "") -> str:
    return " to ".join(f"{end:{sign}.3f}" for end in interval) if interval else "too few events"


def tables() -> None:
    rows, briers = rows_with_means([partial(on_folds, contender) for contender in TITLES], DATA_SETS), []
    for row, name in zip(rows, (*CHOSEN_ON, None, *UNTOUCHED, None), strict=True):
        extra = ["", "", ""]
        for each in results(f"{name}-folds") if name else ():
            own, trees = headline(name, each[KITE]), headline(name, each["fair_trees"])
            extra = [own["events"], _between(own["interval"]), _between(trees["kite_lead_interval"], "+")]
            briers.append([name, *(cell([each[contender]["brier"]], 4) for contender in TITLES)])
        row[:] = [row[0], extra[0], row[1], extra[1], row[2], extra[2], *row[3:]]
    own_and_trees = [_HEADINGS[0], "90% interval", _HEADINGS[1], "KITE's lead"]
    publish("accuracy", ["Data set", "Events", *own_and_trees, *_HEADINGS[2:]], rows)
    publish("brier", ["Data set", *_HEADINGS], briers)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    tables()
