"""The scores of one event's forecasts, as a document that is ready for JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kiteprior.data.series import Span
from kiteprior.errors import KitepriorError
from kiteprior.evaluation.calibration import brier, calibration
from kiteprior.evaluation.ranking import Values, auroc, average_precision, by_horizon, defined_mean
from kiteprior.evaluation.strata import OVERALL, STRATA, Outcomes, outcomes


@dataclass(frozen=True, eq=False)
class ScoredSpan:
    events: Values  # Over the whole series, because the context reaches back past the span.
    span: Span
    surface: Values  # len(span) × horizons.


def score_forecasts(
    parts: Sequence[ScoredSpan], context: int, base_rate: Values | None = None
) -> dict[str, Any]:
    """Score the spans together. A score that is undefined is None, and `reason` says why.

    `base_rate` is the share of positives at each horizon on the training rows.
    """
    surface = stack_surfaces([part.surface for part in parts])
    truth = outcomes([(part.events, part.span) for part in parts], surface.shape[1], context)
    return score_outcomes(surface, truth, base_rate if parts else None)


def score_outcomes(surface: Values, truth: Outcomes, base_rate: Values | None = None) -> dict[str, Any]:
    constant = None if base_rate is None else np.broadcast_to(base_rate, surface.shape)
    precisions = np.array([average_precision(*column) for column in by_horizon(surface, truth.targets)])
    return {
        **score_stratum(surface, truth, OVERALL),
        "auprc": defined_mean(precisions),
        "brier": brier(surface, truth.targets),
        "brier_base_rate": None if constant is None else brier(constant, truth.targets),
        "strata": {stratum: score_stratum(surface, truth, stratum) for stratum in STRATA},
        "calibration": calibration(surface, truth.targets),
    }


def stack_surfaces(surfaces: Sequence[Values]) -> Values:
    if not surfaces:
        return np.empty((0, 1), dtype=np.float32)
    # Scores read one horizon at a time, so each is stored in one piece.
    shape = (sum(map(len, surfaces)), surfaces[0].shape[1])
    surface = np.concatenate(surfaces, out=np.empty(shape, dtype=surfaces[0].dtype, order="F"))
    if not np.isfinite(surface).all():
        raise KitepriorError(
            "some forecasts are not finite numbers, so they cannot be scored",
            "training may have diverged: try a lower learning rate",
        )
    return surface


def score_stratum(surface: Values, truth: Outcomes, stratum: str) -> dict[str, Any]:
    aurocs = []
    positive, negative = np.zeros((2, len(surface)), dtype=bool)
    for forecast, all_targets in by_horizon(surface, truth.targets):
        target = truth.stratum_target(stratum, all_targets)
        aurocs.append(auroc(forecast, target))
        positive |= target == 1
        negative |= target == 0
    score = defined_mean(np.array(aurocs))
    return {
        "h_auroc": score,
        "reason": None if score is not None else _why_undefined(positive.any(), negative.any()),
        "rows": int((positive | negative).sum()),
        "events": truth.episodes if stratum == OVERALL else len(np.unique(truth.next_episode[positive])),
        "auroc_by_horizon": [None if np.isnan(value) else value for value in aurocs],
    }


def _why_undefined(has_positive: np.bool_, has_negative: np.bool_) -> str:
    if not has_positive and not has_negative:
        return "no row has a known outcome"
    if not has_positive:
        return "no row is followed by the event"
    if not has_negative:
        return "every row is followed by the event"
    return "no horizon has rows both with and without the event"
