"""Scoring one trained arm on the held-out rows."""

from collections.abc import Sequence

import numpy as np

from kiteprior.ablation.verdicts import Scores
from kiteprior.data.series import Span
from kiteprior.errors import DataError
from kiteprior.evaluation.cells import span_outcomes
from kiteprior.evaluation.ranking import Values
from kiteprior.evaluation.resampling import block_weights, resampled_h_auroc
from kiteprior.evaluation.scores import score_stratum, stack_surfaces
from kiteprior.evaluation.strata import OVERALL, STRATA
from kiteprior.learning.problem import Problem


class Examiner:
    """Knows, before anything is trained, which events and strata can be scored and on how many events."""

    def __init__(self, problem: Problem, part: str) -> None:
        self.spans: tuple[Span, ...] = getattr(problem.split, part)
        self._truths = {
            event.name: span_outcomes(problem, self.spans, index)
            for index, event in enumerate(problem.spec.events)
        }
        self.events: dict[str, dict[str, int]] = {}
        self.notes: list[str] = []
        for name, truth in self._truths.items():
            blank = np.zeros_like(truth.targets)
            found = {stratum: score_stratum(blank, truth, stratum) for stratum in (OVERALL, *STRATA)}
            if reason := found[OVERALL]["reason"]:
                self.notes.append(f"{name} cannot be scored on the {part} rows: {reason}")
            else:
                self.events[name] = {
                    stratum: one["events"] for stratum, one in found.items() if not one["reason"]
                }
        if not self.events:
            raise DataError("; ".join(self.notes), "label an event there, or move the split with --split")

    def score(self, surfaces: Sequence[Values]) -> Scores:
        """Each surface is the rows × events × horizons of one span."""
        scores: Scores = {}
        for index, (name, truth) in enumerate(self._truths.items()):
            surface = stack_surfaces([each[:, index] for each in surfaces])
            blocks, weights = block_weights(truth)
            # Drawing every block once gives the score itself.
            weights = np.vstack([np.ones(weights.shape[1]), weights])
            for stratum, events in self.events.get(name, {}).items():
                score, *resampled = resampled_h_auroc(surface, truth, stratum, blocks, weights).tolist()
                scores.setdefault(name, {})[stratum] = {
                    "h_auroc": score,
                    "events": events,
                    "resampled": [None if np.isnan(value) else round(value, 6) for value in resampled],
                }
        return scores
