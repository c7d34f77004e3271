"""Which periods the signals repeat with. `check` tests those declared, and `init` and `suggest` seek more.

Each cycle gives one Fourier coefficient. With the right period they all point the same way; noise,
drift and a slightly wrong period turn them round the circle.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kiteprior.checking.results import Support
from kiteprior.checking.survey import Survey
from kiteprior.compiler.regression import deviation
from kiteprior.compiler.wording import duration
from kiteprior.data.clock import DAY, wall_clock
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.spec import Period

CALENDAR = {"daily": DAY, "weekly": 7 * DAY}
TIMER = "cycle"  # The name of a period that is not the calendar's.

_CYCLES_TO_JUDGE = 6
_CHANCE = 0.01
_SMALLEST_SHARE = 0.002
_USUAL_LENGTHS = (*CALENDAR.values(), 12 * 3600.0, 8 * 3600.0, 3600.0)
_MOST_HARMONICS = 3
_STEPS_A_WAVE = 4
_TIMER_ROWS = 20_000
_MOST_TIMERS = 3
_FEWEST_CYCLES = 12
_PEAK_SHARE = 0.2
_SLIP = 0.02  # Of a cycle, between the two halves of the data.


class Evidence(NamedTuple):
    share: float  # Of the signal's variance.
    signal: str

    def text(self, length: str) -> str:
        return f"{length} carries {self.share:.1%} of the variance of {self.signal}"


class Found(NamedTuple):
    period: Period
    fundamental: Evidence
    whole: Evidence  # With its harmonics.


@dataclass(frozen=True, eq=False)
class Signals:
    """The rows of some series, end to end."""

    names: Sequence[str]
    standard: Callable[[int], FloatArray]  # In spreads from its mean, and NaN throughout if it has none.
    clock: FloatArray
    follows: BoolArray  # The row before is one step earlier.
    step: float

    @classmethod
    def of(cls, survey: Survey) -> "Signals":
        names = [variable.name for variable in survey.spec.variables]

        def standard(index: int) -> FloatArray:
            return standardised(
                survey.everything.column(index) if index < len(names) else survey.in_event.astype(np.float64)
            )

        clock = survey.everything.gather(lambda each: wall_clock(each.series))
        return cls([*names, "the events"], standard, clock, survey.follows(), survey.spec.step)

    def strongest(self, period: Period) -> Evidence | None:
        """Among the signals that keep their phase from cycle to cycle."""
        turns = (self.clock - self.clock.min()) / period.length
        # Series that run side by side share their weather, so they count as one cycle and not as several.
        cycle = np.unique(np.floor(turns), return_inverse=True)[1]
        harmonics = range(1, period.harmonics + 1)
        phasors = [np.exp(2j * np.pi * harmonic * turns) for harmonic in harmonics]
        trials = len(self.names) * period.harmonics
        best = None
        for index, name in enumerate(self.names):
            standard = self.standard(index)
            if not (present := ~np.isnan(standard)).any():
                continue
            filled = np.where(present, standard, 0.0)
            share = sum(2 * abs(filled @ phasor / present.sum()) ** 2 for phasor in phasors)
            if share <= (best.share if best else _SMALLEST_SHARE):
                continue
            # Changes rather than levels, or a steady drift would point the same way in every cycle.
            changes = np.diff(standard, prepend=np.nan)
            known = self.follows & ~np.isnan(changes)
            if not deviation(changes[known]):
                continue
            changes = changes[known] - changes[known].mean()
            if trials * min(_chance(changes * phasor[known], cycle[known]) for phasor in phasors) < _CHANCE:
                best = Evidence(min(float(share), 1.0), name)
        return best


def standardised(values: FloatArray) -> FloatArray:
    present = values[~np.isnan(values)]
    return (
        (values - present.mean()) / spread if (spread := deviation(present)) else np.full(len(values), np.nan)
    )


def _chance(products: NDArray[np.complex128], cycle: NDArray[np.intp]) -> float:
    """How often coefficients with random phases would line up this well."""
    coefficients = np.bincount(cycle, products.real) + 1j * np.bincount(cycle, products.imag)
    cycles, power = np.count_nonzero(coefficients), np.sum(np.abs(coefficients) ** 2)
    if cycles < 3:
        return 1.0
    alignment = abs(coefficients.sum()) ** 2 / (cycles * power)
    return float(max(1 - alignment, 0.0) ** (cycles - 1))


def check_period(survey: Survey, period: Period) -> Support:
    spec, signals = survey.spec, Signals.of(survey)
    length = duration(period.length, cycles=spec.counted)
    if found := signals.strongest(period):
        return Support(period.name, "period", "agrees", found.text(length), found.share)
    cycles = len(survey.row) * spec.step / period.length
    if cycles < _CYCLES_TO_JUDGE:
        evidence = (
            f"the data covers {cycles:.1f} cycles of {length}, and it takes {_CYCLES_TO_JUDGE} to judge"
        )
        return Support(period.name, "period", "untested", evidence)

    hint = "a wrong period can hurt the forecast: correct it or remove it"
    for other in () if spec.counted else _USUAL_LENGTHS:
        if other >= 2 * spec.step and (
            found := signals.strongest(replace(period, length=other, harmonics=1))
        ):
            hint = f"{found.signal} repeats every {duration(other)}"
            break
    evidence = f"no signal repeats every {length}"
    message = f"period '{period.name}' is not supported: {evidence}"
    survey.report("unsupported-period", "warning", period, message, hint)
    return Support(period.name, "period", "doubtful", evidence)


def find_periods(
    signals: Signals,
    calendar: Mapping[str, float],
    stretch: FloatArray,
    is_worth: Callable[[Found], bool],
    declared: Sequence[Period] = (),
) -> Iterator[Found]:
    """The calendar's come first, since a slightly wrong period does harm. Timers are sought in `stretch`."""
    known = list(declared)
    for name, length in [*calendar.items(), *((TIMER, steps * signals.step) for steps in _timers(stretch))]:
        harmonics = min(_MOST_HARMONICS, int(length / signals.step // _STEPS_A_WAVE))
        waves = (each.length / harmonic for each in known for harmonic in range(1, each.harmonics + 1))
        if not harmonics or any(np.isclose(length, wave) for wave in waves):
            continue
        period = Period(name=name, length=length, harmonics=harmonics)
        # The first harmonic must stand by itself, or a cycle of 8 h would pass for a daily one.
        fundamental = signals.strongest(replace(period, harmonics=1))
        whole = fundamental and signals.strongest(period)
        if fundamental and whole and is_worth(found := Found(period, fundamental, whole)):
            known.append(period)
            yield found


def _timers(stretch: FloatArray) -> list[int]:
    """In steps, from rows on end × signals. A length that is not whole steps is left out."""
    found: dict[int, float] = {}
    for column in stretch[:_TIMER_ROWS].T:
        known = ~np.isnan(column)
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
