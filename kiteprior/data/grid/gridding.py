"""Putting timed readings on the step grid. No step depends on a row that comes after it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kiteprior.data.clock import DAY, time_text, utc_offsets
from kiteprior.data.grid.counters import count_up
from kiteprior.data.notes import Notebook, listing
from kiteprior.data.readings.binding import channels_of
from kiteprior.data.readings.runs import Run
from kiteprior.data.readings.timing import is_dated, zone_of
from kiteprior.data.series import BoolArray, FloatArray, IntArray, Lines, Series
from kiteprior.language.spec import Spec, Variable

_TIMES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Gridded:
    series: Series
    runs: tuple[tuple[str, IntArray], ...]  # For each file of the series: its name, and the step of each row.
    key: str


def grid_start(spec: Spec, first: float, written_offset: float) -> float:
    """The time of step 0, from the first row alone.

    Steps fall on round local times. A logger that runs far from them, say at half past each hour,
    keeps its quarter of the step, since otherwise a second of jitter would move a row by a whole step.
    """
    if not is_dated(spec) or abs(DAY / spec.step - round(DAY / spec.step)) > 1e-6 or spec.step > DAY:
        return first
    offset = (
        written_offset if np.isfinite(written_offset) else utc_offsets(np.array([first]), zone_of(spec))[0]
    )
    steps = (first + offset) / spec.step
    nearest = round(steps) if abs(steps - round(steps)) < 0.25 else round(4 * steps) / 4
    return float(nearest * spec.step - offset)


def nearest_steps(positions: FloatArray, start: float, step: float) -> IntArray:
    return np.floor((positions - start) / step + 0.5).astype(np.int64)


def increments(now: FloatArray, before: FloatArray, wraps: float | None) -> FloatArray:
    """The difference of two totals, both taken as right. Data is read by `counters.Counter`, which doubts."""
    change = now - before
    if wraps is not None:
        change = np.where(change < -wraps / 2, change + wraps, change)
    return np.where(change < 0, np.nan, change)


def calibrate(spec: Spec, values: FloatArray) -> None:
    """Apply `scale` and `offset` in place. Counters are counted first, since it is the cell that wraps."""
    for variable, column in zip(spec.variables, values.T, strict=True):
        if variable.scale != 1 or variable.offset:
            with np.errstate(over="ignore"):
                column[:] = column * variable.scale + (0.0 if variable.counter else variable.offset)
            column[np.isinf(column)] = np.nan


def put_on_grid(spec: Spec, name: str, runs: Sequence[Run], notebook: Notebook) -> Gridded:
    """`runs` continue one another, earliest first."""
    first = int(np.argmin(runs[0].positions))
    start = grid_start(spec, runs[0].positions[first], runs[0].offsets[first])
    steps = [nearest_steps(run.positions, start, spec.step) for run in runs]
    length = max(int(own.max()) for own in steps) + 1
    values = np.full((length, len(spec.variables)), np.nan)
    labels = np.full((length, len(spec.labels)), np.nan)
    columns = [*values.T, *labels.T]
    observed = np.zeros(length, dtype=bool)
    for run, own in zip(runs, steps, strict=True):
        _note_timing(spec, run, start + own * spec.step, notebook)
        repeated = _fill(run, own, columns, observed)
        _note_repeats(spec, run, repeated, notebook)
    covered = _hold(spec, columns, observed, runs[0].channels is not None, notebook)
    _note_holes(name, covered, notebook)
    offsets = _offset_changes(runs, steps, start, spec.step)
    series = Series(
        name,
        start,
        spec.step,
        values,
        labels,
        covered,
        is_dated(spec),
        zone_of(spec),
        utc_offsets=offsets,
        numbered=spec.time is None,
        key=runs[0].key,
        lines=tuple(
            Lines(run.origin.name, run.origin.unit, run.lines, own, run.channels)
            for run, own in zip(runs, steps, strict=True)
        ),
    )
    for variable, column in zip(spec.variables, columns, strict=False):
        if variable.counter:
            _count_up(variable, column, series, notebook)
    calibrate(spec, values)
    return Gridded(
        series, tuple((run.origin.name, own) for run, own in zip(runs, steps, strict=True)), runs[0].key
    )


def _firsts(run: Run, steps: IntArray, rows: IntArray) -> IntArray:
    """Of these rows, the earliest in each step."""
    rows = rows[np.argsort(run.positions[rows], kind="stable")]
    return rows[np.diff(steps[rows], prepend=-1) > 0]


def _fill(run: Run, steps: IntArray, columns: Sequence[FloatArray], observed: BoolArray) -> BoolArray:
    """Write the run's readings, and return which of its rows found their step taken."""
    repeated = np.ones(len(steps), dtype=bool)
    if run.channels is None:
        rows = _firsts(run, steps, np.flatnonzero(~observed[steps]))
        repeated[rows] = False
        targets = steps[rows]
        for column, readings in zip(columns, run.columns, strict=True):
            if readings is not None:
                column[targets] = readings[rows]
    elif (readings := run.columns[0]) is not None:
        repeated = np.isfinite(readings)
        order = np.argsort(run.channels, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(run.channels[order])) + 1):
            column = columns[run.channels[own[0]]]
            rows = _firsts(run, steps, own[repeated[own] & np.isnan(column[steps[own]])])
            column[steps[rows]] = readings[rows]
            repeated[rows] = False
    observed[steps] = True
    return repeated


def _latest(present: BoolArray, limit: int) -> tuple[IntArray, IntArray]:
    """The steps without a reading that are at most `limit` after one, and the step of that reading."""
    steps = np.arange(len(present))
    latest = np.maximum.accumulate(np.where(present, steps, -limit - 1))
    held = np.flatnonzero(~present & (steps - latest <= limit))
    return held, latest[held]


def _hold(
    spec: Spec, columns: Sequence[FloatArray], observed: BoolArray, long: bool, notebook: Notebook
) -> BoolArray:
    """Carry readings forward, and return the steps that now have a row."""
    if not spec.hold:
        return observed
    for channel, column in zip(channels_of(spec), columns, strict=True):
        # A label left blank in a row that exists is unknown, whatever came before it.
        present = np.isfinite(column) if long or isinstance(channel, Variable) else observed
        held, sources = _latest(present, spec.hold)
        column[held] = column[sources]
        notebook.count("held", "reading(s) carried forward by `hold`", int(np.isfinite(column[held]).sum()))
    covered = observed.copy()
    covered[_latest(observed, spec.hold)[0]] = True
    return covered


def _count_up(variable: Variable, column: FloatArray, series: Series, notebook: Notebook) -> None:
    column[:], resets, glitches = count_up(column, variable.wraps)
    for code, what, steps in (
        ("counter-reset", "reset(s) of the counter, read as missing", resets),
        ("counter-glitch", "reading(s) where the counter dips or leaps, read as missing", glitches),
    ):
        times = [time_text(series, step) if at < _TIMES_SHOWN else "" for at, step in enumerate(steps)]
        place = f"{series.name} at {listing(times, _TIMES_SHOWN)}"
        notebook.count(code, what, len(steps), place, column=variable.name, warning=steps is glitches)


def _offset_changes(
    runs: Sequence[Run], steps: Sequence[IntArray], start: float, step: float
) -> tuple[tuple[float, float], ...]:
    offsets = np.concatenate([run.offsets for run in runs])
    written = np.isfinite(offsets)
    own, firsts = np.unique(np.concatenate(steps)[written], return_index=True)
    offsets = offsets[written][firsts]
    changes = np.flatnonzero(np.diff(offsets, prepend=np.inf))
    return tuple((float(start + (own[at] - 0.5) * step), float(offsets[at])) for at in changes)


def _note_timing(spec: Spec, run: Run, snapped: FloatArray, notebook: Notebook) -> None:
    moved = np.abs(run.positions - snapped) > 1e-4 * min(spec.step, 1.0)
    notebook.count("snapped", "row(s) moved to the nearest step", int(moved.sum()))
    if run.channels is None and (back := np.flatnonzero(np.diff(run.positions) < 0) + 1).size:
        place = run.origin.among(run.lines[back])
        notebook.count("unsorted", "row(s) earlier than the row before, sorted", len(back), place)


def _note_repeats(spec: Spec, run: Run, repeated: BoolArray, notebook: Notebook) -> None:
    if not repeated.any():
        return
    advice = "the first reading of each step is used"
    if is_dated(spec) and zone_of(spec) is None and np.isnan(run.offsets).all():
        advice += '; if the clocks went back, add `zone "Area/City"` to the `time` line'
    if 4 * repeated.sum() > len(repeated):
        advice += "; if the table holds several assets, add `series COLUMN`, or else shorten `step`"
    place = run.origin.among(run.lines[repeated])
    what = "duplicate row(s) left out, in a step that already has one"
    notebook.count("duplicate", what, int(repeated.sum()), place, advice=advice, warning=True)


def _note_holes(name: str, covered: BoolArray, notebook: Notebook) -> None:
    if covered.all():
        return
    longest = int(np.diff(np.flatnonzero(covered)).max()) - 1
    sparse = 2 * covered.sum() <= len(covered) + 1 and np.median(np.diff(np.flatnonzero(covered))) > 1
    notebook.count(
        "sparse" if sparse else "holes",
        "step(s) with no row",
        int((~covered).sum()),
        f"{name}: at most {longest:,} together",
        advice="the data is slower than `step`: lengthen it or add `hold`" if sparse else "",
        warning=bool(sparse),
    )
