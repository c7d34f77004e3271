"""Which levels, flows, statuses and pressures of a network are measured, and under what names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kiteprior.drafting.epanet.network import Network
from kiteprior.drafting.text import NamePool, Signal, number
from kiteprior.errors import DataError
from kiteprior.language.units import parse_unit

# The first of each is used for names when there is no table.
_WORDS = {
    "level": ("l", "level", "lvl", "lev", "lt", "lit", "depth"),
    "flow": ("f", "flow", "flowrate", "q", "ft", "fit"),
    "status": ("s", "status", "state", "run", "running", "open"),
    "pressure": ("p", "pressure", "press", "pres", "pt", "pit"),
    "head": ("h", "head"),
}
# What a column may put before an id, and what a numeric id gets in a name.
_ELEMENT_WORDS = {
    "tank": ("t", "tank", "node", "n"),
    "junction": ("j", "junction", "node", "n"),
    "pump": ("pu", "pump", "link"),
    "valve": ("v", "valve", "link"),
    "pipe": ("p", "pipe", "link"),
}
_SUITABLE_UNITS = {"level": ("m",), "flow": ("L/s",), "pressure": ("m", "Pa"), "head": ("m",), "status": ()}

Place = tuple[str, str]  # A quantity, and the id of the node or link where it is measured.


@dataclass(frozen=True)
class Sensors:
    signals: dict[Place, Signal]
    others: tuple[Signal, ...] = ()  # Columns that match nothing in the network.

    def name(self, quantity: str, element: str) -> str | None:
        signal = self.signals.get((quantity, element))
        return signal.name if signal else None

    def of(self, *quantities: str) -> dict[str, Signal]:
        return {element: one for (quantity, element), one in self.signals.items() if quantity in quantities}


def tag(element: str, kind: str) -> str:
    """An id as part of a name: tank 2 is T2."""
    return f"{_ELEMENT_WORDS[kind][0].upper()}{element}" if element[:1].isdigit() else element


def usual_sensors(network: Network, names: NamePool) -> Sensors:
    """What a utility's telemetry usually has: tank levels, and flow, status and pressure at what switches."""
    switched = [
        link for link in network.links.values() if link.kind == "pump" or link.name in network.controlled
    ]
    wanted = {("level", tank) for tank in network.tanks}
    wanted |= {(quantity, link.name) for link in switched for quantity in ("flow", "status")}
    wanted |= {
        ("pressure", node) for link in switched if link.kind != "pipe" for node in (link.start, link.end)
    }
    signals = {}
    for place, kind in _places(network):
        if place in wanted:
            name = names.new(f"{_WORDS[place[0]][0].upper()}_{tag(place[1], kind)}")
            signals[place] = _described(Signal(name=name, column=name), place, network)
    if not signals:
        raise DataError(
            "the network has no tank, pump or controlled valve", "say what is measured with --data"
        )
    return Sensors(signals)


def measured_sensors(network: Network, columns: Sequence[Signal]) -> Sensors:
    """Match columns such as L_T1, "Tank 2 level" or flow_9 to the network."""
    spellings = _spellings(network)
    found: dict[Place, Signal] = {}
    others = []
    for signal in columns:
        places = _candidates(signal.name, spellings)
        if len(places) == 1 and places[0] not in found and _can_measure(signal, places[0][0]):
            found[places[0]] = _described(signal, places[0], network)
        else:
            others.append(signal)
    if not found:
        hint = (
            "name a column by its quantity and its EPANET id: L_T1, F_PU1, S_PU1, P_J280, or 'Tank 2 level'"
        )
        raise DataError("no column of the data matches a tank, link or junction of the network", hint)
    return Sensors({place: found[place] for place, _ in _places(network) if place in found}, tuple(others))


def _places(network: Network) -> Iterator[tuple[Place, str]]:
    for tank in network.tanks:
        yield ("level", tank), "tank"
    for quantity in ("flow", "status"):
        for link in network.links.values():
            yield (quantity, link.name), link.kind
    for quantity in ("pressure", "head"):
        for junction in network.junctions:
            yield (quantity, junction), "junction"


def _tokens(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])", " ", text).casefold())


def _spellings(network: Network) -> dict[Place, list[tuple[bool, Place]]]:
    """From a quantity and a way to write an id, to the places meant; with whether the id stands alone."""
    spellings = defaultdict(list)
    for place, kind in _places(network):
        for prefix in ("", *_ELEMENT_WORDS[kind]):
            spellings[place[0], prefix + "".join(_tokens(place[1]))].append((not prefix, place))
    return spellings


def _candidates(name: str, spellings: dict[Place, list[tuple[bool, Place]]]) -> list[Place]:
    tokens = _tokens(name)
    readings = [(tokens[0], tokens[1:]), (tokens[-1], tokens[:-1])] if tokens else []
    matches = {
        match
        for word, rest in readings
        for quantity, words in _WORDS.items()
        if word in words
        for match in spellings.get((quantity, "".join(rest)), ())
    }
    return [place for exact, place in matches if exact] or [place for _, place in matches]


def _can_measure(signal: Signal, quantity: str) -> bool:
    """A level in %, or a totaliser, cannot stand in the network's equations."""
    if "counter" in signal.options:
        return False
    dimensions = [parse_unit(example).dimension for example in _SUITABLE_UNITS[quantity]]
    return not signal.unit or parse_unit(signal.unit).dimension in dimensions


def _described(signal: Signal, place: Place, network: Network) -> Signal:
    quantity, element = place
    usual = {"flow": network.flow_unit, "pressure": network.pressure_unit, "status": ""}
    unit = signal.unit or usual.get(quantity, network.length_unit)
    bounds = ""
    if quantity == "level":
        tank, scale = network.tanks[element], parse_unit(unit).scale
        bounds = f"range 0 .. {number(tank.highest / scale)}"
        if 0 < tank.lowest < tank.highest:
            bounds += f" warn {number(tank.lowest / scale)} .."
    elif quantity == "flow" and network.links[element].kind == "pump":
        bounds = "range 0 .."
    return replace(signal, kind=quantity, unit=unit, bounds=bounds)
