"""Settings compared on folds that hold no test row: rebuilds the `defaults` table of docs/benchmarks.md."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.accuracy import DATA_SETS, STRATUM
from benchmarks.arms import built_in, kite_scores
from benchmarks.folds import inner_splits, under
from benchmarks.jobs import Job, cell, h_auroc, publish, results, run_jobs
from kiteprior.evaluation.baselines import score_baselines
from kiteprior.evaluation.ranking import defined_mean

Scores = Sequence[float | None]

SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "hazards": {"model": {"blend": "hazards"}},
    "plain": {
        "model": {"monotone": False, "direct_limit": 0, "blend": "logits"},
        "finetune": {"noise": 0, "average": False},
    },
}
COLUMNS = {
    "default": "KITE",
    "hazards": "KITE, blending hazards",
    "plain": "KITE, plain heads",
    "trees_with_priors": "Trees with priors",
}


def on_folds(name: str, arm: str) -> dict[str, Any]:
    """Each fold has a seed of its own."""
    whole, scores = built_in(name), []
    for seed, split in enumerate(inner_splits(whole)):
        problem = under(whole, split)
        if arm in SETTINGS:
            scores.append(kite_scores(problem, seed, settings=SETTINGS[arm]))
        else:
            scores.append(score_baselines(problem, split.test, seed, [arm])[arm])
    return {"folds": scores}


def jobs() -> dict[str, Job]:
    return {f"{name}-folds-{arm}-0": partial(on_folds, name, arm) for arm in COLUMNS for name in DATA_SETS}


def _cells(ranks: Sequence[Scores], briers: Sequence[Scores]) -> list[str]:
    return [f"{cell(rank)} ({cell(brier)})" for rank, brier in zip(ranks, briers, strict=True)]


def table() -> None:
    rows, means = [], []
    for name in DATA_SETS:
        arms = [[fold for job in results(f"{name}-folds-{arm}") for fold in job["folds"]] for arm in COLUMNS]
        ranks = [[h_auroc(fold, STRATUM.get(name, "overall")) for fold in arm] for arm in arms]
        briers = [[fold["brier"] for fold in arm] for arm in arms]
        rows.append([name, len(arms[0]), *_cells(ranks, briers)])
        means.append([defined_mean(np.array(scores, dtype=float)) for scores in (*ranks, *briers)])
    overall = list(zip(*means, strict=True))
    rows.append(["**Mean**", "", *_cells(overall[: len(COLUMNS)], overall[len(COLUMNS) :])])
    publish("defaults", ["Data set", "Folds", *COLUMNS.values()], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
