"""A layered layout, left to right: rank the nodes, order each layer to cut crossings, then straighten."""

from bisect import bisect_right, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

import networkx

from kiteprior.language.drawing.diagram import Arrow

BOX_HEIGHT = 36.0
_LAYER_GAP = 56.0
_ROW_GAP = 10.0
_LABEL_HEIGHT = 8.0
_WORK = 40_000  # Slots times sweeps. A larger graph gets fewer sweeps, and at last no waypoints.


@dataclass(eq=False)
class Slot:
    """A place in a layer: a variable, or a waypoint of the arrows that pass through."""

    width: float
    height: float
    x: float = 0.0  # The left side.
    y: float = 0.0  # The middle.
    left: list["Slot"] = field(default_factory=list)
    right: list["Slot"] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    boxes: dict[str, Slot]
    routes: dict[Arrow, list[Slot]]  # From left to right, whichever way the arrow points.
    width: float
    height: float


def connected_parts(names: Sequence[str], arrows: Sequence[Arrow]) -> list[tuple[list[str], list[Arrow]]]:
    graph = networkx.Graph([(arrow.source, arrow.target) for arrow in arrows])
    part_of = {
        name: index for index, part in enumerate(networkx.connected_components(graph)) for name in part
    }
    parts: dict[int, tuple[list[str], list[Arrow]]] = {}
    for name in filter(part_of.__contains__, names):
        parts.setdefault(part_of[name], ([], []))[0].append(name)
    for arrow in arrows:
        parts[part_of[arrow.source]][1].append(arrow)
    return list(parts.values())


def lay_out(widths: Mapping[str, float], arrows: Sequence[Arrow]) -> Layout:
    """Place one connected graph. An arrow from a variable to itself gets no route."""
    arrows = [arrow for arrow in arrows if arrow.source != arrow.target]
    ranks = _ranks(list(widths), arrows)
    boxes = {name: Slot(width, BOX_HEIGHT) for name, width in widths.items()}
    layers: list[list[Slot]] = [[] for _ in range(max(ranks.values()) + 1)]
    for name, slot in boxes.items():
        layers[ranks[name]].append(slot)
    routes = _route(arrows, ranks, boxes, layers)
    sweeps = max(1, min(24, _WORK // (sum(map(len, layers)) + len(arrows))))
    _untangle(layers, sweeps)
    height = _straighten(layers, sweeps)
    # Wide enough for the longest label of a lag.
    gap = max([_LAYER_GAP, *(6.0 * min(len(arrow.lag), 40) + 26 for arrow in arrows)])
    return Layout(boxes, routes, _spread(layers, gap), height)


def _ranks(names: list[str], arrows: Sequence[Arrow]) -> dict[str, int]:
    graph = _forward_graph(names, arrows)
    generations = list(networkx.topological_generations(graph))
    ranks = {name: rank for rank, generation in enumerate(generations) for name in generation}
    # Moving a node right shortens its edges if more of them leave than enter.
    for generation in reversed(generations):
        for name in generation:
            if graph.out_degree(name) > graph.in_degree(name):
                ranks[name] = min(ranks[target] for target in graph.successors(name)) - 1
    return ranks


def _forward_graph(names: list[str], arrows: Sequence[Arrow]) -> "networkx.DiGraph":
    """The graph without loops: a lagged arrow that closes one is turned round."""
    whole, instant = networkx.DiGraph(), networkx.DiGraph()
    for graph in (whole, instant):
        graph.add_nodes_from(names)
    whole.add_edges_from((arrow.source, arrow.target) for arrow in arrows)
    instant.add_edges_from((arrow.source, arrow.target) for arrow in arrows if not arrow.lag)
    loop_of = {
        name: index
        for index, loop in enumerate(networkx.strongly_connected_components(whole))
        for name in loop
    }
    order = {name: index for index, name in enumerate(networkx.topological_sort(instant))}
    for source, target in whole.edges:
        closes = loop_of[source] == loop_of[target] and order[source] > order[target]
        instant.add_edge(*((target, source) if closes else (source, target)))
    return instant


def _route(
    arrows: Sequence[Arrow], ranks: Mapping[str, int], boxes: Mapping[str, Slot], layers: list[list[Slot]]
) -> dict[Arrow, list[Slot]]:
    """Immediate arrows from one variable share their waypoints; a lagged one keeps its own, for its label."""
    affordable = sum(abs(ranks[arrow.source] - ranks[arrow.target]) for arrow in arrows) <= _WORK
    waypoints: dict[tuple[Arrow | str, int], Slot] = {}
    routes = {}
    for arrow in arrows:
        start, end = sorted((arrow.source, arrow.target), key=ranks.__getitem__)
        route = [boxes[start]]
        for rank in range(ranks[start] + 1, ranks[end]) if affordable else ():
            if (key := (arrow if arrow.lag else start, rank)) not in waypoints:
                waypoints[key] = Slot(0.0, _LABEL_HEIGHT if arrow.lag else 0.0)
                layers[rank].append(waypoints[key])
            route.append(waypoints[key])
        routes[arrow] = [*route, boxes[end]]
    for left, right in dict.fromkeys(pair for route in routes.values() for pair in pairwise(route)):
        left.right.append(right)
        right.left.append(left)
    return routes


def _untangle(layers: list[list[Slot]], sweeps: int) -> None:
    """Sort each layer by where its neighbours are, to and fro, and keep the best order seen."""
    for layer in layers:
        _stack(layer)
    fewest, best = _crossings(layers), [list(layer) for layer in layers]
    for sweep in range(sweeps):
        for layer in layers if sweep % 2 == 0 else reversed(layers):
            layer.sort(key={slot: _middle(_followed(slot, sweep), slot) for slot in layer}.__getitem__)
            _stack(layer)
        if (crossings := _crossings(layers)) < fewest:
            fewest, best = crossings, [list(layer) for layer in layers]
    layers[:] = best
    for layer in layers:
        _stack(layer)


def _followed(slot: Slot, sweep: int) -> list[Slot]:
    if sweep % 6 >= 4:  # Looking both ways now and then shakes the order out of a rut.
        return slot.left + slot.right
    return slot.right if sweep % 2 else slot.left


def _middle(neighbours: list[Slot], slot: Slot) -> float:
    return fmean([one.y for one in neighbours]) if neighbours else slot.y


def _offsets(layer: list[Slot]) -> list[float]:
    """The middles of a layer that is packed tightly from zero."""
    offsets = [0.0]
    for upper, lower in pairwise(layer):
        offsets.append(offsets[-1] + (upper.height + lower.height) / 2 + _ROW_GAP)
    return offsets


def _stack(layer: list[Slot]) -> None:
    offsets = _offsets(layer)
    for slot, offset in zip(layer, offsets, strict=False):
        slot.y = offset - offsets[-1] / 2


def _crossings(layers: list[list[Slot]]) -> int:
    count = 0
    for layer in layers:
        ends: list[float] = []
        for slot in layer:
            count += sum(len(ends) - bisect_right(ends, one.y) for one in slot.right)
            for one in slot.right:
                insort(ends, one.y)
    return count


def _straighten(layers: list[list[Slot]], sweeps: int) -> float:
    """Move each slot towards its neighbours, keeping order and spacing. Returns the height."""
    for sweep in range(sweeps):
        for layer in layers if sweep % 2 == 0 else reversed(layers):
            offsets = _offsets(layer)
            wishes = [
                _middle(slot.left + slot.right, slot) - at for slot, at in zip(layer, offsets, strict=False)
            ]
            for slot, at, shift in zip(layer, offsets, _ascending(wishes), strict=False):
                slot.y = at + shift
    slots = [slot for layer in layers for slot in layer]
    top = min(slot.y - slot.height / 2 for slot in slots)
    for slot in slots:
        slot.y -= top
    return max(slot.y + slot.height / 2 for slot in slots)


def _ascending(values: list[float]) -> list[float]:
    """The nearest sequence that never falls, by pooling adjacent violators."""
    pools: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            earlier, size = pools.pop()
            total, count = total + earlier, count + size
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]


def _spread(layers: list[list[Slot]], gap: float) -> float:
    """Give each layer a column as wide as its widest box. Returns the width."""
    x = 0.0
    for layer in filter(None, layers):
        width = max(slot.width for slot in layer)
        for slot in layer:
            slot.x, slot.width = x, width
        x += width + gap
    return x - gap
