"""When the monitor goes live, and when it is trained again. One cut serves all the assets."""

import math
import re
from dataclasses import replace

import numpy as np

from kiteprior.compiler.wording import duration_text
from kiteprior.data.clock import DAY, positions, utc_offsets
from kiteprior.data.fleets import with_peers
from kiteprior.data.grid.period import Bound, cropped, is_inside
from kiteprior.data.series import Dataset, FloatArray, Series
from kiteprior.data.spelling.numbers import to_number
from kiteprior.errors import ConfigError, DataError
from kiteprior.language.spec import Spec
from kiteprior.language.writing import counted
from kiteprior.monitoring.episodes import steps_per_day

Length = str | float | None

_FEWEST_ROWS = 50  # To learn from.
_FIRST_DAYS, _FIRST_ROWS = 90, 365
_EVERY_DAYS, _EVERY_ROWS = 30, 30
_MOST_STRETCHES, _MOST_ASKED_FOR = 24, 1000
_SECONDS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86400, "day": 86400, "w": 604800, "week": 604800}


def length_of(spec: Spec, given: str | float, flag: str) -> float:
    """In seconds, or in cycles where those are counted."""
    found = re.fullmatch(r"(.*?)\s*([a-z]*)", str(given).strip().lower(), re.DOTALL)
    assert found  # Both parts may be empty.
    units = {"row": spec.step, "step": spec.step} | ({"cycle": 1, "": 1} if spec.counted else _SECONDS)
    number = to_number(found[1])
    unit = 1 if number == 0 else units.get(found[2], units.get(found[2].removesuffix("s") or "?"))
    if number is None or unit is None or not 0 <= number * unit < 2**52:
        examples = "'200 cycles'" if spec.counted else "30d, 12h, 90min"
        raise ConfigError(
            f"{flag} is {given!r}, which is no length of time", f"write {examples} or '500 rows'"
        )
    return number * unit


def row_at(series: Series, moment: float) -> int:
    """The first row at that time or later, or the length if there is none."""
    return math.ceil(min(max((moment - series.start) / series.step - 1e-6, 0), len(series)))


def between(spec: Spec, dataset: Dataset, start: float, stop: float) -> Dataset:
    """As if the export held only these times. A series with no row in them is left out."""
    kept = []
    for series in dataset.series:
        first, last = row_at(series, start), row_at(series, stop)
        if series.observed[first:last].any():
            kept.append(cropped(series, slice(first, last)))
    return with_peers(spec, replace(dataset, series=tuple(kept), notes=(), split=None))


def choose_cuts(spec: Spec, dataset: Dataset, start: Bound, every: Length) -> list[float]:
    """The times of training. Each is followed by the stretch that it watches, which has rows."""
    moments = np.sort(np.concatenate([positions(each)[each.observed] for each in dataset.series]))
    first = _usual_start(spec, dataset, moments) if start is None else _given_start(dataset, start)
    past = int(np.searchsorted(moments, first))
    if past < _FEWEST_ROWS or past == len(moments):
        raise DataError(
            f"a backtest needs at least {_FEWEST_ROWS} rows to learn from and some after them to watch, "
            f"but there are {counted(past, 'row')} before its start and {len(moments) - past:,} after",
            "give a longer history" if start is None else "choose a --start well inside the data",
        )
    if str(every).strip().lower() == "never":
        return [first]
    length = _usual_length(spec, moments, first) if every is None else length_of(spec, every, "--every")
    if length < spec.step:
        raise ConfigError(
            f"--every is shorter than one step of {duration_text(spec, 1)}",
            "to train once, write --every never",
        )
    stretches = np.unique(np.floor((moments[past:] - first) / length + 1e-9))
    if len(stretches) > _MOST_ASKED_FOR:
        raise ConfigError(f"--every {every} would train {len(stretches):,} times", "choose a longer stretch")
    return [first, *(first + stretches[1:] * length).tolist()]


def _given_start(dataset: Dataset, start: Bound) -> float:
    return min(
        float(positions(series)[is_inside(series, start, "--start")].min(initial=np.inf))
        for series in dataset.series
    )


def _usual_start(spec: Spec, dataset: Dataset, moments: FloatArray) -> float:
    """Gaps do not count towards the time to learn from, and half of the rows are left to watch."""
    steps = np.unique(np.floor((moments - moments[0]) / spec.step + 1e-6), return_index=True)[1]
    enough = math.ceil(max(_FIRST_DAYS * steps_per_day(spec), _FIRST_ROWS))
    first = float(moments[min(steps[min(enough, len(steps) - 1)], len(moments) // 2)])
    series = dataset.series[0]
    if not series.dated or first - moments[0] < 10 * DAY:
        return first
    local = first + float(utc_offsets(np.array([first]), series.zone, series.utc_offsets)[0])
    return first - local % DAY


def _usual_length(spec: Spec, moments: FloatArray, first: float) -> float:
    """A month; less for a short history, and several where that is many years long."""
    rows = min(_EVERY_DAYS * steps_per_day(spec), (moments[-1] - moments[0]) / spec.step / 6 + 1)
    length = max(math.ceil(rows), _EVERY_ROWS) * spec.step
    stretches = len(np.unique((moments[moments >= first] - first) // length))
    return length * math.ceil(stretches / _MOST_STRETCHES)
