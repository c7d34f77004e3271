"""What the encoder, its pretraining and the causal graph are worth: rebuilds the `encoder` table."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.accuracy import on_folds
from benchmarks.folds import DATA_SETS, by_seed, folds_of, kite_surface, pooled_scores, rows_with_means
from benchmarks.jobs import SEEDS, Job, publish, run_jobs
from kiteprior.crossvalidation.account import KITE
from kiteprior.crossvalidation.rivals import Surface
from kiteprior.learning.config import load_config
from kiteprior.learning.priors import Arm
from kiteprior.learning.problem import Problem
from kiteprior.training.pretraining import pretrain_encoder

_ALONE = {"model": {"direct_path": False}}
_UNTRAINED = {"pretrain": {"steps": 0}}
_FEW_LABELS = {"finetune": {"label_fraction": 0.1}}


def _without_encoder(problem: Problem, seed: int, settings: dict[str, Any]) -> Surface:
    """With every weight zero, h is a constant."""
    untrained = pretrain_encoder([problem], load_config(_UNTRAINED))
    blank = dataclasses.replace(untrained, weights={key: 0 * v for key, v in untrained.weights.items()})
    return kite_surface(problem, seed, settings, encoder=blank)


ARMS: dict[str, tuple[str, Callable[..., Surface], tuple[int, ...]]] = {
    "pretrained": ("h alone, pretrained", partial(kite_surface, settings=_ALONE), SEEDS),
    "untrained": ("h alone, untrained", partial(kite_surface, settings=_ALONE | _UNTRAINED), SEEDS),
    "few": ("10% of labels", partial(kite_surface, settings=_FEW_LABELS), (0,)),
    "few-direct": ("10%, no encoder", partial(_without_encoder, settings=_FEW_LABELS), (0,)),
    "direct": ("All labels, no encoder", partial(_without_encoder, settings={}), (0,)),
    "shuffled": ("Shuffled graph", partial(kite_surface, arm=Arm(shuffled=("graph",))), (0,)),
}


def score(name: str, arm: str, seed: int) -> dict[str, Any]:
    return pooled_scores(name, folds_of(name), partial(ARMS[arm][1], seed=seed))


def jobs() -> dict[str, Job]:
    return {
        f"{name}-{arm}-{seed}": partial(score, name, arm, seed)
        for name in DATA_SETS
        for arm, (_, _, seeds) in ARMS.items()
        for seed in seeds
    }


def table() -> None:
    columns = [*(partial(by_seed, arm=arm) for arm in ARMS), partial(on_folds, KITE)]
    publish("encoder", ["Data set", *(arm[0] for arm in ARMS.values()), "Default"], rows_with_means(columns))


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
