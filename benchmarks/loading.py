"""Time and peak memory of loading a year of minute data: python -m benchmarks.loading [--rows N] [--dirty]"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from kiteprior.data.loading import load_dataset
from kiteprior.language import parse_spec

NAMES = [f"s{number}" for number in range(100)]
SPEC = f"""plant year
time stamp
step 1 min
context 8 h
horizon 1 h
var {", ".join(NAMES)} : level [m] range 0 .. 1000
"""


def write_table(path: Path, rows: int, dirty: bool) -> None:
    """A block of random rows, repeated under new stamps. `dirty` puts text in every column of each block."""
    block = [
        ",".join(f"{x:.3f}" for x in row) for row in np.random.default_rng(0).uniform(0, 999, (997, 100))
    ]
    if dirty:
        block[500] = ",".join(["Bad"] * len(NAMES))
    with path.open("w") as file:
        print("stamp", *NAMES, sep=",", file=file)
        for row, stamp in enumerate(pd.date_range("2024-01-01", periods=rows, freq="min").astype(str)):
            file.write(f"{stamp},{block[row % len(block)]}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=525_600)
    parser.add_argument("--dirty", action="store_true", help="put text in every column")
    options = parser.parse_args()
    spec = parse_spec(SPEC)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "year.csv"
        write_table(path, options.rows, options.dirty)
        wall, processor = time.perf_counter(), time.process_time()
        shape = load_dataset(spec, path).series[0].values.shape
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(
            f"{shape[0]:,} x {shape[1]} from {path.stat().st_size / 1e6:.0f} MB: "
            f"{wall:.1f} s ({processor:.1f} s of processor), peak {peak / 1e9:.2f} GB"
        )


if __name__ == "__main__":
    main()
