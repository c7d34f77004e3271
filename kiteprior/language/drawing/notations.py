"""The diagram as text for other programs to lay out: Graphviz DOT and Mermaid."""

import re

from kiteprior.language.drawing.diagram import EDGE_COLOUR, LAG_COLOUR, Box, diagram_of
from kiteprior.language.spec import Spec


def to_dot(spec: Spec, *, laws: bool = True) -> str:
    diagram = diagram_of(spec, laws)
    lines = [
        f"graph [label={_dot(diagram.title)}, labelloc=t, rankdir=LR, fontname=Helvetica]",
        'node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11]',
        f'edge [color="{EDGE_COLOUR}", fontname=Helvetica, fontsize=10]',
        *(f"{_dot(box.name)} [{_dot_attributes(box)}]" for box in diagram.variables.values()),
    ]
    for arrow in diagram.arrows:
        style = f' [label={_dot(arrow.lag)}, style=dashed, color="{LAG_COLOUR}"]' if arrow.lag else ""
        lines.append(f"{_dot(arrow.source)} -> {_dot(arrow.target)}{style}")
    for box, names in diagram.laws:
        node = _dot(f"{box.detail} {box.name}")  # A law may share its name with a variable.
        lines.append(f"{node} [{_dot_attributes(box)}, shape=hexagon, style=filled]")
        lines += (f"{_dot(name)} -> {node} [dir=none, style=dotted]" for name in names)
    return f"digraph {_dot(spec.name)} {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _dot_attributes(box: Box) -> str:
    tooltip = f", tooltip={_dot(box.description)}" if box.description else ""
    return f'label={_dot(box.name, box.detail)}, fillcolor="{box.fill}"{tooltip}'


def _dot(*lines: str) -> str:
    """Graphviz reads backslash codes and HTML entities even inside quotes."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def to_mermaid(spec: Spec, *, laws: bool = True) -> str:
    diagram = diagram_of(spec, laws)
    # Nodes are numbered, because a name such as `end` or `class` is a keyword of Mermaid.
    ids = {name: f"v{index}" for index, name in enumerate(diagram.variables)}
    lines = [f"{ids[name]}({_mermaid_label(box)})" for name, box in diagram.variables.items()]
    for arrow in diagram.arrows:
        link = f'-.->|"{_mermaid(arrow.lag)}"|' if arrow.lag else "-->"
        lines.append(f"{ids[arrow.source]} {link} {ids[arrow.target]}")
    for index, (box, names) in enumerate(diagram.laws):
        lines.append(f"law{index}{{{{{_mermaid_label(box)}}}}}")
        lines += (f"{ids[name]} -.- law{index}" for name in names)
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _mermaid_label(box: Box) -> str:
    return f'"{_mermaid(box.name)}<br>{_mermaid(box.detail)}"'


def _mermaid(text: str) -> str:
    """Mermaid reads a label as Markdown and HTML; an underscore is safe only inside a word."""
    return re.sub(r"[^\w ,./\[\]-]|(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", text)
