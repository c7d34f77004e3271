"""Grouping: from the conditions of each moment to alarms that are raised once and do not chatter.

It keeps time in ticks: rows for an asset, and seconds for a whole monitor.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from kiteprior.language.spec import Priority
from kiteprior.monitoring.wording import MOST_CAUSES, SEPARATOR
from kiteprior.service.alarms import Kind, rank
from kiteprior.service.conditions import Condition


@dataclass(frozen=True)
class Timing:
    raise_after: Mapping[Kind, int] = field(default_factory=dict)  # Steps; one for the other kinds.
    clear_after: float = 0
    chatter_within: float = 0
    group_within: float = -1


@dataclass(frozen=True)
class Description:
    """The fields of an alarm that its conditions decide."""

    names: tuple[str, ...]
    priority: Priority
    cause: str
    detail: str
    suspects: tuple[str, ...]


@dataclass(eq=False)
class AlarmGroup:
    """One alarm, from its raising until it has been clear for too long to count as coming back."""

    kind: Kind
    began: float
    seen: float
    priority: Priority = "low"
    names: list[str] = field(default_factory=list)
    ties: list[str] = field(default_factory=list)
    stands: bool = False
    chatters: bool = False
    strength: float = 0.0
    detail: str = ""
    alarm: int | None = None  # Its number in the journal, once it is there.


@dataclass(frozen=True)
class Change:
    action: Literal["raised", "returned", "escalated", "joined", "continued", "cleared"]
    group: AlarmGroup
    description: Description | None = None


class Grouper:
    """Follows one asset, or one monitor as a whole."""

    def __init__(self, timing: Timing, saved: Mapping[str, Any] | None = None) -> None:
        self._timing, saved = timing, saved or {}
        self._groups = [AlarmGroup(**fields) for fields in saved.get("groups", ())]
        self._counts: dict[str, int] = saved.get("counts", {})

    def to_json(self) -> dict[str, Any]:
        return {"groups": list(map(vars, self._groups)), "counts": self._counts} if self.is_busy else {}

    @property
    def is_busy(self) -> bool:
        """If not, a step with no condition changes nothing."""
        return bool(self._groups or self._counts)

    def stands(self, kind: Kind) -> bool:
        return any(group.stands and group.kind == kind for group in self._groups)

    def step(
        self,
        tick: float,
        conditions: Sequence[Condition],
        cannot_judge: Callable[[Kind, Sequence[str]], bool] = lambda kind, names: False,
    ) -> list[Change]:
        window = self._timing.chatter_within
        self._groups = [group for group in self._groups if group.stands or tick - group.seen <= window]
        changes = self._present(tick, self._delayed(conditions))
        present = {change.group for change in changes}
        for group in self._groups:
            if not group.stands or group in present:
                continue
            if cannot_judge(group.kind, group.names):
                group.seen = tick
            elif tick - group.seen >= max(self._timing.clear_after, window * group.chatters):
                group.stands, group.seen = False, tick
                changes.append(Change("cleared", group))
        return changes

    def declare(self, tick: float, condition: Condition) -> list[Change]:
        """Between steps: it raises at once, and says nothing of the other alarms."""
        return self._present(tick, [condition])

    def _delayed(self, conditions: Sequence[Condition]) -> list[Condition]:
        """A step without the condition takes one off its count, so a flickering one is raised too."""
        before, delayed = self._counts, []
        self._counts = {key: count - 1 for key, count in before.items() if count > 1}
        for condition in conditions:
            key, needed = (
                f"{condition.kind} {condition.name}",
                self._timing.raise_after.get(condition.kind, 1),
            )
            if condition.raises and needed > 1:
                self._counts[key] = min(before.get(key, 0) + 1, needed)
                condition = replace(condition, raises=self._counts[key] == needed)
            delayed.append(condition)
        return delayed

    def _present(self, tick: float, conditions: Sequence[Condition]) -> list[Change]:
        members: dict[AlarmGroup, list[Condition]] = {}
        named = {group: len(group.names) for group in self._groups}
        for condition in conditions:
            if group := self._home(tick, condition):
                members.setdefault(group, []).append(condition)
                group.names += [condition.name] * (condition.name not in group.names)
                group.ties = sorted(condition.ties.union(group.ties))
                group.seen = tick
        return [self._change(group, own, named.get(group, 0)) for group, own in members.items()]

    def _home(self, tick: float, condition: Condition) -> AlarmGroup | None:
        alike = [group for group in self._groups if group.kind == condition.kind]
        own = [group for group in alike if condition.name in group.names]
        if not condition.raises:
            return next((group for group in own if group.stands), None)
        if home := next(iter(own), None) or next(self._related(tick, condition, alike), None):
            return home
        self._groups.append(AlarmGroup(condition.kind, began=tick, seen=tick))
        return self._groups[-1]

    def _related(
        self, tick: float, condition: Condition, alike: Sequence[AlarmGroup]
    ) -> Iterator[AlarmGroup]:
        """Anything else gets its own alarm, so that it cannot hide behind one that was acknowledged."""
        for group in alike:
            if (group.stands or group.began == tick) and (
                condition.ties.intersection(group.ties) or tick - group.began <= self._timing.group_within
            ):
                yield group

    def _change(self, group: AlarmGroup, members: Sequence[Condition], named_before: int) -> Change:
        stood, before = group.stands, group.priority
        group.stands, group.priority = True, max([before, *(each.priority for each in members)], key=rank)
        if members[0].strength >= group.strength:
            group.strength, group.detail = members[0].strength, members[0].detail
        description = _described(group, members)
        if not named_before:
            return Change("raised", group, description)
        if not stood:
            group.chatters = True
            return Change("returned", group, description)
        if group.priority != before:
            return Change("escalated", group, description)
        return Change("joined" if len(group.names) > named_before else "continued", group, description)


def _described(group: AlarmGroup, members: Sequence[Condition]) -> Description:
    causes = [each.cause for each in members]
    if len(causes) > MOST_CAUSES:
        causes[MOST_CAUSES:] = [f"{len(causes) - MOST_CAUSES} more"]
    suspects = tuple(name for _, name in sorted({pair for each in members for pair in each.suspects}))
    return Description(tuple(group.names), group.priority, SEPARATOR.join(causes), group.detail, suspects)
