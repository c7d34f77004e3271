import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import fuzz_language
from benchmarks.lint_speed import generated_plant
from kiteprior.language import limits, lint_text, parse_spec
from kiteprior.language.expressions import readings


def lets(count, body, order=1):
    lines = ["let k0 = a", *(f"let k{n + 1} = {body.format(f'k{n}')}" for n in range(count))][::order]
    return "\n".join(["var a : x", *lines, f"rule r: k{count} > 0"])


def components(count, body):
    lines = [f"component c{n + 1}(x) {{\n{body.format(n=n)}\n}}" for n in range(count)]
    return "\n".join(["var a : x\ncomponent c0(x) {\n}", *lines, f"use top = c{count}(a)"])


NAMES = ", ".join(f"v{n}" for n in range(600))
REFUSED = {
    "parentheses": "let _k = " + "(" * 3000 + "1" + ")" * 3000,
    "signs": "let _k = " + "-" * 3000 + "1",
    "powers": "let _k = " + "1^" * 3000 + "1",
    "product": "var a : x\nlet _k = a" + " * a" * 500,
    "let chain": lets(300, "abs({})"),
    "let chain backwards": lets(300, "abs({})", -1),
    "let doubling": lets(40, "{0} + {0}"),
    "exponent": "let _k = 9^9^9",
    "exponent of a unit": "var a : x [m]\nlet _k = (a^100)^100",
    "window": "var a : x\nrule r: lag(a, 1e30 h) > 0",
    "edges": f"var {NAMES} : x\ncause {NAMES} -> {NAMES} after 1 h",
    "component depth": components(40, "use a = c{n}(x)"),
    "component doubling": components(15, "use a = c{n}(x)\nuse b = c{n}(x)\nuse c = c{n}(x)"),
    "argument doubling": components(15, "use a = c{n}(x + x + x + x)"),
    "file size": "#" * limits.FILE_CHARACTERS,
}


@pytest.mark.parametrize("name", REFUSED)
def test_limits(codes, monkeypatch, name):
    monkeypatch.setattr(limits, "EXPANDED_NODES", 20_000)
    assert set(codes(REFUSED[name]).split()) == {"E107"}


def test_a_flood_of_errors_is_cut_short():
    found = lint_text("date,level\n" * 3000)
    assert len(found) == limits.DIAGNOSTICS + 1
    assert "stopped after 1,000 errors" in found[-1].message


def test_long_sums_and_lists_are_fine(spec_of):
    total = NAMES.replace(",", " +")
    either = NAMES.replace(",", " > 0 or")
    spec = spec_of(f"var {NAMES} : x\nlet total = {total}\nlaw l: total = max({NAMES})\nrule r: {either} > 0")
    assert (
        len(readings(spec.constraints[0].terms[0].value)) == len(readings(spec.constraints[1].holds)) == 600
    )


def test_the_benchmarks_plant_is_clean():
    assert lint_text(generated_plant(40)) == []
    assert len(parse_spec(generated_plant(40)).variables) == 40


@given(st.text())
def test_any_text_gives_diagnostics(text):
    fuzz_language.exercise(text)


def test_damaged_and_invented_specs_give_diagnostics():
    chance, texts = random.Random(0), fuzz_language.seeds()
    for _ in range(150):
        fuzz_language.exercise(fuzz_language.damaged(texts, chance))
        fuzz_language.exercise(fuzz_language.invented(chance))
