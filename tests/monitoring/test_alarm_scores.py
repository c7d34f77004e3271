import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kiteprior.language import parse_spec
from kiteprior.monitoring.scores import score_alarms

SPEC = parse_spec("plant p\nstep 1 h\ncontext 32 h\nhorizon 3 h\nvar x : level [m]\n")


def score(events, alarm):
    """Rows as text: # is on, . is off, ? is unknown."""
    rows = [np.array([{"#": 1, ".": 0, "?": np.nan}[mark] for mark in text]) for text in (events, alarm)]
    return score_alarms(SPEC, [tuple(rows)])


def test_scores_of_a_late_alarm_an_early_one_a_miss_and_a_false_one():
    scores = score(
        "......####......##......##..",
        "#......###....###...........",
    )
    assert scores == {
        "alarms": 3,
        "events": 3,
        "events_caught": 2,
        "events_warned": 1,
        "mean_delay_steps": 0.5,
        "mean_lead_steps": 2.0,
        "false_alarms": 1,
        "false_alarms_per_day": pytest.approx(24 / 11),
        "true_positive_rate": 4 / 8,
        "true_negative_rate": 17 / 20,
        "s": pytest.approx((1 - (1 / 4 + 0 + 1) / 3) / 2 + (4 / 8 + 17 / 20) / 4),
        "undefined": None,
        "healthy_rows_in_alarm": 1 / 11,
        "false_alarms_per_30_days": pytest.approx(30 * 24 / 11),
    }


def test_an_alarm_that_is_always_on_scores_three_quarters():
    assert score("....##....", "##########")["s"] == 0.75


def test_an_alarm_that_is_stuck_on_is_false_and_warns_of_nothing():
    scores = score("." * 40 + "##..", "#" * 44)
    assert [scores[key] for key in ("false_alarms", "events_caught", "events_warned")] == [1, 0, 0]
    assert (scores["healthy_rows_in_alarm"], scores["mean_delay_steps"]) == (1.0, None)


def test_an_alarm_a_little_before_the_horizon_is_a_warning():
    scores = score("..........##..", ".....#######..")
    assert [scores[key] for key in ("false_alarms", "events_caught", "events_warned")] == [0, 1, 1]


def test_a_fault_that_began_before_the_rows_is_caught_but_has_no_delay():
    scores = score("###.........####..", "###...........##..")
    assert (scores["events_caught"], scores["mean_delay_steps"]) == (2, 2.0)
    assert score("###....", "###....")["undefined"] == "every event began before these rows"


def test_with_no_labels_every_row_counts_as_healthy():
    scores = score("?" * 24, "..###" + "." * 19)
    assert (scores["healthy_rows_in_alarm"], scores["false_alarms_per_30_days"]) == (3 / 24, 30)


def test_an_alarm_left_over_from_one_event_does_not_warn_of_the_next():
    scores = score("....##...##", "....####...")
    assert (scores["events_caught"], scores["events_warned"]) == (1, 0)


def test_unknown_rows_neither_split_an_event_nor_make_an_alarm_false():
    scores = score("..##?##.....????", "..#####......##.")
    assert (scores["events"], scores["false_alarms"], scores["s"]) == (1, 0, 1.0)


@pytest.mark.parametrize(
    ("events", "reason"), [("....", "no event"), ("????", "no labels"), ("", "no labels")]
)
def test_undefined_scores_give_their_reason(events, reason):
    scores = score(events, "." * len(events))
    assert scores["s"] is None
    assert reason in scores["undefined"]


@pytest.mark.real_data
def test_the_winning_batadal_entry_gets_its_published_score():
    folder = Path(os.environ["KITEPRIOR_DATA"]) / "batadal"
    hours = pd.date_range("2017-01-04", "2017-04-01", freq="h")

    def covered(starts, ends):
        return np.any([(hours >= start) & (hours <= end) for start, end in zip(starts, ends, strict=True)], 0)

    attacks = pd.read_csv(folder / "attacks.csv", parse_dates=["start", "end"])
    entry = pd.read_csv(folder / "Housh_and_Ohar.csv", header=None)
    alarm = covered(*(pd.to_datetime(entry[column], format="%d/%m/%y %H") for column in (1, 2)))
    scores = score_alarms(SPEC, [(covered(attacks.start, attacks.end).astype(float), alarm)])
    published = [scores[name] for name in ("s", "true_positive_rate", "true_negative_rate")]
    assert published == pytest.approx([0.970, 0.953, 0.997], abs=5e-4)
