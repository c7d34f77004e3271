"""Where the events hold, and which rows are normal."""

from collections.abc import Sequence

import numpy as np

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.tensors import Float32Array
from kiteprior.data.series import BoolArray, Dataset, Note, Series, Span
from kiteprior.language.spec import Spec


def covered_rows(series: Series) -> BoolArray:
    """Rows that the file had, or that `hold` carried a reading over."""
    return series.observed | ~np.isnan(series.values).all(axis=1)


def event_matrix(spec: Spec, series: Series) -> Float32Array:
    """Rows × events: 1 where the event holds, 0 where it does not, NaN where that is unknown."""
    events = np.zeros((len(series), len(spec.events)), dtype=np.float32)
    if series.normal:
        pass
    elif series.logged_events is not None:
        events[:] = series.logged_events
    else:
        evaluator = Evaluator(spec, series)
        for index, event in enumerate(spec.events):
            events[:, index] = evaluator.condition(event.condition)
    events[~covered_rows(series)] = np.nan
    return events


def span_masks(dataset: Dataset, spans: Sequence[Span]) -> dict[int, BoolArray]:
    """For each series that the spans touch, which of its rows they cover."""
    masks: dict[int, BoolArray] = {}
    for span in spans:
        mask = masks.setdefault(span.series, np.zeros(len(dataset.series[span.series]), dtype=bool))
        mask[span.rows] = True
    return {index: masks[index] & covered_rows(dataset.series[index]) for index in sorted(masks)}


def normal_rows(
    spec: Spec, dataset: Dataset, rows: dict[int, BoolArray]
) -> tuple[dict[int, BoolArray], list[Note]]:
    """The normal ones among `rows`, and what had to be assumed. No other row has a say."""
    total = sum(int(mask.sum()) for mask in rows.values())
    everything = Note("no-labels", "there are no labels, so every row counts as normal", total)
    if not spec.events:
        marked = {index: mask for index, mask in rows.items() if dataset.series[index].normal}
        return (marked, []) if marked else (rows, [everything])

    events = {index: event_matrix(spec, dataset.series[index]) for index in rows}
    seen = np.concatenate([events[index][mask] for index, mask in rows.items()])
    if np.isnan(seen).all():
        return rows, [everything]
    ever_false = (seen == 0).any(axis=0)
    normal = {
        index: mask & np.where(ever_false, events[index] == 0, events[index] != 1).all(axis=1)
        for index, mask in rows.items()
    }
    if not any(mask.any() for mask in normal.values()):
        message = "no row is free of events, so every row counts as normal; add a file with --normal"
        return rows, [Note("no-normal-rows", message, total, warning=True)]
    return normal, [
        Note(
            "never-false",
            f"event '{event.name}' is never known to be false, so rows where it is unknown count as normal",
            warning=True,
        )
        for event, known in zip(spec.events, ever_false, strict=True)
        if not known
    ]
