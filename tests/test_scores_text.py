import numpy as np
import pytest

from kiteprior.cli.scores_text import alarms_text
from kiteprior.language import parse_spec
from kiteprior.monitoring.scores import score_alarms
from tests import plants


@pytest.mark.parametrize(
    ("repeats", "caught", "false"),
    [(1, "1 of 1 event caught", "1 false alarm ("), (2, "2 of 2 events caught", "2 false alarms (")],
)
def test_counts_agree_with_their_nouns(repeats, caught, false):
    events = np.arange(200) // 10 == 15
    alarm = events | (np.arange(200) == 20)
    text = alarms_text(score_alarms(parse_spec(plants.SPEC), [(events, alarm)] * repeats))
    assert caught in text
    assert false in text
