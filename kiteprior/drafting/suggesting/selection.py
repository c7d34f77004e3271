"""Growing a law a term at a time, and dropping each term that stops earning its place."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from kiteprior.drafting.suggesting.coincidence import is_beyond_chance
from kiteprior.drafting.suggesting.ranking import Ranking
from kiteprior.drafting.suggesting.readings import Readings
from kiteprior.drafting.suggesting.terms import Form, Term, reading
from kiteprior.drafting.suggesting.trials import Trial, attempt, error_ratio, is_steadily_better

_TRIED = 3  # Terms from the ranking, at each step.
_MOST_STEPS = 9
_SHORT = 4  # Terms.
_LONGEST = 7
# What a term must bring the held-out error down to: in a short law, and beyond.
_WORTHWHILE, _COMPELLING = 0.95, 0.75
_TIGHT, _REFINING = 0.08, 0.9  # A law with so small an error is not made longer for a slight gain.
# A term that is harder to read must do this much better than a plain reading.
_COSTS = {
    Form.LAG: 1.01,
    Form.RATE: 1.01,
    Form.SQUARE: 1.01,
    Form.MEAN: 1.15,
    Form.PRODUCT: 1.1,
    Form.CURVE: 1.3,
}
_CAUSE_PREFERRED, _ALIKE_PREFERRED = 0.95, 0.9
_BENT = (Form.CURVE, Form.SQUARE, Form.PRODUCT)


def _nothing(trial: Trial, ranked: Sequence[Term]) -> Iterable[Term]:
    return ()


@dataclass(frozen=True)
class Search:
    readings: Readings
    ranking: Ranking
    allowed: Callable[[Term], bool]
    floor: float  # An error that is only the target's rounding.
    causes: frozenset[str] = frozenset()
    alike: frozenset[str] = frozenset()  # The sensors that read the same quantity as the target.
    # Terms to try beside the ranked ones, given those and the law so far.
    further: Callable[[Trial, Sequence[Term]], Iterable[Term]] = _nothing
    longest_short: int = _SHORT

    def grow(self, start: Trial, fixed: Sequence[Term] = ()) -> Trial:
        """The terms in `fixed` are never dropped."""
        trial, spent = start, set[Term]()
        for _ in range(_MOST_STEPS):
            if trial.error <= self.floor or len(trial.terms) >= max(_LONGEST, self.longest_short):
                break
            if not (longer := self._extended(trial, spent)):
                break
            trial = self._straightened(self.pruned(longer, [*fixed, longer.terms[-1]]), spent)
        return trial

    def with_terms(self, trial: Trial, terms: Sequence[Term]) -> Trial | None:
        return attempt(self.readings, trial.target, terms, trial.grouping)

    def _extended(self, trial: Trial, spent: set[Term]) -> Trial | None:
        """A term that did nothing is added to `spent`, and tried again only if the ranking calls for it."""
        ranked = self.ranking.best(trial, self.allowed, _TRIED)
        further = (term for term in self.further(trial, ranked) if term not in spent)
        scored = []
        for term in dict.fromkeys([*ranked, *further]):
            if term in trial.terms or not (self.allowed(term) and self.readings.is_usable(term)):
                continue
            if longer := self.with_terms(trial, [*trial.terms, term]):
                scored.append((error_ratio(longer, trial, self.floor) * self._cost(term), longer))
                if scored[-1][0] > 1 and len(trial.terms) > 1:
                    spent.add(term)
        needed = _REFINING if trial.error < _TIGHT else _WORTHWHILE
        needed = needed if len(trial.terms) < self.longest_short else _COMPELLING
        for _, longer in sorted(scored, key=lambda each: each[0]):
            term = longer.terms[-1]
            if (
                self._gain(term, longer, trial) <= needed
                and is_steadily_better(longer, trial, self.floor)
                and (_reshapes(term, trial) or is_beyond_chance(self.readings, longer, trial))
            ):
                return longer
        return None

    def _straightened(self, trial: Trial, spent: set[Term]) -> Trial:
        """With plain readings in place of each bent term that does no better than they would."""
        for term in [term for term in trial.terms if term.form in _BENT]:
            parts = (map(reading, each.sensors) if each == term else [each] for each in trial.terms)
            straight = self.with_terms(trial, list(dict.fromkeys(chain(*parts))))
            if straight and self._gain(term, trial, straight) > 1:
                trial = straight
                spent.add(term)
        return trial

    def pruned(self, trial: Trial, fixed: Sequence[Term]) -> Trial:
        for term in [term for term in trial.terms if term not in fixed]:
            shorter = self.with_terms(trial, [other for other in trial.terms if other != term])
            if shorter and self._gain(term, trial, shorter) > _WORTHWHILE:
                trial = shorter
        return trial

    def _gain(self, term: Term, longer: Trial, shorter: Trial) -> float:
        """As a ratio of errors. A term that can bend could learn the garbage, so it must help the bulk."""
        return error_ratio(longer, shorter, self.floor, of_bulk=term.form in _BENT) * _COSTS.get(
            term.form, 1.0
        )

    def _cost(self, term: Term) -> float:
        declared = bool(term.sensors) and self.causes.issuperset(term.sensors)
        alike = term.form is Form.READING and self.alike.issuperset(term.sensors)
        preferred = _CAUSE_PREFERRED if declared else 1.0
        return _COSTS.get(term.form, 1.0) * preferred * (_ALIKE_PREFERRED if alike else 1.0)


def _reshapes(term: Term, trial: Trial) -> bool:
    """It only bends a relation that has been shown to be real."""
    return term.form in (Form.CURVE, Form.SQUARE) and any(
        each.sensors == term.sensors for each in trial.terms
    )
