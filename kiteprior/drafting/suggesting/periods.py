"""Cycles that the plant keeps to: those of the calendar, and those of its own timers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kiteprior.checking.periods import check_period
from kiteprior.data.clock import DAY
from kiteprior.data.series import FloatArray
from kiteprior.drafting.suggesting.history import History
from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.text import NamePool
from kiteprior.language.spec import Period
from kiteprior.language.writing import duration

_CALENDAR = (("daily", DAY), ("weekly", 7 * DAY))
_MOST_HARMONICS = 3
_STEPS_A_WAVE = 4
_SMALLEST_SHARE = 0.05  # Of some sensor's variance.
_MOST_ROWS = 20_000
_MOST_TIMERS = 3
_FEWEST_CYCLES = 12
_PEAK_SHARE = 0.2
_SLIP = 0.02  # Of a cycle, between the two halves of the data.


def find_periods(history: History, names: NamePool) -> Iterator[tuple[Period, Proposal]]:
    spec = history.spec
    dated = all(series.dated for series in history.dataset.series)
    timers = [("cycle", steps * spec.step) for steps in _timers(history)]
    known = list(spec.periods)
    for word, length in [*(_CALENDAR if dated else ()), *timers]:
        harmonics = min(_MOST_HARMONICS, int(length / spec.step // _STEPS_A_WAVE))
        waves = (each.length / harmonic for each in known for harmonic in range(1, each.harmonics + 1))
        if not harmonics or any(np.isclose(length, wave) for wave in waves):
            continue
        period = Period(name=word, length=length, harmonics=harmonics)
        # The first harmonic must stand by itself, or a cycle of 8 h would pass for a daily one.
        if check_period(history.survey, replace(period, harmonics=1)).verdict != "agrees":
            continue
        support = check_period(history.survey, period)
        if (support.strength or 0) >= _SMALLEST_SHARE:
            known.append(period := replace(period, name=names.new(word)))
            statement = f"period {period.name} = {duration(length, spec.counted)}"
            statement += f" harmonics {harmonics}" * (harmonics > 1)
            evidence = f"{support.evidence}, and keeps its phase from cycle to cycle."
            evidence += " Keep it only if a timer sets this length." * (word == "cycle")
            yield period, Proposal(Section.PERIODS, period.name, statement, evidence)


def _timers(history: History) -> list[int]:
    """In steps. A length that is not whole steps is left out, since a slightly wrong period does harm."""
    index, mask = max(history.masks.items(), key=lambda each: each[1].sum())
    rows = slice(int(mask.argmax()), min(len(mask), int(mask.argmax()) + _MOST_ROWS))
    found: dict[int, float] = {}
    for column in history.dataset.series[index].values[rows].T:
        known = mask[rows] & ~np.isnan(column)
        if known.sum() > _FEWEST_CYCLES * _STEPS_A_WAVE and np.ptp(column[known]):
            scaled = column / np.abs(column[known]).max()
            steps, share = _steady_peak(np.where(known, scaled - scaled[known].mean(), 0.0))
            found[steps] = max(share, found.get(steps, 0.0))
    strongest = sorted(found, key=lambda steps: -found[steps])[:_MOST_TIMERS]
    return sorted((steps for steps in strongest if found[steps] >= _PEAK_SHARE), reverse=True)


def _steady_peak(values: FloatArray) -> tuple[int, float]:
    """The length of the strongest cycle, and its share of the variance: none if its phase slips."""
    padded = 8 * len(values)  # So that the peak is placed to a fraction of a cycle over all the rows.
    lowest = 8 * _FEWEST_CYCLES
    steps = round(padded / (lowest + int(np.abs(np.fft.rfft(values, padded)[lowest:]).argmax())))
    turned = values * np.exp(2j * np.pi * np.arange(len(values)) / steps)
    early, late = (half.sum() for half in np.array_split(turned, 2))
    is_steady = abs(np.angle(late * early.conjugate())) <= 2 * np.pi * _SLIP
    return steps, is_steady * 2 * abs(early + late) ** 2 / len(values) / float(values @ values)
