"""Cycles of the clock that the plant keeps to."""

from collections.abc import Iterator
from dataclasses import replace

from kiteprior.checking.periods import check_period
from kiteprior.data.clock import DAY
from kiteprior.drafting.text import Names
from kiteprior.language.spec import Period
from kiteprior.language.writing import duration
from kiteprior.suggesting.history import History
from kiteprior.suggesting.proposals import Proposal, Section

# With the most harmonics of each. The seventh of a week would be the day again.
_CALENDAR = {"hourly": (3600.0, 2), "daily": (DAY, 3), "weekly": (7 * DAY, 3)}
_STEPS_A_WAVE = 4
_SMALLEST_SHARE = 0.05  # Of some sensor's variance.


def find_periods(history: History, names: Names) -> Iterator[tuple[Period, Proposal]]:
    spec = history.spec
    dated = all(series.dated for series in history.dataset.series)
    for word, (length, most) in _CALENDAR.items() if dated else ():
        harmonics = min(most, int(length / spec.step // _STEPS_A_WAVE))
        if not harmonics or any(period.length == length for period in spec.periods):
            continue
        period = Period(name=word, length=length, harmonics=harmonics)
        support = check_period(history.survey, period)
        if support.verdict == "agrees" and (support.strength or 0) >= _SMALLEST_SHARE:
            period = replace(period, name=names.new(word))
            statement = f"period {period.name} = {duration(length)}" + f" harmonics {harmonics}" * (
                harmonics > 1
            )
            evidence = f"{support.evidence}, and keeps its phase from cycle to cycle."
            yield period, Proposal(Section.PERIODS, period.name, statement, evidence)
