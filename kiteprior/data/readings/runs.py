"""A table under a spec: the timed readings of each run or asset in it, not yet on the grid."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from kiteprior.data.notes import Notebook, Origin
from kiteprior.data.readings.binding import BAD_QUALITY, Binding, bind, channels_of
from kiteprior.data.readings.longform import bind_long
from kiteprior.data.readings.screening import note_absent, note_units, read_channel
from kiteprior.data.readings.timing import read_moments, unreadable_time
from kiteprior.data.series import BoolArray, FloatArray, IntArray
from kiteprior.data.spelling.dates import is_stamp
from kiteprior.data.spelling.numbers import as_text
from kiteprior.data.spelling.times import joined
from kiteprior.data.tables.opening import RawTable
from kiteprior.errors import DataError
from kiteprior.language.spec import Spec


@dataclass(frozen=True, eq=False)
class Run:
    """Rows in the order of the file."""

    origin: Origin
    key: str  # Its cell in the series column, if there is one.
    lines: IntArray
    positions: FloatArray
    offsets: FloatArray
    columns: Sequence[FloatArray | None]  # One for each channel of a wide table; one in all for a long one.
    channels: IntArray | None = None  # For a long table, the channel of each row.

    @cached_property
    def begin(self) -> float:
        return float(self.positions.min())

    @cached_property
    def end(self) -> float:
        return float(self.positions.max())

    def select(self, rows: IntArray | slice) -> "Run":
        return Run(
            self.origin,
            self.key,
            self.lines[rows],
            self.positions[rows],
            self.offsets[rows],
            [None if column is None else column[rows] for column in self.columns],
            None if self.channels is None else self.channels[rows],
        )


def read_runs(spec: Spec, table: RawTable, notebook: Notebook, *, allow_absent: bool = False) -> list[Run]:
    source = table.origin.name
    if table.frame.empty:
        raise DataError(f"{source} has no rows of data", "export it again")
    if long := bind_long(spec, table, allow_absent=allow_absent):
        binding = long[0]
        table, channels = _declared_tags(table, *long)
    else:
        dated_index = is_stamp(as_text(table.frame.iloc[:1, 0]).iloc[0])
        binding, channels = (
            bind(spec, table.names, source, allow_absent=allow_absent, dated_index=dated_index),
            None,
        )
        note_units(spec, table, binding, notebook)
    notebook.keep(table.notes)
    note_absent(spec, binding, source, notebook)
    keys, names = _series_keys(table, binding)
    positions, offsets = _timing(spec, table, binding, keys, channels)
    usable = _usable_rows(spec, table, binding, positions, np.array(list(map(bool, names)))[keys], notebook)
    rows = slice(None) if usable.all() else np.flatnonzero(usable)
    if spec.time is None:
        _note_blank_lines(table, notebook)
    columns = list(_columns(spec, table, binding, channels, rows, notebook))
    lines = table.frame.index.to_numpy()[rows]
    whole = Run(
        table.origin,
        "",
        lines,
        positions[rows],
        offsets[rows],
        columns,
        None if channels is None else channels[rows],
    )
    if binding.series is None:
        return [_numbered(spec, whole, "")]
    members = pd.Series(keys[rows]).groupby(keys[rows]).indices
    return [_numbered(spec, whole.select(_as_slice(own)), names[key]) for key, own in members.items()]


def _note_blank_lines(table: RawTable, notebook: Notebook) -> None:
    """Without a time column, a line that is left out moves every later row a step earlier."""
    lines = table.frame.index.to_numpy()
    blank = np.setdiff1d(np.arange(lines[0], lines[-1]), lines, assume_unique=True)
    if len(blank):
        advice = "write NA in one that stands for a step with no readings"
        place = table.origin.among(blank)
        notebook.count("blank-line", "blank line(s) not counted as steps", len(blank), place, advice=advice)


def _as_slice(rows: IntArray) -> IntArray | slice:
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows


def _numbered(spec: Spec, run: Run, key: str) -> Run:
    positions = run.positions if spec.time else np.arange(len(run.lines), dtype=np.float64) * spec.step
    return replace(run, key=key, positions=positions)


def _declared_tags(table: RawTable, binding: Binding, tags: list[str]) -> tuple[RawTable, IntArray]:
    """The rows whose tag is declared, with the channel of each. A tag that two channels read comes twice."""
    codes = pd.Index(tags).get_indexer(as_text(table.frame.iloc[:, binding.tag]))
    by_tag = pd.Series(codes).groupby(codes).indices
    owned = {channel: by_tag[tag] for channel, tag in enumerate(binding.channels) if tag is not None}
    rows = np.concatenate(list(owned.values()))
    channels = np.repeat(list(owned), [len(own) for own in owned.values()])
    order = np.argsort(rows, kind="stable")
    return RawTable(table.origin, table.frame.iloc[rows[order]], decimal=table.decimal), channels[order]


def _series_keys(table: RawTable, binding: Binding) -> tuple[IntArray, list[str]]:
    if binding.series is None:
        return np.zeros(len(table.frame), dtype=np.int64), [table.origin.name]
    codes, names = pd.factorize(as_text(table.frame.iloc[:, binding.series]))
    return codes, names.tolist()


def _time_cells(table: RawTable, binding: Binding) -> pd.Series:
    return joined([table.frame.iloc[:, position] for position in binding.time])


def _timing(
    spec: Spec, table: RawTable, binding: Binding, keys: IntArray, channels: IntArray | None
) -> tuple[FloatArray, FloatArray]:
    if spec.time is None:
        return np.zeros(len(keys)), np.full(len(keys), np.nan)
    groups = keys if channels is None else keys * len(binding.channels) + channels
    moments = read_moments(spec, _time_cells(table, binding), table.origin, groups)
    return moments.positions, moments.offsets


def _usable_rows(
    spec: Spec, table: RawTable, binding: Binding, positions: FloatArray, keyed: BoolArray, notebook: Notebook
) -> BoolArray:
    """Totals, footers and repeated headers are left out. A mistyped time beside readings is an error."""
    untimed = np.isnan(positions)
    if untimed.any():
        cells = _time_cells(table, binding)
        mistyped = untimed.copy()
        mistyped[untimed] = as_text(cells[untimed]).str.contains(r"^[^A-Za-z]*\d").to_numpy(bool)
        mistyped &= table.frame.notna().sum(axis=1).to_numpy() > len(binding.time)
        if mistyped.any() or 2 * untimed.sum() > len(untimed):
            raise unreadable_time(spec, cells, mistyped if mistyped.any() else untimed, table.origin)
    usable = ~untimed & keyed
    if spec.time is None and table.has_header and table.frame.iloc[:, 0].dtype.kind not in "fiub":
        usable &= (as_text(table.frame.iloc[:, 0]) != table.names[0]).to_numpy(bool) | (not table.names[0])
    if not usable.any():
        raise DataError(
            f"{table.origin.name} has no row that names its series", "check the spec's `series` line"
        )
    if not usable.all():
        place = table.origin.among(table.frame.index.to_numpy()[~usable])
        what = f"row(s) with no time{' or series' if spec.series_column else ''} left out"
        notebook.count("skipped-row", what, int((~usable).sum()), place, warning=True)
    return usable


def _columns(
    spec: Spec,
    table: RawTable,
    binding: Binding,
    channels: IntArray | None,
    rows: IntArray | slice,
    notebook: Notebook,
) -> Iterator[FloatArray | None]:
    declared = channels_of(spec)
    if channels is None:
        for channel, position in zip(declared, binding.channels, strict=True):
            yield (
                None
                if position is None
                else read_channel(table.frame.iloc[rows, position], channel, table, notebook)
            )
        return
    cells = table.frame.iloc[rows, binding.value]
    if binding.quality is not None:
        bad = (
            as_text(table.frame.iloc[rows, binding.quality])
            .str.lower()
            .str.startswith(BAD_QUALITY)
            .to_numpy(bool)
        )
        notebook.count("bad-quality", "reading(s) of bad quality, read as missing", int(bad.sum()))
        cells = cells.mask(bad)
    values = np.empty(len(cells))
    for index, own in cells.groupby(channels[rows]).indices.items():
        values[own] = read_channel(cells.iloc[own], declared[index], table, notebook)
    yield values
