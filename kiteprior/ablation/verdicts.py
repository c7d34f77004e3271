"""Compares the arms of each prior, and says whether it helps."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from kiteprior.ablation.plan import Plan, Subject
from kiteprior.data.series import FloatArray
from kiteprior.evaluation.resampling import MOST_BLOCKS

ERROR_RATE = 0.05

# Event → stratum → {"h_auroc", "events", "resampled"}, for one training.
Scores = dict[str, dict[str, dict[str, Any]]]
Comparison = dict[str, Any]

# A smaller difference in h-AUROC is not worth a verdict, however steady it is.
SMALLEST_EFFECT = 0.005
_CONTROLS = ("zeroed", "shuffled")


@dataclass(frozen=True)
class PairedTest:
    difference: float
    interval: tuple[float, float] | None
    p: float | None


def paired_test(by_seed: FloatArray, resampled: FloatArray, events: int) -> PairedTest:
    """Test the mean of one difference a seed. `resampled` is seeds × resamples of the events.

    The variances that resampling seeds and resampling events give are added. Both rest on few units, where
    percentiles come out too narrow, so each is corrected by n/(n−1) and the interval is Student's, with
    Satterthwaite's degrees of freedom. One event shows nothing about other events: there is no test then.
    """
    difference = float(by_seed.mean())
    means = resampled.mean(axis=0)
    means = means[~np.isnan(means)]
    if events < 2 or len(means) < 2:
        return PairedTest(difference, None, None)
    freedoms = np.array([events - 1, max(len(by_seed) - 1, 1)])
    variances = np.array([means.var() * events, by_seed.var()]) / freedoms
    if variances.sum() < 1e-24:
        return PairedTest(difference, (difference, difference), float(abs(difference) < 1e-12))
    student = stats.t(variances.sum() ** 2 / (variances**2 / freedoms).sum())
    error = np.sqrt(variances.sum())
    reach = float(student.isf(ERROR_RATE / 2) * error)
    interval = (max(difference - reach, -1.0), min(difference + reach, 1.0))
    return PairedTest(difference, interval, float(2 * student.sf(abs(difference) / error)))


def q_values(p_values: Sequence[float | None]) -> list[float | None]:
    """Benjamini–Hochberg adjusted p-values. A test that could not be made is not counted."""
    made = [p for p in p_values if p is not None]
    adjusted = iter(stats.false_discovery_control(made) if made else ())
    return [None if p is None else float(next(adjusted)) for p in p_values]


def _compare(full: list[dict[str, Any]], other: list[dict[str, Any]]) -> Comparison:
    """Both hold one stratum's scores for each seed."""

    def paired(field: str) -> np.ndarray:
        ours, theirs = (np.array([one[field] for one in arm], dtype=float) for arm in (full, other))
        return ours - theirs

    events = full[0]["events"]
    test = paired_test(paired("h_auroc"), paired("resampled"), min(events, MOST_BLOCKS))
    return {
        "events": events,
        "full_h_auroc": float(np.mean([one["h_auroc"] for one in full])),
        "arm_h_auroc": float(np.mean([one["h_auroc"] for one in other])),
        "difference": test.difference,
        "by_seed": paired("h_auroc").tolist(),
        "interval": test.interval and list(test.interval),
        "p": test.p,
    }


def _comparisons(plan: Plan, subject: Subject, scores: Mapping[str, Scores]) -> Iterator[Comparison]:
    for fraction in plan.label_fractions:
        by_arm = {
            arm: [scores[plan.keys[subject, arm, seed, fraction]] for seed in plan.seeds] for arm in plan.arms
        }
        full = by_arm.pop("full")
        for event, strata in full[0].items():
            for stratum in strata:
                for arm, other in by_arm.items():
                    where = {"label_fraction": fraction, "event": event, "stratum": stratum, "arm": arm}
                    yield where | _compare(*([one[event][stratum] for one in side] for side in (full, other)))


def _control_false_discoveries(comparisons: list[Comparison]) -> None:
    """A family is every test against one arm at one label fraction: all priors, events and strata."""
    families = defaultdict(list)
    for comparison in comparisons:
        families[comparison["arm"], comparison["label_fraction"]].append(comparison)
    for family in families.values():
        for comparison, q in zip(family, q_values([each["p"] for each in family]), strict=True):
            comparison["q"] = q


def _is_clear(test: Comparison, comparisons: list[Comparison]) -> bool:
    if test["q"] is None or test["q"] > ERROR_RATE or abs(test["difference"]) < SMALLEST_EFFECT:
        return False
    # A gain that an empty or scrambled input gives as well is not the knowledge's.
    return test["difference"] < 0 or all(
        control["difference"] >= SMALLEST_EFFECT
        for control in comparisons
        if control["arm"] in _CONTROLS
        and (control["event"], control["stratum"]) == (test["event"], test["stratum"])
    )


def judge(comparisons: list[Comparison]) -> dict[str, Any]:
    """The verdict at one label fraction, with the comparison against `absent` that it rests on."""
    tests = [each for each in comparisons if each["arm"] == "absent"]
    clear = [test for test in tests if _is_clear(test, comparisons)]
    # Where strata disagree, all rows together have the last word.
    evidence = max(clear or tests, key=lambda test: (test["stratum"] == "overall", abs(test["difference"])))
    verdict = "inert" if not clear else "helps" if evidence["difference"] > 0 else "hurts"
    shown = ("label_fraction", "event", "stratum", "events", "difference", "interval", "p", "q")
    return {"verdict": verdict, **{field: evidence[field] for field in shown}}


def summarise(plan: Plan, scores: Mapping[str, Scores]) -> list[dict[str, Any]]:
    """One entry for each subject. Its verdict is that of the largest label fraction."""
    # A kind with one member is the same question as that member, and is counted once.
    distinct = {subject.members: subject for subject in plan.subjects}
    compared = {members: list(_comparisons(plan, subject, scores)) for members, subject in distinct.items()}
    _control_false_discoveries([each for comparisons in compared.values() for each in comparisons])
    entries = []
    for subject in plan.subjects:
        comparisons = compared[subject.members]
        verdicts = [
            judge([each for each in comparisons if each["label_fraction"] == fraction])
            for fraction in plan.label_fractions
        ]
        entries.append(
            {
                "name": subject.name,
                "kind": subject.kind,
                "members": [prior.name for prior in subject.members],
                **verdicts[0],
                "by_label_fraction": verdicts,
                "comparisons": comparisons,
            }
        )
    return entries
