"""Each variable on its own: absent, blank, out of range, impossible, constant or stuck."""

import math
from collections import Counter

import numpy as np

from kiteprior.checking.results import SensorCheck
from kiteprior.checking.survey import Survey
from kiteprior.compiler.rests import SHORTEST_STUCK_RUN, Rests, may_rest
from kiteprior.compiler.screening import out_of_range
from kiteprior.data.series import FloatArray, IntArray
from kiteprior.language.spec import Variable
from kiteprior.language.writing import counted

_PAUSE = 300  # Seconds. A logger that polls faster than its instrument may repeat a reading for so long.


def check_sensor(survey: Survey, index: int) -> SensorCheck:
    variable, values = survey.spec.variables[index], survey.recorded.column(index)
    present = values[~np.isnan(values)]
    blank = _blanks(survey, variable, values)
    outside = _out_of_range(survey, variable, values)
    _gross(survey, index, values)
    stuck = _stuck_rows(survey, variable, values) if len(present) else 0
    beyond_warn = int(((present < variable.warn[0]) | (present > variable.warn[1])).sum())
    low, high = (float(present.min()), float(present.max())) if len(present) else (None, None)
    return SensorCheck(
        variable.name, variable.unit.text, len(present), blank, outside, beyond_warn, stuck, low, high
    )


def _blanks(survey: Survey, variable: Variable, values: FloatArray) -> int:
    blank = np.isnan(values)
    if blank.all():
        message = f"'{variable.name}' has no readings: its column \"{variable.column}\" is absent or empty"
        hint = 'name the right column with `from "..."`, or remove the variable'
        survey.report("absent", "error", variable, message, hint, len(values))
        return len(values)
    if variable.counter:
        blank &= survey.follows()  # A first row has no increment.
    positions = np.flatnonzero(blank)
    if len(positions):
        message = f"'{variable.name}' is blank on {counted(len(positions), 'row')}"
        survey.report("blank", "warning", variable, message, "", len(positions), survey.places(positions))
    return len(positions)


def _out_of_range(survey: Survey, variable: Variable, values: FloatArray) -> int:
    positions = np.flatnonzero(out_of_range(variable, values))
    if not len(positions):
        return 0
    bounds = " .. ".join(f"{bound:g}" if math.isfinite(bound) else "" for bound in variable.range)
    stated = f"{bounds.strip()} {variable.unit.text}".strip()
    message = f"'{variable.name}' is outside its range {stated} on {counted(len(positions), 'row')}"
    readings = int((~np.isnan(values)).sum())
    if 2 * len(positions) > readings:
        hint = "most readings are outside it: is the unit right?"
    elif len(np.unique(values[positions])) == 1:
        hint = _missing_hint(values[positions[0]])
    else:
        hint = "check the sensor, or widen the range"
    # An event may well push a sensor out of range, and then the spec is not at fault.
    severity = survey.severity(int((~survey.in_event[positions]).sum()), readings)
    rows = survey.places(positions, values)
    survey.report("out-of-range", severity, variable, message, hint, len(positions), rows)
    return len(positions)


def _gross(survey: Survey, index: int, values: FloatArray) -> None:
    variable = survey.spec.variables[index]
    set_aside = np.isnan(survey.everything.column(index)) & ~np.isnan(values)
    if len(positions := np.flatnonzero(set_aside & ~out_of_range(variable, values))):
        report_gross(survey, variable, positions, values, "the laws are judged without such readings")


def report_gross(
    survey: Survey, variable: Variable, positions: IntArray, values: FloatArray, remark: str
) -> None:
    readings = counted(len(positions), "impossible reading")
    where = f" ({lines})" if (lines := survey.lines(positions, variable)) else ""
    message = f"'{variable.name}' has {readings}{where}: {remark}"
    common = Counter(values[positions].tolist()).most_common(1)[0][0]
    hint = _missing_hint(common) if common else "check the sensor and its logger"
    rows = survey.places(positions, values)
    survey.report("gross-reading", "warning", variable, message, hint, len(positions), rows)


def _missing_hint(value: float) -> str:
    return f"if that value stands for no reading, add `missing {str(value).removesuffix('.0')}`"


def _stuck_rows(survey: Survey, variable: Variable, values: FloatArray) -> int:
    """A run of equal readings far longer than this sensor's habit. States and set-points may rest."""
    positions = np.flatnonzero(~np.isnan(values))
    if may_rest(variable) or len(positions) < SHORTEST_STUCK_RUN:
        return 0
    readings, series = values[positions], survey.series_index[positions]
    if readings.min() == readings.max():
        message = f"'{variable.name}' reads {readings[0]:g} on every row"
        survey.report("constant", "warning", variable, message, "it is stuck, or not in use", len(readings))
        return len(readings)

    rests = Rests.of(readings, series)
    if not (usual := rests.usual):
        return 0
    starts, lengths, levels = rests.starts, rests.lengths, rests.levels
    stuck = np.flatnonzero(rests.ordinary & (lengths >= usual * max(SHORTEST_STUCK_RUN, 3 * usual)))
    if not len(stuck):
        return 0

    stuck = stuck[np.argsort(-lengths[stuck], kind="stable")]
    first, count = positions[starts[stuck]], int(lengths[stuck].sum())
    message = (
        f"'{variable.name}' looks stuck: it reads {levels[stuck[0]]:g} for {lengths[stuck[0]]:,} rows on end"
        + (f" (the longest of {len(stuck)} such runs)" if len(stuck) > 1 else "")
        + f", and usually changes within {counted(usual, 'row')}"
    )
    unexplained = ~np.isin(levels[stuck], rests.natural) & ~survey.in_event[first + lengths[stuck] // 2]
    if not survey.spec.counted:
        unexplained &= lengths[stuck] * survey.spec.step > _PAUSE
    severity = survey.severity(int(lengths[stuck][unexplained].sum()), len(readings))
    hint = "check the sensor and its logger, or declare a set-point as `known`"
    survey.report("stuck", severity, variable, message, hint, count, survey.places(first, values))
    return count
