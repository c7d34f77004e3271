"""From raw tables to a Frame: first from their cells, then from the data as the draft itself loads it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kiteprior.data.loading import DataSource, EventLog, load_dataset
from kiteprior.data.names import name_key
from kiteprior.data.readings.binding import long_columns
from kiteprior.data.series import IntArray, Note
from kiteprior.data.spelling.numbers import as_text
from kiteprior.drafting.columns import UnusableColumnError, describe, is_totaliser
from kiteprior.drafting.frame import Frame, frame_lines, label_lines
from kiteprior.drafting.headers import read_header, words_of
from kiteprior.drafting.samples import Sample, sample_of
from kiteprior.drafting.text import Names, Signal, column_name, declarations, document, with_remark, wrapped
from kiteprior.drafting.timing import Clock, cycle_clock, find_clock, find_series, find_step
from kiteprior.drafting.zones import likely_zone
from kiteprior.errors import DataError
from kiteprior.language import parse_spec
from kiteprior.language.writing import counted, quote

_NO_CLOCK = (
    "no time column was found, so each row is one step: correct `step`, `context` and `horizon` to times"
)

Channel = tuple[str, pd.Series, str]  # A column or a tag, its cells, and the unit stated for it.


def survey(data: DataSource, *, events: EventLog | None = None, time_format: str | None = None) -> Frame:
    sample = sample_of(data, Path(events) if isinstance(events, str) else events)
    frame = _from_cells(sample, time_format)
    if events is not None:
        name = Names([*sample.header, *(one.name for one in (*frame.signals, *frame.labels))]).new("logged")
        logged = Signal(name=name, column=name, kind="== 1", remark="filled from the log given with --events")
        frame = replace(frame, labels=(logged, *frame.labels))
    return _with_loaded_data(frame, sample, events)


def _from_cells(sample: Sample, time_format: str | None) -> Frame:
    table, groups = sample.table, sample.files
    clock = find_clock(table.frame, table.units, time_format)
    if clock is None and not table.has_header:
        clock = cycle_clock(table.frame)
    rest = table.frame.drop(columns=list(clock.columns) if clock else [])
    long = _tag_and_value(rest, clock) if clock else None
    if long:
        groups = _within(groups, rest[long[0]])
    others = rest.drop(columns=[*long, *_unit_columns(rest)]) if long else rest
    if series := find_series(others, clock, groups):
        groups, rest = _within(groups, rest[series]), rest.drop(columns=series)
    step, hold = find_step(clock, groups) if clock else (1.0, 0)
    zone = likely_zone(clock.positions, groups, step) if clock and clock.local else None
    channels = (
        _tags(rest, *long) if long else ((name, rest[name], table.units.get(name, "")) for name in rest)
    )
    signals, labels, left_out = _declared(channels, sample)
    if not signals:
        raise DataError(
            f"{table.origin.name} has no column of readings", "a table has a column for each sensor"
        )
    return Frame(
        layout=tuple(_layout(sample, clock, series, zone)),
        step=step,
        counted=clock is None or clock.counted,
        hold=hold,
        signals=tuple(signals),
        labels=tuple(labels),
        left_out=tuple(left_out),
        notes=(*sample.notes, *_doubts(sample, clock, zone)),
    )


def _within(groups: IntArray, keys: pd.Series) -> IntArray:
    return keys.groupby([groups, as_text(keys)]).ngroup().to_numpy()


def _tag_and_value(rest: pd.DataFrame, clock: Clock) -> tuple[str, str] | None:
    """Under unusual names, a long table is words beside one nondescript column of numbers."""
    if pair := long_columns(list(rest)):
        return rest.columns[pair[0]], rest.columns[pair[1]]
    if len(rest.columns) != 2 or pd.Series(clock.positions).duplicated().mean() < 0.2:
        return None
    tag, value = rest.columns
    worded = rest[tag].dtype.kind not in "fiub" and rest[tag].nunique() <= len(rest) / 3
    return (tag, value) if worded and read_header(value).kind == "signal" else None


def _unit_columns(rest: pd.DataFrame) -> list[str]:
    names = [name for name in rest if name_key(name) in ("unit", "units", "uom", "eu", "engineering units")]
    return [name for name in names if rest[name].dtype.kind not in "fiu"]


def _tags(rest: pd.DataFrame, tag: str, value: str) -> Iterator[Channel]:
    units = _unit_columns(rest)
    for name, rows in rest.groupby(as_text(rest[tag]), sort=False):
        if name:
            yield name, rows[value], as_text(rows[units[0]]).max() if units else ""


def _declared(channels: Iterator[Channel], sample: Sample) -> tuple[list[Signal], list[Signal], list[str]]:
    signals: list[Signal] = []
    labels: list[Signal] = []
    repeated = [name for name, count in Counter(sample.header).items() if name and count > 1]
    left_out = [f"# {quote(name)} is left out: several columns have that name." for name in repeated]
    keys, names = Counter(map(name_key, sample.header)), Names()
    for column, cells, unit in channels:
        try:
            _refuse_row_numbers(column, cells)
            signal, is_label = describe(column, cells, unit, sample.table.decimal, sample.header)
            if column in sample.partial and not is_label:
                raise UnusableColumnError("some files lack it")
        except UnusableColumnError as reason:
            nameless = column == "time" and column not in sample.header
            left_out.append(f"# {'The first column' if nameless else quote(column)} is left out: {reason}.")
            continue
        except DataError as error:
            raise DataError(f"{sample.table.origin.name}, {column!r}: {error.message}", error.hint) from None
        name = names.new(signal.name)
        # The loader matches Tank_level with "Tank level" by itself.
        found_anyway = name_key(name) == name_key(column) and keys[name_key(column)] == 1
        (labels if is_label else signals).append(
            replace(signal, name=name, column=name if found_anyway else column)
        )
    return signals, labels, left_out


def _refuse_row_numbers(column: str, cells: pd.Series) -> None:
    plain = set(words_of(column)) <= {"time", "no", "nr", "id", "index", "row", "number", "unnamed", "column"}
    if plain and cells.dtype.kind in "fiu" and len(cells) > 2 and (cells.diff() == 1).mean() > 0.6:
        raise UnusableColumnError("it numbers the rows")


def _layout(sample: Sample, clock: Clock | None, series: str | None, zone: str | None) -> Iterator[str]:
    if not sample.table.has_header:
        yield "# The file has no header. Rename a column both here and in its `var`."
        yield wrapped("columns ", sample.header)
    if clock:
        line = f"time {', '.join(map(column_name, clock.columns))}"
        line += f" format {quote(clock.format)}" if clock.format else ""
        yield with_remark(line, f"summer time: add zone {quote(zone)}, or yours" if zone else "")
    if series:
        yield f"series {column_name(series)}"


def _doubts(sample: Sample, clock: Clock | None, zone: str | None) -> Iterator[Note]:
    rows, columns = sample.table.frame.shape
    if clock is None:
        yield Note("no-time", _NO_CLOCK, warning=True)
    if columns > rows and not sample.table.has_header:
        message = (
            f"there are {columns} columns but only {counted(rows, 'row')}: "
            "if each line is a sensor, transpose the file"
        )
        yield Note("transposed", message, warning=True)
    if zone:
        message = f"the clock changes for summer time as in {zone}: add your `zone` to the `time` line"
        yield Note("zone", message, warning=True)


def _with_loaded_data(frame: Frame, sample: Sample, events: EventLog | None) -> Frame:
    """Loading also proves that the draft can read its own data."""
    lines = [
        "plant draft",
        *frame_lines(frame),
        *label_lines(frame, frame.names()),
        *declarations(frame.signals),
    ]
    dataset = load_dataset(parse_spec(document(lines)), sample.source, events=events)
    signals = []
    for index, signal in enumerate(frame.signals):
        readings = [series.values[:, index] for series in dataset.series]
        if is_totaliser(readings):
            signal = replace(
                signal, options=(*signal.options, "counter"), remark="it only climbs: a totaliser"
            )
        signals.append(replace(signal, values=np.concatenate(readings)))
    explained = ("duplicate",) if any(note.code == "zone" for note in frame.notes) else ()
    return replace(
        frame,
        signals=tuple(signals),
        rows=int(np.quantile([len(series) for series in dataset.series], 0.5, method="higher")),
        has_runs=len(dataset.series) > 5,
        longest=max(dataset.series, key=len),
        notes=(*frame.notes, *(one for one in dataset.notes if one.warning and one.code not in explained)),
    )
