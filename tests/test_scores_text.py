import numpy as np
import pytest

from kiteprior.language import parse_spec
from kiteprior.monitoring.scores import score_alarms
from kiteprior.runs.scorecard import alarms_text
from tests import plants


@pytest.mark.parametrize(
    ("repeats", "caught", "false"),
    [(1, "1 of 1 event caught", "1 false alarm on"), (2, "2 of 2 events caught", "2 false alarms on")],
)
def test_counts_agree_with_their_nouns(repeats, caught, false):
    events = np.arange(200) // 10 == 15
    alarm = events | (np.arange(200) == 20)
    text = alarms_text(
        spec := parse_spec(plants.SPEC), score_alarms(spec, [(events, alarm)] * repeats), "all rows"
    )
    assert caught in text
    assert false in text
