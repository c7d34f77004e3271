"""How long a whole ablation takes: rewrites the table of docs/benchmarks.md."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.jobs import publish
from benchmarks.timing import command_cost
from kiteprior.ablation.folder import load_ablation
from kiteprior.simulation.plant import SimulatedPlant, drift, generator, leaks, timed_table

SPEC = """\
plant tank
time time
step 15 min
context 24 h
horizon 3 h

label failed
event failure = failed == 1

var supply, draw : flow [L/s] averaged
var level : level [m] range 0 .. 10
var warmth : temperature [degC]

period daily = 24 h
conserve water {
  inflow supply
  outflow draw
  storage 400 m2 * level
}
cause supply, draw -> level
"""
_METRES_A_STEP = 900 / 1000 / 400  # For each L/s.


def tank(rows: int, spacing: int = 300) -> SimulatedPlant:
    """A leak grows for three hours before each failure, and only the balance shows it."""
    rng, day = generator(0, rows), np.sin(2 * np.pi * np.arange(rows) / 96)
    losses, failed = leaks(rng, rows, 1, spacing=spacing, growth=12, duration=(8, 20))
    level, draw = 5 + drift(rng, rows, 0.1, 100), 60 + 15 * day + drift(rng, rows, 5, 20)
    supply = draw + 2 * losses[:, 0] + np.diff(level, prepend=level[0]) / _METRES_A_STEP
    columns = {
        "supply": supply + rng.normal(0, 0.2, rows),
        "draw": draw + rng.normal(0, 0.2, rows),
        "level": level,
        "warmth": 12 + 2 * day + drift(rng, rows, 1, 200),
        "failed": failed,
    }
    return SimulatedPlant(SPEC, timed_table(columns, "15min"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        spec, data, out = (Path(name) / each for each in ("tank.prior", "tank.csv", "ablation"))
        spec.write_text(SPEC, encoding="utf-8")
        tank(options.rows).table.to_csv(data, index=False)
        cost = command_cost(
            "ablate", spec, "--data", data, "-o", out, "--seeds", options.seeds, "--device", "cpu"
        )
        result = load_ablation(out)
    helping = ", ".join(f"`{prior['name']}`" for prior in result["priors"] if prior["verdict"] == "helps")
    row = [
        f"{options.rows:,}",
        options.seeds,
        result["trainings"],
        os.cpu_count(),
        f"{cost.seconds:.0f} s",
        helping,
    ]
    publish("time", ["Rows", "Seeds", "Trainings", "Cores", "Time", "Found to help"], [row])


if __name__ == "__main__":
    main()
