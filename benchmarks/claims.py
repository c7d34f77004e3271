"""The KITE paper's claims, measured: rebuilds the claims table of docs/benchmarks.md."""

import dataclasses
import functools
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.accuracy import kite
from benchmarks.arms import built_in, kite_scores
from benchmarks.jobs import SEEDS, cell, h_auroc, publish, results, run_jobs
from kiteprior.data.loading import load_dataset
from kiteprior.simulation.balance import mass_balance_plant
from kiteprior.simulation.plant import SimulatedPlant
from kiteprior.simulation.structure import Graph, descriptor_plant, graph_overlap, graph_plant
from kiteprior.training.config import load_config
from kiteprior.training.pretraining import Pretrained, pretrain_encoder
from kiteprior.training.priors import Arm
from kiteprior.training.problem import Problem, prepare

# Names would give the simulated sensors away.
_NAMELESS = {"model": {"signatures": False}}
_END_TO_END = {
    "model": {"signatures": False, "direct_path": False},
    "finetune": {
        "end_to_end": True,
        "batch": 64,
        "steps": 400,
        "validate_every": 80,
        "max_validation_rows": 600,
    },
}
_LONG_CONTEXT = ("context 6 h", "context 48 h")


def simulated(plant: SimulatedPlant) -> Problem:
    return prepare(plant.spec, load_dataset(plant.spec, plant.table))


def office(seed: int, without: str, *edits: tuple[str, str], clock: str = "predictor") -> dict[str, Any]:
    problem, settings = built_in("occupancy", *edits), {"model": {"clock": clock}}
    return kite_scores(problem, seed, (without,), settings, scored_as=built_in("occupancy"))


def kinds(seed: int, *without: str) -> dict[str, Any]:
    return kite_scores(simulated(descriptor_plant()), seed, without, _NAMELESS)


def ring(seed: int, graph: Graph | None, settings: dict[str, Any]) -> dict[str, Any]:
    return kite_scores(
        simulated(graph_plant(graph=graph or "true")), seed, () if graph else ("graph",), settings
    )


@functools.cache
def _encoder(source: str, seed: int, without: tuple[str, ...]) -> Pretrained:
    problem = built_in("batadal") if source == "BATADAL" else simulated(mass_balance_plant())
    config = load_config({"pretrain": {"steps": 0}} if source == "nothing" else None)
    return pretrain_encoder([problem], config, seed=seed, arm=Arm(absent=without))


def transfer(seed: int, source: str, without: tuple[str, ...]) -> dict[str, Any]:
    return kite_scores(
        simulated(mass_balance_plant()), seed, without, encoder=_encoder(source, seed, without)
    )


@dataclasses.dataclass(frozen=True)
class Trial:
    name: str
    title: str
    score: Callable[[int], dict[str, Any]]
    strata: tuple[str, ...] = ("overall",)


def _office_trials() -> list[Trial]:
    wrong = ("= 24 h", "= 21 h")
    arms = {
        "office-none": ("no clock", lambda seed: office(seed, "clock")),
        "office-daily": ("daily period", lambda seed: office(seed, "calendar")),
        "occupancy-kite": ("daily period and office hours", partial(kite, "occupancy")),
        "office-encoder": (
            "daily period as encoder channels",
            lambda seed: office(seed, "calendar", clock="encoder"),
        ),
        "office-wrong": ("a wrong period, 21 h", lambda seed: office(seed, "calendar", wrong)),
        "office-long-none": ("48 h context, no clock", lambda seed: office(seed, "clock", _LONG_CONTEXT)),
        "office-long-daily": (
            "48 h context, daily period",
            lambda seed: office(seed, "calendar", _LONG_CONTEXT),
        ),
    }
    return [
        Trial(name, f"Occupancy, {title}", score, ("silent_onset",)) for name, (title, score) in arms.items()
    ]


def _water_trials() -> list[Trial]:
    def trial(name: str, title: str, *without: str) -> Trial:
        strata = ("overall", "ongoing", "onset")
        return Trial(name, f"BATADAL, {title}", lambda seed: kite("batadal", seed, *without), strata)

    return [
        trial("batadal-kite", "all priors"),
        trial("water-residuals", "no residuals", "residuals"),
        trial("water-static", "no identity or bounds", "identity", "bounds"),
        trial("water-graph", "no graph", "graph"),
    ]


def _simulated_trials() -> list[Trial]:
    trials = [
        Trial(
            f"balance-{source}-{len(without)}",
            f"Balance plant, pretrained on {source}, {'no priors' if without else 'all priors'}",
            partial(transfer, source=source, without=without),
            ("overall", "onset"),
        )
        for without in (("all",), ())
        for source in ("nothing", "BATADAL", "itself")
    ]
    trials.append(Trial("kinds-with", "Descriptor plant, with identity", kinds))
    trials.append(
        Trial("kinds-without", "Descriptor plant, no identity", lambda seed: kinds(seed, "identity"))
    )
    graphs: tuple[Graph | None, ...] = ("true", "shuffled", "dense", None)
    for mode, settings in {"frozen": _NAMELESS, "end-to-end": _END_TO_END}.items():
        for graph in graphs:
            overlap = graph and graph_overlap(graph_plant().spec, graph_plant(graph=graph).spec)
            title = f"Graph plant, {mode}, " + (f"{graph} graph (γ = {overlap:.2f})" if graph else "no graph")
            trials.append(Trial(f"ring-{mode}-{graph}", title, partial(ring, graph=graph, settings=settings)))
    return trials


@functools.cache
def trials() -> dict[str, Trial]:
    return {trial.name: trial for trial in (*_office_trials(), *_water_trials(), *_simulated_trials())}


def score(name: str, seed: int) -> dict[str, Any]:
    return trials()[name].score(seed)


def table() -> None:
    rows = [
        [
            trial.title,
            ", ".join(stratum.replace("_", " ") for stratum in trial.strata),
            ", ".join(
                cell([h_auroc(each, s) for each in results(trial.name)], spread=True) for s in trial.strata
            ),
        ]
        for trial in trials().values()
    ]
    publish("claims", ["Arm", "Stratum", "h-AUROC"], rows)


if __name__ == "__main__":
    run_jobs({f"{name}-{seed}": partial(score, name, seed) for name in trials() for seed in SEEDS}, __doc__)
    table()
