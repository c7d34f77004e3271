"""The priors of a spec by name and kind, and the arms that switch them off."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from kiteprior.compiler.margins import margins
from kiteprior.compiler.tensors import Margin
from kiteprior.errors import ConfigError
from kiteprior.language.spec import UNBOUNDED, Spec

KINDS = (
    "identity",
    "bounds",
    "margin",
    "period",
    "calendar",
    "known",
    "conserve",
    "law",
    "rule",
    "control",
    "cause",
)
_GROUPS = {
    "all": KINDS,
    "clock": ("period", "calendar"),
    "residuals": ("conserve", "law", "rule", "control"),
    "graph": ("cause",),
}
# These describe the sensors and carry no signal of their own.
STATIC_KINDS = ("identity", "bounds", "cause")

Treatment = Literal["true", "absent", "zeroed", "shuffled"]


@dataclass(frozen=True)
class Prior:
    name: str
    kind: str


def margin_prior(margin: Margin) -> Prior:
    return (
        Prior(f"margin_{margin.owner}", "margin") if margin.source == "event" else Prior("bounds", "bounds")
    )


def list_priors(spec: Spec) -> tuple[Prior, ...]:
    """All bounds together are one prior, as are all identities and the whole causal graph."""
    priors = [Prior("identity", "identity")]
    if any(bounds != UNBOUNDED for variable in spec.variables for bounds in (variable.range, variable.warn)):
        priors.append(Prior("bounds", "bounds"))
    priors += [margin_prior(margin) for margin in margins(spec)]
    priors += [Prior(period.name, "period") for period in spec.periods]
    priors += [Prior(calendar.name, "calendar") for calendar in spec.calendars]
    priors += [Prior(variable.name, "known") for variable in spec.variables if variable.known]
    priors += [Prior(constraint.name, constraint.kind) for constraint in spec.constraints]
    if spec.edges:
        priors.append(Prior("cause", "cause"))
    return tuple(dict.fromkeys(priors))


def select_priors(spec: Spec, words: Iterable[str]) -> tuple[Prior, ...]:
    """The priors that the words stand for. A word is a name, a kind or a group of kinds."""
    priors = list_priors(spec)
    chosen: set[Prior] = set()
    for word in words:
        named = {prior for prior in priors if prior.name == word}
        if word == "all" or (not named and word in (*KINDS, *_GROUPS)):
            named = {prior for prior in priors if prior.kind in _GROUPS.get(word, (word,))}
        elif not named:
            offered = list(dict.fromkeys([*(p.name for p in priors), *(p.kind for p in priors), *_GROUPS]))
            nearest = difflib.get_close_matches(word, offered) or offered[:40]
            raise ConfigError(f"the spec has no prior called {word!r}", f"try {', '.join(nearest)}")
        chosen |= named
    return tuple(prior for prior in priors if prior in chosen)


@dataclass(frozen=True)
class Arm:
    """What happens to the priors in one training. Each field holds words that `select_priors` takes.

    A zeroed or shuffled prior keeps its input and loses its content. `alone` drops every other prior,
    and blanks the sensors too unless it names a static prior, which means nothing without them.
    """

    absent: tuple[str, ...] = ()
    zeroed: tuple[str, ...] = ()
    shuffled: tuple[str, ...] = ()
    alone: tuple[str, ...] = ()

    def treatments(self, spec: Spec) -> dict[Prior, Treatment]:
        kept = select_priors(spec, self.alone or ["all"])
        result: dict[Prior, Treatment] = {p: "true" if p in kept else "absent" for p in list_priors(spec)}
        result |= dict.fromkeys(select_priors(spec, self.shuffled), "shuffled")
        result |= dict.fromkeys(select_priors(spec, self.zeroed), "zeroed")
        result |= dict.fromkeys(select_priors(spec, self.absent), "absent")
        return result

    def blanks_sensors(self, spec: Spec) -> bool:
        alone = select_priors(spec, self.alone)
        return bool(alone) and all(prior.kind not in STATIC_KINDS for prior in alone)


ALL_PRIORS = Arm()
