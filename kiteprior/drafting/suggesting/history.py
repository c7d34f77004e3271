"""The rows that suggestions may rest on. The test part is gone before anything else is done."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache

import numpy as np

from kiteprior.checking.survey import Survey
from kiteprior.compiler.events import event_matrix, span_masks
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.set_aside import spans_of
from kiteprior.data.clock import DAY
from kiteprior.data.fleets import in_fleet
from kiteprior.data.series import BoolArray, Carried, Dataset, Fleet, FloatArray, Series, Span
from kiteprior.data.splits.choice import choose_split
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec
from kiteprior.language.writing import counted

FEWEST_ROWS = 50
_FEWEST_PEERS = 4  # With fewer, one bad machine moves the median of the others.


class History:
    """Laws are sought on the rows that `train` fits on, and then vetted on all that it sets limits from."""

    def __init__(self, spec: Spec, dataset: Dataset, split_override: str | None) -> None:
        split = dataset.split
        if split is None or split_override is not None:
            events = [event_matrix(spec, series) for series in dataset.series]
            split = choose_split(spec, dataset, events, split_override)
        seen = span_masks(dataset, (*split.fit, *split.train, *split.validation))
        fitted = span_masks(dataset, split.fit)
        fleet = Fleet(tuple(_only(dataset.series[index], rows) for index, rows in seen.items() if rows.any()))
        members = tuple(in_fleet(member, fleet, place) for place, member in enumerate(fleet.members))
        if not members:
            raise _too_few(0)
        self.spec = spec
        self.survey = Survey(spec, Dataset(members), allowed_share=0.0)

        sound = self.survey.normal_sample
        places = [index for index, rows in seen.items() if rows.any()]
        self.masks = {
            place: normal & fitted[places[place]][: len(normal)]
            for place, normal in sound.masks.items()
            if places[place] in fitted
        }
        self.dataset = sound.dataset
        if (rows := sum(int(mask.sum()) for mask in self.masks.values())) < FEWEST_ROWS:
            raise _too_few(rows)
        self.fitted = Sample(spec, self.dataset, self.masks)

        self.is_brief = not spec.counted and rows * spec.step < DAY

        assets = _assets(dataset, split.fit)
        abreast = _most_abreast([members[place] for place in self.masks])
        # Runs that follow one another, or machines that are new each time, gain nothing by fits of their own.
        recurring = _assets(dataset, split.validation) <= assets
        self.is_fleet = len(assets) > 1 and recurring and (spec.series_column is not None or abreast > 1)
        self.has_peers = self.is_fleet and abreast >= _FEWEST_PEERS and spec.series_column is not None

    def merged(self, spans: Sequence[Span]) -> tuple[Span, ...]:
        return spans_of(span_masks(self.dataset, spans))

    def survey_without(self, faults: Sequence[Span]) -> Survey:
        """With no findings yet, and with these rows no longer normal."""
        survey, faulty = copy(self.survey), span_masks(self.dataset, faults)
        masks = {
            index: normal & ~faulty[index] if index in faulty else normal
            for index, normal in survey.normal_sample.masks.items()
        }
        survey.normal = np.concatenate(
            [masks[index][rows] for index, rows in survey.everything.masks.items()]
        )
        survey.normal_sample, survey.findings = Sample(self.spec, self.dataset, masks), []
        return survey


def _only(series: Series, rows: BoolArray) -> Series:
    """With every other row blank. Columns lie together in memory, since they are read one at a time."""
    stop = int(np.flatnonzero(rows)[-1]) + 1
    values = np.array(series.values[:stop], order="F")
    values[~rows[:stop]] = np.nan
    return replace(
        series,
        values=values,
        labels=series.labels[:stop],
        observed=(series.observed & rows)[:stop],
        logged_events=None if series.logged_events is None else series.logged_events[:stop],
        ran_to_failure=series.ran_to_failure and stop == len(series),
        carried=Carried(),
    )


def _assets(dataset: Dataset, spans: Sequence[Span]) -> set[str]:
    return {dataset.series[span.series].asset for span in spans}


def _most_abreast(series: Sequence[Series]) -> int:
    """How many series run at the same time."""
    dated = [each for each in series if each.dated]
    starts = np.sort([each.start for each in dated])
    stops = np.sort([each.start + len(each) * each.step for each in dated])
    return int((np.arange(1, len(dated) + 1) - np.searchsorted(stops, starts, side="right")).max(initial=0))


def _too_few(rows: int) -> DataError:
    return DataError(
        f"the training part has {counted(rows, 'normal row')}, and it takes {FEWEST_ROWS} to suggest a law",
        "give a longer export, or give training more of it with --split",
    )


class NormalRows:
    """Sensors on every normal row that training sees, for rules, which must hold on each of them."""

    def __init__(self, history: History) -> None:
        self._sample = history.survey.normal_sample
        self._places = {variable.name: place for place, variable in enumerate(history.spec.variables)}
        self.column = cache(self._column)

    def _column(self, sensor: str) -> FloatArray:
        """Other rows are blank, as is one after each series, so neighbours are a step apart."""
        series, place = self._sample.dataset.series, self._places[sensor]
        masks = self._sample.masks.items()
        return np.concatenate(
            [
                np.append(np.where(mask, series[index].values[:, place], np.nan), np.nan)
                for index, mask in masks
            ]
        )
