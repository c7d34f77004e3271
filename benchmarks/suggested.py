"""Monitors with suggested laws only, beside PCA and CVA: rebuilds the tables of docs/benchmarks.md."""

import os
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks import unlabelled
from benchmarks.jobs import Job, cell, publish, results, run_jobs
from benchmarks.timing import command_cost

MONITORS = {
    "alarm": "Suggested laws, `alarm` column",
    "whitened": "Suggested laws, whitened",
    "pca": "PCA",
    "cva": "CVA",
}
SIZES = ((50, 10_000), (500, 100_000))  # Sensors, and rows.


def wide_plant(sensors: int, rows: int) -> pd.DataFrame:
    """Units of ten sensors: a status, four inputs, and five that follow them, in one case along a curve."""
    generator = np.random.default_rng(0)
    columns = {"time": pd.date_range("2024-01-01", periods=rows, freq="min")}
    for unit in range(sensors // 10):
        on, a, b, c, d = lfilter([0.2], [1, -0.98], generator.normal(size=(5, rows)))
        followers = [a + b, 2 * c - d, np.tanh(2 * a), np.roll(b, 5), (on > 0) * (10 + d)]
        readings = 20 + np.array([a, b, c, d, *followers]) + generator.normal(0, 0.03, (9, rows))
        columns[f"u{unit}_on"] = (on > 0).astype(int)
        columns |= {f"u{unit}_s{place}": values.round(3) for place, values in enumerate(readings)}
    return pd.DataFrame(columns)


def cost(sensors: int, rows: int) -> dict[str, Any]:
    """Of the whole command, from a CSV file."""
    table = wide_plant(sensors, rows)
    lines = ["plant wide", "time time", "step 1 min", "context 1 h", "horizon 10 min"]
    lines += [f"var {name} : {'status' if name.endswith('on') else 'signal'}" for name in table.columns[1:]]
    with tempfile.TemporaryDirectory() as folder:
        spec, data = Path(folder, "plant.prior"), Path(folder, "export.csv")
        spec.write_text("\n".join(lines) + "\n", encoding="utf-8")
        table.to_csv(data, index=False)
        before = os.times()
        gigabytes = command_cost("suggest", spec, "--data", data).gigabytes
        after = os.times()
    return {"seconds": sum(after[2:4]) - sum(before[2:4]), "gigabytes": gigabytes}


def jobs() -> dict[str, Job]:
    found: dict[str, Job] = {
        "suggested-batadal-0": unlabelled.batadal,
        "suggested-unrounded-0": partial(unlabelled.batadal, rounded=False),
        "suggested-tep-0": unlabelled.tep,
        "suggested-cranfield-0": unlabelled.cranfield,
        "suggested-skab-0": unlabelled.skab,
    }
    return found | {f"suggested-cost-{sensors}-0": partial(cost, sensors, rows) for sensors, rows in SIZES}


def _detection(score: dict[str, Any]) -> str:
    return f"{cell(score['detected'])} ({statistics.mean(score['false']):.1%})"


def detection_table() -> None:
    columns = {
        "BATADAL, S": ("batadal", lambda score: cell([score["s"]])),
        "The same, trained unrounded": ("unrounded", lambda score: cell([score["s"]])),
        "TEP, detection (false rows)": ("tep", _detection),
        "Cranfield, detection (false rows)": ("cranfield", _detection),
        "SKAB, F1 (false rows)": ("skab", lambda score: f"{score['f1']:.3f} ({score['false']:.1%})"),
    }
    rows = [
        [title]
        + [
            next((text(each[monitor]) for each in results(f"suggested-{name}")), "not run")
            for name, text in columns.values()
        ]
        for monitor, title in MONITORS.items()
    ]
    publish("detection", ["", *columns], rows)


def cost_table() -> None:
    rows = [
        [f"{sensors} × {length:,}", f"{each['seconds']:.0f} s", f"{each['gigabytes']:.1f} GB"]
        for sensors, length in SIZES
        for each in results(f"suggested-cost-{sensors}")
    ]
    publish("cost", ["Sensors × rows", "CPU time", "Peak memory"], rows)


if __name__ == "__main__":
    run_jobs(jobs(), __doc__)
    detection_table()
    cost_table()
