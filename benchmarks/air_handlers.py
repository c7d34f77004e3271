"""Days with an alarm on the air handlers, each normal day left out in turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from benchmarks.monitors import alarms, spec_in, unlabelled, without
from kiteprior.data.loading import load_dataset
from kiteprior.data.series import Dataset, Series
from kiteprior.language.spec import Spec
from kiteprior.runs.run import Run
from kiteprior.runs.training import train


def normal_and_faulty(spec: Spec, unit: str) -> tuple[list[Series], list[Series]]:
    days = load_dataset(spec, f"lbnl_ahu:{unit}").series
    faulty = [day for day in days if (day.labels == 1).any()]
    return [day for day in days if day not in faulty], faulty


def fitted_on(spec: Spec, days: Sequence[Series]) -> Run:
    """There are too few days to hold one back, so all but the last minutes of the last night are fitted."""
    normal = tuple(replace(unlabelled(day), normal=True) for day in days)
    return train(spec, Dataset(normal), split="99/1/0 gap 0")


def _minutes(run: Run, days: Sequence[Series]) -> dict[str, int]:
    return {day.name: int(alarms(run, day).sum()) for day in days}


def score(language: str, unit: str, taught_by: str) -> dict[str, Any]:
    """For each fit, the minutes in alarm on each day that it did not see."""
    spec = spec_in(language, "lbnl_ahu")
    normal, faulty = normal_and_faulty(spec, unit)
    if taught_by != unit:
        folds = [(normal_and_faulty(spec, taught_by)[0], normal)]
    elif len(normal) == 1:
        folds = [(normal, [])]
    else:
        folds = [(without(normal, day), [day]) for day in normal]
    runs = [(fitted_on(spec, seen), left_out) for seen, left_out in folds]
    return {"fits": [{"normal": _minutes(run, days), "faulty": _minutes(run, faulty)} for run, days in runs]}
