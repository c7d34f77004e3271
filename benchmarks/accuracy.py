"""KITE and its rivals on twelve data sets: rebuilds the `accuracy`, `brier`, `laws` and `fixed` tables."""

import dataclasses
from functools import partial
from typing import Any

from benchmarks.arms import built_in, kite
from benchmarks.folds import (
    CHOSEN_ON,
    DATA_SETS,
    FOLDS,
    UNTOUCHED,
    by_seed,
    headline,
    kite_surface,
    pooled_scores,
    rows_with_means,
    title,
)
from benchmarks.jobs import Job, cell, publish, results, run_jobs
from benchmarks.suggesting import bare_spec
from kiteprior.crossvalidation.account import KITE, TITLES
from kiteprior.crossvalidation.blocks import fold_splits
from kiteprior.crossvalidation.scoring import cross_validate
from kiteprior.data.loading import load_dataset
from kiteprior.learning.config import Config
from kiteprior.learning.problem import prepare
from kiteprior.suggesting.suggestion import suggest

_HEADINGS = [name[0].upper() + name[1:] for name in TITLES.values()]


def crossed(name: str) -> dict[str, Any]:
    """What `train --folds 5` gives for the first event."""
    whole = built_in(name)
    return next(iter(cross_validate(whole, fold_splits(whole, FOLDS), Config())["by_event"].values()))


def from_columns_alone(name: str, *, suggested: bool) -> dict[str, Any]:
    """Laws are sought afresh in each fold, on its training rows."""
    bare, folds = bare_spec(name), []
    dataset = load_dataset(bare, name)
    for split in fold_splits(built_in(name), FOLDS):
        rows = dataclasses.replace(dataset, split=split)
        folds.append(prepare(suggest(bare, rows).spec if suggested else bare, rows))
    return pooled_scores(name, folds, kite_surface)


def jobs() -> dict[str, Job]:
    found: dict[str, Job] = {}
    for name in DATA_SETS:
        found[f"{name}-folds-0"] = partial(crossed, name)
        found[f"{name}-kite-0"] = partial(kite, name, 0)
        found[f"{name}-columns-0"] = partial(from_columns_alone, name, suggested=False)
        found[f"{name}-suggested-0"] = partial(from_columns_alone, name, suggested=True)
    return found


def on_folds(contender: str, name: str) -> list[float]:
    return [headline(name, each[contender])["h_auroc"] for each in results(f"{name}-folds")]


def _between(interval: list[float] | None, sign: str = "") -> str:
    return " to ".join(f"{end:{sign}.3f}" for end in interval) if interval else "too few events"


def tables() -> None:
    rows, briers = rows_with_means([partial(on_folds, contender) for contender in TITLES]), []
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
    columns = [partial(by_seed, arm="columns"), partial(by_seed, arm="suggested"), partial(on_folds, KITE)]
    publish(
        "laws",
        ["Data set", "Columns alone", "With suggested laws", "The shipped spec"],
        rows_with_means(columns),
    )
    fixed = [
        [title(name), each["events"], cell([headline(name, each)["h_auroc"]])]
        for name in DATA_SETS
        for each in results(f"{name}-kite")
    ]
    publish("fixed", ["Data set", "Test events", "KITE"], fixed)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    tables()
