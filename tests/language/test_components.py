import re
from pathlib import Path

import pytest

from kiteprior.language import SpecError, lint_text, load_spec, parse_spec, spec_from_sources
from kiteprior.language.spec import Edge

ROOT = Path(__file__).parents[2]
STATION = """\
component meter(top) {
  var flow : flow [L/s] from "FT {self}" range 0 .. top
}
component station(top = 50, limit = 40 L/s) {
  use inlet = meter(top)
  use self = meter(top = 2 * top)
  var on : status
  rule self: inlet_flow + self_flow < limit when on
}
"""


def test_ctown_with_the_library_is_the_same_spec_in_fewer_lines():
    files = (ROOT / "examples" / "ctown.prior", ROOT / "specs" / "batadal.prior")
    assert load_spec(files[0]) == load_spec(files[1])
    short, long = (
        len(re.findall(r"^ *[^#\s]", file.read_text(encoding="utf-8"), re.MULTILINE)) for file in files
    )
    assert short < 0.7 * long


def test_each_use_declares_its_own_names(spec_of):
    spec = spec_of(STATION + "use A = station()\nuse B = station(10)\ncause A_flow -> B_inlet_flow")
    assert [(one.name, one.column, one.range[1]) for one in spec.variables if one.unit.text] == [
        ("A_inlet_flow", "FT A_inlet", 50),
        ("A_flow", "FT A", 100),
        ("B_inlet_flow", "FT B_inlet", 10),
        ("B_flow", "FT B", 20),
    ]
    assert [(one.name, one.location.line) for one in spec.constraints] == [("A", 10), ("B", 11)]
    assert spec.edges == (Edge("A_flow", "B_inlet_flow"),)


def test_an_argument_is_one_value_and_keeps_its_callers_meaning(spec_of):
    text = "component c(x) {\n  let a = 2\n  law self: x * a = 1\n}\nvar a, b : x\n"
    (law,) = spec_of(text + "use l = c(a + b)").constraints
    assert (law,) == spec_of("var a, b : x\nlaw l: (a + b) * 2 = 1").constraints
    assert law.terms[0].text == "(a + b) * l_a"


def test_an_error_points_at_the_use_and_the_definition(findings):
    (error,) = findings(
        "import tank\nvar q : flow [L/s]\nvar h : level [m]\nuse T1 = round_tank(q, (), h, 3 s)"
    )
    assert (error.code, error.location.path, error.location.line) == ("E302", "plant.prior", 4)
    notes = [(one.location.path, one.message) for one in error.related]
    assert notes[:2] == [
        ("<library>/tank.prior", f"in component `{name}`") for name in ("round_tank", "tank")
    ]


def test_a_wrong_argument_is_shown_with_the_definition(findings):
    (error,) = findings("component c(x) {\n  rule self: x > 1 m\n}\nvar q : flow [L/s]\nuse l = c(q)")
    assert {error.location.line, *(one.location.line for one in error.related)} >= {2, 5}
    (error,) = findings("component c(x) {\n  rule self: 1 m > x\n}\nvar q : flow [L/s]\nuse l = c(q)")
    assert {error.location.line, *(one.location.line for one in error.related)} >= {2, 5}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("use A = statoin()\nrule r: A_on", "E106"),
        ("use A = station(1, 2, 3)", "E106"),
        ("use A = station(tpo = 1)", "E106"),
        ("use A = station(1, top = 1)", "E106"),
        ("use A = station(limit = 1 L/s, 2)", "E106"),
        ("use A = station()\nuse A = station()", "E202"),
        ("use A = station(nothing)", "E201"),
        ("component c() {\n  use x = c()\n}\nuse A = c()", "E106"),
        ("component c() {\n  step 1 h\n}", "E106"),
        ("component c(x) {\n  rule r: x > typo\n}", "E201"),
        ("component c(x) {\n  rule r: x > 1 furlong\n}", "E301"),
        ("component c(x) {\n  rule r: x\n}\nlabel y\nevent e = y\nuse A = c(y)", "E205"),
    ],
)
def test_misuse(codes, text, expected):
    assert codes(STATION + text) == expected


@pytest.mark.parametrize(
    ("text", "by_hand"),
    [
        (
            "import battery\nuse x = battery(p, r, soc, 10 kWh, 90 %)",
            "conserve x {\ninflow p * 0.9\noutflow r / 0.9\nstorage 36 MJ * soc\n}\ncause p, r -> soc",
        ),
        (
            "import room\nuse x = room(gas, 50 m3, a, b)",
            "conserve x {\ninflow b, a * 420 ppm\noutflow a * gas\nstorage 50 m3 * gas\n}",
        ),
        (
            "import heat_exchanger\nuse x = heat_exchanger(a, t1, t2, b, t3, t4)",
            "let cp = 4.18 [MJ/(m3*K)]\nconserve x {\ninflow a * cp * (t1 - t2)\n"
            "outflow b * cp * (t4 - t3)\n}\n"
            "cause a, b, t1, t3 -> t2, t4",
        ),
        (
            "import pump\nuse x = drainer(s, a, h, 5 m, 1 m)",
            "control s by h on above 5 m off below 1 m\ncause s -> a",
        ),
    ],
)
def test_the_library(spec_of, codes, text, by_hand):
    signals = (
        "var a, b : flow [L/s]\nvar p, r : power [kW]\nvar soc : charge [%]\nvar gas : concentration [ppm]\n"
        "var t1, t2, t3, t4 : temperature [degC]\nvar s : status\nvar h : level [m]\n"
    )
    assert spec_of(signals + text) == spec_of(signals + by_hand)
    assert codes(signals + text) == ""


def test_imports_are_relative_taken_once_and_carried_along(tmp_path, whole):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "a.prior").write_text('import "b.prior"\nimport tank\nvar a : x')
    (tmp_path / "parts" / "b.prior").write_text("var b : x")
    (tmp_path / "main.prior").write_text(
        whole('var first : x\nimport "parts/a.prior"\nimport "./parts/b.prior"')
    )
    spec = load_spec(tmp_path / "main.prior")
    assert [one.name for one in spec.variables] == ["first", "b", "a"]
    (tmp_path / "parts").rename(tmp_path / "gone")
    assert spec_from_sources(spec.sources, spec.path) == spec


def test_an_import_loop_is_printed(tmp_path, monkeypatch, whole, cli):
    monkeypatch.chdir(tmp_path)
    Path("a.prior").write_text(whole('import "b.prior"'))
    Path("b.prior").write_text('import "a.prior"')
    assert "imports form a loop: a.prior -> b.prior -> a.prior" in cli("lint").out


@pytest.mark.parametrize("line", ['import "absent.prior"', 'import "notes.txt"', "import nothing"])
def test_a_failed_import_gives_one_error(tmp_path, whole, line):
    (tmp_path / "main.prior").write_text(whole(f"{line}\nrule r: from_there > 0\nuse x = also()"))
    with pytest.raises(SpecError) as raised:
        load_spec(tmp_path / "main.prior")
    assert [one.code for one in raised.value.diagnostics] == ["E105"]


def test_a_library_lints_but_does_not_compile():
    assert lint_text(STATION) == []
    with pytest.raises(SpecError, match="no `plant`"):
        parse_spec(STATION)


@pytest.mark.parametrize("page", ["language.md", "components.md"])
def test_the_examples_in_the_manual(codes, page):
    examples = re.findall(
        r"```prior\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )
    assert {codes(example) for example in examples} == {""}
