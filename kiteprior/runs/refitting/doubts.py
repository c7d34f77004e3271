"""Signs that the new rows are unfit to be a baseline. Whatever they hold is taken for healthy from now on."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from kiteprior.compiler.set_aside import span_text
from kiteprior.compiler.transform import variables_of
from kiteprior.data.series import FloatArray, IntArray, Span
from kiteprior.language.spec import Constraint, Equation
from kiteprior.monitoring.extrapolation import fitted_inputs
from kiteprior.monitoring.sensors import SensorFault
from kiteprior.runs.refitting.changes import LIMIT, OFFSET, PATIENCE, ROWS_BROKEN, Change
from kiteprior.runs.refitting.groups import title
from kiteprior.runs.refitting.replay import Replay

_ENOUGH_ROWS = 300
_DULLER = 1.5  # Times the old limit.
_LEAST_COVERED = 0.75  # Of an input's old range.
_MOST_BROKEN = 2.0  # Per cent of the rows, as is `_MOST_FAULTY`.
_MOST_FAULTY = 5.0
_CLEAR_STEP = 2.0  # Times the scatter on either side of it.
_SHORTEST_SIDE = 0.05  # Of the rows.


def doubts_about(
    law: Constraint, change: Change, rows: IntArray, before: Replay, after: Replay, *, added: bool
) -> list[str]:
    """Rows that are `added` to the old ones need not make a baseline by themselves."""
    found = [*_faulty_sensors(law, after, rows)]
    if change.rows < _ENOUGH_ROWS and (not added or _at_new_loads(law, before, rows)):
        found.append(f"{change.rows} rows show little of how it varies, so expect false alarms")
    stated = law.limit is not None if isinstance(law, Equation) else law.lasts > 0
    if (share := change.figure(ROWS_BROKEN).after or 0) > _MOST_BROKEN or (stated and share):
        word = "limit" if isinstance(law, Equation) else "for"
        reason = f"since its `{word}` stands as the spec has it" if stated else "so they may hold a fault"
        found.append(f"it is still broken on {share:.1f}% of the new rows, {reason}")
    if isinstance(law, Equation):
        if not added:
            found += [*_unsteady(law, before, after, rows), *_narrow(law, change, before, rows)]
        found += _duller(law, change, before, rows)
    elif (patience := change.figure(PATIENCE)).after is None:
        found.append("it fails so often on the new rows that it can no longer raise an alarm")
    elif patience.before is not None and patience.after > patience.before:
        found.append("it fails on some of the new rows, so it is now slower to alarm")
    return [f"{title(law.name, (change.asset, change.mode))}: {text}" for text in found]


def broken_elsewhere(after: Replay, refitted: set[str]) -> Iterator[str]:
    for name in after.run.monitor.limits:
        if name not in refitted and (share := 100 * after.broken(name).mean()) > _MOST_BROKEN:
            yield (
                f"{name} was not refitted, and is broken on {share:.0f}% of the new rows: "
                "the overhaul changed it too, or the plant is not healthy"
            )


def _faulty_sensors(law: Constraint, after: Replay, rows: IntArray) -> Iterator[str]:
    faults, variables = after.sensor_faults[rows], after.run.spec.variables
    found = np.nonzero(faults)
    for (column, fault), count in Counter(
        zip(found[1].tolist(), faults[found].tolist(), strict=True)
    ).items():
        sensor = variables[column].name
        if sensor in variables_of(law) and (share := 100 * count / len(faults)) > _MOST_FAULTY:
            yield f"{sensor} is {SensorFault(fault)!s} on {share:.0f}% of the rows that it learned from"


def _duller(law: Equation, change: Change, before: Replay, rows: IntArray) -> Iterator[str]:
    limit, offset = change.figure(LIMIT), change.figure(OFFSET)
    if limit.before and limit.after and limit.after > _DULLER * limit.before:
        times = limit.after / limit.before
        yield f"its limit is {times:.1f} times as wide, so it will miss faults that it saw"
    if law.relation != "=" or law.regressors or offset.after is None:
        return
    old = before.run.monitor.usual[law.name].drift
    spread = float(np.median(before.trace(law).spread[rows]))
    if abs(offset.after) > spread * (1 + abs(old.centre) if old else 1):
        size = f"{offset.after:+.3g} {offset.unit}".rstrip()
        yield f"it is off by {size} with no `fit` to explain that; a leak or a bad meter may now pass"


def _at_new_loads(law: Constraint, before: Replay, rows: IntArray) -> bool:
    inputs = fitted_inputs(law) if isinstance(law, Equation) else []
    ranges = before.run.monitor.usual[law.name].inputs
    return not all(
        any(old.covers(before.value(each.value)[rows]) for old in ranges if old.input == place)
        for place, each in enumerate(inputs)
    )


def _narrow(law: Equation, change: Change, before: Replay, rows: IntArray) -> Iterator[str]:
    """By the inputs of its fit or, if it has none, by its sensors."""
    run, inputs = before.run, fitted_inputs(law)
    mode = law.per_modes.names.index(change.mode) if law.per_modes and change.mode else 0
    ranges = [
        (inputs[old.input].text, before.value(inputs[old.input].value), old.low, old.high)
        for old in run.monitor.usual[law.name].inputs
        if old.mode == mode
    ]
    for column, each in enumerate(() if inputs else run.spec.variables):
        if each.name in variables_of(law) and law.guard is None:
            old = run.monitor.sensors[each.name].extent
            ranges.append((each.name, before.normal.column(column), old.low, old.high))
    covered = {
        term: float(np.ptp(values[rows].clip(low, high))) / (high - low)
        for term, values, low, high in ranges
        if high > low and not np.isnan(values[rows]).any()
    }
    if covered and (least := min(covered.values())) < _LEAST_COVERED:
        yield (
            f"{min(covered, key=covered.__getitem__)} covers {least:.0%} of the range that the run knew, "
            "so the baseline is a guess at other loads, and they may alarm; if the machine is unchanged, "
            "keep them with --add"
        )


def _unsteady(law: Equation, before: Replay, after: Replay, rows: IntArray) -> Iterator[str]:
    """The first series whose residual steps or slides."""
    old, new = before.trace(law), after.trace(law)
    for own in np.split(rows, np.flatnonzero(np.diff(after.origins[rows, 0])) + 1):
        if len(own) * _SHORTEST_SIDE < 2:
            continue
        at, clarity = _largest_step(new.offset[own] / new.spread[own])
        step = float(np.median(new.offset[own[at:]]) - np.median(new.offset[own[:at]]))
        if clarity > _CLEAR_STEP and abs(step) > np.median(np.fmin(old.spread[own], new.spread[own])):
            series, row = after.origins[own[at]].tolist()
            when = span_text(after.normal.dataset, Span(series, row, row + 1))
            size = f"{step:+.3g} {law.measured.unit.text}".rstrip()
            yield (
                f"it shifts by {size} around {when}; "
                "if the overhaul or the running-in ended then, start there with --from"
            )
            return


def _largest_step(values: FloatArray) -> tuple[int, float]:
    """Where the two sides differ most, and by how many times their own scatter."""
    values = np.clip(values, *np.quantile(values, [0.01, 0.99]))
    count, shortest = len(values), int(_SHORTEST_SIDE * len(values))
    lengths = np.arange(shortest, count - shortest + 1)
    sums = np.cumsum(values - values.mean())[lengths - 1]
    at = int(lengths[np.argmax(sums**2 / (lengths * (count - lengths)))])
    early, late = values[:at], values[at:]
    scatter = np.sqrt((early.var() * len(early) + late.var() * len(late)) / count)
    return at, float(abs(late.mean() - early.mean()) / max(scatter, 1e-12))
