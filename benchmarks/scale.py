"""Time and memory of `train` and `predict` as a generated fleet grows tenfold in each direction."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from benchmarks.timing import Cost, command_cost
from kiteprior.simulation.plant import drift

_SENSORS_A_LAW = 10


class Size(NamedTuple):
    rows: int  # In each series.
    variables: int
    series: int


GROWTH = {
    "rows": (Size(52_560, 100, 1), Size(525_600, 100, 1)),
    "variables": (Size(10_000, 50, 1), Size(10_000, 500, 1)),
    "series": (Size(3_000, 20, 10), Size(3_000, 20, 100)),
}


def spec_text(size: Size) -> str:
    lines = [
        "plant fleet", "series unit", "time stamp", "step 1 min", "context 512 min", "horizon 60 min",
        "label leak", "event leaking = leak == 1", "period daily = 24 h",
        *(f"var s{n} : flow [L/s] range 0 .. 100" for n in range(size.variables)),
    ]  # fmt: skip
    for n in range(0, size.variables, _SENSORS_A_LAW):
        lines += [f"law junction{n}: s{n} = s{n + 1} + s{n + 2}", f"cause s{n + 1}, s{n + 2} -> s{n}"]
    return "\n".join(lines) + "\n"


def _series(size: Size, number: int) -> pyarrow.Table:
    rng = np.random.default_rng(number)
    leak = np.arange(size.rows) % 1000 >= 940
    flows = [20 + drift(rng, size.rows, 2, 200) for _ in range(size.variables)]
    for n in range(0, size.variables, _SENSORS_A_LAW):
        flows[n] = flows[n + 1] + flows[n + 2] + rng.normal(0, 0.1, size.rows) + (n == 0) * leak
    stamps = pd.date_range("2025-01-01", periods=size.rows, freq="min", unit="s")
    columns = {"unit": np.full(size.rows, number), "stamp": stamps, "leak": leak.astype(int)}
    return pyarrow.table(columns | {f"s{n}": flow.round(3) for n, flow in enumerate(flows)})


def costs(size: Size) -> tuple[Cost, Cost]:
    """Of training, baselines included, and of predicting every row. Both start from a CSV file."""
    with tempfile.TemporaryDirectory() as name:
        spec, data, run, out = (Path(name, each) for each in ("f.prior", "f.csv", "run", "out.parquet"))
        spec.write_text(spec_text(size), encoding="utf-8")
        pyarrow.csv.write_csv(pyarrow.concat_tables(_series(size, n) for n in range(size.series)), data)
        options = ("--data", data, "--device", "cpu", "-o")
        return command_cost("train", spec, *options, run), command_cost("predict", run, *options, out)


def scale_rows() -> list[list[str]]:
    rows = []
    for direction, sizes in GROWTH.items():
        small, large = map(costs, sizes)
        for size, measured in zip(sizes, (small, large), strict=True):
            rows.append([f"{size.series} × {size.rows:,} × {size.variables}", *map(str, measured)])
        ratios = [
            f"**{after.seconds / before.seconds:.1f}×, {after.gigabytes / before.gigabytes:.1f}×**"
            for before, after in zip(small, large, strict=True)
        ]
        rows.append([f"**Ten times the {direction}**", *ratios])
    return rows
