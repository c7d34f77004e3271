from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kiteprior.data.series import Dataset, Series, Span
from kiteprior.data.splits.choice import choose_split, describe_split
from kiteprior.errors import ConfigError, DataError

START = pd.Timestamp("2024-01-01").timestamp()


def series(rows=1000, start=START, **marks):
    return Series(
        "run", start, 3600.0, np.zeros((rows, 1)), np.zeros((rows, 0)), np.ones(rows, bool), **marks
    )


def events(*starts, rows=1000):
    matrix = np.zeros((rows, 1))
    for start in starts:
        matrix[start : start + 5] = 1
    return matrix


def parts(split):
    return [
        [(s.series, s.start, s.stop) for s in part] for part in (split.train, split.validation, split.test)
    ]


def members(split):
    return [[span[0] for span in part] for part in parts(split)]


def test_the_usual_split_is_in_time_with_a_horizon_between_parts(plant):
    dataset, matrix = Dataset((series(),)), [events(100, 300, 700, 900)]
    split = choose_split(plant(), dataset, matrix)
    assert parts(split) == [[(0, 0, 600)], [(0, 602, 800)], [(0, 802, 1000)]]
    assert split.fit == split.train
    table = describe_split(dataset, split, matrix)
    assert table[["part", "rows", "events", "event_rows"]].to_numpy().tolist() == [
        ["train", 600, 2, 10],
        ["validation", 198, 1, 5],
        ["test", 198, 1, 5],
    ]
    assert table["from"][1] == "2024-01-26 02:00:00"


def test_flipping_the_test_labels_does_not_move_the_cuts(plant):
    matrix = events(100, 700, 900)
    flipped = np.concatenate([matrix[:802], 1 - matrix[802:]])
    assert choose_split(plant(), Dataset((series(),)), [matrix]) == choose_split(
        plant(), Dataset((series(),)), [flipped]
    )


@pytest.mark.parametrize("starts", [(100, 300, 500), (650, 750, 990), (50, 850, 930), (100, 599, 801)])
def test_the_cuts_move_so_that_each_part_has_an_event(plant, starts):
    split = choose_split(plant(), Dataset((series(),)), [events(*starts)])
    for (span,), start in zip((split.train, split.validation, split.test), starts, strict=True):
        assert span.start < start < span.stop


def test_no_event_in_training_says_where_they_are_and_what_to_do(plant):
    with pytest.raises(DataError, match=r"(?s)2024-02-07 12:00:00 \(90% into run\).*--split"):
        choose_split(plant(), Dataset((series(),)), [events(900)])


@pytest.mark.parametrize("matrix", [events(), events() * np.nan, np.zeros((1000, 0))])
def test_data_without_events_still_splits(plant, matrix):
    assert choose_split(plant(), Dataset((series(),)), [matrix]).train == (Span(0, 0, 600),)


def test_assets_that_ran_side_by_side_are_cut_at_one_moment(plant):
    dataset = Dataset((series(), series(500, START + 500 * 3600)))
    split = choose_split(plant(), dataset, [events(100, 750, 950), events(rows=500)])
    assert parts(split)[0] == [(0, 0, 700), (1, 0, 200)]


def test_runs_without_dates_stay_whole_and_each_part_gets_events(plant):
    dataset = Dataset((series(dated=False),) * 8)
    split = choose_split(plant(), dataset, [events(500)] * 3 + [events()] * 5)
    assert members(split) == [[0, 3, 4, 5], [1, 6], [2, 7]]
    assert all(len(span) == 1000 for span in split.train + split.validation + split.test)


def test_runs_to_failure_are_never_cut(plant):
    spec = plant("event failure = last")
    assert members(choose_split(spec, Dataset((series(),) * 5), [events(999)] * 5)) == [[0, 1, 2], [3], [4]]
    with pytest.raises(DataError, match="at least two series"):
        choose_split(spec, Dataset((series(),)), [events(999)])


def test_normal_series_train_whole_or_stand_in_for_missing_labels(plant):
    dataset = Dataset((series(normal=True), series()))
    assert parts(choose_split(plant(), dataset, [events(), events(100, 700, 900)]))[0] == [
        (0, 0, 1000),
        (1, 0, 600),
    ]
    unlabelled = choose_split(plant(), dataset, [events(), events() * np.nan])
    assert parts(unlabelled) == [[(0, 0, 750)], [(0, 752, 1000)], [(1, 0, 1000)]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("50/25/25", [[(0, 0, 500)], [(0, 502, 750)], [(0, 752, 1000)]]),
        ("0.7, 0.1", [[(0, 0, 700)], [(0, 702, 800)], [(0, 802, 1000)]]),
        ("80%/20%/0% gap 10", [[(0, 0, 800)], [(0, 810, 1000)], []]),
        ("2024-01-11,2024-01-21T12:00 gap 0", [[(0, 0, 240)], [(0, 240, 492)], [(0, 492, 1000)]]),
        ("2024-01-11", [[(0, 0, 240)], [(0, 242, 1000)], []]),
    ],
)
def test_an_override_beats_a_protocol(plant, text, expected):
    dataset = Dataset((series(),))
    dataset = replace(dataset, split=choose_split(plant(), dataset, [events(9)]))
    assert parts(choose_split(plant(), dataset, [events(9)], text)) == expected


def test_an_override_by_series(plant):
    split = choose_split(plant(), Dataset((series(),) * 4), [events(9)] * 4, "series 50/25/25")
    assert members(split) == [[0, 1], [2], [3]]


@pytest.mark.parametrize(
    "text", ["", "half", "60/30/30", "0/50/50", "2024-02-01,2024-01-11", "2024-13-01", "0.6"]
)
def test_a_faulty_override_shows_the_syntax(plant, text):
    with pytest.raises(ConfigError, match="60/20/20"):
        choose_split(plant(), Dataset((series(),)), [events(9)], text)


def test_dates_outside_the_data_show_its_extent(plant):
    with pytest.raises(DataError, match=r"(?s)no rows for validation.*2024-01-01 00:00:00 to 2024-02-11"):
        choose_split(plant(), Dataset((series(),)), [events(9)], "2030-01-01")
