"""KITE with one piece taken away or added, on folds that hold no test row: rebuilds the `defaults` table."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from benchmarks.folds import CHOSEN_ON, RARE, by_seed, inner_folds, kite_surface, pooled_scores
from benchmarks.jobs import SEEDS, Job, cell, publish, results, run_jobs
from kiteprior.learning.config import FinetuneConfig
from kiteprior.learning.model import heads
from kiteprior.learning.training import finetuning


class Variant(NamedTuple):
    title: str
    settings: Mapping[str, Any] | None = None
    change: AbstractContextManager[object] = nullcontext()  # For a piece that has no setting.


def _without_head(name: str) -> Variant:
    others = tuple(view for view in heads.VIEWS if view.name != name)
    return Variant(f"No `{name}` head", change=patch.object(heads, "VIEWS", others))


def _equal_weights(errors: torch.Tensor) -> torch.Tensor:
    return torch.full_like(errors, 1 / errors.shape[-1])


VARIANTS = {
    "default": Variant("**KITE**"),
    **{view.name: _without_head(view.name) for view in heads.VIEWS},
    "equal": Variant(
        "Heads weighted equally", change=patch.object(finetuning, "blend_weights", _equal_weights)
    ),
    "free": Variant("No monotone head", {"model": {"monotone": False}}),
    "uncut": Variant("No cut-off", {"model": {"direct_limit": 0}}),
    "even": Variant("Rare events drawn no more often", change=patch.object(finetuning, "_EVENT_SHARE", 0.0)),
    "last": Variant("The last step's weights", {"finetune": {"validate_every": FinetuneConfig.steps}}),
    "dropout": Variant("With dropout", {"finetune": {"dropout": 0.15}}),
    "decay": Variant(
        "With weight decay", {"pretrain": {"weight_decay": 0.01}, "finetune": {"weight_decay": 0.05}}
    ),
    "long": Variant("With 400 steps", {"finetune": {"steps": 400, "validate_every": 50}}),
    "noise": Variant("With noise on the features", {"finetune": {"noise": 0.7}}),
    "average": Variant("With averaged weights", {"finetune": {"average": True}}),
}


def score(name: str, key: str, seed: int) -> dict[str, Any]:
    _, settings, change = VARIANTS[key]
    with change:
        return pooled_scores(name, inner_folds(name), partial(kite_surface, seed=seed, settings=settings))


def jobs() -> dict[str, Job]:
    return {
        f"{name}-inner-{key}-{seed}": partial(score, name, key, seed)
        for seed in SEEDS[:2]
        for name in (*CHOSEN_ON, RARE)
        for key in VARIANTS
    }


def table() -> None:
    rows = []
    for key, variant in VARIANTS.items():
        ranks = [by_seed(name, f"inner-{key}") for name in CHOSEN_ON]
        briers = [each["brier"] for name in CHOSEN_ON for each in results(f"{name}-inner-{key}")]
        means = [cell([rank for each in ranks for rank in each]), cell(briers, 4)] if all(ranks) else ["", ""]
        rare = cell([1e4 * each["brier"] for each in results(f"{RARE}-inner-{key}")], 2)
        rows.append([variant.title, *map(cell, ranks), *means, rare])
    publish("defaults", ["Setting", *CHOSEN_ON, "Mean", "Mean Brier", "Rare failures, Brier × 10,000"], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
