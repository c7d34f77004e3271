import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kiteprior.learning.targets import targets

NAN = np.nan


def by_definition(events, row, ahead):
    for later in range(row + 1, row + ahead + 1):
        if later >= len(events) or np.isnan(events[later]):
            return NAN
        if events[later] == 1:
            return 1
    return 0


def test_the_end_and_an_unknown_label_censor():
    expected = [[0, 1], [1, 1], [0, NAN], [NAN, NAN], [0, NAN], [NAN, NAN]]
    np.testing.assert_array_equal(targets(np.array([1, 0, 1, 0, NAN, 0]), 2), expected)


@given(st.lists(st.sampled_from([0, 0, 0, 1, NAN]), min_size=1, max_size=30), st.integers(1, 8))
def test_targets_follow_the_definition(events, horizon):
    expected = [[by_definition(events, row, k) for k in range(1, horizon + 1)] for row in range(len(events))]
    np.testing.assert_array_equal(targets(np.array(events, dtype=float), horizon), expected)
