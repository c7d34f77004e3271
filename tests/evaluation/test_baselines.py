import dataclasses

import numpy as np
import pandas as pd
import pytest

from kiteprior.data.loading import load_dataset
from kiteprior.data.series import Span
from kiteprior.errors import ConfigError
from kiteprior.evaluation import cells
from kiteprior.evaluation.baselines import baseline_surfaces, score_baselines
from kiteprior.evaluation.cells import base_rate
from kiteprior.evaluation.trees import past_features
from kiteprior.language import parse_spec
from kiteprior.learning.problem import prepare
from kiteprior.learning.targets import targets
from kiteprior.simulation.balance import mass_balance_plant


@pytest.fixture(scope="module")
def problem():
    plant = mass_balance_plant(rows=2000)
    return prepare(plant.spec, load_dataset(plant.spec, plant.table))


def with_tensors(problem, **fields):
    return dataclasses.replace(problem, tensors=(dataclasses.replace(problem.tensors[0], **fields),))


def surface(problem, name):
    return baseline_surfaces(problem, problem.split.test, names=[name])[name][0]


def test_trees_find_a_leak_through_the_balances_only(problem):
    scores = score_baselines(problem, problem.split.test)
    assert scores["base_rate"]["h_auroc"] == 0.5
    assert scores["base_rate"]["brier"] == scores["base_rate"]["brier_base_rate"]
    assert scores["trees"]["h_auroc"] < 0.75
    for name in ("priors_alone", "trees_with_priors"):
        assert scores[name]["h_auroc"] > 0.95
        assert scores[name]["brier"] < scores[name]["brier_base_rate"] / 2


def test_the_base_rate_is_that_of_the_training_rows_however_they_are_chunked(problem, monkeypatch):
    monkeypatch.setattr(cells, "_CHUNK_ROWS", 70)
    expected = np.nanmean(targets(problem.tensors[0].events[problem.split.train[0].rows, 0], 12), axis=0)
    assert base_rate(problem) == pytest.approx(expected, abs=1e-6)


def test_priors_alone_is_monotone_and_sees_no_sensor_no_test_label_and_no_future(problem):
    tensors, span = problem.tensors[0], problem.split.test[0]
    events, residuals = tensors.events.copy(), tensors.scaled_residuals.copy()
    events[span.rows] = 1 - events[span.rows]
    residuals[span.start + 100 :] = 50
    altered = with_tensors(
        problem, events=events, scaled_residuals=residuals, scaled_values=-tensors.scaled_values
    )
    before, after = surface(problem, "priors_alone"), surface(altered, "priors_alone")
    assert np.array_equal(before[:100], after[:100]) and not np.array_equal(before[100], after[100])
    assert (np.diff(before) >= 0).all() and before.min() >= 0 and before.max() <= 1


def test_features_are_rolling_statistics_within_the_context(problem):
    values = problem.tensors[0].scaled_values.copy()
    values[::7, 0] = np.nan
    tensors, rows = dataclasses.replace(problem.tensors[0], scaled_values=values), np.array([30, 500, 501])
    features = past_features(problem.spec, tensors, rows, sensors=True, priors=False).reshape(3, -1, 7)
    whole_context = pd.DataFrame(values).rolling(64, min_periods=1)
    assert features[:, 3] == pytest.approx(whole_context.mean().to_numpy()[rows], abs=1e-5)
    assert features[:, -1] == pytest.approx(whole_context.std(ddof=0).to_numpy()[rows], abs=1e-5)


def test_the_clock_is_read_at_the_horizon_and_thinning_does_not_bias_the_probabilities():
    spec = parse_spec(
        "plant office\ntime time\nstep 1 h\ncontext 8 h\nhorizon 4 h\nvar noise : level [m]\n"
        "label busy\nevent visit = busy == 1\nperiod daily = 24 h\n"
    )
    rng, time = np.random.default_rng(0), pd.date_range("2024-01-01", periods=24 * 800, freq="h")
    busy = (time.hour == 12) & (rng.random(len(time)) < 0.5)
    table = pd.DataFrame({"time": time, "noise": rng.random(len(time)), "busy": busy.astype(int)})
    problem = prepare(spec, load_dataset(spec, table))
    forecast, hour = surface(problem, "priors_alone"), time.hour[problem.split.test[0].rows]
    assert forecast[hour == 9].mean(axis=0) == pytest.approx([0, 0, 0.5, 0.5], abs=0.08)
    assert forecast[hour == 20].max() < 0.02


def test_with_no_training_event_every_baseline_is_the_base_rate(problem):
    quiet = with_tensors(problem, events=np.zeros_like(problem.tensors[0].events))
    assert not surface(quiet, "trees_with_priors").any()


def test_trees_are_fitted_without_validation_and_on_an_empty_span(problem):
    unvalidated = dataclasses.replace(problem, split=dataclasses.replace(problem.split, validation=()))
    spans = [*problem.split.test, Span(0, 5, 5)]
    assert score_baselines(unvalidated, spans, names=["priors_alone"])["priors_alone"]["h_auroc"] > 0.95


def test_an_unknown_baseline_is_named(problem):
    with pytest.raises(ConfigError, match="no baseline called 'forest'"):
        baseline_surfaces(problem, problem.split.test, names=["forest"])
