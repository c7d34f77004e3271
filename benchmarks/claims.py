"""The KITE paper's claims, measured: rebuilds the claims table of docs/benchmarks.md."""

import dataclasses
import functools
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.arms import built_in, kite, kite_scores, simulated
from benchmarks.jobs import SEEDS, Job, cell, h_auroc, publish, results, run_jobs
from kiteprior.learning.config import load_config
from kiteprior.learning.priors import Arm
from kiteprior.learning.problem import Problem
from kiteprior.learning.training.pretraining import Pretrained, pretrain_encoder
from kiteprior.simulation.balance import mass_balance_plant
from kiteprior.simulation.structure import Graph, descriptor_plant, graph_overlap, graph_plant

# Names would give the simulated sensors away.
_NAMELESS = {"model": {"signatures": False}}
# The tests use the plants of seed 0.
_PLANT_SEED = 1
_LONG_CONTEXT = ("context 6 h", "context 48 h")


def office(seed: int, without: str, *edits: tuple[str, str], clock: str = "predictor") -> dict[str, Any]:
    problem, settings = built_in("occupancy", *edits), {"model": {"clock": clock}}
    return kite_scores(problem, seed, (without,), settings, scored_as=built_in("occupancy"))


def kinds(seed: int, without: tuple[str, ...]) -> dict[str, Any]:
    return kite_scores(simulated(descriptor_plant(_PLANT_SEED)), seed, without, _NAMELESS)


def ring(seed: int, graph: Graph | None) -> dict[str, Any]:
    problem = simulated(graph_plant(_PLANT_SEED, graph=graph or "true"))
    return kite_scores(problem, seed, () if graph else ("graph",), _NAMELESS)


def _balance_plant() -> Problem:
    # The default length leaves eight test events, too few to tell the encoders apart.
    return simulated(mass_balance_plant(_PLANT_SEED, rows=24_000))


@functools.cache
def _encoder(source: str, seed: int, without: tuple[str, ...]) -> Pretrained:
    problem = built_in("batadal") if source == "BATADAL" else _balance_plant()
    config = load_config({"pretrain": {"steps": 0}} if source == "nothing" else None)
    return pretrain_encoder([problem], config, seed=seed, arm=Arm(absent=without))


def transfer(seed: int, source: str, without: tuple[str, ...]) -> dict[str, Any]:
    return kite_scores(_balance_plant(), seed, without, encoder=_encoder(source, seed, without))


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
    strata = ("overall", "ongoing", "onset")

    def trial(name: str, title: str, *without: str) -> Trial:
        return Trial(name, f"BATADAL, {title}", lambda seed: kite("batadal", seed, *without), strata)

    return [
        trial("batadal-kite", "all priors"),
        trial("water-residuals", "no residuals", "residuals"),
        trial("water-static", "no identity or bounds", "identity", "bounds"),
        trial("water-graph", "no graph", "graph"),
    ]


def _transfer_trials() -> list[Trial]:
    return [
        Trial(
            f"balance-{source}-{len(without)}",
            f"Balance plant, pretrained on {source}, {'no priors' if without else 'all priors'}",
            partial(transfer, source=source, without=without),
            ("overall", "onset"),
        )
        for without in (("all",), ())
        for source in ("nothing", "BATADAL", "itself")
    ]


def _descriptor_trials() -> list[Trial]:
    return [
        Trial(
            f"kinds-{len(without)}",
            f"Descriptor plant, {'no' if without else 'with'} identity",
            partial(kinds, without=without),
        )
        for without in ((), ("identity",))
    ]


def _graph_trials() -> list[Trial]:
    def trial(graph: Graph | None) -> Trial:
        given = "no graph"
        if graph:
            overlap = graph_overlap(graph_plant(_PLANT_SEED).spec, graph_plant(_PLANT_SEED, graph=graph).spec)
            given = f"{graph} graph (γ = {overlap:.2f})"
        return Trial(f"ring-{graph}", f"Graph plant, {given}", partial(ring, graph=graph))

    graphs: tuple[Graph | None, ...] = (None, "true", "shuffled", "dense")
    return [trial(graph) for graph in graphs]


@functools.cache
def trials() -> dict[str, Trial]:
    groups = (
        _office_trials,
        _water_trials,
        _transfer_trials,
        _descriptor_trials,
        _graph_trials,
    )
    return {trial.name: trial for group in groups for trial in group()}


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


def jobs() -> dict[str, Job]:
    return {f"{name}-{seed}": partial(score, name, seed) for name in trials() for seed in SEEDS}


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
