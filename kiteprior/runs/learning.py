"""Learning the fits and limits of a run. Nothing here loads torch."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kiteprior.data.series import Dataset, Split
from kiteprior.data.splits.partitions import whole
from kiteprior.language.spec import Spec
from kiteprior.learning.priors import select_priors
from kiteprior.learning.problem import Problem, prepare
from kiteprior.monitoring.diagnosis.signatures import learn_signatures
from kiteprior.monitoring.monitor import Monitor
from kiteprior.monitoring.thresholds.fitting import fit_monitor

if TYPE_CHECKING:
    from kiteprior.learning.training.forecaster import Forecaster


def on_every_row(spec: Spec, dataset: Dataset) -> Problem:
    """With no forecast to test, no row need be kept back."""
    spans = whole(dataset, range(len(dataset.series)))
    return prepare(spec, dataclasses.replace(dataset, split=Split(spans, spans, spans, ())))


def learn_monitor(
    problem: Problem, forecaster: "Forecaster | None", without: Sequence[str], per_day: float | None
) -> Monitor:
    spec, dataset, split, tensors, risks = problem.spec, problem.dataset, problem.split, problem.tensors, None
    if forecaster:
        risks = [forecaster.surface(tensors[span.series], span.rows)[..., -1] for span in split.validation]
    muted = [prior.name for prior in select_priors(spec, without)]
    monitor = fit_monitor(
        spec, problem.state, dataset, split, tensors, risks, false_alarms_per_day=per_day, muted=muted
    )
    return dataclasses.replace(monitor, signatures=learn_signatures(spec, problem.state, dataset, split.fit))
