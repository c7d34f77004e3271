"""The whole draft of a table: its variables, and prompts for the physics that only an engineer knows."""

from collections.abc import Iterator

import numpy as np

from kiteprior.checking.periods import CALENDAR, TIMER, Found, Signals, find_periods, standardised
from kiteprior.data.clock import DAY, wall_clock
from kiteprior.data.series import FloatArray
from kiteprior.drafting.frame import EVENT_ADVICE, Frame, frame_lines, label_lines
from kiteprior.drafting.text import NamePool, declarations, document, number, section
from kiteprior.language.writing import duration, identifier, quote

_PHYSICS = (
    "# Now write what always holds while the plant is healthy. For example:",
    "#   conserve water {",
    "#     inflow FEED",
    "#     outflow DRAW",
    "#     storage 36 m2 * LEVEL",
    "#   }",
    "#   law curve: PRESSURE = fit(FLOW, FLOW^2) when PUMP",
    "#   control PUMP by LEVEL on below 1 m off above 4 m",
    "#   cause PUMP -> FLOW -> LEVEL",
)
_RUN_TO_FAILURE = "#   event failure = last, if each series ends when its asset fails"
_MOST_ROWS = 200_000
_MOST_SIGNALS = 200
_FEWEST_READINGS = 32
_CALENDAR_SHARE, _TIMER_SHARE = 0.01, 0.2  # Of some signal's variance.


def draft_table(origin: str, name: str, frame: Frame) -> str:
    names = frame.names()
    events = label_lines(frame, names) or [*EVENT_ADVICE, *([_RUN_TO_FAILURE] if frame.has_runs else ())]
    periods = list(_period_lines(frame, names))
    return document(
        [
            f"# Drafted from {quote(origin)}. Check each unit, and add `range LOW .. HIGH` where known.",
            f"plant {identifier(name.lower()[:60])}",
            *frame_lines(frame),
            "",
            *events,
            "",
            *declarations(frame.signals),
            *frame.left_out,
            "",
            *section("Cycles seen in the data. Remove the # from those that are real.", periods),
            *_PHYSICS,
        ]
    )


def _period_lines(frame: Frame, names: NamePool) -> Iterator[str]:
    """Those of the calendar, and then the strongest timer."""
    if not (series := frame.longest) or not frame.signals:
        return
    table = np.array([_levelled(column) for column in series.values[:_MOST_ROWS, :_MOST_SIGNALS].T]).T
    variables = [signal.name for signal in frame.signals[:_MOST_SIGNALS]]
    clock, follows = wall_clock(series)[:_MOST_ROWS], np.arange(len(table)) > 0
    signals = Signals(variables, table.T.__getitem__, clock, follows, series.step)
    calendar = CALENDAR | {"yearly": 365.25 * DAY} if series.dated else {}
    # A Fourier transform is many times slower where its length has a large prime factor.
    stretch = table[: len(table) - len(table) % 10 ** max(len(str(len(table))) - 2, 0)]
    found = list(find_periods(signals, calendar, stretch, _is_worth))
    timers = sorted((each for each in found if each.period.name == TIMER), key=lambda each: each.fundamental)
    for period, (share, signal), _ in [*(each for each in found if each not in timers), *timers[-1:]]:
        line = f"# period {names.new(period.name)} = {duration(period.length, frame.counted)}"
        line += " harmonics 3" * (period.name == "daily" and period.harmonics == 3)
        line += f"  # {number(100 * share, 2)}% of the variance of {signal}"
        yield line + "; an estimate: use it only if you know the exact length" * (period.name == TIMER)


def _is_worth(found: Found) -> bool:
    return found.fundamental.share >= (_TIMER_SHARE if found.period.name == TIMER else _CALENDAR_SHARE)


def _levelled(values: FloatArray) -> FloatArray:
    """Standardised, less its trend. No spec says yet what is impossible, so wild readings are clipped."""
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) < max(len(values) / 2, _FEWEST_READINGS):
        return np.full(len(values), np.nan)
    standard = standardised(np.clip(values, *np.quantile(values[rows], [0.001, 0.999])))
    middle = rows.mean()
    slope = (rows - middle) @ standard[rows] / np.sum((rows - middle) ** 2)
    return standard - slope * (np.arange(len(values)) - middle)
