"""`predict`'s code, run on the new rows of many tracks at once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from kiteprior.compiler.stack import stacked
from kiteprior.data.blocks import BLOCK_ROWS, follows, joined
from kiteprior.data.clock import times
from kiteprior.data.series import Series
from kiteprior.monitoring.state import Needs, Track
from kiteprior.streaming.forecasts import Forecasts
from kiteprior.streaming.schedule import Schedule

Record = dict[str, Any]

_MOST_WAITING = 4096  # Rows.
_STACK_CELLS = 1 << 17  # Of the readings in one stack.


@dataclass
class _Waiting:
    """Neighbouring blocks of one series."""

    blocks: list[Series] = field(default_factory=list)
    rows: int = 0


class Judge:
    def __init__(self, needs: Needs, schedule: Schedule | None, *, details: bool, readings: bool) -> None:
        self._needs, self._details, self._readings, run = needs, details, readings, needs.run
        self._forecasts = Forecasts(run, run.forecaster, schedule) if run.forecaster else None
        self._probabilities = run.probability_columns()

    def records(self, news: Iterable[tuple[Track, Series]]) -> Iterator[Record]:
        """One with the columns of `predict` for each row, in the order given."""
        waiting: dict[Track, _Waiting] = defaultdict(_Waiting)
        order: list[Track] = []
        for track, rows in news:
            own = waiting.get(track)
            if len(order) >= _MOST_WAITING or (
                own and (own.rows >= BLOCK_ROWS or not follows(own.blocks[-1], rows))
            ):
                yield from self._in_order(waiting, order)
                waiting, order = defaultdict(_Waiting), []
            waiting[track].blocks.append(rows)
            waiting[track].rows += len(rows)
            order += [track] * len(rows)
        yield from self._in_order(waiting, order)

    def _in_order(self, waiting: dict[Track, _Waiting], order: list[Track]) -> list[Record]:
        by_count, needs = defaultdict(list), self._needs
        for track, own in waiting.items():
            by_count[own.rows].append(track)
        records: dict[Track, Iterator[Record]] = {}
        for count, tracks in by_count.items():
            cells = (needs.lookback + needs.run.monitor.hold + count) * len(needs.run.spec.variables)
            size = max(_STACK_CELLS // cells, 1)
            for some in (tracks[first : first + size] for first in range(0, len(tracks), size)):
                judged = iter(self._together(some, [joined(*waiting[track].blocks) for track in some]))
                records |= {track: iter(list(islice(judged, count))) for track in some}
        return [next(records[track]) for track in order]

    def _together(self, tracks: Sequence[Track], blocks: Sequence[Series]) -> list[Record]:
        """The blocks are of one length."""
        run, count = self._needs.run, len(blocks[0])
        stretches, earlier = zip(*map(Track.extend, tracks, blocks), strict=True)
        observation = run.observe(stacked(stretches))
        new = np.cumsum(list(map(len, stretches)))[:, None] - np.arange(count, 0, -1)
        columns: dict[str, list[Any]] = {"time": _times(blocks)}
        if run.spec.series_column:
            columns["series"] = [rows.name for rows in blocks for _ in range(count)]
        risks = np.zeros((*new.shape, len(run.spec.events)), dtype=np.float32)
        if self._forecasts:
            surfaces = self._forecasts.of(tracks, blocks, observation.tensors.rows(new.ravel()))
            risks = surfaces[..., -1]
            columns.update(
                zip(self._probabilities, _as_written(surfaces.reshape(new.size, -1).T), strict=True)
            )
        for track, own in zip(tracks, risks, strict=True):
            track.add_risk(own)
        risk = np.concatenate([part for parts in zip(earlier, risks, strict=True) for part in parts])
        judged = self._needs.lookout.judge_each(
            [track.memory for track in tracks],
            observation,
            risk,
            new,
            trends=self._details,
            names=self._readings,
        )
        columns |= {name: _plain(column) for name, column in judged.items()}
        if self._readings:
            names, values = [each.name for each in run.spec.variables], observation.series.values[new.ravel()]
            columns["asset"] = [
                rows.asset if run.spec.series_column else "" for rows in blocks for _ in range(count)
            ]
            columns["readings"] = [dict(zip(names, row, strict=True)) for row in _plain(values)]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _times(blocks: Sequence[Series]) -> list[Any]:
    """Mostly the blocks have the same."""
    spans = [(rows.start, rows.utc_offsets) for rows in blocks]
    stamps = {span: times(rows).tolist() for span, rows in dict(zip(spans, blocks, strict=True)).items()}
    return [stamp for span in spans for stamp in stamps[span]]


def _as_written(table: NDArray) -> list[list[float]]:
    """Through text, so that a single-precision 0.1 is not written as 0.10000000149."""
    return (
        pa.array(table.ravel()).cast(pa.string()).cast(pa.float64()).to_numpy().reshape(table.shape).tolist()
    )


def _plain(table: NDArray) -> list[Any]:
    """JSON has no NaN."""
    if table.dtype.kind == "f" and (blank := np.isnan(table)).any():
        table = table.astype(object)
        table[blank] = None
    return table.tolist()
