"""Other people's models on the fixed splits: rebuilds the `outside` table of docs/benchmarks.md.

The outside models need: pip install '.[benchmark]'
"""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch

from benchmarks.arms import built_in
from benchmarks.external_rows import evenly, places, score_test_rows
from benchmarks.folds import headline, title
from benchmarks.jobs import Job, cell, publish, results, run_jobs
from kiteprior.learning.config import load_config
from kiteprior.learning.priors import Arm
from kiteprior.learning.training.devices import CPU
from kiteprior.learning.training.fit import fit_forecaster
from kiteprior.learning.training.inputs import pack

DATA_SETS = ("batadal", "occupancy", "cmapss", "ettm1", "gecco", "weather", "beijing", "skab", "tep")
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
    return {f"{name}-{model}-0": partial(outside, model, name, 0) for model in OUTSIDE for name in DATA_SETS}


def table() -> None:
    rows = [
        [
            title(name),
            *(
                cell([headline(name, each)["h_auroc"] for each in results(f"{name}-{model}")])
                for model in OUTSIDE
            ),
        ]
        for name in DATA_SETS
    ]
    publish("outside", ["Data set", *OUTSIDE.values()], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
