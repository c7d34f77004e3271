import numpy as np
import pytest
from scipy import stats

from kiteprior.ablation.verdicts import judge, paired_test, q_values
from kiteprior.data.series import Span
from kiteprior.evaluation.ranking import auroc
from kiteprior.evaluation.resampling import block_weights, resampled_h_auroc
from kiteprior.evaluation.strata import outcomes


def episodes(count, length=20):
    events = np.concatenate([np.tile([0] * (length - 3) + [1] * 3, count), np.zeros(10)]).astype(np.float32)
    return outcomes([(events, Span(0, 0, len(events)))], 3, 5)


def h_auroc(surface, cells):
    return np.nanmean([auroc(*column) for column in zip(surface.T, cells.T, strict=True)])


@pytest.mark.parametrize("stratum", ["overall", "onset", "ongoing"])
def test_a_resample_scores_like_the_rows_repeated(stratum):
    truth = episodes(5)
    surface = np.random.default_rng(0).random(truth.targets.shape).round(1)
    blocks, weights = block_weights(truth)
    assert (weights[:, :5].sum(axis=1) == 5).all() and (weights[:, 5] == 1).all()
    cells = np.stack([truth.stratum_target(stratum, column) for column in truth.targets.T], axis=1)
    repeats = [np.repeat(np.arange(len(blocks)), draw[blocks].astype(int)) for draw in weights[:4]]
    expected = [h_auroc(surface[rows], cells[rows]) for rows in repeats]
    assert resampled_h_auroc(surface, truth, stratum, blocks, weights[:4]) == pytest.approx(expected)


def test_a_gain_that_rests_on_one_event_of_four_is_not_significant_however_steady_the_seeds():
    truth = episodes(4)
    blocks, weights = block_weights(truth)
    knows_one = np.where(blocks[:, None] == 0, np.nan_to_num(truth.targets), 0)
    gain = h_auroc(knows_one, truth.targets) - 0.5
    resampled = resampled_h_auroc(knows_one, truth, "overall", blocks, weights) - 0.5
    test = paired_test(np.full(5, gain), np.tile(resampled, (5, 1)), 4)
    assert gain == pytest.approx(0.125)
    assert test.interval[0] < 0 and test.p > 0.2


def test_when_events_agree_it_is_the_paired_t_test():
    by_seed = np.array([0.11, 0.07, 0.12, 0.09])
    test, expected = paired_test(by_seed, np.tile(by_seed[:, None], 50), 10), stats.ttest_1samp(by_seed, 0)
    assert test.p == pytest.approx(expected.pvalue)
    assert test.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_a_true_null_is_rejected_about_one_time_in_twenty_at_most():
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(300):
        by_event, luck = rng.normal(0, 0.05, 6), rng.normal(0, 0.02, 3)
        resampled = luck[:, None] + rng.choice(by_event, (200, 6)).mean(axis=1)
        rejected += paired_test(luck + by_event.mean(), resampled, 6).p < 0.05
    assert 3 <= rejected <= 24


def test_equal_arms_and_single_events():
    assert paired_test(np.zeros(3), np.zeros((3, 9)), 5).p == 1
    assert paired_test(np.array([0.3, 0.31]), np.full((2, 9), 0.3), 1).interval is None


def test_benjamini_hochberg_skips_tests_that_were_not_made():
    assert q_values([0.01, None, 0.04, 0.03]) == [
        pytest.approx(0.03),
        None,
        pytest.approx(0.04),
        pytest.approx(0.04),
    ]
    assert q_values([None]) == [None]


def comparison(stratum, difference, q, arm="absent"):
    fixed = {"label_fraction": 1.0, "event": "trip", "events": 9, "interval": None, "p": q}
    return {**fixed, "stratum": stratum, "arm": arm, "difference": difference, "q": q}


@pytest.mark.parametrize(
    ("comparisons", "verdict", "stratum"),
    [
        ([("overall", 0.2, 0.01)], "helps", "overall"),
        ([("overall", -0.2, 0.01)], "hurts", "overall"),
        ([("overall", 0.2, 0.06), ("onset", 0.3, None)], "inert", "overall"),
        ([("overall", 0.001, 0.0)], "inert", "overall"),
        ([("overall", 0.01, 0.5), ("onset", 0.1, 0.01)], "helps", "onset"),
        ([("overall", -0.05, 0.01), ("onset", 0.1, 0.01)], "hurts", "overall"),
        ([("overall", 0.2, 0.01), ("overall", 0.0, 1.0, "shuffled")], "inert", "overall"),
        ([("overall", 0.2, 0.01), ("overall", 0.0, 1.0, "alone")], "helps", "overall"),
    ],
)
def test_verdicts(comparisons, verdict, stratum):
    found = judge([comparison(*each) for each in comparisons])
    assert (found["verdict"], found["stratum"]) == (verdict, stratum)
