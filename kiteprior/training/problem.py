"""A spec and its data, split and compiled: all that training and scoring start from."""

from dataclasses import dataclass

from kiteprior.compiler.events import event_matrix
from kiteprior.compiler.fitting import FittedState, fit_state
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.compiler.transform import transform
from kiteprior.data.series import Dataset, Split
from kiteprior.data.splitting import choose_split
from kiteprior.language.spec import Spec


@dataclass(frozen=True, eq=False)
class Problem:
    spec: Spec
    dataset: Dataset
    split: Split
    state: FittedState
    tensors: tuple[SeriesTensors, ...]  # One for each series.


def prepare(spec: Spec, dataset: Dataset, split_override: str | None = None) -> Problem:
    events = [event_matrix(spec, series) for series in dataset.series]
    split = choose_split(spec, dataset, events, split_override)
    state = fit_state(spec, dataset, split.fit)
    return Problem(spec, dataset, split, state, tuple(transform(spec, state, s) for s in dataset.series))
