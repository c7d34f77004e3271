"""New coefficients and spreads, for as much of each law as the new rows can speak for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kiteprior.compiler.equation_fit import fit_equation
from kiteprior.compiler.equation_rows import EquationRows
from kiteprior.compiler.residuals import rule_residual
from kiteprior.compiler.sample import Sample
from kiteprior.compiler.state import EquationFit, FittedState, Groups
from kiteprior.data.notes import listing
from kiteprior.data.series import IntArray, Note
from kiteprior.language.spec import Constraint, Equation, Rule
from kiteprior.runs.refitting.groups import EVERYTHING, Key, groups_of, refit_group, title, with_fits

_FEWEST_ROWS = 40  # With fewer, a law would lose its drift test.


@dataclass(frozen=True, eq=False)
class Scope:
    """What was refitted of one law."""

    law: Constraint
    rows: Mapping[Key, IntArray]  # For each group that has a new fit, its places among the normal rows.
    whole: bool  # Nothing of the old fit is left, so its limits are learned anew too.
    apart: Collection[str] = ()  # The assets that have a fit of their own.

    def covers(self, asset: str) -> bool:
        """Whether the asset's fit is among the new ones. One of its own outlasts that of the rest."""
        return self.whole or asset in self.assets or (None in self.assets and asset not in self.apart)

    @property
    def assets(self) -> set[str | None]:
        return {asset for asset, _ in self.rows}

    def part(self, start: int, stop: int) -> "Scope":
        """Of a stretch of the normal rows, with places counted from its start."""
        inside = {key: rows[(start <= rows) & (rows < stop)] - start for key, rows in self.rows.items()}
        return replace(self, rows={key: rows for key, rows in inside.items() if len(rows)})


def refit_laws(
    state: FittedState,
    laws: Sequence[Constraint],
    assets: Collection[str],
    normal: Sample,
    notes: list[Note],
    *,
    vouched: bool = False,
) -> tuple[FittedState, list[Scope]]:
    """Each of `assets` gets a fit of its own, and the other assets keep theirs.

    If the rows are `vouched` for, none is left out for lying far off.
    """
    equations, scopes = dict(state.equations), []
    for law in laws:
        if isinstance(law, Equation):
            equations[law.name], scope = _refit_equation(
                law, equations[law.name], assets, normal, notes, vouched
            )
        else:
            scope = _rule_scope(law, normal, notes)
        if scope.rows:
            scopes.append(scope)
    return replace(state, equations=equations), scopes


def _rule_scope(rule: Rule, normal: Sample, notes: list[Note]) -> Scope:
    rows = np.flatnonzero(~np.isnan(normal.gather(lambda each: rule_residual(rule, each))))
    if len(rows) < _FEWEST_ROWS:
        notes.append(_too_few(rule, [EVERYTHING]))
        return Scope(rule, {}, whole=False)
    return Scope(rule, {EVERYTHING: rows}, whole=True)


def _refit_equation(
    law: Equation, old: EquationFit, assets: Collection[str], normal: Sample, notes: list[Note], vouched: bool
) -> tuple[EquationFit, Scope]:
    if assets and old.coefficients is None:
        message = f"{law.name} was never fitted, so no asset can depart from it; leave out --asset"
        notes.append(Note("unfitted", message, warning=True))
        return old, Scope(law, {}, whole=False)
    groups, data = groups_of(old), EquationRows.of(law, normal)
    places, names = normal.assets()
    each_its_own = law.per_series and bool(groups.assets)
    apart = assets or (names if each_its_own else groups.assets)
    owners = [name if name in apart else None for name in names]
    modes = law.per_modes.names if law.per_modes and old.groups else [None]
    members = _members(owners, places[data.usable], modes, data.modes)
    ready = {key: rows for key, rows in members.items() if len(rows) >= _FEWEST_ROWS}
    # Whatever had a fit of its own must not lose it for being absent from the new rows.
    owed = members if assets else _fits_in_use(law, groups)
    if lacking := [key for key in owed if key not in ready]:
        notes.append(_too_few(law, lacking))
    whole = not (assets or lacking) and (each_its_own or not groups.assets)
    usable = np.flatnonzero(data.usable)
    scope = Scope(law, {key: usable[rows] for key, rows in ready.items()}, whole, apart)
    if not ready:
        return old, scope
    if whole:
        new = fit_equation(law, normal, notes, vouched=vouched)
        return (old, replace(scope, rows={})) if new.coefficients is None else (new, scope)
    fits = [refit_group(law, groups, key, data, rows, vouched=vouched) for key, rows in ready.items()]
    return replace(old, groups=with_fits(groups, fits)), scope


def _members(
    owners: Sequence[str | None], series: IntArray, modes: Sequence[str | None], in_mode: IntArray
) -> dict[Key, IntArray]:
    """Each group's rows. `series` has each row's place in `owners`, and `in_mode` its place in `modes`."""
    assets = {owner: place for place, owner in enumerate(dict.fromkeys(owners))}
    keys = [(asset, mode) for asset in assets for mode in modes]
    codes = np.array([assets[owner] for owner in owners])[series] * len(modes) + in_mode % len(modes)
    cuts = np.cumsum(np.bincount(codes, minlength=len(keys)))[:-1]
    return dict(zip(keys, np.split(np.argsort(codes, kind="stable"), cuts), strict=True))


def _fits_in_use(law: Equation, groups: Groups) -> list[Key]:
    """Not those that others only leaned on."""
    keys = [(fit.series, fit.mode) for fit in groups.fits]
    if law.per_series and groups.assets:
        keys = [key for key in keys if key[0] is not None]
    return [key for key in keys if key[1] is not None] or keys


def _too_few(law: Constraint, keys: Sequence[Key]) -> Note:
    which = listing([title(law.name, key) for key in keys])
    message = f"the old baseline stays for {which}: it can be checked on under {_FEWEST_ROWS} normal rows"
    return Note("too-few-rows", message, warning=True)
