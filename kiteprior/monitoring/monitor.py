"""A fitted monitor: from residuals and forecasts to the alarm columns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.identity import cached_by_identity
from kiteprior.compiler.screening import Extent, Sieve
from kiteprior.compiler.stretches import held
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import BoolArray, FloatArray, Note
from kiteprior.errors import FolderError
from kiteprior.language.spec import Spec
from kiteprior.monitoring.alarms import Breach, Panel
from kiteprior.monitoring.causes import describe_causes
from kiteprior.monitoring.clearing import rows_recalled
from kiteprior.monitoring.diagnosis.signatures import Effect, Signatures
from kiteprior.monitoring.joint import Joint
from kiteprior.monitoring.priors import Watched, watched_priors
from kiteprior.monitoring.sensors import Habit
from kiteprior.monitoring.thresholds.tails import Usual
from kiteprior.monitoring.trail import Trail

FORMAT_VERSION = 2
USUAL_HOLD = 8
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

    def sieve(self, spec: Spec) -> Sieve:
        return _sieve(self, spec)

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
        rows, breaches = len(tensors.values), self.breaches(spec, tensors, applies)
        weights = np.array([breach.weight for breach in breaches], np.int32).reshape(len(breaches), rows).T
        likely = held(self.over_threshold(spec, risk, rows), self.forecast_hold)
        return self.alarm_columns(spec, [breach.prior for breach in breaches], weights, likely)

    def over_threshold(self, spec: Spec, risk: NDArray | None, rows: int) -> BoolArray:
        over = np.zeros((rows, len(spec.events)), dtype=bool)
        for column, event in enumerate(spec.events):
            if risk is not None and (threshold := self.thresholds.get(event.name)):
                over[:, column] = risk[:, column] >= threshold.probability
        return over

    def alarm_columns(
        self, spec: Spec, priors: Sequence[Watched], weights: NDArray, likely: BoolArray
    ) -> dict[str, NDArray]:
        """`weights` is rows × priors, and `likely` rows × events."""
        raises = [self.thresholds.get(event.name, RiskThreshold()).raises_alarm for event in spec.events]
        alarming = likely & np.array(raises, dtype=bool)
        law_broken = np.asarray(weights.any(axis=1))
        alarm: NDArray = law_broken | alarming.any(axis=1)
        cause = np.full(len(alarm), "", dtype=object)
        if alarm.any():
            cause[alarm] = describe_causes(spec, priors, weights[alarm], alarming[alarm])
        return {
            "alarm": alarm.astype(np.int8),
            "cause": cause,
            "law_broken": law_broken.astype(np.int8),
            "event_likely": np.asarray(likely.any(axis=1), dtype=np.int8),
        }

    def breaches(self, spec: Spec, tensors: SeriesTensors, applies: BoolArray | None = None) -> list[Breach]:
        """`applies` is rows × laws."""
        trail = self._trail(spec, tensors, applies)
        return self.panel(spec).breaches(trail, self.hold, clears=not self.is_first_format)

    def _trail(self, spec: Spec, tensors: SeriesTensors, applies: BoolArray | None = None) -> Trail:
        rows, scaled = np.arange(len(tensors.values)), tensors.scaled_residuals
        applies = np.ones(scaled.shape, dtype=bool) if applies is None else applies
        likely = self.over_threshold(spec, None, len(rows))
        return self.panel(spec).trail(tensors, scaled, applies, likely, rows, ages=rows)

    def watched(self, spec: Spec) -> list[Watched]:
        """The same objects each time, since they remember which sensors they read."""
        return list(self.panel(spec).priors)

    def panel(self, spec: Spec) -> Panel:
        return _panel(self, spec)

    def jointly(self, spec: Spec) -> Joint:
        return self.panel(spec).joint

    def joint_residuals(self, spec: Spec, tensors: SeriesTensors) -> FloatArray:
        """Rows × the joint laws."""
        return self.panel(spec).joint_residuals(self._trail(spec, tensors))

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


@cached_by_identity
def _sieve(monitor: Monitor, spec: Spec) -> Sieve:
    return Sieve(spec.variables, monitor.extents(spec))


@cached_by_identity
def _panel(monitor: Monitor, spec: Spec) -> Panel:
    priors = [prior for prior in watched_priors(spec) if prior.name in monitor.limits]
    limits = [monitor.limits[prior.name] for prior in priors]
    # An earlier monitor learned no correlations.
    joint = monitor.joint or Joint.independent([prior.name for prior in priors if prior.graded])
    return Panel(spec, priors, limits, [monitor.usual_of(prior) for prior in priors], joint)
