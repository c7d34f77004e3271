"""Settings of KITE and of the trees, on folds that hold no test row: rebuilds the `defaults` table."""

import functools
import statistics
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.arms import built_in
from benchmarks.folds import CHOSEN_ON, FOLDS, by_seed, kite_surface, pooled_scores
from benchmarks.jobs import Job, cell, publish, results, run_jobs
from kiteprior.crossvalidation.blocks import fold_splits, under
from kiteprior.crossvalidation.rivals import FAIR, Surface, rivals
from kiteprior.evaluation.trees import TreeSettings
from kiteprior.learning.config import Config
from kiteprior.learning.problem import Problem
from kiteprior.learning.routing import Routing
from kiteprior.training.inputs import calibrated_channels

KITE_SETTINGS: dict[str, tuple[str, dict[str, Any]]] = {
    "default": ("**KITE**", {}),
    "long": ("400 steps", {"finetune": {"steps": 400, "validate_every": 50}}),
    "noise": ("Noise on the features", {"finetune": {"noise": 0.7}}),
    "average": ("Averaged weights", {"finetune": {"average": True}}),
}
_START = replace(FAIR, leaves=6, leaf_cells=200, shrinkage=30.0, feature_share=0.3, rate=0.1)
TREE_SETTINGS = {
    "trees": ("Trees, 6 leaves, 30% of the features", _START),
    "stumps": ("**Trees, 2 leaves**", replace(_START, leaves=2, rate=0.2)),
    "deep": ("Trees, 16 leaves, lightly held", replace(_START, leaves=16, leaf_cells=30, shrinkage=1.0)),
    "sparse": ("Trees, 3% of the features", replace(_START, feature_share=0.03)),
    "sparser": ("Trees, 0.5% of the features", replace(_START, feature_share=0.005)),
}


@functools.lru_cache(maxsize=1)
def _inner_folds(name: str) -> list[Problem]:
    whole = built_in(name)
    return [
        under(whole, split)
        for split in fold_splits(whole, FOLDS, (*whole.split.train, *whole.split.validation))
    ]


def _fair_trees(problem: Problem, settings: TreeSettings) -> Surface:
    routing, config = Routing(problem.spec), Config()
    channels = calibrated_channels(problem, routing, config.model)
    return next(rivals(problem, routing, channels, config, 0, settings))[1]


def score(name: str, arm: str) -> dict[str, Any]:
    fit = (
        partial(kite_surface, settings=KITE_SETTINGS[arm][1])
        if arm in KITE_SETTINGS
        else partial(_fair_trees, settings=TREE_SETTINGS[arm][1])
    )
    return pooled_scores(name, _inner_folds(name), fit)


def jobs() -> dict[str, Job]:
    arms = [*KITE_SETTINGS, *TREE_SETTINGS]
    return {f"{name}-inner-{arm}-0": partial(score, name, arm) for name in CHOSEN_ON for arm in arms}


def table() -> None:
    rows = []
    for arm, (title, _) in {**KITE_SETTINGS, **TREE_SETTINGS}.items():
        ranks = [by_seed(name, f"inner-{arm}") for name in CHOSEN_ON]
        briers = [each["brier"] for name in CHOSEN_ON for each in results(f"{name}-inner-{arm}")]
        means = [cell([statistics.mean(each) for each in ranks]), cell(briers)] if all(ranks) else ["", ""]
        rows.append([title, *map(cell, ranks), *means])
    publish("defaults", ["Setting", *CHOSEN_ON, "Mean", "Mean Brier"], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
