"""The h-AUROC of one forecaster on resamples of the events. Every arm gets the same resamples."""

import numpy as np

from kiteprior.data.series import FloatArray, IntArray
from kiteprior.evaluation.ranking import Values, by_horizon
from kiteprior.evaluation.strata import Outcomes

RESAMPLES = 300
# Neighbouring events share a block beyond this, which bounds the cost and can only widen an interval.
MOST_BLOCKS = 48


def _group(numbers: IntArray) -> tuple[IntArray, int]:
    distinct, rank = np.unique(numbers, return_inverse=True)
    groups = min(len(distinct), MOST_BLOCKS)
    return rank * groups // max(len(distinct), 1), groups


def block_weights(truth: Outcomes) -> tuple[IntArray, FloatArray]:
    """Each row's block, and how often each resample draws each block.

    A block is an episode with the rows that lead up to it, or a stretch that no event follows. The two sorts
    are drawn apart, so that every resample has as many events as the data.
    """
    rng = np.random.default_rng(0)
    stretch = np.cumsum(np.diff(truth.next_episode, prepend=-2) != 0)
    blocks = np.zeros(len(stretch), dtype=np.int64)
    weights = np.empty((RESAMPLES, 0))
    for rows in (truth.next_episode >= 0, truth.next_episode < 0):
        if rows.any():
            group, groups = _group(stretch[rows])
            blocks[rows] = weights.shape[1] + group
            weights = np.hstack([weights, rng.multinomial(groups, np.full(groups, 1 / groups), RESAMPLES)])
    return blocks, weights


def _wins(forecast: Values, target: Values, blocks: IntArray, count: int) -> FloatArray:
    """[i, j]: the pairs in which a positive of block i outranks a negative of block j; a tie is half."""
    order = np.argsort(forecast[target == 1])
    positives, owners = forecast[target == 1][order], blocks[target == 1][order]
    negatives, rivals = forecast[target == 0], blocks[target == 0]
    wins = np.zeros((count, count))
    for rival in np.flatnonzero(np.bincount(rivals)):
        ranked = np.sort(negatives[rivals == rival])
        beaten = ranked.searchsorted(positives) + ranked.searchsorted(positives, "right")
        wins[:, rival] = np.bincount(owners, beaten, count) / 2
    return wins


def resampled_h_auroc(
    surface: Values, truth: Outcomes, stratum: str, blocks: IntArray, weights: FloatArray
) -> FloatArray:
    """One h-AUROC for each row of `weights`; NaN where a resample has one class at every horizon."""
    count = weights.shape[1]
    total, horizons = np.zeros((2, len(weights)))
    for forecast, all_targets in by_horizon(surface, truth.targets):
        target = truth.stratum_target(stratum, all_targets)
        negatives, positives = (
            weights @ np.bincount(blocks[target == value], minlength=count) for value in (0, 1)
        )
        pairs = positives * negatives
        wins = ((weights @ _wins(forecast, target, blocks, count)) * weights).sum(axis=1)
        total += wins / np.maximum(pairs, 1)
        horizons += pairs > 0
    return total / np.where(horizons > 0, horizons, np.nan)
