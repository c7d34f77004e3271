"""Cheap forecasters that the network has to beat, fitted and scored on the same splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.series import Span
from kiteprior.errors import ConfigError
from kiteprior.evaluation.cells import base_rate
from kiteprior.evaluation.ranking import Values
from kiteprior.evaluation.scores import ScoredSpan, score_forecasts
from kiteprior.evaluation.trees import Inputs, fit_trees
from kiteprior.learning.problem import Problem

# Whether each one sees the sensors, and whether it sees the priors.
_INPUTS = {
    "base_rate": (False, False),
    "priors_alone": (False, True),
    "trees": (True, False),
    "trees_with_priors": (True, True),
}
BASELINES = tuple(_INPUTS)


def baseline_surfaces(
    problem: Problem, spans: Sequence[Span], seed: int = 0, names: Sequence[str] = BASELINES, event: int = 0
) -> dict[str, list[Float32Array]]:
    """For each baseline, one rows × horizons surface a span, for the event at index `event`."""
    if unknown := [name for name in names if name not in _INPUTS]:
        raise ConfigError(
            f"there is no baseline called {unknown[0]!r}", f"choose from {', '.join(BASELINES)}"
        )
    return {name: _surfaces(Inputs(problem, *_INPUTS[name]), spans, event, seed) for name in names}


def _surfaces(inputs: Inputs, spans: Sequence[Span], event: int, seed: int) -> list[Float32Array]:
    # With the horizon as the only feature, or one class, the base rate is all there is to learn.
    trees = fit_trees(inputs, event, seed) if inputs.width() > 1 else None
    if trees:
        return [trees.surface(span) for span in spans]
    rate = base_rate(inputs.problem, event)
    return [np.broadcast_to(rate, (len(span), len(rate))) for span in spans]


def score_surfaces(
    problem: Problem, spans: Sequence[Span], surfaces: Sequence[Values], event: int = 0
) -> dict[str, Any]:
    """`score_forecasts` for any forecaster's surfaces, one a span, with the training base rate."""
    parts = [
        ScoredSpan(problem.tensors[span.series].events[:, event], span, surface)
        for span, surface in zip(spans, surfaces, strict=True)
    ]
    return score_forecasts(parts, problem.spec.context, base_rate(problem, event))


def score_baselines(
    problem: Problem, spans: Sequence[Span], seed: int = 0, names: Sequence[str] = BASELINES, event: int = 0
) -> dict[str, dict[str, Any]]:
    """The scores of each baseline. Only one baseline's surfaces are in memory at a time."""
    return {
        name: score_surfaces(
            problem, spans, baseline_surfaces(problem, spans, seed, [name], event)[name], event
        )
        for name in names
    }
