"""Lines of a table in, the rows of `predict` out, as they come."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kiteprior.data.series import Series
from kiteprior.data.stream import HeaderError, LateRowError, RowStream
from kiteprior.errors import DataError
from kiteprior.runs.folder import as_run
from kiteprior.runs.run import Run
from kiteprior.streaming.schedule import Schedule
from kiteprior.streaming.state import Snapshot, StateFile
from kiteprior.streaming.track import Track

Record = dict[str, Any]
_BLOCK_ROWS = 128


def watch(
    run: Run | str | Path,
    lines: Iterable[str | bytes],
    *,
    state: str | Path | None = None,
    schedule: str | Path | None = None,
    warn: Callable[[str], None] = warnings.warn,
    device: str = "cpu",
) -> Iterator[Record]:
    """One record for each step, with the columns of `predict`, as soon as its line has been read.

    `lines` start with the table's header. A bad or late line goes to `warn` and is skipped.
    """
    watcher = Watcher(as_run(run, device), state=state, schedule=schedule, warn=warn)
    return watcher.records([line] for line in lines)


class Watcher:
    def __init__(
        self,
        run: Run,
        *,
        state: str | Path | None,
        schedule: str | Path | None,
        warn: Callable[[str], None],
        source: str = "input",
    ) -> None:
        self._run, self._warn = run, warn
        self._schedule = None if schedule is None else Schedule(run.spec, Path(schedule))
        self._state = None if state is None else StateFile(Path(state), run)
        saved = self._state.load() if self._state else None
        self._stream = RowStream(run.spec, saved.stream if saved else None, name=source)
        self._tracks = {
            name: Track(run, self._schedule, arrays)
            for name, arrays in (saved.tracks if saved else {}).items()
        }
        # After a restart, rows that were already judged may come again; they are counted, not listed.
        self._catching_up, self._repeats = saved is not None, 0

    def records(self, batches: Iterable[Iterable[str | bytes]]) -> Iterator[Record]:
        """Each batch is the lines that arrived together."""
        for batch in batches:
            if self._schedule:
                self._schedule.refresh(self._warn)
            yield from self._judged(self._steps(batch))
        self._report_repeats()
        # With a state, a step that more lines could still add to waits for the restart.
        if not self._state:
            yield from self._judged(self._stream.finish())
            self._report_repairs()

    def _steps(self, lines: Iterable[str | bytes]) -> Iterator[Series]:
        for line in lines:
            try:
                steps = self._stream.push(line)
            except HeaderError:
                raise
            except DataError as error:
                if self._catching_up and isinstance(error, LateRowError):
                    self._repeats += 1
                else:
                    self._warn(f"skipped {error.message}" + (f" ({error.hint})" if error.hint else ""))
                continue
            self._report_repairs()
            for rows in steps:
                self._report_repeats()
                yield rows

    def _judged(self, steps: Iterator[Series]) -> Iterator[Record]:
        """The last record waits until the state is saved, so whoever has seen it may safely stop us."""
        waiting: list[Record] = []
        for rows in _joined(steps):
            if rows.name not in self._tracks:
                self._tracks[rows.name] = Track(self._run, self._schedule)
            records = waiting + self._tracks[rows.name].extend(rows)
            yield from records[:-1]
            waiting = records[-1:]
        if self._state and self._tracks:
            tracks = {name: track.arrays() for name, track in self._tracks.items()}
            self._state.save(Snapshot(self._stream.to_json(), tracks))
        yield from waiting

    def _report_repairs(self) -> None:
        for text in self._stream.take_warnings():
            self._warn(text)

    def _report_repeats(self) -> None:
        if self._repeats:
            self._warn(f"passed over {self._repeats:,} row(s) from before the restart")
        self._catching_up, self._repeats = False, 0


def _joined(steps: Iterator[Series]) -> Iterator[Series]:
    """Neighbouring rows of one series as one block, which costs little more to compile than one row."""
    block = None
    for rows in steps:
        if block is not None and block.name == rows.name and len(block) < _BLOCK_ROWS:
            values = np.concatenate([block.values, rows.values])
            observed = np.concatenate([block.observed, rows.observed])
            block = replace(rows, start=block.start, values=values, observed=observed)
            continue
        if block is not None:
            yield block
        block = rows
    if block is not None:
        yield block
