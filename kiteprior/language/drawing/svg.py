"""The diagram as SVG: the causal graph, then each law beside the variables that it reads.

Laws get rows of their own, because lines from them to the graph would bury it in a plant of any size.
"""

from html import escape
from itertools import pairwise

from kiteprior.language.drawing import shapes
from kiteprior.language.drawing.diagram import Arrow, Diagram, diagram_of
from kiteprior.language.drawing.layout import BOX_HEIGHT, Layout, Slot, connected_parts, lay_out
from kiteprior.language.drawing.shapes import Picture, flow
from kiteprior.language.spec import Spec

_PAGE_WIDTH = 1000.0  # Unless one connected graph needs more.
_MARGIN = 20.0
_LOOP_ROOM = 44.0  # To the right of a variable that drives itself.

_Ports = dict[tuple[Slot, Slot, bool], float]  # The height at which a line meets a slot, by its two slots.


def to_svg(spec: Spec, *, laws: bool = True) -> str:
    """One `<svg>` element, which can be saved as a file or put inside an HTML page."""
    diagram = diagram_of(spec, laws)
    graphs = [_graph(diagram, *part) for part in connected_parts(list(diagram.variables), diagram.arrows)]
    width = max([_PAGE_WIDTH, *(graph.width for graph in graphs)])
    linked = {name for arrow in diagram.arrows for name in (arrow.source, arrow.target)}
    loose = [
        shapes.variable(box, shapes.box_width(box))
        for box in diagram.variables.values()
        if box.name not in linked
    ]
    sections = [shapes.heading(diagram.title, 16)]
    if graphs:
        lagged = any(arrow.lag for arrow in diagram.arrows)
        sections += [
            shapes.heading("Causes" + " (a dashed edge has a lag)" * lagged, 12),
            flow(graphs, width, 32),
        ]
    if loose:
        sections += [shapes.heading("Variables with no causal edge", 12), flow(loose, width, 10)]
    if diagram.laws:
        sections += [shapes.heading("Laws, and the variables that each reads", 12), _laws(diagram, width)]
    return _document(diagram.title, flow(sections, 0, 18))


def _document(title: str, page: Picture) -> str:
    width, height = round(page.width + 2 * _MARGIN), round(page.height + 2 * _MARGIN)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" role="img" font-family="Helvetica, Arial, sans-serif">\n'
        f"<title>{escape(title)}</title>\n"
        f'<rect width="{width}" height="{height}" fill="#ffffff"/>\n{page.at(_MARGIN, _MARGIN)}</svg>\n'
    )


def _laws(diagram: Diagram, width: float) -> Picture:
    widest = max(shapes.law_width(box) for box, _ in diagram.laws)
    rows = []
    for box, names in diagram.laws:
        head = shapes.law(box, widest)
        chips = flow([shapes.chip(diagram.variables[name]) for name in names], width - head.width, 4)
        rows.append(flow([head, chips], width + 1, 0))
    return flow(rows, 0, 6)


def _graph(diagram: Diagram, names: list[str], arrows: list[Arrow]) -> Picture:
    layout = lay_out({name: shapes.box_width(diagram.variables[name]) for name in names}, arrows)
    ports = _ports(layout)
    drawn = [
        _arrow(arrow, layout, ports) if arrow in layout.routes else _loop(arrow, layout.boxes[arrow.source])
        for arrow in arrows
    ]
    boxes = [
        shapes.variable(diagram.variables[name], slot.width).at(slot.x, slot.y - BOX_HEIGHT / 2)
        for name, slot in layout.boxes.items()
    ]
    markup = "".join([*(line for line, _ in drawn), *boxes, *(label for _, label in drawn)])
    return Picture(markup, layout.width + _LOOP_ROOM * (len(layout.routes) < len(arrows)), layout.height)


def _ports(layout: Layout) -> _Ports:
    """Lines fan out along the side of a box, in the order of their other ends."""
    sides: dict[tuple[Slot, bool], dict[tuple[Slot, bool], None]] = {}
    for arrow, route in layout.routes.items():
        for box, other in ((route[0], route[1]), (route[-1], route[-2])):
            sides.setdefault((box, other.x > box.x), {})[other, bool(arrow.lag)] = None
    ports = {}
    for (box, _), others in sides.items():
        pitch = min(8.0, (BOX_HEIGHT - 8) / len(others))
        for index, (other, lagged) in enumerate(sorted(others, key=lambda one: one[0].y)):
            ports[box, other, lagged] = box.y + (index - (len(others) - 1) / 2) * pitch
    return ports


def _arrow(arrow: Arrow, layout: Layout, ports: _Ports) -> tuple[str, str]:
    """The line, and the label of its lag."""
    route, lagged = layout.routes[arrow], bool(arrow.lag)
    points = [(route[0].x + route[0].width, ports[route[0], route[1], lagged])]
    points += [(x, slot.y) for slot in route[1:-1] for x in (slot.x, slot.x + slot.width)]
    points.append((route[-1].x, ports[route[-1], route[-2], lagged]))
    direction = 1 if route[0] is layout.boxes[arrow.source] else -1
    *points, tip = points[::direction]
    points.append((tip[0] - 7 * direction, tip[1]))
    path = f"M{points[0][0]:.1f} {points[0][1]:.1f}" + "".join(
        f"C{(x0 + x1) / 2:.1f} {y0:.1f} {(x0 + x1) / 2:.1f} {y1:.1f} {x1:.1f} {y1:.1f}"
        for (x0, y0), (x1, y1) in pairwise(points)
    )
    (x0, y0), (x1, y1) = points[-3:-1] if len(points) > 2 else points
    label = shapes.lag_label(arrow.lag, (x0 + x1) / 2, (y0 + y1) / 2) if lagged else ""
    return shapes.arrow(path, tip, direction, _tooltip(arrow), lagged), label


def _loop(arrow: Arrow, slot: Slot) -> tuple[str, str]:
    x, y = slot.x + slot.width, slot.y - BOX_HEIGHT / 2
    line = shapes.arrow(f"M{x:.1f} {y + 14:.1f}c22 0 22 -11 7 -11", (x, y + 3), -1, _tooltip(arrow), True)
    return line, shapes.lag_label(arrow.lag, x + 20 + shapes.text_width(arrow.lag, 10) / 2, y + 4)


def _tooltip(arrow: Arrow) -> str:
    return f"{arrow.source} → {arrow.target}" + (f" after {arrow.lag}" if arrow.lag else "")
