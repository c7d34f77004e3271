"""Applying what the registry declares about a data set: its tables, its labels and its split."""

import gzip
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch, fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kiteprior.data.builtin.download import fetch, is_intact
from kiteprior.data.clock import FIRST_MONDAY, wall_clock
from kiteprior.data.grid.period import cropped
from kiteprior.data.names import natural_order
from kiteprior.data.notes import Notebook
from kiteprior.data.readings.binding import declared_columns
from kiteprior.data.registry import PARTS, Entry, File
from kiteprior.data.series import Dataset, FloatArray, Series, Span, Split
from kiteprior.data.sources.files import without_suffix
from kiteprior.data.spelling.times import read_stamps
from kiteprior.data.tables.layout import Hints
from kiteprior.data.tables.opening import read_table, table_from_frame
from kiteprior.data.tables.table import RawTable
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec

Selector = Mapping[str, Any]


def builtin_tables(entry: Entry, spec: Spec, notebook: Notebook) -> Iterator[tuple[str, RawTable]]:
    """Each table of the data set, with its name."""
    files = [file for file in entry.files if file.table]
    present = fetch(entry, files)
    for file in files:
        path = present[file.path]
        if not is_intact(file, path):
            message = f"{path} differs from the published file; delete it to have it fetched again"
            notebook.remark("checksum", message, warning=True)
        for name, table in _runs(entry.runs, spec, file, path):
            yield name, _labelled(entry.label, name, table)


def _runs(layout: Selector, spec: Spec, file: File, path: Path) -> Iterator[tuple[str, RawTable]]:
    name = without_suffix(file.path)
    if "matrices" in layout:
        for run, table in matrices(path, layout["matrices"], layout["columns"]):
            yield run, block_means(table, layout["mean_of"])
    elif "days" in layout:
        for day, table in days(_read(spec, file, path), layout["days"], layout["format"]):
            yield f"{name}/{day}", table
    else:
        yield name, _read(spec, file, path)


def _read(spec: Spec, file: File, path: Path) -> RawTable:
    table = read_table(path, Hints(tuple(declared_columns(spec)), spec.columns))
    return replace(table, origin=replace(table.origin, name=file.path))


def _labelled(label: Selector, name: str, table: RawTable) -> RawTable:
    """The table with the registry's label in place of its own."""
    frame = table.frame
    if "intervals" in label:
        moments = read_stamps(frame[label["time"]], label["format"]).local
        inside = [
            (moments >= _seconds(one["start"])) & (moments <= _seconds(one["end"]))
            for one in label["intervals"]
        ]
        flags = np.any(inside, axis=0)
    elif "windows" in label:
        flags = _window_flags(label["windows"][name], len(frame), label["per_row"])
    elif rule := next((rule for rule in label.get("rules", ()) if _selects(rule, name)), None):
        flags = np.arange(1, len(frame) + 1) >= rule.get("from_row", np.inf)
    else:
        return table
    return replace(
        table,
        frame=pd.concat(
            [
                frame.drop(columns=label["column"], errors="ignore"),
                pd.Series(flags, frame.index, np.float64, label["column"]),
            ],
            axis=1,
        ),
    )


def _window_flags(windows: Sequence[Sequence[int]], rows: int, per_row: int) -> FloatArray:
    """Between and after the faults the plant may still be recovering, so there the label is unknown."""
    flags = np.full(rows, np.nan)
    flags[: windows[0][0] // per_row] = 0
    for first, last in windows:
        flags[first // per_row : last // per_row + 1] = 1
    return flags


def _seconds(stamp: object) -> float:
    return float(pd.Timestamp(stamp).timestamp())


def _selects(selector: Selector, name: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in selector.get("files", ["*"]))


def protocol_split(entry: Entry, dataset: Dataset, files: Sequence[str]) -> Split:
    """`files` names the file that each series came from."""
    parts = {
        part: tuple(span for selector in entry.split[part] for span in _spans(selector, dataset, files))
        for part in PARTS
    }
    return Split(**parts)


def _spans(selector: Selector, dataset: Dataset, files: Sequence[str]) -> Iterator[Span]:
    chosen = [index for index, name in enumerate(files) if _selects(selector, name)]
    if "shuffle_seed" in selector:
        chosen.sort(key=lambda index: natural_order(dataset.series[index].name))
        shuffled = np.random.default_rng(selector["shuffle_seed"]).permutation(chosen)
        chosen = sorted(shuffled[slice(*selector["take"])].tolist())
    for index in chosen:
        series = dataset.series[index]
        start, stop = (int(share * len(series)) for share in selector.get("share", (0, 1)))
        if "from" in selector:
            start = _row_at(series, selector["from"])
        if "before" in selector:
            stop = _row_at(series, selector["before"])
        if (start := start + selector.get("gap", 0)) < stop:
            yield Span(index, start, stop)


def _row_at(series: Series, stamp: object) -> int:
    if not series.dated:
        raise DataError(
            "this data set is split by date", "keep the spec's `time` line, and a `step` with a unit"
        )
    return int(np.searchsorted(wall_clock(series) + FIRST_MONDAY, _seconds(stamp)))


def only_part(dataset: Dataset, part: str) -> Dataset:
    """The rows of one part as a data set of their own."""
    spans = getattr(dataset.split, part)
    return replace(
        dataset, series=tuple(cropped(dataset.series[span.series], span.rows) for span in spans), split=None
    )


def matrices(path: Path, pattern: str, columns: Sequence[str]) -> Iterator[tuple[str, RawTable]]:
    """Those whose names match, with a header that the file lacks."""
    from scipy.io.matlab import MatReadError, loadmat

    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as content:
            found = loadmat(content)
        frames = {
            name: pd.DataFrame(found[name], columns=columns) for name in found if fnmatchcase(name, pattern)
        }
    except (MatReadError, OSError, EOFError, ValueError, IndexError, TypeError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}", "delete it to have it fetched again") from None
    for name in sorted(frames, key=natural_order):
        yield name, table_from_frame(frames[name], name)


def days(table: RawTable, time: str, time_format: str) -> Iterator[tuple[str, RawTable]]:
    dates = pd.to_datetime(read_stamps(table.frame[time], time_format).local, unit="s").date
    for date, frame in table.frame.groupby(dates):
        yield str(date), replace(table, frame=frame)


def block_means(table: RawTable, rows: int) -> RawTable:
    """A last block that is not full is left out."""
    whole = table.frame.iloc[: len(table.frame) // rows * rows]
    return replace(table, frame=whole.groupby(np.arange(len(whole)) // rows + 1).mean())
