"""A random search of the fair trees' settings, on folds that hold no test row: rebuilds the `trees` table."""

import random
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.folds import CHOSEN_ON, by_seed, inner_folds, pooled_scores
from benchmarks.jobs import Job, cell, publish, results, run_jobs
from kiteprior.evaluation.folds.rivals import FAIR, Surface, rivals
from kiteprior.evaluation.trees import TreeSettings
from kiteprior.learning.config import Config
from kiteprior.learning.problem import Problem
from kiteprior.learning.routing import Routing
from kiteprior.learning.training.inputs import calibrated_channels

DRAWS = 24
_CHOICES: dict[str, tuple[Any, ...]] = {
    "leaves": (2, 3, 4, 6, 12),
    "rate": (0.05, 0.1, 0.2, 0.3),
    "leaf_cells": (50, 200, 800),
    "shrinkage": (3.0, 30.0, 300.0, 1000.0),
    "feature_share": (0.01, 0.03, 0.1, 0.3, 1.0),
}


def drawn(number: int) -> TreeSettings:
    luck = random.Random(number)
    return replace(FAIR, **{name: luck.choice(values) for name, values in _CHOICES.items()})


def _fair_trees(problem: Problem, settings: TreeSettings) -> Surface:
    routing, config = Routing(problem.spec), Config()
    channels = calibrated_channels(problem, routing, config.model)
    return next(rivals(problem, routing, channels, config, 0, settings))[1]


def score(name: str, number: int) -> dict[str, Any]:
    return pooled_scores(name, inner_folds(name), partial(_fair_trees, settings=drawn(number)))


def jobs() -> dict[str, Job]:
    return {
        f"{name}-trees{number}-0": partial(score, name, number)
        for number in range(DRAWS)
        for name in CHOSEN_ON
    }


def table() -> None:
    scores = {
        number: [score for name in CHOSEN_ON for score in by_seed(name, f"trees{number}")]
        for number in range(DRAWS)
    }
    finished = [number for number, each in scores.items() if len(each) == len(CHOSEN_ON)]
    ranked = sorted(finished, key=lambda number: -sum(scores[number]))
    rows = [
        [
            f"{place + 1} of {len(ranked)}",
            *(f"{getattr(drawn(number), name):g}" for name in _CHOICES),
            *(cell([each]) for each in scores[number]),
            cell(scores[number]),
            cell([each["brier"] for name in CHOSEN_ON for each in results(f"{name}-trees{number}")], 4),
        ]
        for place, number in enumerate(ranked)
        if place in (0, 1, 2, len(ranked) // 2, len(ranked) - 1)
    ]
    settings = ["Leaves", "Rate", "Least in a leaf", "Shrinkage", "Share of the features"]
    publish("trees", ["Place", *settings, *CHOSEN_ON, "Mean", "Mean Brier"], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
