from itertools import combinations, pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kiteprior.language import load_spec, parse_spec
from kiteprior.language.drawing import to_dot, to_mermaid, to_svg
from kiteprior.language.drawing.diagram import diagram_of
from kiteprior.language.drawing.layout import connected_parts, lay_out
from kiteprior.language.writing import quote

ROOT = Path(__file__).parents[2]
TANK = ROOT / "examples" / "tank.prior"
HEAD = "plant p\nstep 30 min\ncontext 8 h\nhorizon 1 h\n"


def texts(svg, tag):
    return [element.text for element in ElementTree.fromstring(svg).findall(f".//{{*}}{tag}")]


def test_svg_shows_variables_edges_lags_and_laws():
    svg = to_svg(load_spec(TANK))
    assert {title for title in texts(svg, "title") if "→" in title} == {
        "pump → supply",
        "supply → level",
        "draw → level",
        "level → pump after 1 h",
    }
    words = texts(svg, "text")
    assert {"flow [m3/h]", "status", "1 h"} <= set(words)
    laws = words[words.index("conserve") :]
    assert laws == [
        "conserve",
        "water",
        "supply",
        "draw",
        "level",
        "control",
        "control_pump",
        "pump",
        "level",
    ]


@pytest.mark.parametrize("draw", [to_svg, to_dot, to_mermaid])
def test_the_causal_graph_alone(draw):
    assert "water" in draw(load_spec(TANK))
    assert "water" not in draw(load_spec(TANK), laws=False)


def test_dot_and_mermaid():
    spec = parse_spec(HEAD + "var end, _x_ : level [m]\nlaw end: end = _x_\ncause end -> _x_ after 90 min\n")
    assert to_mermaid(spec).splitlines() == [
        "flowchart LR",
        '  v0("end<br>level [m]")',
        '  v1("#95;x#95;<br>level [m]")',
        '  v0 -.->|"90 min"| v1',
        '  law0{{"end<br>law"}}',
        "  v0 -.- law0",
        "  v1 -.- law0",
    ]
    assert '"end" -> "_x_" [label="90 min", style=dashed' in to_dot(spec)
    assert '"end" -> "law end" [dir=none' in to_dot(spec)


def test_text_stays_text():
    words = quote('</svg><b x="1"> &amp; \\N\x00\n')
    spec = parse_spec(HEAD.replace("plant p", f"plant p {words}") + f"var a : heat [kJ/(kg*K)] {words}\n")
    assert texts(to_svg(spec), "text")[0] == 'p: </svg><b x="1"> &amp; \\N  '
    assert r'tooltip="</svg><b x=\"1\"> &amp;amp; \\N  "' in to_dot(spec)
    assert '"a<br>heat [kJ/#40;kg#42;K#41;]"' in to_mermaid(spec)


def assert_clear(spec):
    """No two boxes overlap, and every route runs left to right through no box."""
    diagram = diagram_of(spec, laws=False)
    for names, arrows in connected_parts(list(diagram.variables), diagram.arrows):
        layout = lay_out(dict.fromkeys(names, 50.0), arrows)
        slots = {*layout.boxes.values(), *(slot for route in layout.routes.values() for slot in route)}
        for one, other in combinations(slots, 2):
            assert one.x != other.x or abs(one.y - other.y) > (one.height + other.height) / 2
        columns = sorted({slot.x for slot in slots})
        for arrow, route in layout.routes.items():
            assert all(columns.index(right.x) == columns.index(left.x) + 1 for left, right in pairwise(route))
            assert arrow.lag or route[0] is layout.boxes[arrow.source]


@pytest.mark.parametrize("name", ["batadal", "tep"])
def test_the_layout_of_a_real_plant_is_clear(name):
    assert_clear(load_spec(ROOT / "specs" / f"{name}.prior"))


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(0, 2)), max_size=20))
def test_any_graph_is_drawn_whole(edges):
    causes = "".join(f"cause v{a} -> v{b} after {lag + (a >= b)} h\n" for a, b, lag in edges)
    spec = parse_spec(HEAD + f"var {', '.join(f'v{n}' for n in range(8))} : level [m]\n" + causes)
    assert_clear(spec)
    titles = texts(to_svg(spec), "title")
    assert sum("→" in title for title in titles) == len({edge[:2] for edge in edges})
    assert sum("level [m]" in title for title in titles) == 8


@pytest.mark.parametrize(("name", "start"), [("g.svg", "<svg"), ("g.DOT", "digraph"), ("g.mmd", "flowchart")])
def test_the_ending_chooses_the_format(cli, tmp_path, name, start):
    assert cli("graph", TANK, "-o", tmp_path / name).status == 0
    assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)


def test_graph_prints_by_default(cli):
    assert cli("graph", TANK, "--format", "mermaid", "--no-laws").out == to_mermaid(
        load_spec(TANK), laws=False
    )


@pytest.mark.parametrize(
    "arguments", [("g.png",), ("g.png", "--format", "svg"), ("t.prior", "--format", "svg")]
)
def test_graph_refuses_a_file_of_another_kind(cli, tmp_path, arguments):
    assert cli("graph", TANK, "-o", tmp_path / arguments[0], *arguments[1:]).status == 2
    assert not list(tmp_path.iterdir())
