"""The `suspects` of each row. Evidence is gathered from the start of an alarm or a drift until its end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kiteprior.compiler.state import FittedState
from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.language.spec import Spec
from kiteprior.monitoring.diagnosis.likelihood import LARGEST_FAULT, Pattern
from kiteprior.monitoring.diagnosis.suspects import Suspect, precedence, suspects_of
from kiteprior.monitoring.diagnosis.symptoms import Symptoms
from kiteprior.monitoring.joint import patterns
from kiteprior.monitoring.monitor import Monitor
from kiteprior.monitoring.priors import Watched

MOST_NAMED = 5
_KEPT = 0.95  # Of the evidence, from one row to the next, so that a second fault can take the lead.
# All in natural logarithms of odds.
_WORST = 20.0  # What one row can count against a suspect.
_FOR_A_RULE = 5.0  # For each broken rule or range that a suspect accounts for.
_FOR_A_FAULT = 5.0  # For a sensor that is stuck or impossible, or that the whole fleet disagrees with.
_FOR_THE_FIRST = 1.0  # For accounting for the law that broke first.
_FOR_A_CAUSE = 0.5
_ALIKE = 1.0
_WORTH_NAMING = 8.0


@dataclass(frozen=True, eq=False)
class Diagnosis:
    named: list[Suspect]  # Likeliest first.
    alike: list[Suspect]  # The first, and any that the evidence does not tell from it.
    fresh: bool  # This is the first row of its alarm or drift.
    residuals: FloatArray  # Of the joint laws, as in `Symptoms`.
    gain: float


class Ranker:
    """A series' evidence is all that need be remembered of its earlier rows.

    That is each suspect's weighted sum, whether it accounts for the first law, and the sum of the weights.
    """

    def __init__(self, spec: Spec, fits: FittedState, monitor: Monitor, priors: Sequence[Watched]) -> None:
        self._spec, self._fits, self._monitor, self._priors = spec, fits, monitor, priors
        self.fresh = np.zeros((3, 0))
        self._patterns: dict[int, Pattern] = {}

    def judge(
        self, symptoms: Symptoms | None, count: int, before: Sequence[FloatArray]
    ) -> tuple[dict[int, Diagnosis], list[FloatArray]]:
        """Of the next `count` rows of each series, and its evidence after them.

        Rows with no symptom have no diagnosis, and end the evidence.
        """
        diagnoses: dict[int, Diagnosis] = {}
        after, evidence = [self.fresh] * len(before), self.fresh
        if not symptoms:
            return diagnoses, after
        candidates = symptoms.flagged.astype(np.float32) @ self._accounts > 0
        support = self._support(symptoms, candidates)
        odds = np.zeros(len(self._suspects))
        for place in np.flatnonzero(candidates.any(axis=0)).tolist():
            odds[place] = self._pattern(place).odds
        rows = zip(symptoms.rows.tolist(), support, candidates, strict=True)
        for place, (row, own, possible) in enumerate(rows):
            series, at = divmod(row, count)
            evidence = before[series] if at == 0 else evidence if row - 1 in diagnoses else self.fresh
            if fresh := not evidence.size:
                evidence = np.array([np.zeros(len(own)), possible, np.zeros(len(own))])
            total, first, weight = evidence
            evidence = np.array([_KEPT * total + own, first, _KEPT * weight + 1])
            ranked = self._ranked(evidence, np.flatnonzero(possible), odds, symptoms.flagged[place])
            diagnoses[row] = Diagnosis(*ranked, fresh, symptoms.residuals[place], symptoms.gains[place])
            if at == count - 1:
                after[series] = evidence
        return diagnoses, after

    def _support(self, symptoms: Symptoms, candidates: BoolArray) -> FloatArray:
        """Rows × suspects: each one's log odds against the row's best."""
        joint = self._monitor.joint
        support = _FOR_A_RULE * (symptoms.flagged * self._ungraded) @ self._accounts
        support[:, len(self._spec.parts) :] += _FOR_A_FAULT * symptoms.blame
        for checked, rows in patterns(~np.isnan(symptoms.residuals)):
            residuals, precision = np.nan_to_num(symptoms.residuals[rows]), joint.precision(checked)
            residuals *= symptoms.gains[rows, None]
            residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True) / LARGEST_FAULT, 1)
            whitened = residuals @ precision
            squares = (residuals * whitened).sum(axis=1)
            for place in np.flatnonzero(candidates[rows].any(axis=0)).tolist():
                pattern = self._pattern(place)
                support[rows, place] += pattern.support(
                    residuals, whitened, squares, precision, checked.sum()
                )
        support[~candidates] = 0
        return np.maximum(support - support.max(axis=1, keepdims=True), -_WORST)

    def _ranked(
        self, sums: FloatArray, places: IntArray, odds: FloatArray, flagged: BoolArray
    ) -> tuple[list[Suspect], list[Suspect]]:
        if not len(places):  # A rule may read no sensor.
            return [], []
        total, first, weight = sums[:, places]
        # Neighbouring rows are far from independent, so evidence grows only as the root of their number.
        evidence = total / np.sqrt(weight) + _FOR_THE_FIRST * first
        close = evidence > evidence.max() - _ALIKE
        effects = self._precedence[places[close, None], places].any(axis=0)
        scores = (evidence + odds[places] - _FOR_A_CAUSE * effects).round(6)
        order = np.argsort(-scores, kind="stable")
        # Two faults can meet, so each flagged law's likeliest suspect is named too.
        needed = np.zeros(len(order), dtype=bool)
        likeliest = self._accounts[flagged][:, places[order]].argmax(axis=1)
        needed[sorted(set(likeliest.tolist()))[:MOST_NAMED]] = True
        likely = ~needed & (scores[order] > scores.max() - _WORTH_NAMING)
        named = order[needed | (likely & (np.cumsum(likely) <= MOST_NAMED - needed.sum()))]
        alike = order[np.abs(evidence[order] - evidence[order[0]]) < _ALIKE]
        return [self._suspects[at] for at in places[named]], [self._suspects[at] for at in places[alike]]

    def _pattern(self, place: int) -> Pattern:
        if place not in self._patterns:
            suspect = self._suspects[place]
            effects = self._monitor.signatures.get(suspect.name, {})
            self._patterns[place] = Pattern.of(suspect, effects, self._monitor.joint.places, self._fits)
        return self._patterns[place]

    @cached_property
    def _suspects(self) -> list[Suspect]:
        return suspects_of(self._spec, self._priors)

    @cached_property
    def _accounts(self) -> Float32Array:
        """Priors × suspects: 1 where its failure can break it."""
        places = {prior.name: place for place, prior in enumerate(self._priors)}
        accounts = np.zeros((len(self._priors), len(self._suspects)), np.float32)
        for column, suspect in enumerate(self._suspects):
            accounts[[places[name] for name in suspect.breaks], column] = 1
        return accounts

    @cached_property
    def _ungraded(self) -> BoolArray:
        return np.array([not prior.graded for prior in self._priors])

    @cached_property
    def _precedence(self) -> BoolArray:
        return precedence(self._spec, self._suspects)
