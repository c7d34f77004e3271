"""Do the alarms survive garbage in 1% of the training cells?"""

import dataclasses
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.jobs import ROOT, SEEDS, cell
from kiteprior import load_dataset, load_spec, predict, train
from kiteprior.data.registry import spec_path
from kiteprior.data.series import Dataset
from kiteprior.language.spec import Spec
from kiteprior.monitoring.thresholds.seen import seen_spans

PLANTS = ("walk-through", "batadal", "tep")
HEADER = ("data", "alarm rows", "mean F1", "lowest F1")
GARBAGE = (0, -999, 32767, 1e20)
SHARE = 0.01
WALKTHROUGH = ROOT / "examples" / "walkthrough"
_HEADER_LINES = 4


def spoiled(dataset: Dataset, rng: np.random.Generator) -> Dataset:
    series = [dataclasses.replace(each, values=each.values.copy()) for each in dataset.series]
    for span in seen_spans(dataset, dataset.split):
        cells = series[span.series].values[span.rows]
        chosen = rng.random(cells.shape) < SHARE
        cells[chosen] = rng.choice(GARBAGE, chosen.sum())
    return dataclasses.replace(dataset, series=tuple(series))


def tower(rng: np.random.Generator | None) -> tuple[Spec, Dataset]:
    """Here the garbage goes into the file, so that it hits the totalisers and not their increments."""
    spec = load_spec(WALKTHROUGH / "tower.prior")
    lines = (WALKTHROUGH / "export.csv").read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines[_HEADER_LINES:] if rng else (), _HEADER_LINES):
        time, *cells = line.split(";")
        cells = [f"{rng.choice(GARBAGE):g}" if rng.random() < SHARE else text for text in cells]
        lines[number] = ";".join([time, *cells])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "export.csv"
        path.write_text("\n".join(lines), encoding="utf-8")
        return spec, load_dataset(spec, path, events=WALKTHROUGH / "maintenance.csv")


def plant(name: str, rng: np.random.Generator | None = None) -> tuple[Spec, Dataset]:
    if name == "walk-through":
        return tower(rng)
    spec = load_spec(spec_path(name))
    dataset = load_dataset(spec, name)
    return spec, spoiled(dataset, rng) if rng else dataset


def f1(found: np.ndarray, expected: np.ndarray) -> float:
    return float(2 * (found & expected).sum() / (found.sum() + expected.sum()))


def agreement(name: str) -> list[object]:
    """F1 of the alarm rows on the clean data, between a clean training and spoiled ones."""
    spec, dataset = plant(name)
    expected = predict(train(spec, dataset, baselines=False), dataset)["alarm"].to_numpy() == 1
    scores = []
    for seed in SEEDS:
        run = train(*plant(name, np.random.default_rng(seed)), baselines=False)
        scores.append(f1(predict(run, dataset)["alarm"].to_numpy() == 1, expected))
    return [name, f"{expected.sum():,}", cell(scores), cell([min(scores)])]
