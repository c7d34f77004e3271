"""A simulated wind farm: which turbines raise an alarm, and how fitting time grows with their number."""

from functools import partial
from typing import Any

from benchmarks.monitors import spec_in
from benchmarks.timing import seconds_in_turns
from kiteprior.compiler.fitting import fit_state
from kiteprior.data.loading import load_dataset
from kiteprior.data.series import Span
from kiteprior.language import parse_spec
from kiteprior.runs.prediction import predict
from kiteprior.runs.training import train
from kiteprior.simulation.turbines import AILING, loss_starts, turbine_fleet

FLEET_SIZES = (100, 1000)
_TIMED_ROWS = 500
_ROWS_PER_HOUR = 6
_FIRST_FARM = 10  # The spec was written with earlier ones in view.


def score(language: str, seed: int) -> dict[str, Any]:
    """Of the test part, all through which one turbine has its loss."""
    fleet = turbine_fleet(_FIRST_FARM + seed)
    spec = spec_in(language, "turbines") if language == "rival" else fleet.spec
    rows = predict(train(spec, fleet.table, split="60/20/20"), fleet.table)
    alarm = rows.pivot(index="time", columns="series", values="alarm")
    alarm = alarm.iloc[loss_starts(len(alarm)) :]
    ailing = alarm.pop(AILING).to_numpy()
    return {
        "delay_hours": int(ailing.argmax()) / _ROWS_PER_HOUR if ailing.any() else None,
        "share_in_alarm": float(ailing.mean()),
        "others_alarmed": int(alarm.any().sum()),
        "others": alarm.shape[1],
    }


def fitting_seconds() -> dict[str, Any]:
    """By size of fleet. The rival fits nothing, so one curve for the whole fleet stands in for it."""
    own, pooled, trainings = [], [], []
    for size in FLEET_SIZES:
        fleet = turbine_fleet(rows=_TIMED_ROWS, turbines=size, loss=0)
        dataset = load_dataset(fleet.spec, fleet.table)
        spans = [Span(index, 0, _TIMED_ROWS) for index in range(size)]
        one_curve = parse_spec(fleet.spec_text.replace(" per series", ""))
        own.append(partial(fit_state, fleet.spec, dataset, spans))
        pooled.append(partial(fit_state, one_curve, dataset, spans))
        trainings.append(partial(train, fleet.spec, dataset))
    return {
        "Fitting a curve for each": seconds_in_turns(*own, rounds=3),
        "Fitting one curve for all": seconds_in_turns(*pooled, rounds=3),
        "All of `train`, with a curve for each": seconds_in_turns(*trainings, rounds=1),
    }
