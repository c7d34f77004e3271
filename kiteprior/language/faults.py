"""How a phase reports what it finds, and goes on."""

from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

from kiteprior.language import limits
from kiteprior.language.diagnostics import Diagnostic, Fix, Related, did_you_mean
from kiteprior.language.rules.base import LintRule
from kiteprior.language.rules.structure import LimitExceeded, RepeatedStatement
from kiteprior.language.spec import Location
from kiteprior.language.syntax.tree import Node, Token

Place = Node | Token | Location
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_SUGGESTIONS = 50  # Each one searches every name, so a flood of errors gets none past this count.


def locate(place: Place) -> Location:
    return place if isinstance(place, Location) else place.location


class Report:
    def __init__(self) -> None:
        self._found: dict[Diagnostic, None] = {}
        self._suggestions = 0
        self._counts = {"error": 0, "warning": 0}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(self._found)

    @property
    def has_errors(self) -> bool:
        return self._counts["error"] > 0

    @property
    def full(self) -> bool:
        return self._counts["error"] > limits.DIAGNOSTICS

    def add(
        self,
        rule: type[LintRule],
        place: Place,
        message: str,
        hint: str,
        related: Iterable[tuple[Place, str]] = (),
        fix: Fix | None = None,
    ) -> None:
        if self.full:
            return
        if rule.severity == "error" and self._counts["error"] == limits.DIAGNOSTICS:
            rule, related, fix = LimitExceeded, (), None
            message, hint = f"stopped after {limits.DIAGNOSTICS:,} errors", "fix these first"
        notes = [Related(locate(other), text) for other, text in related]
        # A fault inside a component is shown at the `use`, which is the line that its user can change.
        while not isinstance(place, Location) and place.use:
            notes.insert(0, Related(place.location, f"in component `{place.use.component.text}`"))
            place, fix = place.use, None
        diagnostic = Diagnostic(rule.code, rule.severity, message, locate(place), hint, tuple(notes), fix)
        self._counts[rule.severity] += diagnostic not in self._found
        self._found[diagnostic] = None

    def refuse_repeats(self, nodes: Iterable[Node]) -> list[Node]:
        """Reports, and returns, each node that is not the first of its kind."""
        firsts: dict[str, Node] = {}
        repeated = [node for node in nodes if firsts.setdefault(node.kind, node) is not node]
        for node in repeated:
            message, related = (
                f"`{node.first.text}` is given twice",
                [(firsts[node.kind], "first given here")],
            )
            self.add(RepeatedStatement, node, message, "keep one of them", related)
        return repeated

    def attempt(
        self, check: Callable[_Arguments, _Result], *arguments: _Arguments.args, **named: _Arguments.kwargs
    ) -> _Result | None:
        """The result of `check`, or None once its fault has been reported."""
        try:
            return check(*arguments, **named)
        except Fault as fault:
            self.add(*fault.finding)
        except AlreadyReported:
            pass
        return None

    def suggest(self, word: str, choices: Iterable[str]) -> str:
        """A hint that names the nearest choice, or "" if none is near."""
        self._suggestions += 1
        return did_you_mean(word, choices) if self._suggestions <= _SUGGESTIONS else ""


class Fault(Exception):
    """Abandons the part of a statement that is being checked. `Report.attempt` reports it."""

    def __init__(
        self,
        rule: type[LintRule],
        place: Place,
        message: str,
        hint: str,
        related: Iterable[tuple[Place, str]] = (),
        fix: Fix | None = None,
    ) -> None:
        self.finding = (rule, place, message, hint, related, fix)


class AlreadyReported(Exception):
    """Abandons a part that rests on an earlier error, so that one mistake gives one message."""
