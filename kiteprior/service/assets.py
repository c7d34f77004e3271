"""The assets of one monitor: their rows become changes of alarms, and both go into the journal."""

import json
import math
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kiteprior.monitoring.rows import Row
from kiteprior.runs.run import Run
from kiteprior.serialising import from_plain, to_plain
from kiteprior.service import traces
from kiteprior.service.audit_trail import abandon, enter
from kiteprior.service.conditions import BLIND, Detector, stated
from kiteprior.service.config import DAY, MonitorConfig
from kiteprior.service.grouping import AlarmGroup, Change, Grouper, GrouperState, Timing
from kiteprior.service.journal import Journal
from kiteprior.streaming.silence import silence_limit

_ADD = "INSERT INTO assets (monitor, name) VALUES (?, ?)"
_SAVE = (
    "UPDATE assets SET rows = ?, time = ?, heard_at = ?, health = ?, sensor_faults = ?, detail = ?, "
    "memory = ? WHERE id = ?"
)


@dataclass
class _Memory:
    """The JSON in an asset's `memory`."""

    alarms: GrouperState = field(default_factory=GrouperState)
    span: list[float] = field(default_factory=list)  # The last batch's earliest, latest and last time.
    excused_until: int = 0  # Up to this row, blank ones are the gap of a silence, which has had its alarm.


class _Asset:
    def __init__(self, name: str, timing: Timing, stored: sqlite3.Row | None = None) -> None:
        """One that is not `stored` has no id until it is written."""
        self.name, self.is_silent = name, False
        self.time: str | None = None
        self.heard_at: float | None = None
        self.id, self.rows, self.last_row, memory = 0, 0, ("", "", ""), _Memory()
        if stored:
            self.id, self.rows = stored["id"], stored["rows"]
            self.time, self.heard_at = stored["time"], stored["heard_at"]
            self.last_row = stored["health"], stored["sensor_faults"], stored["detail"]
            memory = from_plain(_Memory, json.loads(stored["memory"]))
        self.grouper, self.excused_until = Grouper(timing, memory.alarms), memory.excused_until
        self._span, self._may_repeat, self._batch = memory.span, bool(memory.span), -1

    def to_row(self) -> tuple[Any, ...]:
        memory = to_plain(_Memory(self.grouper.state(), self._span, self.excused_until))
        return self.rows, self.time, self.heard_at, *self.last_row, json.dumps(memory), self.id

    def is_repeat(self, moment: float, batch: int) -> bool:
        """The journal is written before a batch is confirmed, so a stop between the two repeats that batch.

        Times alone cannot tell a repeat, since a plant's clock may be set back.
        """
        same_batch, self._batch = batch == self._batch, batch
        if self._may_repeat and self._span[0] <= moment <= self._span[1]:
            self._may_repeat = moment != self._span[2]
            return True
        earliest, latest = self._span[:2] if same_batch else (moment, moment)
        self._may_repeat, self._span = False, [min(earliest, moment), max(latest, moment), moment]
        return False

    def expect_history(self, before: float) -> None:
        """The source may send all its rows again. None is taken for a repeat if the last was not `before`."""
        if self._span:
            self._span[:2], self._may_repeat = (-math.inf, self._span[2]), self._span[2] < before


class _Step(NamedTuple):
    """A row, with its number among its asset's."""

    asset: _Asset
    number: int
    time: str
    row: Row


@dataclass
class Update:
    """What some rows add to the journal."""

    steps: list[_Step] = field(default_factory=list)  # Those that were new.
    changes: list[tuple[Change, _Step]] = field(default_factory=list)

    @property
    def rows(self) -> list[Row]:
        return [step.row for step in self.steps]


class Assets:
    """If a call fails, make a new one: the journal has then gone back, and this has not."""

    def __init__(self, journal: Journal, config: MonitorConfig, run: Run, *, afresh: bool) -> None:
        """`afresh` says that the watcher has no state to carry on from."""
        self._database, self._keeping, self._config = journal.database, journal.config, config
        self._detector = Detector(run.engine, config.alarms)
        self._layout = traces.Layout(journal.database, run.engine)
        self.silence = silence_limit(run.spec, config.silence or True) or math.inf
        self._pace = self.silence if run.spec.counted else min(self.silence, run.spec.step)
        rules = config.alarms
        delays: dict[Any, int] = dict.fromkeys(("blind", "sensor", "drift"), rules.raise_after)
        self._timing = Timing(delays, rules.clear_after, rules.chatter_within, rules.group_within)
        self._assets = {asset.name: asset for asset in self._served(run)}
        for asset in self._assets.values() if afresh else ():
            # Rows with no time are numbered from 1 again, and a wrong clock would hide all that follow.
            asset.expect_history(self._database.clock() + DAY if run.spec.time else -math.inf)
        self.heard_at: float | None = (
            max((each.heard_at or 0 for each in self._assets.values()), default=0) or None
        )
        self._hearing_since = self._next_check = self._database.clock()
        self._time: tuple[Any, float, str] = (None, 0.0, "")

    def _served(self, run: Run) -> Iterable[_Asset]:
        name, choice, named = self._config.name, self._config.assets, bool(run.spec.series_column)
        with self._database.transaction() as connection:
            connection.execute("UPDATE monitors SET silence = ? WHERE name = ?", [self.silence, name])
            for asset in choice.expected if named else [""]:
                connection.execute(
                    "INSERT OR IGNORE INTO assets (monitor, name) VALUES (?, ?)", [name, asset]
                )
            stored = self._database.query("SELECT * FROM assets WHERE monitor = ?", [name])
            kept = {
                row["id"]
                for row in stored
                if (row["name"] and row["name"] in choice if named else not row["name"])
            }
            for row in stored:
                if row["id"] not in kept:
                    where = "monitor = ? AND asset = ?", [name, row["name"]]
                    abandon(self._database, *where, "the asset is no longer watched")
                    connection.execute("UPDATE assets SET memory = '{}' WHERE id = ?", [row["id"]])
                connection.execute(
                    "UPDATE assets SET is_served = ? WHERE id = ?", [row["id"] in kept, row["id"]]
                )
        return [_Asset(row["name"], self._timing, row) for row in stored if row["id"] in kept]

    def follow(self, rows: Iterable[Row], batch: int) -> Update:
        """Move each asset's alarms on by its new rows. It makes no words, and writes nothing."""
        now, update = self._database.clock(), Update()
        # Of the rows on which an alarm merely goes on, only the last is written.
        continued: dict[AlarmGroup, tuple[Change, _Step]] = {}
        for row in rows:
            if not (asset := self._assets.get(name := row.asset)):
                asset = self._assets[name] = _Asset(name, self._timing)
            moment, time = self._moment(row.time)
            if asset.is_repeat(moment, batch):
                continue
            self._hear(asset, time, now)
            update.steps.append(step := _Step(asset, asset.rows, time, row))
            for change in self._changes(asset, row):
                if change.action == "continued":
                    continued[change.group] = change, step
                else:
                    update.changes += filter(None, [continued.pop(change.group, None), (change, step)])
        update.changes += continued.values()
        if update.steps:
            if self.heard_at is None or now - self.heard_at >= self.silence:
                self._hearing_since = now
            self.heard_at = now
        return update

    def write(self, update: Update) -> None:
        """In one transaction."""
        last_rows = {step.asset: step.row for step in update.steps}
        for asset, row in last_rows.items():
            asset.last_row = str(row.health), "" if row.is_quiet else row.faults_text, row.detail
        packed = zip(update.steps, self._layout.packed(update.rows), strict=True)
        with self._database.transaction() as connection:
            for asset in (asset for asset in last_rows if not asset.id):
                asset.id = connection.execute(_ADD, [self._config.name, asset.name]).lastrowid or 0
            for change, step in update.changes:
                self._enter(change, *step)
            rows = [(step.asset.id, step.number, step.time, self._layout.id, own) for step, own in packed]
            traces.append(self._database, rows, self._keeping.rows_before + 1)
            connection.executemany(_SAVE, [asset.to_row() for asset in last_rows])

    def miss_the_silent(self) -> None:
        """An asset is silent by itself only while others speak. A silent source has one alarm for all."""
        if self.heard_at is None or self.heard_at < self._next_check:
            return
        self._next_check = self.heard_at + min(1.0, self.silence / 10)
        silent = [
            asset
            for asset in self._assets.values()
            if not asset.is_silent
            and self.heard_at - max(asset.heard_at or 0, self._hearing_since) >= self.silence
        ]
        if silent:
            with self._database.transaction() as connection:
                for asset in silent:
                    detail = f"the last was that of {asset.time}" if asset.time else "it has never sent one"
                    priority = self._config.alarms.blind_priority
                    condition = stated(BLIND, BLIND, priority, "no rows are coming", detail)
                    for change in asset.grouper.declare(asset.rows, condition):
                        self._enter(change, asset, asset.rows, asset.time, None)
                    asset.is_silent = True
                    connection.execute(_SAVE, asset.to_row())

    def _moment(self, time: Any) -> tuple[float, str]:
        """A fleet's rows mostly share their time, and writing one out is slow."""
        if time is not self._time[0] and time != self._time[0]:
            self._time = time, time.timestamp() if isinstance(time, datetime) else time, str(time)
        return self._time[1:]

    def _hear(self, asset: _Asset, time: str, now: float) -> None:
        if asset.heard_at and now - asset.heard_at >= self.silence:
            asset.excused_until = asset.rows + int((now - asset.heard_at) / self._pace) + 1
        asset.rows, asset.time, asset.heard_at, asset.is_silent = asset.rows + 1, time, now, False

    def _changes(self, asset: _Asset, row: Row) -> list[Change]:
        if row.is_quiet and not asset.grouper.is_busy:
            return []
        if asset.rows <= asset.excused_until and np.isnan(row.readings).all():
            return asset.grouper.step(asset.rows, (), lambda kind, names: True)
        detector = self._detector
        return asset.grouper.step(asset.rows, detector.conditions(row), partial(detector.cannot_judge, row))

    def _enter(self, change: Change, asset: _Asset, number: int, time: str | None, row: Row | None) -> None:
        alarm = enter(self._database, change, self._config.name, asset.name, time)
        if change.action == "raised":
            rows = number - self._keeping.rows_before, number, number + self._keeping.rows_after
            forecast = self._layout.forecast(row) if row else {}
            traces.keep_around(self._database, alarm, asset.id, rows, forecast)
