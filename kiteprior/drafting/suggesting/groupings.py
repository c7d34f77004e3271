"""Ways to part the rows, so that a law has a fit for each mode or machine, or holds only while running."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kiteprior.data.series import FloatArray, IntArray
from kiteprior.drafting.suggesting.proposals import Proposal, Section
from kiteprior.drafting.suggesting.quantities import is_external
from kiteprior.drafting.suggesting.readings import Readings, resolution
from kiteprior.drafting.suggesting.spelling import plainest, quantity
from kiteprior.drafting.suggesting.terms import lagged, reading
from kiteprior.drafting.text import NamePool
from kiteprior.language.expressions import readings as sensors_in
from kiteprior.language.spec import Variable

_MOST_FOUND = 12
_MOST_MODES = 6
_SMALLEST_SHARE = 0.03
_FEWEST_VISITS = 6
_NARROW = 0.2  # Of a sensor's whole spread.
_GAP = 0.08  # Of a sensor's span, with next to no readings in it.
_DRIVES = (
    "status",
    "flow",
    "speed",
    "current",
    "power",
    "signal",
)  # The plainest sign of running comes first.
_STOPPED = 0.02  # Of a sensor's working top.
_SHORTEST_STOPS = 0.15  # A share of the rows, that it must both run and stand.
_SETTLING, _MOST_SETTLING = 1800.0, 3  # Seconds, and steps.
_MOST_RUNNINGS = 3


@dataclass(frozen=True, eq=False)
class Grouping:
    members: tuple[IntArray, ...]  # The rows of each group.
    clause: str = ""  # What follows `per`.
    sensors: tuple[str, ...] = ()  # Those that decide the group.
    declaration: Proposal | None = None  # Of modes that the spec lacks.
    guard: str = ""  # What follows `when`, if its only group is the rows on which something runs.


def pooled(readings: Readings) -> Grouping:
    return Grouping((np.arange(readings.rows),))


def find_groupings(readings: Readings, names: NamePool) -> list[Grouping]:
    declared = [
        Grouping(_members(readings.sample.value(modes.index)), modes.name, sensors_in(modes.index))
        for modes in readings.spec.modes
    ]
    found = list(declared)
    # Of two sensors that part the rows alike, a status says it best. Even parts come before uneven ones.
    candidates = sorted(
        _stepped(readings), key=lambda each: (each[0].kind != "status", -min(map(len, each[2])))
    )
    for variable, cuts, members in candidates:
        if len(found) < len(declared) + _MOST_FOUND and not any(
            _alike(members, each.members) for each in found
        ):
            found.append(_modes(readings, variable, cuts, members, names))
    if readings.history.is_fleet:
        found.append(Grouping(_members(readings.sample.assets()[0].astype(np.float64)), "series"))
    return [each for each in found if len(each.members) > 1]


def find_runnings(readings: Readings) -> list[Grouping]:
    """The rows on which something has been running for a while. Pipes and bearings agree only then."""
    spec, found = readings.spec, list[Grouping]()
    settling = min(int(_SETTLING // spec.step), _MOST_SETTLING, spec.context) * (not spec.counted)
    drives = [each for name in readings.moving if (each := readings.variables[name]).kind in _DRIVES]
    for variable in sorted(drives, key=lambda each: _DRIVES.index(each.kind)):
        (low, high), name = readings.span(variable.name), variable.name
        stopped = np.abs(readings.declared(name)) <= _STOPPED * high
        if high <= 0 or low < -_STOPPED * high or stopped.mean() < _SHORTEST_STOPS or is_external(variable):
            continue
        cut = plainest(0.15 * high, 0.3 * high)
        terms = [reading(name), *[lagged(spec, name, settling)] * bool(settling)]
        values = np.array([readings.sample.value(term.expressions[0]) for term in terms])
        rows = np.flatnonzero((values > cut * variable.unit.scale).all(axis=0))
        if len(rows) >= _SHORTEST_STOPS * readings.rows and all(
            len(np.setxor1d(rows, other.members[0], True)) > _SMALLEST_SHARE * readings.rows
            for other in found
        ):
            above = "" if variable.kind == "status" else f" > {quantity(cut, variable.unit)}"
            found.append(
                Grouping((rows,), guard=" and ".join(term.text + above for term in terms), sensors=(name,))
            )
    return found[:_MOST_RUNNINGS]


def _members(labels: FloatArray) -> tuple[IntArray, ...]:
    return tuple(np.flatnonzero(labels == label) for label in np.unique(labels[~np.isnan(labels)]))


def _stepped(readings: Readings) -> Iterator[tuple[Variable, list[float], tuple[IntArray, ...]]]:
    """The sensors that keep returning to a few distinct levels, and where to cut between those."""
    for name in readings.moving:
        values = readings.declared(name)
        cuts = _kept_cuts(values, _gaps(values[~np.isnan(values)]))
        members = _members(np.where(np.isnan(values), np.nan, np.digitize(values, cuts)))
        if not 1 < len(members) <= _MOST_MODES:
            continue
        # One level may be broad, as of a pump that runs at any speed or not at all.
        broad = sum(np.std(values[rows]) > _NARROW * np.nanstd(values) for rows in members)
        # A level that was seldom held may only mark a period, in which any sensor that wanders is different.
        recurring = all(
            1 + (np.diff(rows) > 1).sum() >= _FEWEST_VISITS and np.ptp(rows) > readings.rows / 2
            for rows in members
        )
        if broad <= 1 and recurring:
            yield readings.variables[name], cuts, members


def _gaps(values: FloatArray) -> list[float]:
    """A plain number in each wide gap. One count of a coarse sensor is none, unless it counts stages."""
    # Between neighbours on this ladder lies one reading in two hundred, so a few strays close no gap.
    ladder = np.quantile(values, np.linspace(0.005, 0.995, 199), method="nearest")
    count = resolution(values)
    wide = np.diff(ladder) > max(_GAP * (ladder[-1] - ladder[0]), 1.5 * count if count < 1 else 0.0)
    ends = zip(ladder[:-1][wide], ladder[1:][wide], strict=True)
    return [plainest(0.7 * low + 0.3 * high, 0.3 * low + 0.7 * high) for low, high in ends]


def _kept_cuts(values: FloatArray, cuts: list[float]) -> list[float]:
    """A level that few rows hold joins the one below it."""
    values, kept = values[~np.isnan(values)], [-np.inf]
    for cut in cuts:
        if min(((values >= kept[-1]) & (values < cut)).mean(), (values >= cut).mean()) >= _SMALLEST_SHARE:
            kept.append(cut)
    return kept[1:]


def _alike(first: tuple[IntArray, ...], second: tuple[IntArray, ...]) -> bool:
    shared = sum(max(len(np.intersect1d(rows, other, True)) for other in second) for rows in first if second)
    return len(first) == len(second) and shared >= (1 - _SMALLEST_SHARE / 2) * sum(map(len, first))


def _modes(
    readings: Readings, variable: Variable, cuts: list[float], members: tuple[IntArray, ...], names: NamePool
) -> Grouping:
    sensor, name = variable.name, names.new(f"{variable.name}_mode")
    if variable.kind == "status":
        words, conditions = ["off", "on"], [f"not {sensor}"]
    else:
        words = {2: ["low", "high"], 3: ["low", "middle", "high"]}.get(len(members), list("123456"))
        conditions = [f"{sensor} < {quantity(cut, variable.unit)}" for cut in cuts]
    endings = [*(f"when {condition}" for condition in conditions), "otherwise"]
    lines = [
        f"  {names.new(f'{sensor}_{word}')} {ending}" for word, ending in zip(words, endings, strict=False)
    ]
    shares = ", ".join(f"{len(rows) / readings.rows:.0%}" for rows in members)
    evidence = f"{sensor} keeps to {len(members)} levels, on {shares} of the rows."
    declaration = Proposal(Section.MODES, name, "\n".join([f"modes {name} {{", *lines, "}"]), evidence)
    return Grouping(members, name, (sensor,), declaration)
