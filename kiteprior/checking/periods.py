"""Does any signal repeat with a declared period?

Each cycle gives one Fourier coefficient. With the right period they all point the same way; noise,
drift and a slightly wrong period turn them round the circle.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kiteprior.checking.results import Support
from kiteprior.checking.survey import Survey
from kiteprior.compiler.regression import deviation
from kiteprior.compiler.wording import duration
from kiteprior.data.clock import wall_clock
from kiteprior.data.series import FloatArray
from kiteprior.language.spec import Period

_CYCLES_TO_JUDGE = 6
_CHANCE = 0.01
_SMALLEST_SHARE = 0.002
_CALENDAR_PERIODS = (86400.0, 7 * 86400.0, 12 * 3600.0, 8 * 3600.0, 3600.0)


class _Evidence(NamedTuple):
    share: float  # Of the signal's variance.
    signal: str


def check_period(survey: Survey, period: Period) -> Support:
    spec = survey.spec
    length = duration(period.length, cycles=spec.counted)
    if found := _strongest(survey, period):
        evidence = f"{length} carries {found.share:.1%} of the variance of {found.signal}"
        return Support(period.name, "period", "agrees", evidence, found.share)
    cycles = len(survey.row) * spec.step / period.length
    if cycles < _CYCLES_TO_JUDGE:
        evidence = (
            f"the data covers {cycles:.1f} cycles of {length}, and it takes {_CYCLES_TO_JUDGE} to judge"
        )
        return Support(period.name, "period", "untested", evidence)

    hint = "a wrong period can hurt the forecast: correct it or remove it"
    for other in () if spec.counted else _CALENDAR_PERIODS:
        if other >= 2 * spec.step and (
            found := _strongest(survey, replace(period, length=other, harmonics=1))
        ):
            hint = f"{found.signal} repeats every {duration(other)}"
            break
    evidence = f"no signal repeats every {length}"
    message = f"period '{period.name}' is not supported: {evidence}"
    survey.report("unsupported-period", "warning", period, message, hint)
    return Support(period.name, "period", "doubtful", evidence)


def _signals(survey: Survey) -> Iterator[tuple[str, FloatArray]]:
    for index, variable in enumerate(survey.spec.variables):
        yield variable.name, survey.everything.column(index)
    yield "the events", survey.in_event.astype(np.float64)


def _strongest(survey: Survey, period: Period) -> _Evidence | None:
    clocks = enumerate(map(wall_clock, survey.dataset.series))
    turns = np.concatenate([clock[survey.row[survey.series_index == index]] for index, clock in clocks])
    turns = (turns - turns.min()) / period.length
    # Series that run side by side share their weather, so they count as one cycle and not as several.
    cycle = np.unique(np.floor(turns), return_inverse=True)[1]
    harmonics = range(1, period.harmonics + 1)
    phasors = [np.exp(2j * np.pi * harmonic * turns) for harmonic in harmonics]
    trials = (len(survey.spec.variables) + 1) * period.harmonics
    follows = survey.follows()
    best = None
    for name, values in _signals(survey):
        present = ~np.isnan(values)
        if not (spread := deviation(values[present])):
            continue
        standard = (values - values[present].mean()) / spread
        filled = np.where(present, standard, 0.0)
        share = sum(2 * abs(filled @ phasor / present.sum()) ** 2 for phasor in phasors)
        if share <= (best.share if best else _SMALLEST_SHARE):
            continue
        # Changes rather than levels, or a steady drift would point the same way in every cycle.
        changes = np.diff(standard, prepend=np.nan)
        known = follows & ~np.isnan(changes)
        if not deviation(changes[known]):
            continue
        changes = changes[known] - changes[known].mean()
        if trials * min(_chance(changes * phasor[known], cycle[known]) for phasor in phasors) < _CHANCE:
            best = _Evidence(min(float(share), 1.0), name)
    return best


def _chance(products: NDArray[np.complex128], cycle: NDArray[np.intp]) -> float:
    """How often coefficients with random phases would line up this well."""
    coefficients = np.bincount(cycle, products.real) + 1j * np.bincount(cycle, products.imag)
    cycles, power = np.count_nonzero(coefficients), np.sum(np.abs(coefficients) ** 2)
    if cycles < 3:
        return 1.0
    alignment = abs(coefficients.sum()) ** 2 / (cycles * power)
    return float(max(1 - alignment, 0.0) ** (cycles - 1))
