"""Are lasting shifts of half a spread found, and how many healthy rows are flagged?"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

from benchmarks.garbage import plant
from kiteprior import parse_spec, train
from kiteprior.data.blocks import cut
from kiteprior.data.series import Dataset, Series, Span, Split
from kiteprior.language.spec import Spec
from kiteprior.monitoring.drift import FOUND_WITHIN
from kiteprior.monitoring.engine import Engine
from kiteprior.monitoring.joint import Joint
from kiteprior.monitoring.observation import Observation
from kiteprior.runs.run import Run

HEADER = (
    "data",
    "trials",
    "half a spread found",
    "median delay, rows",
    "one spread found",
    "healthy rows flagged",
)
_SIMULATED_LAWS, _SIMULATED_ROWS = 20, 5000


def simulated(autocorrelation: float) -> tuple[Spec, Series, Series]:
    """Twenty laws with Gaussian noise."""
    lines = [f"var x{n}, y{n} : signal\nlaw line{n}: y{n} = fit(x{n})\n" for n in range(_SIMULATED_LAWS)]
    spec = parse_spec("plant noise\nstep 1 h\ncontext 8 h\nhorizon 2 h\n" + "".join(lines))
    rng, rows = np.random.default_rng(0), 2 * _SIMULATED_ROWS
    inputs = rng.uniform(0, 50, (rows, _SIMULATED_LAWS))
    outputs = inputs + lfilter([1], [1, -autocorrelation], rng.normal(size=inputs.shape), axis=0)
    values = np.stack([inputs, outputs], axis=2).reshape(rows, -1)
    whole = Series("noise", 0.0, 3600.0, values, np.zeros((rows, 0)), np.ones(rows, dtype=bool))
    return spec, *parted(whole, _SIMULATED_ROWS)


def parted(series: Series, row: int) -> tuple[Series, Series]:
    return cut(series, 0, row), cut(series, row, len(series))


def cases() -> Iterator[tuple[str, Spec, Series, Series]]:
    """Normal rows to learn from, and other normal rows to try."""
    yield "White noise", *simulated(0.0)
    yield "Noise with autocorrelation 0.9", *simulated(0.9)
    spec, dataset = plant("batadal")
    yield "BATADAL file 03, from row 6,001", spec, *parted(dataset.series[0], 6000)
    spec, dataset = plant("tep")
    by_name = {series.name: series for series in dataset.series}
    yield "TEP d00, learned on d00_te", spec, by_name["d00_te"], by_name["d00"]


def delays(run: Run, healthy: Observation, column: int, shift: float) -> Iterator[float]:
    """For each trial, the rows until this law sets `drifting`. The shift is in spreads."""
    law = run.spec.constraints[column]
    fit = run.state.equations[law.name]
    for trial, start in enumerate(range(0, len(healthy.series) - FOUND_WITHIN + 1, FOUND_WITHIN)):
        scaled = healthy.tensors.scaled_residuals.copy()
        scaled[start:, column] += (-1) ** trial * shift * fit.spread / fit.divisor
        own = {field: {law.name: getattr(run.monitor, field)[law.name]} for field in ("limits", "usual")}
        monitor = dataclasses.replace(run.monitor, **own, joint=Joint.independent([law.name]))
        tensors = dataclasses.replace(healthy.tensors, scaled_residuals=scaled)
        result = Engine(run.spec, run.state, monitor).judge(healthy.series, tensors=tensors)
        drifting = result.drifting[: start + FOUND_WITHIN]
        yield float(drifting[start:].argmax() + 1) if drifting[start:].any() else np.inf


def figures(title: str, spec: Spec, learned: Series, tried: Series) -> list[object]:
    whole = (Span(0, 0, len(learned)),)
    run = train(spec, Dataset((learned, tried), split=Split(whole, whole, whole, (Span(1, 0, len(tried)),))))
    healthy = run.engine.observe(tried)
    flagged = run.engine.judge(tried).drifting.mean()
    columns = [column for column, law in enumerate(spec.constraints) if law.name in run.state.equations]
    half, one = (
        np.array([delay for column in columns for delay in delays(run, healthy, column, shift)])
        for shift in (0.5, 1.0)
    )
    found = np.isfinite(half)
    delay = f"{np.median(half[found]):.0f}" if found.any() else "-"
    return [
        title,
        len(half),
        f"{found.mean():.0%}",
        delay,
        f"{np.isfinite(one).mean():.0%}",
        f"{flagged:.2%}",
    ]
