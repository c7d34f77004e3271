"""Learning each prior's limits from its own normal rows. Labels say which rows those are, and no more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kiteprior.compiler.evaluator import Evaluator
from kiteprior.compiler.stretches import held
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import BoolArray, FloatArray
from kiteprior.language.expressions import Expression
from kiteprior.language.spec import CurveInput, Equation, Spec
from kiteprior.monitoring.drift import DriftLimit
from kiteprior.monitoring.extrapolation import LearnedRange, fitted_inputs, mode_of
from kiteprior.monitoring.joint import LOWEST_LIMIT, Joint
from kiteprior.monitoring.monitor import Usual
from kiteprior.monitoring.priors import Watched
from kiteprior.monitoring.thresholds.budget import History, choose_factors, further_factor
from kiteprior.monitoring.thresholds.seen import SeenRows
from kiteprior.monitoring.thresholds.tails import (
    glitches,
    lasting_faults,
    lowest_limit,
    normal_limits,
    switching_factor,
)

_THIN_END = 5  # Rows. A curve has not learned its shape where it has only so few.
_MOST_THIN = 0.01
_HARMFUL_SIDE = {"=": 0, ">=": -1, "<=": 1}


@dataclass(frozen=True, eq=False)
class LawLimits:
    limits: dict[str, tuple[float, ...]]
    usual: dict[str, Usual]
    relaxed: tuple[str, ...]  # Priors so often broken in normal rows that they got wider limits.
    normal: BoolArray  # Of the seen rows, as is `faulty`.
    faulty: BoolArray
    joint: Joint


class LawLearner:
    def __init__(self, spec: Spec, seen: SeenRows, tensors: Sequence[SeriesTensors], windows: int) -> None:
        self._seen, self._tensors, self._windows = seen, tensors, windows
        self._evaluators = [
            Evaluator(spec, replace(series, values=own.values))
            for series, own in zip(seen.dataset.series, tensors, strict=True)
        ]
        self._longest = 3 ** (windows - 1)
        # A window may still hold an event's after-effects.
        self._quiet = seen.truth.quiet & ~held(seen.truth.during, self._longest)

    def learn(self, priors: Sequence[Watched], false_alarms: float, keenest: float) -> LawLimits:
        normal = self._quiet & ~self._lasting_faults(priors)
        faulty = self._quiet & ~normal
        histories, usual = [], {}
        for prior in priors:
            departure = self._departure(prior, normal)
            bad = glitches(prior, departure, [self._readings(column) for column in prior.sensor_columns])
            faulty |= bad
            history, usual[prior.name] = self._learn_one(prior, np.where(bad, np.nan, departure))
            histories.append(history)
        truth = self._seen.truth
        factors = dict(zip(histories, choose_factors(histories, truth, false_alarms, keenest), strict=True))
        taught = dict(zip(priors, histories, strict=True))
        joint, together = self._joint(taught, usual)
        if together:
            factor = further_factor(together, factors, truth, false_alarms, keenest)
            joint = replace(joint, limits=tuple(together.limits(factor).tolist()), calm=together.calm)
        return LawLimits(
            {prior.name: tuple(own.limits(factors[own]).tolist()) for prior, own in taught.items()},
            usual,
            tuple(prior.name for prior, own in taught.items() if own.is_relaxed(factors[own])),
            normal,
            faulty,
            joint,
        )

    def _joint(
        self, taught: Mapping[Watched, History], usual: Mapping[str, Usual]
    ) -> tuple[Joint, History | None]:
        """It has a history if two laws with no `for` are ever checked on the same row."""
        laws = {prior.name: prior for prior in taught if prior.graded}

        def residuals(names: Sequence[str]) -> FloatArray:
            table = np.empty((len(self._quiet), len(names)))
            for place, law in enumerate(laws[name] for name in names):
                signed = self._signed(law, usual[law.name].switching)
                table[:, place] = np.where(np.isnan(taught[law].departure), np.nan, signed)
            return table

        withins = np.array([self._within(law) for law in laws.values()])
        joint = Joint.learn(list(laws), residuals(list(laws)), withins)
        instant = np.array([laws[name].lasts == 1 for name in joint.laws], dtype=bool)
        if instant.sum() < 2:
            return joint, None
        departure, _ = joint.departure(np.where(instant, residuals(joint.laws) - joint.centres, np.nan))
        if np.isnan(departure).all():
            return joint, None
        return joint, History(LOWEST_LIMIT, departure, *joint.normal_limits(departure, self._windows))

    def _signed(self, law: Watched, widening: float) -> FloatArray:
        """The scaled residual, shrunk where the limits are wider."""
        scaled = self._seen.values(lambda index: self._tensors[index].scaled_residuals[:, law.column])
        return scaled if widening == 1 else scaled / np.where(self._switching(law), widening, 1.0)

    def _switching(self, prior: Watched) -> BoolArray:
        return self._seen.flags(lambda index: prior.switching(self._tensors[index]))

    def _within(self, law: Watched) -> float:
        """As a share of the divisor."""
        assert isinstance(law.subject, Equation)
        own = self._tensors[self._seen.spans[0].series]
        with np.errstate(all="ignore"):
            shares = law.subject.within * own.scaled_residuals[:, law.column] / own.residuals[:, law.column]
        return float(np.median(shares[known])) if (known := np.isfinite(shares)).any() else 0.0

    def _learn_one(self, prior: Watched, departure: FloatArray) -> tuple[History, Usual]:
        inputs, outside = self._learned_inputs(prior, ~np.isnan(departure))
        departure[outside] = np.nan
        switching = self._switching(prior)
        factor = switching_factor(departure, switching)
        departure[switching] /= factor
        signed = self._signed(prior, factor) if prior.graded else departure
        limits, calm = normal_limits(prior, departure, signed, self._windows)
        drift = self._drift_limit(prior, ~np.isnan(departure))
        return History(lowest_limit(prior), departure, limits, calm), Usual(calm, drift, inputs, factor)

    def _departure(self, prior: Watched, rows: BoolArray) -> FloatArray:
        return np.where(rows, self._seen.values(lambda index: prior.departure(self._tensors[index])), np.nan)

    def _readings(self, column: int) -> FloatArray:
        return self._seen.values(lambda index: self._tensors[index].values[:, column])

    def _lasting_faults(self, priors: Sequence[Watched]) -> BoolArray:
        """What is grossly wrong in one law is likely to be slightly wrong in its neighbours."""
        found = np.zeros_like(self._quiet)
        for prior in priors:
            found |= lasting_faults(prior, self._departure(prior, self._quiet), labelled=self._seen.labelled)
        found = held(found, self._longest) & self._quiet
        # What most rows do is normal, whatever it looks like.
        return found & (2 * found.sum() <= self._quiet.sum())

    def _learned_inputs(self, prior: Watched, sound: BoolArray) -> tuple[tuple[LearnedRange, ...], BoolArray]:
        """The range of each input where the law was fitted, and the rows that lie outside one of them."""
        ranges, outside, fitted = [], np.zeros_like(sound), sound & self._seen.fitted
        if isinstance(law := prior.subject, Equation) and fitted.any():
            modes = self._values(mode_of(law))
            thin = _THIN_END * (len({span.series for span in self._seen.spans}) if law.per_series else 1)
            for place, each in enumerate(fitted_inputs(law)):
                values = self._values(each.value)
                for mode in np.unique(modes[fitted]).astype(int).tolist():
                    learned = values[fitted & (modes == mode)]
                    sparse = min(thin / len(learned), _MOST_THIN) if isinstance(each, CurveInput) else 0
                    ranges.append(
                        LearnedRange(place, mode, *np.quantile(learned, [sparse, 1 - sparse]).tolist())
                    )
                    outside |= ranges[-1].beyond(values, modes) != 0
        return tuple(ranges), outside

    def _values(self, expression: Expression) -> FloatArray:
        return self._seen.values(lambda index: self._evaluators[index].value(expression))

    def _drift_limit(self, prior: Watched, sound: BoolArray) -> DriftLimit | None:
        if not isinstance(law := prior.subject, Equation):
            return None
        return DriftLimit.learn(self._signed(prior, 1)[sound], _HARMFUL_SIDE[law.relation])
