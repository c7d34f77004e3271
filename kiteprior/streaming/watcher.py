"""Lines of a table in, the rows of `predict` out, as they come."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from kiteprior.data.stream import HeaderError, RowStream
from kiteprior.data.tables.message import Line
from kiteprior.errors import DataError, Skipped
from kiteprior.monitoring.rows import Record, Row
from kiteprior.runs.folder import as_run
from kiteprior.runs.run import Run
from kiteprior.streaming.alignment import PeerAlignment, Round
from kiteprior.streaming.log import Logged
from kiteprior.streaming.schedule import Schedule
from kiteprior.streaming.silence import Silence, silence_limit
from kiteprior.streaming.snapshot import Snapshot
from kiteprior.streaming.sources.lines import LinkDown, TopOfFile, standard_input, with_pauses
from kiteprior.streaming.state import StateFile
from kiteprior.streaming.timekeeper import Event, Timekeeper
from kiteprior.streaming.tracks import Tracks

__all__ = ["Record", "Watcher", "watch"]

_REMEMBERED_COMPLAINTS = 1024


def watch(
    run: Run | str | Path,
    lines: Iterable[str | bytes],
    *,
    state: str | Path | None = None,
    schedule: str | Path | None = None,
    warn: Callable[[str], None] = warnings.warn,
    device: str = "cpu",
    silence: float | str | bool | None = None,
    details: bool = False,
    adopt: bool = False,
) -> Iterator[Record]:
    """One record for each step, with the columns of `predict`, as soon as its line has been read.

    `lines` start with the table's header. A bad or late line goes to `warn` and is skipped.
    `silence` is how long a series may send no row: seconds, a text such as "10 min", or True for three
    steps. With it, `lines` are read in a thread of their own. `adopt` takes over another run's `state`.
    """
    loaded = as_run(run, device)
    is_stdin = bool(silence) and (lines is sys.stdin or lines is getattr(sys.stdin, "buffer", None))
    watcher = Watcher(
        loaded,
        state=state,
        schedule=schedule,
        warn=warn,
        silence=silence,
        details=details,
        encoding="UTF-8" if is_stdin else None,
        adopt=adopt,
    )
    batches: Iterable[Sequence[str | bytes]] = ([line] for line in lines)
    if silence:
        batches = with_pauses(standard_input(loaded.spec.encoding) if is_stdin else batches)
    return watcher.records(batches)


class Watcher:
    def __init__(
        self,
        run: Run,
        *,
        state: str | Path | None,
        schedule: str | Path | None,
        warn: Callable[[str], None],
        source: str = "input",
        silence: float | str | bool | None = None,
        clock: Callable[[], float] = time.monotonic,
        details: bool = False,
        encoding: str | None = None,
        adopt: bool = False,
        takes: Callable[[str], bool] | None = None,
        answered: Callable[[], None] = lambda: None,
    ) -> None:
        """`encoding` is that of lines given as bytes, if not the spec's.

        `adopt` takes over a `state` that was saved while watching with another run.
        `takes` says, of a cell in the series column, whether its rows are watched.
        `answered` is called when a batch's records have all been taken, before the state says so.
        """
        spec, limit = (
            replace(run.spec, encoding=encoding or run.spec.encoding),
            silence_limit(run.spec, silence),
        )
        self._tell, self._clock, self._takes, self._answered = warn, clock, takes, answered
        self._schedule = None if schedule is None else Schedule(run.spec, Path(schedule))
        self._state = None if state is None else StateFile(Path(state), run)
        saved = (self._state and self._state.load(warn, adopt=adopt)) or Snapshot()
        self._log: Sequence[Logged] | None = saved.log  # None once it has been read again.
        self._stream = RowStream(spec, saved.stream, name=source)
        self._keeper = Timekeeper(spec, self._stream, saved.clocks, self._warn, clock)
        self._alignment = PeerAlignment(spec, self._stream.cursors, saved.alignment, self._warn)
        self._tracks, self._details = Tracks(run.engine, self._schedule, saved), details
        self._silence = Silence(spec, limit or math.inf, self._stream.cursors, self._tracks, source, warn)
        self._complaints: dict[int, None] = {}
        self._in_file = self._told_of_tags = self._usable = self._replaying = False
        self._unreadable = 0

    @property
    def skipped(self) -> int:
        """The lines that were unreadable or late, since the start."""
        return self._unreadable + self._keeper.skipped

    def records(self, batches: Iterable[Iterable[Line]]) -> Iterator[Record]:
        return (row.record(details=self._details) for row in self.rows(batches))

    def rows(self, batches: Iterable[Iterable[Line]]) -> Iterator[Row]:
        """Each batch is the lines that arrived together. An empty one says that none has come."""
        yield from self._recovered()
        # Only waiting is silence: while a backlog is worked off, a series' next row may be in it.
        asked = self._clock()
        source = iter(batches)
        while (batch := self._next(source)) is not None:
            arrived, lines = self._clock(), list(batch)
            from_top = isinstance(batch, TopOfFile)
            self._in_file |= from_top
            if isinstance(batch, LinkDown):
                self._silence.lose_link(batch.reason)
            elif lines:
                self._silence.regain_link()
            self._usable = False
            yield from self._answers(Logged(lines, from_top)) if lines else self._settled()
            self._check_tags(idle=not lines)
            self._silence.wait((arrived if self._usable else self._clock()) - asked)
            while self._keeper.spoke:
                self._silence.hear(self._keeper.spoke.pop())
            yield from self._given_up(self._silence.newly_silent())
            yield from self._silence.records()
            asked = self._clock()
        yield from self._finish()

    def _next(self, batches: Iterator[Iterable[Line]]) -> Iterable[Line] | None:
        try:
            return next(batches, None)
        except BaseException:
            self._fold_log()
            raise

    def _recovered(self) -> Iterator[Row]:
        """Read the log again, and give the records that were not taken before the stop."""
        log, self._log = self._log, None
        if log is None:
            return
        for batch in log:
            fatal: list[HeaderError] = []
            self._replaying = batch.answered
            yield from (record for record in self._judged(batch, fatal) if not batch.answered)
            self._replaying = False
            for error in fatal:  # An adopted state's lines may lack what the new run reads.
                self._warn(Skipped(f"skipped lines from before the restart: {_with_hint(error)}"))
        self._stream.restart_numbering()
        self._keeper.restart()
        if log:
            self._answered()
            self._save()

    def _answers(self, batch: Logged) -> Iterator[Row]:
        """The lines count as unanswered until all their records have been taken, so a stop loses none."""
        state, changes = self._state, self._keeper.clock_changes
        if state:
            if state.is_due:
                self._save()
            state.log(batch)
        fatal: list[HeaderError] = []
        yield from self._judged(batch, fatal)
        self._answered()
        # A change of clock can hang on how long rows took to come, which the log does not tell.
        if fatal or self._keeper.clock_changes != changes:
            self._save()
        elif state:
            state.mark_answered()
        if fatal:
            yield from self._flushed()
            raise fatal[0]

    def _judged(self, batch: Logged, fatal: list[HeaderError]) -> Iterator[Row]:
        if batch.from_top:
            self._stream.return_to_top()
            self._keeper.expect_repeats()
        if self._schedule:
            self._schedule.refresh(self._tell)
        kept = len(self._tracks.kept)
        yield from self._tracks.judged(self._events(batch.lines, fatal))
        yield from self._tracks.judged(self._alignment.due())
        if len(self._tracks.kept) > kept:
            self._tracks.keep_only(self._keeper.bookmarks())

    def _settled(self) -> Iterator[Row]:
        if events := list(self._keeper.settle()):
            yield from self._tracks.judged(chain(self._alignment.admit(events), self._alignment.due()))
            self._answered()
            self._save()

    def _given_up(self, silent: Iterable[str]) -> Iterator[Row]:
        if rounds := list(self._alignment.release_all_of(silent)):
            yield from self._tracks.judged(rounds)
            self._answered()
            self._save()

    def _flushed(self) -> Iterator[Row]:
        """The state is left as it is, so a restart judges these steps again with the peers that come then."""
        return self._tracks.judged(self._alignment.flush())

    def _events(self, lines: Sequence[Line], fatal: list[HeaderError]) -> Iterator[Event | Round]:
        for line, arrivals in zip(lines, self._stream.read_all(lines), strict=True):
            if isinstance(arrivals, HeaderError):
                fatal.append(arrivals)
                return
            if isinstance(arrivals, DataError):
                self._complain(line, arrivals)
                continue
            for arrival in arrivals:
                self._usable = True
                if not self._takes or self._takes(arrival.key):
                    yield from self._alignment.admit(self._keeper.accept(arrival))
            for text in self._stream.take_warnings():
                self._warn(text)

    def _complain(self, line: Line, error: DataError) -> None:
        """A file that is rewritten at every step brings its bad lines again each time."""
        if hash(line) not in self._complaints:
            self._unreadable += not self._replaying
            self._warn(Skipped(f"skipped {_with_hint(error)}"))
        if self._in_file:
            self._complaints[hash(line)] = None
            if len(self._complaints) > _REMEMBERED_COMPLAINTS:
                del self._complaints[next(iter(self._complaints))]

    def _check_tags(self, *, idle: bool) -> None:
        census = self._stream.census
        if not census.is_overdue:
            return
        if census.is_unrelated and (idle or census.is_hopeless) and (error := census.absence()):
            raise error
        self._tell_of_tags()

    def _tell_of_tags(self) -> None:
        if not self._told_of_tags and (error := self._stream.absent_tags()):
            self._warn(f"so far, {_with_hint(error)}")
        self._told_of_tags = True

    def _finish(self) -> Iterator[Row]:
        yield from self._settled()
        self._fold_log()
        self._keeper.finish(for_good=not self._state)
        # With a state, a step that more lines could still add to waits for the restart.
        if not self._state:
            yield from self._tracks.judged(self._alignment.admit_last(self._stream.finish()))
            for text in self._stream.take_warnings():
                self._warn(text)
        yield from self._flushed()
        census = self._stream.census
        if (census.is_unrelated or not self._state) and (error := census.absence()):
            raise error
        self._tell_of_tags()
        if not self._stream.has_had_rows:
            self._warn(f"{self._stream.origin.name} ended with no row of data, so nothing was judged")

    def _fold_log(self) -> None:
        """So that the next start has nothing to read again."""
        if self._state and self._state.has_log:
            self._save()

    def _save(self) -> None:
        self._tracks.keep_only(self._keeper.bookmarks())
        if self._state:
            stream, clocks, alignment = self._stream.state, self._keeper.clocks, self._alignment.state
            self._state.save(Snapshot(stream, clocks, alignment, *self._tracks.arrays()))

    def _warn(self, text: str) -> None:
        if not self._replaying:
            self._tell(text)


def _with_hint(error: DataError) -> str:
    return error.message + (f" ({error.hint})" if error.hint else "")
