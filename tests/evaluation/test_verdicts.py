"""Verdicts on forecasts whose worth is known."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from kiteprior.data.loading import load_dataset
from kiteprior.data.series import Span
from kiteprior.evaluation.calibration import brier
from kiteprior.evaluation.cells import base_rate, span_outcomes
from kiteprior.evaluation.strata import outcomes
from kiteprior.evaluation.timetable import fit_timetable
from kiteprior.evaluation.verdicts import Skill, Verdict, judge_forecast, reconcile
from kiteprior.language import parse_spec
from kiteprior.learning.problem import prepare

HORIZON = 4


def history(events, seed=0):
    """Events of five rows, about a hundred rows apart."""
    rng = np.random.default_rng(seed)
    pieces = [piece for _ in range(events) for piece in (np.zeros(rng.integers(50, 150)), np.ones(5))]
    holds = np.concatenate([*pieces, np.zeros(80)])
    return outcomes([(holds, Span(0, 0, len(holds)))], HORIZON, 8)


def rate(truth):
    return np.nanmean(truth.targets, axis=0)


def seer(truth):
    return 0.01 + 0.9 * np.nan_to_num(truth.targets)


def judged(forecast, truth, clock=None):
    return judge_forecast(forecast, rate(truth) if clock is None else clock, rate(truth), truth)


@pytest.mark.parametrize(
    ("events", "word"), [(0, "unproven"), (1, "unproven"), (2, "unproven"), (3, "useful")]
)
def test_even_a_perfect_forecast_needs_three_events(events, word):
    truth = history(events)
    verdict = judged(seer(truth), truth)
    assert (verdict.verdict, verdict.events) == (word, events)


def test_skill_is_the_share_of_the_brier_score_that_is_removed():
    truth = history(8)
    forecast, flat = (seer(truth) + rate(truth)) / 2, np.broadcast_to(rate(truth), truth.targets.shape)
    skill = judged(forecast, truth).over_base_rate
    assert skill.value == pytest.approx(1 - brier(forecast, truth.targets) / brier(flat, truth.targets), 1e-3)
    assert skill.low < skill.value < skill.high


@pytest.mark.parametrize(("events", "word"), [(1, "unproven"), (2, "useless"), (20, "useless")])
def test_a_perfect_ranking_that_never_rises_is_no_use(events, word):
    truth = history(events)
    verdict = judged(rate(truth) + 0.005 * seer(truth), truth)
    assert verdict.verdict == word
    assert "It never rose above 0.0" in verdict.reason


def test_a_forecast_that_the_clock_matches_is_useless():
    truth = history(10)
    verdict = judged(seer(truth), truth, clock=seer(truth))
    assert verdict.verdict == "useless"
    assert "the clock alone would serve as well" in verdict.reason
    assert verdict.over_base_rate.value > 0.9


def test_noticing_an_event_is_told_from_seeing_it_coming():
    truth = history(10)
    noticing = judged(np.where(truth.now[:, None] == 1, 0.8, rate(truth) / 2), truth)
    assert noticing.verdict == "useful"
    assert noticing.before_onset.value < 0.01
    assert noticing.reason.endswith("has not shown that it sees one coming.")
    assert "Before the event begins, the gain is 99%" in judged(seer(truth), truth).reason


def test_beating_a_stale_base_rate_with_a_constant_is_not_useful():
    truth = history(20)
    stale = np.full(HORIZON, 0.8)
    verdict = judge_forecast(np.full(truth.targets.shape, 0.4), stale, stale, truth)
    assert verdict.over_base_rate.low > 0.5
    assert (verdict.verdict, verdict.wasted_by_calibration) == ("unproven", 1)


@pytest.mark.parametrize("events", [0, 1, 10])
def test_quiet_rows_alone_can_show_that_it_cries_wolf(events):
    truth = history(events)
    verdict = judged(np.full(truth.targets.shape, 0.9), truth)
    assert (verdict.verdict, verdict.likely_on_quiet_rows) == ("useless", 1)


def test_rows_that_are_all_faulty_or_all_unknown_prove_nothing():
    for value, words in ((1.0, "stay quiet"), (np.nan, "No row")):
        truth = outcomes([(np.full(50, value), Span(0, 0, 50))] * 6, HORIZON, 8)
        verdict = judge_forecast(np.ones((300, HORIZON)), np.full(HORIZON, 0.8), np.full(HORIZON, 0.8), truth)
        assert verdict.verdict == "unproven"
        assert words in verdict.reason


@pytest.mark.parametrize("events", [3, 6, 20])
def test_luck_seldom_gives_the_wrong_verdict(events):
    """One forecast wanders at random. The other sees half of the events."""
    noise, sighted = Counter(), Counter()
    for seed in range(100):
        truth, rng = history(events, seed), np.random.default_rng(seed)
        wander = np.repeat(rng.normal(0, 1.5, len(truth.now)), 20)[: len(truth.now), None]
        noise[judged(expit(logit(rate(truth)) + wander), truth).verdict] += 1
        sees = (rng.random(events + 1) < 0.5)[truth.next_episode, None] & (truth.targets == 1)
        sighted[judged(np.where(sees, 0.9, rate(truth) / 2), truth).verdict] += 1
    assert noise["useful"] == 0
    assert sighted["useless"] <= (20 if events == 3 else 4)
    if events == 20:
        assert min(noise["useless"], sighted["useful"]) >= 95


def made(word, skill, *, wolf=False):
    return Verdict(word, "Because.", 5, Skill(skill), Skill(skill), cries_wolf=wolf)


GOOD, FLAT, WOLF = made("useful", 0.6), made("useless", -0.01), made("useless", -3, wolf=True)


@pytest.mark.parametrize(
    ("validation", "test", "both", "alarming", "word", "rows"),
    [
        (GOOD, GOOD, GOOD, True, "useful", "validation and test rows"),
        (FLAT, FLAT, FLAT, False, "useless", "validation and test rows"),
        (FLAT, GOOD, GOOD, True, "useless", "validation rows"),
        (GOOD, FLAT, GOOD, False, "unproven", "validation and test rows"),
        (GOOD, FLAT, FLAT, False, "unproven", "validation and test rows"),
        (GOOD, WOLF, FLAT, False, "useless", "test rows"),
        (GOOD, WOLF, WOLF, True, "unproven", "validation and test rows"),
        (made("unproven", 0), FLAT, FLAT, True, "unproven", "validation and test rows"),
    ],
)
def test_test_rows_never_switch_an_alarm_off_nor_on(validation, test, both, alarming, word, rows):
    verdict, rests_on = reconcile(validation, test, both, raises_alarm=alarming)
    assert (verdict.verdict, rests_on) == (word, rows)


def timed_problem(holds, header="time time\nstep 1 h\ncontext 8 h\nhorizon 4 h"):
    spec = parse_spec(f"plant p\n{header}\nlabel on\nevent due = on == 1\nvar x : level [m]\n")
    time = (
        np.arange(len(holds))
        if "1 h" not in header
        else pd.date_range("2024-01-01", periods=len(holds), freq="h")
    )
    table = pd.DataFrame({"time": time, "on": holds.astype(int), "x": np.arange(len(holds)) % 5.0})
    return prepare(spec, load_dataset(spec, table), "60/20/20")


HOURS = np.arange(24 * 70)


@pytest.mark.parametrize(("holds", "days"), [(HOURS % 24 == 18, 1), (HOURS % 168 == 100, 7)])
def test_the_timetable_learns_the_day_and_the_week_unasked(holds, days):
    problem = timed_problem(holds)
    timetable, (span,) = fit_timetable(problem), problem.split.test
    assert timetable.cycle == days * 86400
    surface = timetable.surface(problem.dataset.series[0], span.rows)
    assert brier(surface, span_outcomes(problem, [span]).targets) < 1e-3


def test_the_timetable_of_random_events_is_the_base_rate():
    problem = timed_problem(np.random.default_rng(0).random(len(HOURS)) < 0.03)
    assert fit_timetable(problem).rates == [base_rate(problem).tolist()]


def test_counted_cycles_have_only_their_declared_periods():
    header = "time time\nstep 1\ncontext 8\nhorizon 4"
    assert len(fit_timetable(timed_problem(HOURS % 20 == 3, header)).rates) == 1
    assert fit_timetable(timed_problem(HOURS % 20 == 3, f"{header}\nperiod batch = 20")).cycle == 20
