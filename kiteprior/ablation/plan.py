"""Which questions an ablation asks, and the fewest trainings that answer them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from kiteprior.errors import ConfigError
from kiteprior.language.spec import Spec
from kiteprior.learning.config import Config
from kiteprior.learning.priors import STATIC_KINDS, Arm, Prior, list_priors, select_priors
from kiteprior.learning.routing import Routing

ARMS = ("full", "absent", "zeroed", "shuffled", "alone")


@dataclass(frozen=True)
class Subject:
    """One prior, or several that are switched together."""

    name: str
    members: tuple[Prior, ...]

    @property
    def kind(self) -> str:
        return self.members[0].kind if [self.name] == [prior.name for prior in self.members] else "group"

    def arm(self, name: str) -> Arm:
        if name == "full":
            return Arm()
        members = self.members
        if name == "alone":
            # A static prior would bring the sensors back, and the point is to see the rest without them.
            members = tuple(prior for prior in members if prior.kind not in STATIC_KINDS) or members
        return Arm(**{name: tuple(prior.name for prior in members)})


@dataclass(frozen=True)
class Training:
    key: str  # Equal for arms that give the network the same inputs.
    title: str
    arm: Arm
    seed: int
    label_fraction: float


@dataclass(frozen=True)
class Plan:
    subjects: tuple[Subject, ...]
    arms: tuple[str, ...]
    seeds: tuple[int, ...]
    label_fractions: tuple[float, ...]  # Largest first.
    trainings: tuple[Training, ...]
    keys: dict[tuple[Subject, str, int, float], str]


def _subjects(spec: Spec, words: Sequence[str]) -> tuple[Subject, ...]:
    if not words:
        priors = list_priors(spec)
        subjects = [Subject(prior.name, (prior,)) for prior in priors]
        for kind in dict.fromkeys(prior.kind for prior in priors):
            subjects.append(Subject(kind, tuple(prior for prior in priors if prior.kind == kind)))
        return tuple(dict.fromkeys([*subjects, Subject("all", priors)]))
    subjects = [Subject(word, select_priors(spec, [word])) for word in dict.fromkeys(words)]
    for subject in subjects:
        if not subject.members:
            declared = ", ".join(prior.name for prior in list_priors(spec))
            raise ConfigError(f"the spec has no prior of the kind {subject.name!r}", f"it has {declared}")
    return tuple(subjects)


def _arms(names: Sequence[str]) -> tuple[str, ...]:
    for name in names:
        if name not in ARMS:
            raise ConfigError(f"there is no arm called {name!r}", f"choose from {', '.join(ARMS)}")
    return tuple(name for name in ARMS if not names or name in ("full", "absent", *names))


def _inputs_digest(spec: Spec, config: Config, arm: Arm, seed: int) -> str:
    routing = Routing(spec, arm, clock=config.model.clock, seed=seed)
    digest = hashlib.sha256(repr((routing.past, routing.future)).encode())
    for static in (routing.descriptors(), routing.adjacency()):
        digest.update((static + 0.0).tobytes())  # Adding zero turns -0.0 into 0.0.
    return digest.hexdigest()[:16]


def make_plan(
    spec: Spec,
    config: Config,
    *,
    seeds: int,
    priors: Sequence[str] = (),
    arms: Sequence[str] = (),
    label_fractions: Sequence[float] = (),
) -> Plan:
    if seeds < 1:
        raise ConfigError(f"an ablation needs at least one seed, not {seeds}", "3 to 10 is usual")
    fractions = sorted(set(map(float, label_fractions or [config.finetune.label_fraction])), reverse=True)
    for fraction in fractions:
        if not 0 < fraction <= 1:
            raise ConfigError(f"the label fraction {fraction:g} is not in (0, 1]", "a quarter is 0.25")
    subjects, arm_names = _subjects(spec, priors), _arms(arms)
    trainings: dict[str, Training] = {}
    keys = {}
    for seed, subject, name in product(range(seeds), subjects, arm_names):
        arm = subject.arm(name)
        digest = _inputs_digest(spec, config, arm, seed)
        for fraction in fractions:
            key = keys[subject, name, seed, fraction] = f"{digest}-seed{seed}-labels{fraction}"
            title = "full" if name == "full" else f"{subject.name} {name}"
            trainings.setdefault(key, Training(key, title, arm, seed, fraction))
    return Plan(subjects, arm_names, tuple(range(seeds)), tuple(fractions), tuple(trainings.values()), keys)
