"""An EPANET model, read with wntr and reduced to what a spec can use. Lengths are in metres."""

import logging
import re
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kiteprior.data.names import natural_order
from kiteprior.errors import DataError, MissingExtraError

_FLOW_UNITS = {
    "LPS": "L/s", "LPM": "L/min", "MLD": "MLD", "CMH": "m3/h", "CMD": "m3/d", "CMS": "m3/s", "SI": "m3/s",
    "CFS": "cfs", "GPM": "gpm", "MGD": "MGD", "IMGD": "IMGD", "AFD": "AFD",
}  # fmt: skip
_US_FLOW_UNITS = ("CFS", "GPM", "MGD", "IMGD", "AFD")
_LEVEL_CONDITION = re.compile(r"TANK (\S+) (LEVEL|PRESSURE|HEAD) (ABOVE|BELOW|[<>]=?) (\S+)")
_STATUS_ACTION = re.compile(r"\w+ (\S+) STATUS IS (OPEN|CLOSED)")


@dataclass(frozen=True)
class Tank:
    lowest: float
    highest: float
    diameter: float | None  # None where a volume curve gives the shape.


@dataclass(frozen=True)
class Link:
    name: str
    kind: Literal["pipe", "pump", "valve"]
    start: str
    end: str
    starts_closed: bool
    length: float = 0.0
    resistance: float = 0.0  # Relative: it only ranks paths.
    one_way: bool = False


@dataclass(frozen=True)
class Switch:
    """A link opens or closes when a tank passes a level."""

    link: str
    opens: bool
    tank: str
    above: bool
    level: float


@dataclass(frozen=True)
class Network:
    title: str
    flow_unit: str
    length_unit: str
    pressure_unit: str
    step: float
    loss_exponent: float
    junctions: tuple[str, ...]
    consumers: frozenset[str]  # Junctions where water leaves or enters unmetered.
    reservoirs: tuple[str, ...]
    tanks: dict[str, Tank]
    links: dict[str, Link]
    switches: tuple[Switch, ...]
    otherwise_controlled: frozenset[str]  # Links under a timer, or a rule that is not a Switch.

    @property
    def controlled(self) -> frozenset[str]:
        return self.otherwise_controlled | {switch.link for switch in self.switches}


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=natural_order)


def read_network(path: Path) -> Network:
    model = _model(path)
    if not model.num_links:
        raise DataError(f"{path} has no pipes, pumps or valves", "is it an EPANET .inp file?")
    hydraulics = model.options.hydraulic
    customary = hydraulics.inpfile_units.upper() in _US_FLOW_UNITS
    in_kilopascals = (hydraulics.inpfile_pressure_units or "").upper() == "KPA"
    switches, others = _controls(model)
    return Network(
        title=model.title[0] if model.title else "",
        flow_unit=_FLOW_UNITS[hydraulics.inpfile_units.upper()],
        length_unit="ft" if customary else "m",
        pressure_unit="psi" if customary else "kPa" if in_kilopascals else "m",
        step=float(model.options.time.report_timestep or 3600),
        loss_exponent=1.852 if hydraulics.headloss.upper() == "H-W" else 2.0,
        junctions=tuple(_in_order(model.junction_name_list)),
        consumers=frozenset(name for name, junction in model.junctions() if _consumes(junction)),
        reservoirs=tuple(_in_order(model.reservoir_name_list)),
        tanks={name: _tank(model.get_node(name)) for name in _in_order(model.tank_name_list)},
        links={name: _link(model.get_link(name)) for name in _in_order(model.link_name_list)},
        switches=tuple(switches),
        otherwise_controlled=frozenset(others),
    )


def _model(path: Path) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text", "save it again as UTF-8") from None
    try:
        import wntr
    except ImportError:
        raise MissingExtraError("reading an EPANET model", "epanet") from None
    logging.getLogger("wntr").propagate = False
    # wntr reads only from a path, and refuses the byte-order mark that Windows editors write.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        copy = Path(folder, path.name)
        copy.write_text(text, encoding="utf-8")
        try:
            return wntr.network.read_inpfile(str(copy))
        except Exception as error:  # wntr reports a bad line with whatever exception it happens to meet.
            reason = " ".join(str(error.__cause__ or error).replace(str(copy), str(path)).split())
            hint = "open it in EPANET, run it once, and export the network again"
            raise DataError(f"{path} cannot be read as an EPANET model: {reason}", hint) from None


def _consumes(junction: Any) -> bool:
    return any(demand.base_value for demand in junction.demand_timeseries_list) or bool(
        junction.emitter_coefficient
    )


def _tank(tank: Any) -> Tank:
    return Tank(tank.min_level, tank.max_level, None if tank.vol_curve_name else tank.diameter)


def _link(link: Any) -> Link:
    ends = (link.start_node_name, link.end_node_name, link.initial_status == 0)
    if link.link_type == "Pipe":
        return Link(link.name, "pipe", *ends, link.length, link.length / link.diameter**5, link.check_valve)
    return Link(link.name, "pump" if link.link_type == "Pump" else "valve", *ends)


def _controls(model: Any) -> tuple[list[Switch], set[str]]:
    switches, others = [], set()
    for _, control in model.controls():
        parts = control.to_dict()
        condition = _LEVEL_CONDITION.fullmatch(parts["condition"].strip())
        otherwise = parts.get("else_actions", [])
        for index, action in enumerate([*parts["then_actions"], *otherwise]):
            if not (condition and (status := _STATUS_ACTION.fullmatch(action))):
                others.add(action.split()[1])
                continue
            tank, quantity, relation, threshold = condition.groups()
            level = float(threshold) - (model.get_node(tank).elevation if quantity == "HEAD" else 0)
            above = (relation[0] in "A>") == (index < len(parts["then_actions"]))
            switches.append(Switch(status[1], status[2] == "OPEN", tank, above, level))
    return switches, others
