"""Is the first suspect right? Rebuilds the tables of docs/benchmarks.md."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import air_handlers, cranfield
from benchmarks.drift import parted
from benchmarks.jobs import Job, publish, results, run_jobs
from benchmarks.monitors import spec_in, unlabelled, without
from benchmarks.suggesting import bare_spec, suggested_spec
from kiteprior.data.loading import load_dataset
from kiteprior.data.registry import entry, spec_path
from kiteprior.data.series import Dataset, Series, Span, Split
from kiteprior.language import parse_spec
from kiteprior.monitoring.wording import SEPARATOR
from kiteprior.runs.coverage.faults import OFFSET
from kiteprior.runs.coverage.trials import choose_excerpts
from kiteprior.runs.prediction import predict
from kiteprior.runs.run import Run
from kiteprior.runs.training import train

SIZES = (1, 3)  # Standard deviations.
OFFSET_DATA = {"batadal": "BATADAL file 03, from row 6,001", "tep": "TEP `d00`"}
REAL_FAULTS = {
    "attacks": "BATADAL's attacks",
    "rig": "Cranfield's runs",
    "handlers": "The air handlers' fault days",
}
_OFFSET_ROWS = 24
_RIG_PARTS = ("air_pipe", "water_pipe", "separator_inlet", "bypass", "riser", "side_line")  # By fault.
_PUMPS = "".join(f"part PU{pump} breaks curve{pump}\n" for pump in (1, 4, 7, 8, 10))


def offsets(name: str) -> dict[str, Any]:
    """By size: the place of the offset sensor among the suspects in each trial, or None."""
    bare = bare_spec(name)
    series = {each.name: unlabelled(each) for each in load_dataset(bare, name).series}
    learned, tried = (
        parted(series["BATADAL_dataset03"], 6000) if name == "batadal" else (series["d00_te"], series["d00"])
    )
    whole, held_out = (Span(0, 0, len(learned)),), (Span(1, 0, len(tried)),)
    dataset = Dataset((learned, tried), split=Split(whole, whole, whole, held_out))
    run = train(suggested_spec(bare, [learned]), dataset)
    excerpts, spreads = (
        choose_excerpts(run, dataset, held_out, _OFFSET_ROWS),
        np.nanstd(learned.values, axis=0),
    )
    places: dict[str, list[int | None]] = {str(size): [] for size in SIZES}
    for column, sensor in enumerate(run.spec.variables):
        if sensor.kind == "status" or not spreads[column]:
            continue
        for size, excerpt in ((size, excerpt) for size in SIZES for excerpt in excerpts):
            for outcome in excerpt.outcomes(excerpt.spoiled(column, OFFSET, size * spreads[column]), column):
                named = outcome.suspects if outcome else ()
                places[str(size)].append(
                    named.index(sensor.name) if sensor.name in named else -1 if outcome else None
                )
    return places


def usual_first(rows: pd.DataFrame) -> str:
    """The suspect that is first on most of the alarmed rows."""
    firsts = Counter(text.split(SEPARATOR)[0] for text in rows["suspects"][rows["law_broken"] == 1])
    return firsts.most_common(1)[0][0] if firsts else ""


def _in_faults(run: Run, series: Series) -> str:
    return usual_first(predict(run, Dataset((unlabelled(series),)))[series.labels[:, 0] == 1])


def attacks() -> dict[str, Any]:
    spec = parse_spec(spec_path("batadal").read_text(encoding="utf-8") + _PUMPS)
    rows, found = predict(train(spec, "batadal", baselines=False), "batadal"), {}
    for number, attack in enumerate(entry("batadal").label["intervals"], 1):
        first = usual_first(rows[rows["time"].between(attack["start"], attack["end"])])
        found[str(number)] = first, re.sub("^[LFS]_", "", first) in (attack["tank"], *attack["actuators"])
    return found


def rig() -> dict[str, Any]:
    spec = spec_in("shipped", "cranfield")
    runs, found = load_dataset(spec, "cranfield").series, {}
    for series in runs:
        run, _ = cranfield.fitted_on(spec, list(map(cranfield.before_first_fault, without(runs, series))))
        first = _in_faults(run, series)
        found[series.name] = first, first == _RIG_PARTS[int(series.name[3]) - 1]
    return found


def handlers() -> dict[str, Any]:
    spec, found = spec_in("shipped", "lbnl_ahu"), {}
    parts = {f"{fault['start']:%Y-%m-%d}": fault["part"] for fault in entry("lbnl_ahu").label["intervals"]}
    for unit in ("szvav", "szcav", "mzvav"):
        normal, faulty = air_handlers.normal_and_faulty(spec, unit)
        run = air_handlers.fitted_on(spec, normal)
        for day in faulty:
            first = _in_faults(run, day)
            found[day.name] = first, first == parts[day.name.partition("/")[2]]
    return found


def jobs() -> dict[str, Job]:
    found: dict[str, Job] = {f"offsets-{name}-0": partial(offsets, name) for name in OFFSET_DATA}
    return found | {"suspects-attacks-0": attacks, "suspects-rig-0": rig, "suspects-handlers-0": handlers}


def _offset_cell(places: Iterable[int | None]) -> str:
    first, among, shown = np.mean(
        [(each == 0, each in (0, 1, 2), each is not None) for each in places], axis=0
    )
    return f"{first:.2f} ({among:.2f}), {shown:.2f} alarmed"


def tables() -> None:
    rows = [
        [title, len(places["1"]), *(_offset_cell(places[str(size)]) for size in SIZES)]
        for name, title in OFFSET_DATA.items()
        for places in results(f"offsets-{name}")
    ]
    publish("offsets", ["", "Trials", *(f"{size} σ" for size in SIZES)], rows)
    rows = [
        [
            title,
            len(found),
            sum(bool(first) for first, _ in found.values()),
            sum(right for _, right in found.values()),
        ]
        for name, title in REAL_FAULTS.items()
        for found in results(f"suspects-{name}")
    ]
    publish("faults", ["", "Faults", "Alarmed", "First suspect right"], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    tables()
