"""Training one arm of a benchmark and scoring it on the test part."""

import functools
from collections.abc import Mapping
from typing import Any

from kiteprior.data.loading import load_dataset
from kiteprior.data.registry import spec_path
from kiteprior.evaluation.baselines import score_surfaces
from kiteprior.language import parse_spec
from kiteprior.learning.config import load_config
from kiteprior.learning.priors import Arm
from kiteprior.learning.problem import Problem, prepare
from kiteprior.learning.training.fit import fit_forecaster
from kiteprior.learning.training.pretraining import Pretrained
from kiteprior.simulation.plant import SimulatedPlant


@functools.lru_cache(maxsize=2)
def built_in(name: str, *edits: tuple[str, str]) -> Problem:
    """A built-in data set under its spec, in which each (old, new) text is replaced."""
    text = spec_path(name).read_text(encoding="utf-8")
    for old, new in edits:
        assert old in text, old
        text = text.replace(old, new)
    spec = parse_spec(text)
    return prepare(spec, load_dataset(spec, name))


def simulated(plant: SimulatedPlant) -> Problem:
    return prepare(plant.spec, load_dataset(plant.spec, plant.table))


def kite_scores(
    problem: Problem,
    seed: int,
    without: tuple[str, ...] = (),
    settings: Mapping[str, Any] | None = None,
    encoder: Pretrained | None = None,
    scored_as: Problem | None = None,
) -> dict[str, Any]:
    """`scored_as` lends its strata, for an arm whose context differs."""
    forecaster = fit_forecaster(
        problem, load_config(settings), seed=seed, arm=Arm(absent=without), encoder=encoder
    )
    spans = problem.split.test
    surfaces = [forecaster.surface(problem.tensors[span.series], span.rows)[:, 0] for span in spans]
    return score_surfaces(scored_as or problem, spans, surfaces)


def kite(name: str, seed: int, *without: str) -> dict[str, Any]:
    return kite_scores(built_in(name), seed, without)
