"""A fitted monitor: from residuals and forecasts to the alarm columns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.screening import Extent
from kiteprior.compiler.stretches import held, trailing_total
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import BoolArray, FloatArray, IntArray, Note
from kiteprior.errors import FolderError
from kiteprior.language.spec import Spec, Variable
from kiteprior.monitoring.causes import describe_causes
from kiteprior.monitoring.clearing import latest, rows_recalled, standing
from kiteprior.monitoring.diagnosis.signatures import Effect, Signatures
from kiteprior.monitoring.evidence import Watched, excess, watched_priors
from kiteprior.monitoring.joint import Joint
from kiteprior.monitoring.limits import Usual
from kiteprior.monitoring.sensors import Habit

FORMAT_VERSION = 2
USUAL_HOLD = 8
_PRIORITY_WEIGHT = 1 << 16  # More than any evidence.
_NOT_YET_LEARNED: Mapping[str, Any] = {
    "usual": {},
    "habits": {},
    "longest_for": 1,
    "joint": None,
    "signatures": {},
}


@dataclass(frozen=True)
class RiskThreshold:
    probability: float = 0.5  # From here up, the event counts as likely within the horizon.
    raises_alarm: bool = False


@dataclass(frozen=True, eq=False)
class Breach:
    """A prior that is over a limit on some of the rows being judged."""

    prior: Watched
    broken: BoolArray
    weight: IntArray  # The evidence that stands against it on each row; zero once its alarm has cleared.


@dataclass(frozen=True)
class Monitor:
    limits: Mapping[str, tuple[float, ...]]  # By prior: the highest normal departure over 1, 3, 9… rows.
    hold: int  # The most rows for which an alarm stands after its last evidence.
    thresholds: Mapping[str, RiskThreshold]  # By event; empty with no forecaster.
    description: tuple[str, ...] = ()  # Sentences on the thresholds and where they came from.
    usual: Mapping[str, Usual] = field(default_factory=dict)  # By prior.
    habits: Mapping[str, Habit] = field(default_factory=dict)  # By variable.
    longest_for: int = 1  # Rows, of all its laws.
    joint: Joint | None = None
    signatures: Signatures = field(default_factory=dict)
    silenced: tuple[str, ...] = ()  # Events whose forecast was judged useless. They have no threshold.

    @property
    def is_first_format(self) -> bool:
        """Such a monitor knows only its limits, and each of its alarms stands for the whole hold."""
        return not self.habits

    @property
    def notes(self) -> list[Note]:
        """What whoever reads its columns should know."""
        message = "this run is from an earlier release and cannot see stuck sensors or drift; train it again"
        notes = [Note("earlier-monitor", message, warning=True)] if self.is_first_format else []
        useless = "was judged useless in training, so it never sets `event_likely` or `alarm`"
        return notes + [
            Note("useless-forecast", f"the forecast of {name} {useless}", warning=True)
            for name in self.silenced
        ]

    @property
    def forecast_hold(self) -> int:
        """A short hold may suit the laws, but a probability near its threshold would chatter."""
        return max(self.hold, USUAL_HOLD) if self.is_first_format else USUAL_HOLD

    @property
    def memory(self) -> int:
        """How many earlier rows a row's alarm depends on. Judging just those gives the same result."""
        longest_window = max((3 ** (len(limits) - 1) for limits in self.limits.values()), default=1)
        held_rows = self.hold if self.is_first_format else rows_recalled(self.hold) + self.longest_for
        return max(longest_window - 1 + held_rows, self.forecast_hold)

    def habits_of(self, spec: Spec) -> list[Habit]:
        unknown = Habit(Extent(-np.inf, np.inf, ranged=True))
        return [self.habits.get(variable.name, unknown) for variable in spec.variables]

    def extents(self, spec: Spec) -> list[Extent]:
        """An earlier monitor's laws read even what is outside `range`."""
        return [
            replace(each.extent, ranged=False) if self.is_first_format else each.extent
            for each in self.habits_of(spec)
        ]

    def judge(
        self,
        spec: Spec,
        tensors: SeriesTensors,
        risk: NDArray | None = None,
        applies: BoolArray | None = None,
    ) -> dict[str, NDArray]:
        """The columns `alarm`, `cause`, `law_broken` and `event_likely`.

        `risk` is rows × events: the probability of each within the horizon.
        """
        return self.alarm_columns(spec, self.breaches(spec, tensors, applies), risk, len(tensors.values))

    def alarm_columns(
        self, spec: Spec, breaches: Sequence[Breach], risk: NDArray | None, rows: int
    ) -> dict[str, NDArray]:
        priors = [breach.prior for breach in breaches]
        weights = np.array([breach.weight for breach in breaches], np.int32).reshape(len(breaches), rows).T
        likely = np.zeros((rows, len(spec.events)), dtype=bool)
        alarming = likely.copy()
        for column, event in enumerate(spec.events):
            if risk is not None and (threshold := self.thresholds.get(event.name)):
                likely[:, column] = held(risk[:, column] >= threshold.probability, self.forecast_hold)
                alarming[:, column] = likely[:, column] & threshold.raises_alarm
        law_broken = np.asarray(weights.any(axis=1))
        alarm: NDArray = law_broken | alarming.any(axis=1)
        cause = np.full(rows, "", dtype=object)
        cause[alarm] = describe_causes(spec, priors, weights[alarm], alarming[alarm])
        return {
            "alarm": alarm.astype(np.int8),
            "cause": cause,
            "law_broken": law_broken.astype(np.int8),
            "event_likely": np.asarray(likely.any(axis=1), dtype=np.int8),
        }

    def breaches(self, spec: Spec, tensors: SeriesTensors, applies: BoolArray | None = None) -> list[Breach]:
        """`applies` is rows × laws. A law that has ceased to apply is calm; one that is unchecked is not."""
        found, evidence, priors = [], [], self.watched(spec)
        for prior in priors:
            departure, limits = prior.departure(tensors), self.limits[prior.name]
            if not (departure > min(limits)).any():
                continue
            usual = self.usual_of(prior)
            departure = departure / usual.widening(prior, tensors)
            times_over = excess(departure, limits, usual.calm)
            broken, calm = times_over > 1, departure <= usual.calm
            if applies is not None and not isinstance(prior.subject, Variable):
                calm |= ~applies[:, prior.column]
            found.append(Breach(prior, broken, trailing_total(broken * _weight(times_over), self.hold + 1)))
            evidence.append((broken, calm))
        if self.is_first_format:
            return found
        leaders = self._joint_evidence(priors, tensors, applies, evidence)
        alarms = standing(evidence, self.hold)
        found = [
            replace(breach, weight=(breach.weight + _PRIORITY_WEIGHT * breach.prior.rank) * stands)
            for breach, stands in zip(found, alarms, strict=False)
        ]
        if leaders is None:
            return found
        # A law that is over its own limit is the plainer news.
        broken, stands = evidence[-1][0], alarms[-1] & ~np.any(alarms[:-1], axis=0)
        leading = leaders[latest(broken)]
        return found + [
            Breach(
                Watched(spec.constraints[column], column, spec, jointly=True),
                broken & (leaders == column),
                (stands & (leading == column)).astype(np.int64),
            )
            for column in np.unique(leading[stands]).tolist()
        ]

    def _joint_evidence(
        self,
        priors: Sequence[Watched],
        tensors: SeriesTensors,
        applies: BoolArray | None,
        evidence: list[tuple[BoolArray, BoolArray]],
    ) -> IntArray | None:
        """If the joint limit is passed, adds that to `evidence` and gives each row's leading column."""
        if not (self.joint and self.joint.limits):
            return None
        laws = self._joint_laws(self.joint, priors)
        instant, columns = [law.lasts == 1 for law in laws], np.array([law.column for law in laws])
        departure, leaders = self.joint.departure(
            np.where(instant, self.joint_residuals(priors, tensors), np.nan)
        )
        if not (broken := excess(departure, self.joint.limits, self.joint.calm) > 1).any():
            return None
        calm = departure <= self.joint.calm
        if applies is not None:
            calm |= applies[:, columns[instant]].sum(axis=1) < 2
        evidence.append((broken, calm))
        return columns[leaders]

    def watched(self, spec: Spec) -> list[Watched]:
        """The same objects each time, since they remember which sensors they read."""
        if self._watched.get("spec") is not spec:
            priors = [prior for prior in watched_priors(spec) if prior.name in self.limits]
            self._watched.update(spec=spec, priors=priors)
        return list(self._watched["priors"])

    @cached_property
    def _watched(self) -> dict[str, Any]:
        return {}

    def jointly(self, spec: Spec) -> Joint:
        """An earlier monitor learned no correlations."""
        return self.joint or Joint.independent([prior.name for prior in self.watched(spec) if prior.graded])

    def joint_residuals(self, priors: Sequence[Watched], tensors: SeriesTensors) -> FloatArray:
        """Rows × the joint laws. `priors` are the watched ones."""
        joint = self.jointly(priors[0].spec)
        signed = [self.usual_of(law).signed(law, tensors) for law in self._joint_laws(joint, priors)]
        return np.reshape(signed, (len(signed), len(tensors.values))).T - joint.centres

    @staticmethod
    def _joint_laws(joint: Joint, priors: Sequence[Watched]) -> list[Watched]:
        named = {prior.name: prior for prior in priors}
        return [named[name] for name in joint.laws]

    def usual_of(self, prior: Watched) -> Usual:
        return self.usual.get(prior.name, Usual(calm=-1))

    def to_json(self) -> dict[str, Any]:
        document = {
            "format_version": 1,
            "limits": {name: list(limits) for name, limits in self.limits.items()},
            "hold": self.hold,
            "thresholds": {name: asdict(threshold) for name, threshold in self.thresholds.items()},
            "description": list(self.description),
        }
        # A saved `watch` knows its run by this document, so an old one is written as it was read.
        if self.is_first_format:
            return document
        if self.silenced:
            document["silenced"] = list(self.silenced)
        return document | {
            "format_version": FORMAT_VERSION,
            "usual": {name: asdict(usual) for name, usual in self.usual.items()},
            "habits": {name: asdict(habit) for name, habit in self.habits.items()},
            "longest_for": self.longest_for,
            "joint": self.joint and asdict(self.joint),
            "signatures": {
                sensor: {law: asdict(effect) for law, effect in effects.items()}
                for sensor, effects in self.signatures.items()
            },
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Monitor":
        try:
            if document["format_version"] > FORMAT_VERSION:
                raise FolderError("the alarm thresholds are from a newer release", "upgrade kiteprior")
            later = document if document["format_version"] > 1 else _NOT_YET_LEARNED
            return cls(
                {name: tuple(map(float, limits)) for name, limits in document["limits"].items()},
                int(document["hold"]),
                {name: RiskThreshold(**fields) for name, fields in document["thresholds"].items()},
                tuple(document["description"]),
                {name: Usual.from_json(fields) for name, fields in later["usual"].items()},
                {name: Habit.from_json(fields) for name, fields in later["habits"].items()},
                int(later["longest_for"]),
                Joint.from_json(later["joint"]) if later["joint"] else None,
                {
                    sensor: {law: Effect(**fields) for law, fields in effects.items()}
                    for sensor, effects in later["signatures"].items()
                },
                tuple(document.get("silenced", ())),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FolderError(f"the alarm thresholds are damaged ({error!r})", "train again") from error


def _weight(times_over: NDArray) -> IntArray:
    """Evidence grows with the logarithm of the excess. Whole numbers add up the same in any order."""
    return (16 * np.log2(2 * np.clip(times_over, 1, 1024))).astype(np.int64)
