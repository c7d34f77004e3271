"""Which laws and assets a refit is about."""

from collections.abc import Sequence
from dataclasses import dataclass

from kiteprior.data.names import nearest_names
from kiteprior.data.notes import quoted
from kiteprior.data.series import Dataset, Span
from kiteprior.errors import ConfigError, DataError
from kiteprior.language.spec import Constraint, Equation
from kiteprior.runs.run import Run


@dataclass(frozen=True)
class Choice:
    laws: list[Constraint]
    assets: list[str]  # Empty for all.
    spans: tuple[Span, ...]


def choose(run: Run, dataset: Dataset, laws: Sequence[str], assets: Sequence[str]) -> Choice:
    """An asset is a series of a fleet, or else a part of the plant, which stands for its laws."""
    spec, parts = run.spec, [part.name for part in run.spec.parts]
    fleet = spec.series_column or any(
        isinstance(law, Equation) and law.per_series for law in spec.constraints
    )
    # Elsewhere a series is called after its file, and a fit under that name would never be used again.
    present = list(dict.fromkeys(series.asset for series in dataset.series)) if fleet else []
    for name in assets:
        if name not in present and name not in parts:
            hint = (
                _choices(name, [*present, *parts])
                or "the spec has no `series` and no part; leave out --asset"
            )
            raise DataError(f"there is no asset called {name!r}", hint)
    members = [name for name in assets if name in present]
    chosen = _laws(run, [*laws, *(name for name in assets if name not in present)])
    if members and (rules := [law.name for law in chosen if not isinstance(law, Equation)]):
        raise ConfigError(
            f"all assets share the limits of {quoted(rules)}", "leave out --asset to refit a rule"
        )
    spans = tuple(
        Span(index, 0, len(series))
        for index, series in enumerate(dataset.series)
        if not members or series.asset in members
    )
    return Choice(chosen, members, spans)


def _laws(run: Run, names: Sequence[str]) -> list[Constraint]:
    """With no name, all laws and balances are meant. A rule is only ever refitted by name."""
    watched = {law.name: law for law in run.spec.constraints if law.name in run.monitor.limits}
    parts = {part.name: [symptom.law for symptom in part.symptoms] for part in run.spec.parts}
    for name in names:
        if name not in watched and name not in parts:
            hint = _choices(name, [*watched, *parts])
            raise ConfigError(f"the run watches no law or part called {name!r}", hint)
    implied = {law for name in names for law in parts.get(name, ())} if names else set(watched)
    laws = [
        law
        for name, law in watched.items()
        if name in names or (name in implied and isinstance(law, Equation))
    ]
    if not laws:
        raise ConfigError(
            "there is no law or balance to refit", "name a rule with --law to relearn its limits"
        )
    return laws


def _choices(name: str, known: Sequence[str]) -> str:
    return f"choose from {quoted(nearest_names(name, known) or known)}" if known else ""
