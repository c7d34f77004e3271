"""What the encoder, its pretraining and the causal graph are worth: rebuilds the `encoder` table."""

import dataclasses
import functools
from functools import partial
from typing import Any, NamedTuple

from benchmarks.arms import built_in
from benchmarks.folds import WITH_TEST_EVENTS, by_seed, kite_surface, pooled_scores, rows_with_means
from benchmarks.jobs import SEEDS, Job, publish, run_jobs
from kiteprior.learning.config import load_config
from kiteprior.learning.priors import Arm
from kiteprior.learning.training.pretraining import Pretrained, pretrain_encoder

_ALONE = {"model": {"direct_path": False}}
_FEW_LABELS = {"finetune": {"label_fraction": 0.1}}


class Trial(NamedTuple):
    title: str
    encoder: str
    settings: dict[str, Any] | None = None


TRIALS = {
    "pretrained": Trial("h alone, pretrained", "pretrained", _ALONE),
    "untrained": Trial("h alone, untrained", "untrained", _ALONE),
    "few": Trial("10% of labels", "pretrained", _FEW_LABELS),
    "few-direct": Trial("10%, no encoder", "none", _FEW_LABELS),
    "default": Trial("Default", "pretrained"),
    "direct": Trial("No encoder", "none"),
    "shuffled": Trial("Shuffled graph", "shuffled"),
}


def _arm(encoder: str) -> Arm:
    """h holds the products along the edges too, so they go with the encoder."""
    return {"shuffled": Arm(shuffled=("graph",)), "none": Arm(absent=("graph",))}.get(encoder, Arm())


@functools.cache
def _encoder(name: str, kind: str, seed: int) -> Pretrained:
    if kind == "none":  # With every weight zero, each latent is a constant.
        untrained = _encoder(name, "untrained", seed)
        return dataclasses.replace(untrained, weights={key: 0 * v for key, v in untrained.weights.items()})
    config = load_config({"pretrain": {"steps": 0}} if kind == "untrained" else None)
    return pretrain_encoder([built_in(name)], config, seed=seed, arm=_arm(kind))


def score(name: str, trial: Trial, seed: int) -> dict[str, Any]:
    encoder, arm = _encoder(name, trial.encoder, seed), _arm(trial.encoder)
    fit = partial(kite_surface, seed=seed, settings=trial.settings, arm=arm, encoder=encoder)
    return pooled_scores(name, [built_in(name)], fit)


def jobs() -> dict[str, Job]:
    return {
        f"{name}-{key}-{seed}": partial(score, name, trial, seed)
        for name in WITH_TEST_EVENTS
        for seed in SEEDS
        for key, trial in TRIALS.items()
    }


def table() -> None:
    rows = rows_with_means([partial(by_seed, arm=key) for key in TRIALS], WITH_TEST_EVENTS)
    publish("encoder", ["Data set", *(trial.title for trial in TRIALS.values())], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
