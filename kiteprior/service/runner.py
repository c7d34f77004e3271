"""One monitor at work: its source, through its watcher, into the journal. Whatever fails is tried again."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path

from kiteprior.errors import KitepriorError, Skipped
from kiteprior.language.spec import Spec
from kiteprior.monitoring.rows import Row
from kiteprior.runs.run import Run
from kiteprior.service.assets import Assets
from kiteprior.service.audit_trail import log
from kiteprior.service.commissioning import RunFolder, blind_spots, require_suitable
from kiteprior.service.config import AssetChoice, MonitorConfig
from kiteprior.service.failures import Warnings, explained, next_retry
from kiteprior.service.journal import Journal
from kiteprior.service.watchdog import Status
from kiteprior.streaming.sources.feed import Batch, Feed
from kiteprior.streaming.sources.lines import LinkDown, with_pauses
from kiteprior.streaming.sources.opening import open_feed
from kiteprior.streaming.sources.settings import SourceSettings
from kiteprior.streaming.watcher import Watcher

_MOST_AT_ONCE = 2000  # Rows. A long gap gives one for each of its steps.


class Runner:
    def __init__(
        self,
        config: MonitorConfig,
        folder: Path,
        journal: Journal,
        given: Iterable[Batch] | None,
        say: Callable[[str], None],
        publish: Callable[[str, Sequence[Row]], None],
    ) -> None:
        self.config, self._journal, self._publish = config, journal, publish
        self._say = lambda text: say(f"{config.name}: {text}")
        self._warnings = Warnings(lambda text: say(f"warning: {config.name}: {text}"))
        self._state, self._clock = state_file(folder), journal.database.clock
        self.status = Status(self._clock(), 0.0, None)
        self._source = _Source(config.source, self._state, self._warn, given)
        self._skipped, self._retry = 0, 0.0
        self._runs = RunFolder(config.run, folder / "run")
        if not self._take_up_run():
            require_suitable(config, self.run, self._state)
            self._tell_of_blind_spots()
        self._new_assets()  # The journal lists them before the first row.

    @property
    def run(self) -> Run:
        return self._runs.run

    def work(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self._watch(stopping)
            except Exception as error:
                self.status.busy_since = None
                self._source.close()
                if isinstance(error, KitepriorError) and self._runs.fail_trial():
                    self._refuse_run(error)
                else:
                    self._fail(error)
                    stopping.wait(self._retry)
            if self._runs.has_changed() and not stopping.is_set():
                self._take_up_run()
        self._source.close()

    def _watch(self, stopping: threading.Event) -> None:
        """The way of a live row. It ends between two batches, for a stop or for another run."""
        assets, self._skipped = self._new_assets(), 0
        with closing(self._new_watcher(self.run, self._warn)) as watcher:
            batches = map(self._note_arrival, self._source.batches(self.run.spec))  # The source.
            on_grid = chain([watcher.recover()], map(watcher.take, batches))  # The grid.
            for number, blocks in enumerate(on_grid):
                judged = watcher.judge(blocks)  # The engine.
                while rows := list(islice(judged, _MOST_AT_ONCE)):
                    update = assets.follow(rows, number)  # Alarms.
                    if update.steps:
                        assets.write(update)  # The journal, which the receivers' threads read.
                        self._publish(self.config.name, update.rows)  # The broker.
                        self._note_rows(len(update.steps), assets.heard_at)
                watcher.confirm()
                self._note_batch(watcher.skipped)
                assets.miss_the_silent()
                if stopping.is_set() or self._runs.has_changed():
                    return
            raise KitepriorError("its source has ended")

    def _new_assets(self) -> Assets:
        assets = Assets(self._journal, self.config, self.run, afresh=not self._state.exists())
        self.status.silence, self.status.heard_at = assets.silence, assets.heard_at
        return assets

    def _new_watcher(self, run: Run, warn: Callable[[str], None]) -> Watcher:
        return Watcher(
            run,
            state=self._state,
            schedule=self.config.schedule,
            warn=warn,
            source=self._source.name,
            encoding="UTF-8",
            adopt=True,
            assets=None if self.config.assets == AssetChoice() else self.config.assets,
        )

    def _note_arrival(self, batch: Batch) -> Batch:
        status = self.status
        if isinstance(batch, LinkDown):
            if not status.outage:
                status.outage_since = self._clock()
                self._warnings.warn(f"{self._source.name} is down: {batch.reason}")
            status.outage = f"{self._source.name}: {batch.reason}"
        elif batch and status.outage:
            self._say(f"{self._source.name} is connected again")
            status.outage = ""
        status.busy_since = self._clock()
        return batch

    def _note_rows(self, count: int, heard_at: float | None) -> None:
        if self.status.failure:
            self._say("it is judging rows again")
        self.status.rows += count
        self.status.heard_at, self.status.failure, self._retry = heard_at, "", 0.0
        self._runs.pass_trial()

    def _note_batch(self, skipped: int) -> None:
        """`skipped` is the watcher's count since its start."""
        self.status.busy_since = None
        if more := skipped - self._skipped + self._source.take_rejected():
            self.status.skipped_at, self._skipped = self._clock(), skipped
            self.status.skipped += more
        self._warnings.catch_up()

    def _warn(self, text: str) -> None:
        if isinstance(text, Skipped):
            self.status.last_skipped = str(text)  # Only plain text can be saved.
        self._warnings.warn(text)

    def _fail(self, error: Exception) -> None:
        failure = explained(error)
        if failure != self.status.failure:
            self._warnings.warn(f"it has stopped, and will be tried again: {failure}")
        self.status.failure, self._retry = failure, next_retry(self._retry)
        self.status.restarts += 1

    def _take_up_run(self) -> bool:
        try:
            is_new = self._runs.take_up(self._require_successor)
            self.status.refusal = ""
            if is_new:
                self.status.swaps += 1
                log(self._journal.database, "swapped", text=f"{self.config.name}: {self.config.run}")
                self._say(f"the new run in {self.config.run} is in service")
                self._tell_of_blind_spots()
        except Exception as error:
            self._refuse_run(error)
            return False
        return is_new

    def _require_successor(self, run: Run) -> None:
        require_suitable(self.config, run, self._state)
        self._new_watcher(run, warn=lambda _: None)  # It must be able to take over the state.

    def _refuse_run(self, error: Exception) -> None:
        self.status.refusal = explained(error)
        self._warnings.warn(f"the earlier run stays in service: {self.status.refusal}")

    def _tell_of_blind_spots(self) -> None:
        for text in blind_spots(self.config, self.run):
            self._warnings.warn(text)


class _Source:
    """It stays open from one watcher to the next, so the swap of a run loses nothing."""

    def __init__(
        self, source: SourceSettings, state: Path, warn: Callable[[str], None], given: Iterable[Batch] | None
    ) -> None:
        """Batches that are `given` take the place of the source."""
        self.name = source.label
        self._source, self._state, self._warn = source, state, warn
        self._given = None if given is None else with_pauses(given)
        self._held = ExitStack()
        self._open: tuple[Spec, Feed, Iterator[Batch]] | None = None
        self._counted = 0

    def batches(self, spec: Spec) -> Iterator[Batch]:
        """It is opened when the first is asked for, and is left open by a reader that stops."""
        batches = self._opened(spec)
        while (batch := next(batches, None)) is not None:
            yield batch

    def _opened(self, spec: Spec) -> Iterator[Batch]:
        if self._given:
            return self._given
        if self._open and list(self._open[0].sources.values()) != list(spec.sources.values()):
            self.close()  # The spec decides what is subscribed to.
        if not self._open:
            feed = open_feed(self._source, spec, state=self._state, warn=self._warn, patient=True)
            self._held.enter_context(feed)
            self._open, self._counted = (spec, feed, iter(feed)), 0
        return self._open[2]

    def take_rejected(self) -> int:
        """The messages that were malformed or oversized, since the last call."""
        if not self._open:
            return 0
        before, counts = self._counted, self._open[1].counts
        self._counted = counts["malformed"] + counts["oversized"]
        return self._counted - before

    def close(self) -> None:
        self._open = None
        self._held.close()


def state_file(folder: Path) -> Path:
    return folder / "watch.npz"
