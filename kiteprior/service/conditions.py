"""Evaluating: what is wrong on one row. It remembers nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from kiteprior.compiler.wording import duration_text
from kiteprior.language.spec import Equation, Priority, Variable
from kiteprior.language.writing import counted
from kiteprior.monitoring.priors import Watched
from kiteprior.monitoring.wording import SEPARATOR, law_cause, with_unit
from kiteprior.runs.run import Run
from kiteprior.service.alarms import PRIORITIES, Kind
from kiteprior.service.config import AlarmRules
from kiteprior.streaming.watcher import Record

BLIND: Final = "blind"


@dataclass(frozen=True)
class Condition:
    kind: Kind
    name: str
    priority: Priority
    cause: str
    detail: str = ""
    suspects: tuple[tuple[int, str], ...] = ()  # Each with its place in the row's ranking.
    ties: frozenset[str] = frozenset()  # Sensors and parts. Conditions that share one are related.
    raises: bool = True  # If not, it only keeps an alarm of its own from clearing.
    strength: float = 0.0  # An alarm has the detail of its strongest row, and among equals of the last.


def is_quiet(record: Record) -> bool:
    return record["health"] == "ok" and not record["alarm"] and not record["drifting"]


class Evaluator:
    def __init__(self, run: Run, rules: AlarmRules) -> None:
        self._spec, self._rules = run.spec, rules
        self._priors = {prior.name: prior for prior in run.monitor.watched(run.spec)}
        self._ties = {name: frozenset(prior.sensors) for name, prior in self._priors.items()}
        for part in run.spec.parts:
            for law in {symptom.law for symptom in part.symptoms} & set(self._ties):
                self._ties[law] |= {part.name}
        last_columns = run.probability_columns()[run.spec.horizon - 1 :: run.spec.horizon]
        self._risk_columns = list(zip(run.spec.events, last_columns, strict=False))

    def conditions(self, record: Record) -> list[Condition]:
        """The most urgent of each kind first."""
        return [*self._of_laws(record), *self._of_forecast(record), *self._of_health(record)]

    def cannot_judge(self, record: Record, kind: Kind, names: Sequence[str]) -> bool:
        """Whether this row is no evidence that such an alarm is over."""
        if record["health"] == BLIND:
            return kind != BLIND
        if kind not in ("law", "drift") or record["health"] == "ok":
            return False
        faulty = _sensor_faults(record).keys()
        return any(
            faulty & set(self._priors[name].sensors)
            or (record["unchecked"] and record.get(f"{name}_residual", 0) is None)
            for name in names
            if name in self._priors
        )

    def _of_laws(self, record: Record) -> Iterator[Condition]:
        broken, drifts = record["broken"], record["drifts"]
        ranked = list(enumerate(filter(None, record["suspects"].split(SEPARATOR))))
        in_alarm = frozenset().union(*(self._ties[name] for name in broken))
        involved = in_alarm.union(*(self._ties[name] for name in drifts))
        for place, name in enumerate([*broken, *drifts]):
            prior, ties = self._priors[name], self._ties[name]
            # The row's own detail is about its leading law.
            detail = _numbers(prior, record) if place else record["detail"]
            suspects = tuple(each for each in ranked if each[1] in ties or each[1] not in involved)
            if place < len(broken):
                jointly = law_cause(prior, jointly=True) if "judged with" in record["cause"] else None
                cause = jointly if jointly and jointly in record["cause"] else law_cause(prior)
                yield Condition("law", name, PRIORITIES[prior.rank], cause, detail, suspects, ties)
            else:
                cause, priority = f"{name} is drifting", self._rules.drift_priority
                yield Condition("drift", name, priority, cause, detail, suspects, ties, not ties & in_alarm)

    def _of_forecast(self, record: Record) -> Iterator[Condition]:
        for cause in record["cause"].split(SEPARATOR) if record["event_likely"] else ():
            for event, column in self._risk_columns:
                if cause.startswith(f"{event.name} likely within "):
                    within = duration_text(self._spec, self._spec.horizon)
                    detail = f"{event.name}: a chance of up to {record[column]:.0%} within {within}"
                    yield Condition(
                        "forecast", event.name, event.priority, cause, detail, strength=record[column]
                    )

    def _of_health(self, record: Record) -> Iterator[Condition]:
        is_blind, rules = record["health"] == BLIND, self._rules
        faults = _sensor_faults(record)
        if is_blind:
            detail = record["sensor_faults"] or f"{counted(record['unchecked'], 'law')} unchecked"
            suspects = tuple(enumerate(faults)) if len(faults) < len(self._spec.variables) else ()
            yield Condition(BLIND, BLIND, rules.blind_priority, "no law can be checked", detail, suspects)
        detail = f"{counted(record['unchecked'], 'law')} cannot be checked" if record["unchecked"] else ""
        for place, (name, fault) in enumerate(faults.items()):
            told = is_blind or f"range of {name}" in record["broken"]
            cause, suspects = f"{name} is {fault}", ((place, name),)
            yield Condition("sensor", name, rules.sensor_priority, cause, detail, suspects, raises=not told)


def _sensor_faults(record: Record) -> dict[str, str]:
    parts = (each.rpartition(" ") for each in record["sensor_faults"].split(SEPARATOR) if each)
    return {name: fault for name, _, fault in parts}


def _numbers(prior: Watched, record: Record) -> str:
    def shown(value: float | None, unit: str = "") -> str:
        return "missing" if value is None else with_unit(f"{value:.5g}", unit)

    law = prior.subject
    if isinstance(law, Variable):
        return f"{law.name}: measured {shown(record['readings'][law.name], law.unit.text)}"
    if isinstance(law, Equation):
        measured, expected = (
            shown(record[f"{law.name}_{side}"], law.measured.unit.text) for side in ("measured", "expected")
        )
        return f"{law.name}: {law.measured.text} measured {measured}, expected {expected}"
    return f"{law.name}: " + ", ".join(f"{name} {shown(record['readings'][name])}" for name in prior.sensors)
