"""What switches the pumps and valves, and what they drive in turn."""

from kiteprior.drafting.epanet.layout import Layout
from kiteprior.drafting.epanet.network import Link, Switch, Tank
from kiteprior.drafting.epanet.sensors import tag
from kiteprior.drafting.text import number, wrapped
from kiteprior.language.units import parse_unit
from kiteprior.language.writing import quote

_LEVEL_TOLERANCE = {"m": "0.02 m", "ft": "0.07 ft"}
_RIM = 0.025  # Metres: just over the tolerance.
_TRICKLE = "0.5 L/s"  # What a flow meter may show in a closed pipe.


def controls(layout: Layout) -> list[str]:
    return [line for link in layout.network.links.values() for line in _controls_of(link, layout)]


def _controls_of(link: Link, layout: Layout) -> list[str]:
    network, sensors = layout.network, layout.sensors
    status, flow = sensors.name("status", link.name), sensors.name("flow", link.name)
    if not (status or flow):
        return []
    if link.name in network.otherwise_controlled:
        reason = "it follows a timer, a pattern, or rules that one level does not decide"
        return [f"# {link.kind.capitalize()} {quote(link.name)} is left out: {reason}."]
    label = tag(link.name, link.kind)
    shut = f"not {status}" if status else f"abs({flow}) < {_TRICKLE}"
    if link.starts_closed and link.name not in network.controlled:
        return [f'rule {layout.names.new(f"standby_{label}")}: {shut} "no control in the model opens it"']
    switches = [one for one in network.switches if one.link == link.name and sensors.name("level", one.tank)]
    switches = [one for one in switches if _can_act(one, network.tanks[one.tank])]
    tolerance = _LEVEL_TOLERANCE[network.length_unit]
    if status and _is_hysteresis(switches):
        on, off = sorted(switches, key=lambda switch: not switch.opens)
        level = sensors.name("level", on.tank)
        limits = f"on {_limit(on, layout)} off {_limit(off, layout)}"
        layout.names.new(f"control_{status}")
        return [f"control {status} by {level} {limits} within {tolerance}"]
    # An open valve need not pass water, so without a status only a pump can be held to running.
    opened = status or (f"{flow} > {_TRICKLE}" if link.kind == "pump" else None)
    return [
        f"rule {layout.names.new(('opens_' if switch.opens else 'closes_') + label)}: "
        f"{opened if switch.opens else shut} when {sensors.name('level', switch.tank)} "
        f"{'>' if switch.above else '<'} {_level(switch, layout)} {'+' if switch.above else '-'} {tolerance}"
        for switch in switches
        if opened or not switch.opens
    ]


def _can_act(switch: Switch, tank: Tank) -> bool:
    """Models often park a level at or beyond the rim, where no reading can show the rule broken."""
    return _RIM < switch.level < tank.highest - _RIM


def _is_hysteresis(switches: list[Switch]) -> bool:
    if len(switches) != 2:
        return False
    low, high = sorted(switches, key=lambda switch: switch.above)
    return (
        low.tank == high.tank
        and low.opens != high.opens
        and low.above != high.above
        and low.level < high.level
    )


def _level(switch: Switch, layout: Layout) -> str:
    unit = layout.network.length_unit
    return f"{number(switch.level / parse_unit(unit).scale)} {unit}"


def _limit(switch: Switch, layout: Layout) -> str:
    return f"{'above' if switch.above else 'below'} {_level(switch, layout)}"


def tightness(layout: Layout) -> list[str]:
    links, sensors = layout.network.links, layout.sensors
    return [
        f"rule {layout.names.new('tight_' + tag(name, links[name].kind))}: "
        f"abs({flow.name}) < {_TRICKLE} when not {status}"
        for name, flow in sensors.of("flow").items()
        if (status := sensors.name("status", name))
    ]


def causes(layout: Layout) -> list[str]:
    """A status drives its flow; a flow drives the tanks on both sides, and the gauges beside it."""
    sensors, zone = layout.sensors, layout.pressure_zone
    gauges = sensors.of("pressure", "head")
    lines = []
    for link in layout.network.links.values():
        chain = [name for quantity in ("status", "flow") if (name := sensors.name(quantity, link.name))]
        if not chain:
            continue
        ends = (link.end, link.start)
        driven = [
            one.name for end in ends for tank, one in sensors.of("level").items() if zone[tank] == zone[end]
        ]
        driven += [gauges[node].name for end in ends for node in layout.near(end, gauges)[:1]]
        if driven:
            lines.append(wrapped(f"cause {' -> '.join(chain)} -> ", list(dict.fromkeys(driven))))
        elif chain[1:]:
            lines.append(f"cause {' -> '.join(chain)}")
    return lines
