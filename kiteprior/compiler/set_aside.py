"""Keeping bad readings away from all that is fitted, and saying which they were."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kiteprior.compiler.events import event_matrix
from kiteprior.compiler.screening import Extent, Sieve, blanked, gross_readings, trips
from kiteprior.compiler.stretches import runs
from kiteprior.data.clock import time_text
from kiteprior.data.series import BoolArray, Dataset, FloatArray, Note, Span
from kiteprior.language.spec import Spec
from kiteprior.language.writing import counted

_SHOWN = 5
SET_ASIDE, OUTLIERS = "set-aside", "outliers"  # The codes of notes on readings, and on the rows of a fit.


@dataclass(frozen=True, eq=False)
class Screened:
    dataset: Dataset  # Without the gross readings. Those that are merely outside `range` are still in it.
    extents: tuple[Extent, ...]
    gross: tuple[tuple[Span, ...], ...]  # By variable, as is `outside`.
    outside: tuple[tuple[Span, ...], ...]
    tripped: BoolArray  # Of the judged rows, end to end: brief stops, whose zeros are real.

    def sound(self, spec: Spec) -> Dataset:
        """With every reading blanked that must teach nothing."""
        series = tuple(Sieve(spec.variables, self.extents).sound(each) for each in self.dataset.series)
        return replace(self.dataset, series=series)

    def by_sensor(self, spec: Spec) -> dict[str, list[Span]]:
        found = zip(spec.variables, self.gross, self.outside, strict=True)
        return {
            variable.name: sorted(gross + outside, key=lambda span: (span.series, span.start))
            for variable, gross, outside in found
            if gross or outside
        }


def set_aside_notes(dataset: Dataset, by_sensor: Mapping[str, Sequence[Span]]) -> list[Note]:
    notes = []
    for name, spans in by_sensor.items():
        count = sum(map(len, spans))
        message = f"{name}: set aside {counted(count, 'impossible reading')}, at {times_text(dataset, spans)}"
        notes.append(Note(SET_ASIDE, message, count, warning=True, column=name))
    return notes


def screen(spec: Spec, dataset: Dataset, rows: Mapping[int, BoolArray]) -> Screened:
    """Judge the `rows` of each series, by those rows alone."""
    series = dataset.series
    in_event = np.concatenate(
        [(event_matrix(spec, series[index])[mask] == 1).any(axis=1) for index, mask in rows.items()]
    )
    cells = [np.zeros(each.values.shape, dtype=bool) for each in series]
    extents, gross_spans, outside_spans = [], [], []

    def readings(column: int) -> FloatArray:
        return np.concatenate([series[index].values[mask, column] for index, mask in rows.items()])

    tripped = trips(map(readings, range(len(spec.variables))))
    for column, variable in enumerate(spec.variables):
        gross = gross_readings(variable, values := readings(column), in_event, tripped)
        extents.append(Extent.of(variable, values[~gross]))
        found = scattered(rows, gross)
        for index, flags in found.items():
            cells[index][:, column] = flags
        gross_spans.append(spans_of(found))
        outside_spans.append(spans_of(scattered(rows, extents[-1].void(variable, values) & ~gross)))
    cleaned = replace(dataset, series=tuple(map(blanked, series, cells)))
    return Screened(cleaned, tuple(extents), tuple(gross_spans), tuple(outside_spans), tripped)


def scattered(rows: Mapping[int, BoolArray], flags: BoolArray) -> dict[int, BoolArray]:
    """Flags of the chosen rows, end to end, put back in their series. A series with none is left out."""
    found = {}
    if flags.any():
        parts = np.split(flags, np.cumsum([mask.sum() for mask in rows.values()])[:-1])
        for (index, mask), part in zip(rows.items(), parts, strict=True):
            if part.any():
                found[index] = np.zeros_like(mask)
                found[index][mask] = part
    return found


def spans_of(flags: Mapping[int, BoolArray]) -> tuple[Span, ...]:
    return tuple(Span(index, *run) for index, rows in flags.items() for run in runs(rows).tolist())


def span_text(dataset: Dataset, span: Span) -> str:
    series = dataset.series[span.series]
    ends: Iterable[int] = dict.fromkeys([span.start, span.stop - 1])
    text = " to ".join(time_text(series, row) for row in ends)
    text = text if series.dated else f"{'row' if series.numbered else 'cycle'} {text}"
    return f"{series.name} {text}" if len(dataset.series) > 1 else text


def times_text(dataset: Dataset, spans: Sequence[Span]) -> str:
    rest = f" and {len(spans) - _SHOWN:,} more" if len(spans) > _SHOWN else ""
    return ", ".join(span_text(dataset, span) for span in spans[:_SHOWN]) + rest
