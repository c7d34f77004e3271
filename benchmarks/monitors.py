"""Training a monitor of laws on normal rows alone, under a shipped spec or its rival."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kiteprior.data.registry import spec_path
from kiteprior.data.series import BoolArray, Dataset, Series
from kiteprior.language import load_spec
from kiteprior.language.spec import Spec
from kiteprior.runs.prediction import predict
from kiteprior.runs.run import Run

RIVALS = Path(__file__).parent / "rivals"
LANGUAGES = {"shipped": "Shipped spec", "rival": "Rival spec"}


def spec_in(language: str, name: str) -> Spec:
    return load_spec(RIVALS / f"{name}.prior" if language == "rival" else spec_path(name))


def unlabelled(series: Series, rows: int | None = None) -> Series:
    """Its first `rows`, with no answer left for training to see."""
    values, labels, observed = (table[:rows] for table in (series.values, series.labels, series.observed))
    return replace(series, values=values, labels=np.full_like(labels, np.nan), observed=observed, lines=())


def alarms(run: Run, series: Series) -> BoolArray:
    return predict(run, Dataset((unlabelled(series),)))["alarm"].to_numpy() == 1


def without(series: Sequence[Series], left_out: Series) -> list[Series]:
    return [each for each in series if each is not left_out]
