"""What a model's controls and rules tell its links to do, and which of that can be stated as a fact."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from kiteprior.drafting.epanet.network import Switch
from kiteprior.drafting.epanet.toolkit import Model

# EPANET's own factors, from a foot of water to each unit of pressure.
_PER_FOOT = {"PSI": 0.4333, "KPA": 0.4333 * 6.895, "BAR": 0.4333 * 0.068948}
_FOOT = 0.3048


@dataclass(frozen=True)
class _Level:
    tank: str
    above: bool
    level: float


@dataclass(frozen=True)
class Order:
    link: str
    opens: bool | None  # None if it sets a valve.
    condition: _Level | None  # None if it is anything but one tank's level.
    speed: float | None = None  # That which it gives a pump.


def read_orders(model: Model, metres: float) -> list[Order]:
    """Those that are enabled. `metres` is the model's unit of length."""
    return [*_controls(model, metres), *_rules(model, metres)]


def sure_switches(orders: list[Order], unsure: set[str]) -> tuple[list[Switch], set[str]]:
    """The switches that nothing overrules, and the links with any other order, `unsure` among them."""
    unsure, by_link = set(unsure), defaultdict(list)
    for order in orders:
        if (when := order.condition) and order.opens is not None:
            by_link[order.link].append(Switch(order.link, order.opens, when.tank, when.above, when.level))
        else:
            unsure.add(order.link)
    unsure |= {link for link, own in by_link.items() if any(_clash(*pair) for pair in product(own, own))}
    return [switch for link, own in by_link.items() if link not in unsure for switch in own], unsure


def _clash(one: Switch, other: Switch) -> bool:
    """Whether both can hold at once and disagree, so that priority or order decides."""
    low, high = sorted((one, other), key=lambda switch: switch.above)
    apart = low.tank == high.tank and low.above != high.above and low.level <= high.level
    return one.opens != other.opens and not apart


def _controls(model: Model, metres: float) -> Iterator[Order]:
    codes = model.codes
    for index in model.indices("CONTROLCOUNT"):
        if not _enabled(model, "control", index):
            continue
        kind, link, setting, node, level = model.get("control", index)
        condition = None
        if kind in (codes.LOWLEVEL, codes.HILEVEL) and model.node_kind(node) == "TANK":
            condition = _Level(model.node_id(node), kind == codes.HILEVEL, round(level * metres, 6))
        status = {codes.SET_OPEN: codes.R_IS_OPEN, codes.SET_CLOSED: codes.R_IS_CLOSED}.get(setting)
        yield _order(model, link, status, setting, condition)


def _rules(model: Model, metres: float) -> Iterator[Order]:
    for rule in model.indices("RULECOUNT"):
        if not _enabled(model, "rule", rule):
            continue
        premises, thens, elses, _ = model.get("rule", rule)
        holds = _premise(model, rule, metres) if premises == 1 else None
        fails = holds and _Level(holds.tank, not holds.above, holds.level)
        for what, count, condition in (("thenaction", thens, holds), ("elseaction", elses, fails)):
            for action in range(1, count + 1):
                link, status, setting = model.get(what, rule, action)
                yield _order(model, link, status, setting, condition)


def _enabled(model: Model, what: str, index: int) -> bool:
    answer = model.codes.intArray(1)
    model.get(f"{what}enabled", index, answer)
    return bool(answer[0])


def _order(model: Model, link: int, status: int | None, setting: float, condition: _Level | None) -> Order:
    codes, name, kind = model.codes, model.link_id(link), model.get("linktype", link)
    if status in (codes.R_IS_OPEN, codes.R_IS_CLOSED):
        opens = status == codes.R_IS_OPEN
        return Order(name, opens, condition, 1.0 if opens and kind == codes.PUMP else None)
    if kind == codes.PUMP and setting >= 0:
        return Order(name, setting > 0, condition, setting or None)
    return Order(name, setting > 0 if kind == codes.PIPE else None, condition)


def _premise(model: Model, rule: int, metres: float) -> _Level | None:
    codes = model.codes
    _, subject, node, quantity, relation, _, value = model.get("premise", rule, 1)
    if subject != codes.R_NODE or model.node_kind(node) != "TANK":
        return None
    above = model.which(relation, "R_GE", "R_GT", "R_ABOVE")
    if not above and not model.which(relation, "R_LE", "R_LT", "R_BELOW"):
        return None
    match model.which(quantity, "R_LEVEL", "R_HEAD", "R_GRADE", "R_PRESSURE"):
        case "R_LEVEL":
            level = value * metres
        case "R_HEAD" | "R_GRADE":
            level = (value - model.node(node, "ELEVATION")) * metres
        case "R_PRESSURE":
            level = value * _metres_of_pressure(model)
        case _:
            return None
    return _Level(model.node_id(node), bool(above), round(level, 6))


def _metres_of_pressure(model: Model) -> float:
    unit = model.which(model.get("option", model.codes.PRESS_UNITS), "METERS", "FEET", *_PER_FOOT)
    if unit in _PER_FOOT:
        return _FOOT / (_PER_FOOT[unit] * model.get("option", model.codes.SP_GRAVITY))
    return _FOOT if unit == "FEET" else 1.0
