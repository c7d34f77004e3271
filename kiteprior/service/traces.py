"""The stored rows: the last ones of each asset, and those around each alarm.

An asset's rows are numbered as they are judged. Each is one packed array, and its layout names the columns,
so a trace can span the swap of a run.
"""

import json
import struct
from collections.abc import Sequence
from math import isfinite

import numpy as np

from kiteprior.data.series import FloatArray
from kiteprior.language.spec import Equation
from kiteprior.language.written_units import shown
from kiteprior.monitoring.engine import Engine
from kiteprior.monitoring.rows import Row, Rows
from kiteprior.service.alarms import LawTrace, Readings, Trace, Values
from kiteprior.service.database import Database

_SIDES = ("measured", "expected", "limit")
_NUMBERS = "number IN (SELECT value FROM json_each(?))"  # A range would read every other asset's rows too.
_UNTRACED = (
    "NOT EXISTS (SELECT 1 FROM traces WHERE traces.asset = rows.asset AND number BETWEEN first AND last)"
)

StoredRow = tuple[int, int, str, int, bytes]


class Layout:
    """The columns in which the rows of one run are stored."""

    def __init__(self, database: Database, engine: Engine) -> None:
        spec, watched = engine.spec, [prior.subject for prior in engine.laws]
        self._events = [event.name for event in spec.events if engine.forecaster]
        laws = [law for law in watched if isinstance(law, Equation)]
        rules = [law.name for law in watched if not isinstance(law, Equation)]
        layout = {
            "readings": [[variable.name, variable.unit.text] for variable in spec.variables],
            # The last is what turns a limit into the unit of the measured side.
            "laws": [
                [law.name, law.measured.text, law.measured.unit.text, _limit_scale(law)] for law in laws
            ],
            "rules": rules,
            "risk": self._events,
        }
        self._law_columns = [f"{law.name}_{side}" for law in laws for side in _SIDES]
        self._law_columns += [f"{name}_residual" for name in rules]
        database.query("INSERT OR IGNORE INTO layouts (columns) VALUES (?)", [json.dumps(layout)])
        self.id: int = database.value("SELECT id FROM layouts WHERE columns = ?", [json.dumps(layout)])

    def packed(self, rows: Sequence[Row]) -> list[bytes]:
        tables = {block: self._table(block) for block in {row.rows for row in rows}}
        return [tables[row.rows][row.at].tobytes() for row in rows]

    def forecast(self, row: Row) -> dict[str, Values]:
        return dict(zip(self._events, row.probabilities.tolist(), strict=True))

    def _table(self, rows: Rows) -> FloatArray:
        laws = [rows.law_columns[name] for name in self._law_columns]
        risks = [rows.risks] if self._events else []
        return np.column_stack([rows.readings, *laws, *risks, rows.result.alarm]).astype("<f8", copy=False)


def _limit_scale(law: Equation) -> float:
    return shown(law.unit).scale / law.measured.unit.scale


def keep_around(
    database: Database, alarm: int, asset: int, rows: tuple[int, int, int], forecast: dict[str, Values]
) -> None:
    """`rows` are the numbers of the first, the raising and the last one. Some are still to come."""
    database.query(
        "INSERT OR IGNORE INTO traces VALUES (?, ?, ?, ?, ?, ?)", [alarm, asset, *rows, json.dumps(forecast)]
    )


def append(database: Database, rows: Sequence[StoredRow], recent: int) -> None:
    """Each new row pushes out the one that is no longer `recent`, unless an alarm keeps that."""
    with database.transaction() as connection:
        connection.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", rows)
        connection.executemany(
            f"DELETE FROM rows WHERE asset = ? AND number = ? AND {_UNTRACED}",
            [(asset, number - recent) for asset, number, *_ in rows if number > recent],
        )


def forget(database: Database, alarms: Sequence[int], recent: int) -> None:
    with database.transaction():
        for alarm in alarms:
            for asset, first, last, newest in database.query(
                "SELECT asset, first, last, rows FROM traces JOIN assets ON id = asset WHERE alarm = ?",
                [alarm],
            ):
                database.query("DELETE FROM traces WHERE alarm = ?", [alarm])
                database.query(
                    f"DELETE FROM rows WHERE asset = ? AND {_NUMBERS} AND {_UNTRACED}",
                    [asset, _listed(first, min(last, newest - recent))],
                )


def of_alarm(database: Database, alarm: int) -> Trace:
    found = database.query("SELECT asset, first, last, raised, forecast FROM traces WHERE alarm = ?", [alarm])
    return _trace(database, *found[0]) if found else Trace()


def of_asset(database: Database, monitor: str, asset: str, count: int) -> Trace:
    found = database.query(
        "SELECT id, rows - ? + 1, rows FROM assets WHERE monitor = ? AND name = ?", [count, monitor, asset]
    )
    return _trace(database, *found[0]) if found else Trace()


def _listed(first: int, last: int) -> str:
    return json.dumps(list(range(max(first, 1), last + 1)))


def _trace(
    database: Database, asset: int, first: int, last: int, raised: int | None = None, forecast: str = "{}"
) -> Trace:
    rows = database.query(
        f"SELECT number, time, layout, numbers FROM rows WHERE asset = ? AND {_NUMBERS} ORDER BY number",
        [asset, _listed(first, last)],
    )
    readings: dict[str, Readings] = {}
    laws: dict[str, LawTrace] = {}
    rules: dict[str, Values] = {}
    risk: dict[str, Values] = {}

    def blank() -> Values:
        return [None] * len(rows)

    def columns_of(number: int) -> list[tuple[Values, float]]:
        layout = json.loads(database.value("SELECT columns FROM layouts WHERE id = ?", [number]))
        columns = []
        for name, unit in layout["readings"]:
            same = name in readings and readings[name].unit == unit
            readings[name] = readings[name] if same else Readings(unit, blank())
            columns.append((readings[name].values, 1.0))
        for name, quantity, unit, scale in layout["laws"]:
            same = name in laws and (laws[name].quantity, laws[name].unit) == (quantity, unit)
            law = laws[name] = laws[name] if same else LawTrace(quantity, unit, blank(), blank(), blank())
            columns += [(law.measured, 1.0), (law.expected, 1.0), (law.limit, scale)]
        columns += [(rules.setdefault(name, blank()), 1.0) for name in layout["rules"]]
        return [*columns, *((risk.setdefault(name, blank()), 1.0) for name in layout["risk"]), (alarm, 1.0)]

    alarm = blank()
    layouts = {number: columns_of(number) for number in dict.fromkeys(row["layout"] for row in rows)}
    for place, row in enumerate(rows):
        values = struct.iter_unpack("<d", row["numbers"])
        for (column, scale), (value,) in zip(layouts[row["layout"]], values, strict=True):
            column[place] = value * scale if isfinite(value) else None
    place_raised = next((place for place, row in enumerate(rows) if row["number"] == raised), None)
    times = [row["time"] for row in rows]
    return Trace(times, place_raised, alarm, readings, laws, rules, risk, json.loads(forecast))
