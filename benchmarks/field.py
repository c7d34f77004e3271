"""The field trial: learn from the past of four long records with no labels, then watch the months after.

It rebuilds that table of docs/benchmarks.md, and needs the records under $KITEPRIOR_DATA.
"""

import os
import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.jobs import ROOT, Job, publish, results, run_jobs
from kiteprior import Run, Spec, draft_spec, load_spec, predict, suggest, train
from kiteprior.compiler.stretches import runs

_OFFSET = 0.2  # Of a sensor's working span.


@dataclass(frozen=True)
class Record:
    title: str
    file: str
    watched: tuple[str, str]  # From the first date, up to the second.
    spoiled: str  # A pattern for the sensors that get an offset.
    fault_rows: int = 144
    rows_apart: int = 432
    margins: tuple[str, str] = ("6h", "6h")  # Before and after a known fault, no row is healthy.


RECORDS = {
    "solar_condat": Record(
        "Solar heat", "condat_10min", ("2020-07-01", "2020-10-05"), "(T|flow)_.*|G_tilted.*"
    ),
    "met_mast": Record("Wind mast", "mast", ("2016-09-01", "2016-12-26"), r"Spd\d+m[NS]"),
    "la_haute_borne": Record(
        "La Haute Borne", "scada", ("2015-01-01", "2016-01-01"), "(P|Ws|Ot)_avg", 144, 1728
    ),
    "edp_wind": Record(
        "EDP", "edp_daily", ("2017-01-01", "2018-01-01"), "(?!Amb).*Temp.*", 14, 42, ("60D", "7D")
    ),
}
SPECS = {"suggested": "suggested", "written": "an engineer's"}


def trial(name: str, kind: str) -> dict[str, Any]:
    record, folder = RECORDS[name], Path(os.environ["KITEPRIOR_DATA"], name)
    table = pd.read_csv(folder / f"{record.file}.csv.gz", parse_dates=["time"])
    keys = ["series", "time"] if "series" in table else ["time"]
    table = table.drop_duplicates(keys).sort_values(keys)
    past = table[table["time"] < record.watched[0]]
    later = table[table["time"].between(*record.watched, inclusive="left")].reset_index(drop=True)
    spec = (
        _suggested(past) if kind == "suggested" else load_spec(ROOT / "examples" / "field" / f"{name}.prior")
    )
    run, assets = train(spec, past), later.groupby(later.get("series", 0 * later.index)).indices.values()
    spoiled, offsets = _with_offsets(record, past, later, list(assets))
    rows, known = _judged(run, later, keys), _known_faults(record, folder, later)

    alarm, healthy = rows["alarm"].to_numpy() == 1, ~np.any([np.zeros(len(later)), *known], axis=0)
    raised = np.zeros_like(alarm)
    for own in assets:
        raised[own[runs(alarm[own])[:, 0]]] = True
    caught = (_judged(run, spoiled, keys)["alarm"].to_numpy() == 1) & ~alarm
    return {
        "laws": len(spec.constraints),
        "false": float(raised[healthy].mean() * 30 * 86400 / spec.step),
        "in_alarm": float(alarm[healthy].mean()),
        "drifting": float((rows["drifting"][healthy] == 1).mean()),
        "ok": float((rows["health"][healthy] == "ok").mean()),
        "injected": float(np.mean([caught[own].any() for own in offsets if healthy[own].all()])),
        "known": [int(sum(raised[near].any() for near in known)), len(known)],
    }


def _suggested(past: pd.DataFrame) -> Spec:
    with tempfile.TemporaryDirectory() as folder:
        past.to_csv(file := Path(folder, "past.csv"), index=False)
        return suggest(draft_spec(str(file)).spec, file).spec


def _judged(run: Run, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return table[keys].merge(predict(run, table).astype({"time": table["time"].dtype}), how="left")


def _known_faults(record: Record, folder: Path, rows: pd.DataFrame) -> list[np.ndarray]:
    log = pd.read_csv(folder / "events.csv", parse_dates=["start", "end"], date_format="ISO8601")
    before, after = map(pd.Timedelta, record.margins)
    return [
        (rows["time"].between(start - before, end + after) & (rows.get("series", asset) == asset)).to_numpy()
        for start, end, asset in log[["start", "end", "series"]].itertuples(index=False)
        if rows["time"].min() <= start <= rows["time"].max()
    ]


def _with_offsets(
    record: Record, past: pd.DataFrame, later: pd.DataFrame, assets: list[np.ndarray]
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The sensors take turns. The assets are staggered, so that each fault has healthy peers."""
    sensors = [name for name in past if re.fullmatch(record.spoiled, name)]
    places = [
        own[first : first + record.fault_rows]
        for number, own in enumerate(assets)
        for first in range(
            record.fault_rows + number * record.rows_apart // len(assets),
            len(own) - record.fault_rows,
            record.rows_apart,
        )
    ]
    spoiled, made, signs = later.copy(), [], np.random.default_rng(0)
    for turn, rows in enumerate(places):
        sensor = sensors[turn % len(sensors)]
        if later[sensor][rows].notna().mean() > 0.8:
            spoiled.loc[rows, sensor] += (
                signs.choice([-1, 1]) * _OFFSET * np.ptp(past[sensor].quantile([0.05, 0.95]))
            )
            made.append(rows)
    return spoiled, made


def jobs() -> dict[str, Job]:
    return {f"field-{name}-{kind}-0": partial(trial, name, kind) for name in RECORDS for kind in SPECS}


def table() -> None:
    header = ["Record", "Laws", "False alarms in 30 days", "Healthy rows in alarm", "Drifting", "`health` ok"]
    rows = [
        [
            record.title,
            f"{each['laws']}, {label}",
            f"{each['false']:.1f}",
            *(f"{each[key]:.1%}" for key in ("in_alarm", "drifting", "ok")),
            f"{each['injected']:.2f}",
            "{} of {}".format(*each["known"]) if each["known"][1] else "none to raise",
        ]
        for name, record in RECORDS.items()
        for kind, label in SPECS.items()
        for each in results(f"field-{name}-{kind}")
    ]
    publish("field", [*header, "Injected faults caught", "Known faults raised"], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    table()
