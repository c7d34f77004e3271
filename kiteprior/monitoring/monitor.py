"""A fitted monitor: from residuals and forecasts to the alarm columns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiteprior.compiler.stretches import held, trailing_total
from kiteprior.compiler.tensors import SeriesTensors
from kiteprior.data.series import IntArray
from kiteprior.errors import FolderError
from kiteprior.language.spec import Spec
from kiteprior.monitoring.causes import describe_causes
from kiteprior.monitoring.evidence import Watched, excess, watched_priors

FORMAT_VERSION = 1
USUAL_HOLD = 8


@dataclass(frozen=True)
class RiskThreshold:
    probability: float = 0.5  # From here up, the event counts as likely within the horizon.
    raises_alarm: bool = False


@dataclass(frozen=True)
class Monitor:
    limits: Mapping[str, tuple[float, ...]]  # By prior: the highest normal departure over 1, 3, 9… rows.
    hold: int  # Rows for which an alarm stands after its last evidence.
    thresholds: Mapping[str, RiskThreshold]  # By event; empty with no forecaster.
    description: tuple[str, ...] = ()  # Sentences on the thresholds and where they came from.

    @property
    def forecast_hold(self) -> int:
        """A short hold may suit the laws, but a probability near its threshold would chatter."""
        return max(self.hold, USUAL_HOLD)

    @property
    def memory(self) -> int:
        """How many earlier rows a row's judgement depends on. Judging just those gives the same result."""
        longest_window = max((3 ** (len(limits) - 1) for limits in self.limits.values()), default=1)
        return max(longest_window - 1 + self.hold, self.forecast_hold)

    def judge(self, spec: Spec, tensors: SeriesTensors, risk: NDArray | None = None) -> dict[str, NDArray]:
        """The columns `alarm`, `cause`, `law_broken` and `event_likely`.

        `risk` is rows × events: the probability of each within the horizon.
        """
        rows = len(tensors.values)
        priors, weights = self._broken_priors(spec, tensors)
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

    def _broken_priors(self, spec: Spec, tensors: SeriesTensors) -> tuple[list[Watched], NDArray]:
        """The priors that are ever broken, and rows × priors of the evidence that stands against each."""
        priors, columns = [], []
        for prior in watched_priors(spec):
            if prior.name not in self.limits:
                continue
            departure, limits = prior.departure(tensors), self.limits[prior.name]
            if (departure > min(limits)).any():
                priors.append(prior)
                weight = trailing_total(_weight(excess(departure, limits)), self.hold + 1)
                columns.append(weight.astype(np.int32))
        return priors, np.column_stack(columns) if columns else np.zeros((len(tensors.values), 0), np.int32)

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "limits": {name: list(limits) for name, limits in self.limits.items()},
            "hold": self.hold,
            "thresholds": {name: asdict(threshold) for name, threshold in self.thresholds.items()},
            "description": list(self.description),
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Monitor":
        try:
            if document["format_version"] > FORMAT_VERSION:
                raise FolderError("the alarm thresholds are from a newer release", "upgrade kiteprior")
            return cls(
                {name: tuple(map(float, limits)) for name, limits in document["limits"].items()},
                int(document["hold"]),
                {name: RiskThreshold(**fields) for name, fields in document["thresholds"].items()},
                tuple(document["description"]),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FolderError(f"the alarm thresholds are damaged ({error!r})", "train again") from error


def _weight(times_over: NDArray) -> IntArray:
    """Evidence grows with the logarithm of the excess. Whole numbers add up the same in any order."""
    return np.where(times_over > 1, 16 * np.log2(2 * np.clip(times_over, 1, 1024)), 0).astype(np.int64)
