"""The assets of one monitor: their records go through evaluating and grouping, into the journal."""

import json
import math
import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from kiteprior.runs.run import Run
from kiteprior.service import traces
from kiteprior.service.audit_trail import abandon, enter
from kiteprior.service.conditions import BLIND, Condition, Evaluator, is_quiet
from kiteprior.service.config import DAY, MonitorConfig
from kiteprior.service.grouping import AlarmGroup, Change, Grouper, Timing
from kiteprior.service.journal import Journal
from kiteprior.streaming.silence import silence_limit
from kiteprior.streaming.watcher import Record

_SAVE = (
    "UPDATE assets SET rows = ?, time = ?, heard_at = ?, health = ?, sensor_faults = ?, detail = ?, "
    "memory = ? WHERE id = ?"
)


class _Repeats:
    """For one asset. It remembers the times that the last batch spanned, and the one that it ended on."""

    def __init__(self, saved: Sequence[float] = ()) -> None:
        self._span = list(saved)
        self._may_repeat, self._batch = bool(saved), -1

    def to_json(self) -> list[float]:
        return self._span

    def expect_everything(self) -> None:
        """The watcher has no state, and the source may send its whole history again."""
        if self._span:
            self._span[:2] = -math.inf, self._span[2]

    def expect_none_unless_before(self, moment: float) -> None:
        self._may_repeat = self._may_repeat and self._span[2] < moment

    def is_repeat(self, moment: float, batch: int) -> bool:
        same_batch, self._batch = batch == self._batch, batch
        if self._may_repeat and self._span[0] <= moment <= self._span[1]:
            self._may_repeat = moment != self._span[2]
            return True
        earliest, latest = self._span[:2] if same_batch else (moment, moment)
        self._may_repeat, self._span = False, [min(earliest, moment), max(latest, moment), moment]
        return False


class _Asset:
    def __init__(self, stored: sqlite3.Row, timing: Timing) -> None:
        memory = json.loads(stored["memory"])
        self.id, self.name, self.rows = stored["id"], stored["name"], stored["rows"]
        self.time, self.heard_at = stored["time"], stored["heard_at"]
        self.last_row = stored["health"], stored["sensor_faults"], stored["detail"]
        self.grouper, self.repeats = Grouper(timing, memory.get("alarms")), _Repeats(memory.get("span", ()))
        # Up to this row, blank ones are the gap of a silence, which has had its alarm.
        self.excused_until = memory.get("excused_until", 0)
        self.is_silent = False

    def to_row(self) -> tuple[Any, ...]:
        memory = {
            "alarms": self.grouper.to_json(),
            "span": self.repeats.to_json(),
            "excused_until": self.excused_until,
        }
        return self.rows, self.time, self.heard_at, *self.last_row, json.dumps(memory), self.id


class Assets:
    """If a call fails, make a new one: the journal has then gone back, and this has not."""

    def __init__(self, journal: Journal, config: MonitorConfig, run: Run, *, afresh: bool) -> None:
        """`afresh` says that the watcher has no state to carry on from."""
        self._database, self._keeping, self._config = journal.database, journal.config, config
        self._evaluator, self._packer = Evaluator(run, config.alarms), traces.Packer(journal.database, run)
        self.silence = silence_limit(run.spec, config.silence or True) or math.inf
        self._pace = self.silence if run.spec.counted else min(self.silence, run.spec.step)
        rules = config.alarms
        delays: dict[Any, int] = dict.fromkeys(("blind", "sensor", "drift"), rules.raise_after)
        self._timing = Timing(delays, rules.clear_after, rules.chatter_within, rules.group_within)
        self._assets = {asset.name: asset for asset in self._served(run)}
        for asset in self._assets.values() if afresh else ():
            asset.repeats.expect_everything()
            # Rows with no time are numbered from 1 again, and a wrong clock would hide all that follow.
            asset.repeats.expect_none_unless_before(
                self._database.clock() + DAY if run.spec.time else -math.inf
            )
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
                if (row["name"] and choice.takes(row["name"]) if named else not row["name"])
            }
            for row in stored:
                if row["id"] not in kept:
                    where = "monitor = ? AND asset = ?", [name, row["name"]]
                    abandon(self._database, *where, "the asset is no longer watched")
                    connection.execute("UPDATE assets SET memory = '{}' WHERE id = ?", [row["id"]])
                connection.execute(
                    "UPDATE assets SET is_served = ? WHERE id = ?", [row["id"] in kept, row["id"]]
                )
        return [_Asset(row, self._timing) for row in stored if row["id"] in kept]

    def enter(self, records: Sequence[Record], batch: int) -> list[Record]:
        """In one transaction. Gives those that were new."""
        now, new, rows = self._database.clock(), [], []
        changed: dict[str, _Asset] = {}
        continued: dict[AlarmGroup, tuple[Change, str, str]] = {}
        with self._database.transaction() as connection:
            for record in records:
                asset = self._assets.get(record["asset"]) or self._welcome(record["asset"])
                moment, time = self._moment(record["time"])
                if asset.repeats.is_repeat(moment, batch):
                    continue
                self._hear(asset, record, time, now)
                for change in self._changes(asset, record):
                    # Of the rows on which an alarm merely goes on, only the last is written.
                    if change.action == "continued":
                        continued[change.group] = change, asset.name, time
                        continue
                    if earlier := continued.pop(change.group, None):
                        enter(self._database, earlier[0], self._config.name, *earlier[1:])
                    self._record(asset, change, record)
                rows.append((asset.id, asset.rows, time, self._packer.layout, self._packer.packed(record)))
                changed[asset.name] = asset
                new.append(record)
            for change, name, time in continued.values():
                enter(self._database, change, self._config.name, name, time)
            traces.append(self._database, rows, self._keeping.rows_before + 1)
            connection.executemany(_SAVE, [asset.to_row() for asset in changed.values()])
        if new:
            if self.heard_at is None or now - self.heard_at >= self.silence:
                self._hearing_since = now
            self.heard_at = now
        return new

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
                    condition = Condition(BLIND, BLIND, priority, "no rows are coming", detail)
                    for change in asset.grouper.declare(asset.rows, condition):
                        self._record(asset, change, None)
                    asset.is_silent = True
                    connection.execute(_SAVE, asset.to_row())

    def _welcome(self, name: str) -> _Asset:
        key = [self._config.name, name]
        self._database.query("INSERT INTO assets (monitor, name) VALUES (?, ?)", key)
        (stored,) = self._database.query("SELECT * FROM assets WHERE monitor = ? AND name = ?", key)
        self._assets[name] = _Asset(stored, self._timing)
        return self._assets[name]

    def _moment(self, time: Any) -> tuple[float, str]:
        """A fleet's rows mostly share their time, and writing one out is slow."""
        if time is not self._time[0] and time != self._time[0]:
            self._time = time, time.timestamp() if isinstance(time, datetime) else time, str(time)
        return self._time[1:]

    def _hear(self, asset: _Asset, record: Record, time: str, now: float) -> None:
        if asset.heard_at and now - asset.heard_at >= self.silence:
            asset.excused_until = asset.rows + int((now - asset.heard_at) / self._pace) + 1
        asset.rows, asset.time, asset.heard_at, asset.is_silent = asset.rows + 1, time, now, False
        asset.last_row = record["health"], record["sensor_faults"], record["detail"]

    def _changes(self, asset: _Asset, record: Record) -> list[Change]:
        if is_quiet(record):
            return asset.grouper.step(asset.rows, ()) if asset.grouper.is_busy else []
        if asset.rows <= asset.excused_until and all(each is None for each in record["readings"].values()):
            return asset.grouper.step(asset.rows, (), lambda kind, names: True)
        conditions = self._evaluator.conditions(record)
        return asset.grouper.step(asset.rows, conditions, partial(self._evaluator.cannot_judge, record))

    def _record(self, asset: _Asset, change: Change, record: Record | None) -> None:
        alarm = enter(self._database, change, self._config.name, asset.name, asset.time)
        if change.action == "raised":
            row, keeping = asset.rows, self._keeping
            rows = row - keeping.rows_before, row, row + keeping.rows_after
            forecast = self._packer.forecast(record) if record else {}
            traces.keep_around(self._database, alarm, asset.id, rows, forecast)
