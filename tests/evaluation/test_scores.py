import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from kiteprior.data.series import Span
from kiteprior.errors import KitepriorError
from kiteprior.evaluation.ranking import auroc
from kiteprior.evaluation.scores import ScoredSpan, score_forecasts
from kiteprior.evaluation.strata import episode_starts
from kiteprior.learning.targets import targets

NAN = np.nan


def score(events, surface, context=3, span=None, **options):
    events = np.array(events, dtype=np.float32)
    surface = np.array(surface, dtype=np.float32).reshape(len(span or events), -1)
    return score_forecasts([ScoredSpan(events, span or Span(0, 0, len(events)), surface)], context, **options)


@pytest.mark.parametrize("decimals", [1, 6])
def test_rank_scores_equal_scikit_learn_with_ties_and_censoring(decimals):
    rng = np.random.default_rng(0)
    events = rng.choice([0, 1, NAN], 800, p=[0.96, 0.03, 0.01]).astype(np.float32)
    truth = targets(events, 37)
    surface = (rng.random(truth.shape) + 0.3 * np.nan_to_num(truth)).round(decimals).astype(np.float32)
    columns = [(y[~np.isnan(y)], p[~np.isnan(y)]) for y, p in zip(truth.T, surface.T, strict=True)]
    scores = score(events, surface)
    assert scores["h_auroc"] == pytest.approx(np.mean([roc_auc_score(*pair) for pair in columns]))
    assert scores["auprc"] == pytest.approx(np.mean([average_precision_score(*pair) for pair in columns]))


def test_a_horizon_with_one_class_is_left_out():
    surface = [[0.1, 0.9], [0.9, 0.1], [0.5, 0.5]]
    assert score([0, 0, 1], surface)["h_auroc"] == 1
    assert score([0, 1, 1], surface)["h_auroc"] is None


def test_a_forecast_that_is_not_a_number_is_never_ranked():
    assert np.isnan(auroc(np.array([0.1, NAN]), np.array([0.0, 1.0])))
    with pytest.raises(KitepriorError, match="not finite"):
        score([0, 1, 0], [0.1, NAN, 0.2])


def test_each_stratum_on_a_worked_example():
    events = [0, 0, 0, 1, 1, 0, 0, 1, 0, 0]
    surface = [0.1, 0.5, 0.6, 0.45, 0.9, 0.4, 0.2, 0.9, 0.3, 0.0]
    scores = score(events, surface)
    # Positives are rows 2, 3 and 6; row 9 is censored.
    assert scores["h_auroc"] == pytest.approx((4 + 3 + 1) / 18)
    assert (scores["rows"], scores["events"]) == (9, 2)
    found = {name: (one["h_auroc"], one["rows"], one["events"]) for name, one in scores["strata"].items()}
    assert found == {"onset": (5 / 8, 6, 2), "silent_onset": (1, 3, 1), "ongoing": (3 / 4, 5, 1)}


def test_knowing_only_the_present_detects_but_does_not_anticipate():
    events = np.tile([0] * 30 + [1] * 10, 5)
    strata = score(events, np.repeat(events[:, None], 4, axis=1))["strata"]
    assert (strata["ongoing"]["h_auroc"], strata["onset"]["h_auroc"]) == (1, 0.5)


def test_the_context_reaches_before_the_span_but_the_target_not_after_it():
    scores = score([1, 0, 0, 0, 0, 1], [0.1] * 4, span=Span(0, 1, 5))
    assert (scores["rows"], scores["events"], scores["strata"]["silent_onset"]["rows"]) == (3, 0, 1)
    assert (scores["h_auroc"], scores["reason"]) == (None, "no row is followed by the event")


def test_spans_are_pooled_and_no_target_crosses_between_them():
    quiet, failing = np.zeros(4, dtype=np.float32), np.array([1, 0, 0, 1], dtype=np.float32)
    parts = [
        ScoredSpan(events, Span(index, 0, 4), np.nan_to_num(targets(events, 2), nan=1.0))
        for index, events in enumerate([quiet, failing, failing])
    ]
    scores = score_forecasts(parts, 2)
    assert (scores["h_auroc"], scores["auprc"], scores["brier"]) == (1, 1, 0)
    assert (scores["rows"], scores["events"]) == (9, 4)


def test_brier_scores_and_calibration():
    scores = score([0, 0, 1, 0, 1], [0.25, 0.25, 0.25, 1.0, 0.0], base_rate=np.array([0.5]))
    assert scores["brier"] == pytest.approx((2 * 0.25**2 + 0.75**2) / 4)
    assert scores["brier_base_rate"] == 0.25
    assert scores["calibration"]["error"] == pytest.approx(0.25 / 4)
    assert scores["calibration"]["bins"] == [
        {"low": 0.2, "high": 0.3, "forecast": 0.25, "observed": pytest.approx(1 / 3), "cells": 3},
        {"low": 0.9, "high": 1.0, "forecast": 1.0, "observed": 1.0, "cells": 1},
    ]


def test_an_unknown_row_does_not_cut_an_episode_in_two():
    assert np.flatnonzero(episode_starts(np.array([1, NAN, 1, 0, NAN, 1]))).tolist() == [0, 5]


@pytest.mark.parametrize(
    ("events", "reason"),
    [([NAN] * 3, "no row has a known outcome"), ([1] * 3, "every row is followed by the event")],
)
def test_undefined_scores_are_none_with_a_reason(events, reason):
    scores = json.loads(json.dumps(score(events, [0.5] * 3), allow_nan=False))
    assert (scores["h_auroc"], scores["auprc"], scores["reason"]) == (None, None, reason)


def test_no_spans_score_as_undefined():
    scores = score_forecasts([], 8, np.zeros(5))
    assert (scores["h_auroc"], scores["brier"], scores["rows"]) == (None, None, 0)
