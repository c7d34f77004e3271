"""KITE and its baselines on the nine data sets: rebuilds the accuracy tables of docs/benchmarks.md.

The outside models need: pip install '.[benchmark]'
"""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

from benchmarks.arms import built_in, kite_scores
from benchmarks.external_rows import evenly, places, score_test_rows
from benchmarks.jobs import SEEDS, Job, cell, h_auroc, publish, results, run_jobs
from kiteprior.evaluation.baselines import score_baselines
from kiteprior.learning.config import load_config
from kiteprior.learning.priors import Arm
from kiteprior.training.devices import CPU
from kiteprior.training.fit import fit_forecaster
from kiteprior.training.inputs import pack

DATA_SETS = ("batadal", "occupancy", "cmapss", "ettm1", "gecco", "weather", "beijing", "skab", "tep")
STRATUM = {"occupancy": "silent_onset"}
OUTSIDE = {
    "hepa": "HEPA backbone",
    "patchtst": "PatchTST",
    "itransformer": "iTransformer",
    "chronos2": "Chronos-2",
}
# The published shape, on a budget that two cores can afford.
_HEPA_BUDGET = {
    "model": {"hazard_bins": 16},
    "pretrain": {"steps": 30},
    "finetune": {"max_rows": 3000, "max_validation_rows": 1000},
}
_HEPA_TEST_ROWS = 2500


def kite(name: str, seed: int, *without: str) -> dict[str, Any]:
    return kite_scores(built_in(name), seed, without)


def cheap_baselines(name: str, seed: int) -> dict[str, Any]:
    problem = built_in(name)
    return score_baselines(problem, problem.split.test, seed)


def hepa(name: str, seed: int) -> dict[str, Any]:
    problem = built_in(name)
    spec, spans = problem.spec, problem.split.test
    model = fit_forecaster(problem, load_config(_HEPA_BUDGET, "hepa"), seed=seed, arm=Arm(absent=("all",)))
    packed = pack(problem, model.routing, spans, CPU, before=spec.context, after=spec.horizon, look_back=True)
    chosen = evenly(len(places(spans)), _HEPA_TEST_ROWS)
    with torch.inference_mode():
        surface = [
            model.network(
                packed.windows(rows, spec.context), packed.ahead(rows, spec.horizon), model.channels
            )
            for rows in packed.rows(1)[chosen].split(128)
        ]
    return score_test_rows(problem, chosen, np.concatenate(surface)[:, 0])


def outside(model: str, name: str, seed: int) -> dict[str, Any]:
    if model == "hepa":
        return hepa(name, seed)
    return import_module("benchmarks.external").MODELS[model](built_in(name), seed)


def jobs() -> dict[str, Job]:
    found: dict[str, Job] = {}
    for name in DATA_SETS:
        for seed in SEEDS:
            found[f"{name}-kite-{seed}"] = partial(kite, name, seed)
            found[f"{name}-cheap-{seed}"] = partial(cheap_baselines, name, seed)
    found |= {f"{name}-bare-{seed}": partial(kite, name, seed, "all") for name in DATA_SETS for seed in SEEDS}
    return found | {
        f"{name}-{model}-0": partial(outside, model, name, 0) for model in OUTSIDE for name in DATA_SETS
    }


def tables() -> None:
    main_rows, outside_rows, brier_rows = [], [], []
    for name in DATA_SETS:
        stratum = STRATUM.get(name, "overall")
        title = name if stratum == "overall" else f"{name}, {stratum.replace('_', ' ')}"
        own, cheap = results(f"{name}-kite"), results(f"{name}-cheap")
        rivals = [[each[key] for each in cheap] for key in ("trees_with_priors", "trees", "priors_alone")]
        arms = [own, [each["last_head"] for each in own], results(f"{name}-bare"), *rivals]
        scores = [cell([h_auroc(each, stratum) for each in arm], spread=arm is own) for arm in arms]
        main_rows.append([title, own[0]["events"] if own else "", *scores])
        others = [[h_auroc(each, stratum) for each in results(f"{name}-{model}")] for model in OUTSIDE]
        outside_rows.append([title, *map(cell, others)])
        briers = [(own, "brier"), (rivals[0], "brier"), (own, "brier_base_rate")]
        brier_rows.append([name, *(cell([each[key] for each in arm], 4) for arm, key in briers)])
    header = [
        "Data set",
        "Test events",
        "KITE",
        "KITE, one head",
        "KITE, no priors",
        "Trees with priors",
        "Trees",
        "Priors alone",
    ]
    publish("accuracy", header, main_rows)
    publish("outside", ["Data set", *OUTSIDE.values()], outside_rows)
    publish("brier", ["Data set", "KITE", "Trees with priors", "Base rate"], brier_rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    tables()
