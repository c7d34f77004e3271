"""Feeds damaged and invented specs to the checker and the formatter.

python -m benchmarks.fuzz_language [SECONDS] [SEED]
Any text must give diagnostics, never an exception or a long wait. Each that does not is printed.
"""

import random
import re
import sys
import time
import traceback

from kiteprior.language import analyse
from kiteprior.language.formatting import format_text
from kiteprior.language.linting import formats
from kiteprior.language.linting.running import fix_text
from kiteprior.language.rendering import render
from kiteprior.language.rules.catalogue import RULES
from kiteprior.language.statements.catalogue import EXAMPLES
from kiteprior.resources import SPECS_DIR

SLOW_SECONDS = 2
HEADER = "plant p\ntime stamp\nstep 1 h\ncontext 12 h\nhorizon 6 h\n"
_PIECE = re.compile(r'\w+|"[^"\n]*"|\s+|.')
_ODD = [
    *'(){}[]",:^/*-\n\r\t\\#\x00\x1b\ufeff°²µ“≤',
    "..",
    "->",
    "()",
    "1e999",
    "1e-320",
    "0",
    "self",
    "fit",
    "curve",
    "rising",
    "scale",
    "settle",
    "per",
    "of",
    "20:49",
    "last",
]
_SIGNALS = """\
var a, b : flow [L/s] range 0 .. 50
var t : temperature [degC]
var c : total [m3] counter
var s : status
var r : ratio [%] averaged known
label y
period day = 24 h
table tab [L/s -> degC] = 0: -5, 20: 49, 60: 27
modes duty {
  up when s
  down otherwise
  settle 2 h
}
import tank
import pump_curves
import wind_turbine
import pump
"""
_LEAVES = "a|b|a|b|t|c|s|r|y|k|day|0|2|-1|0.5|1e300|1e-300|3 L/s|2 degC|5 K|1 h|2 h|9 %|pi|last|()|(a, b)"
_LEAVES += "|up|duty|tab|fit()|curve(a)|0.9"
_FORMS = [*(f"{{}} {sign} {{}}" for sign in ("+", "-", "*", "/", "^", "<", ">=", "==", "and", "or"))]
_FORMS += [
    "({})",
    "-{}",
    "not {}",
    "lag({}, 1 h)",
    "std({}, {})",
    "mean({}, 2 h)",
    "max({}, {})",
    "fit({}, {})",
    "curve({} rising)",
    "curve({}, {} falling)",
    "if({}, {}, {})",
    "smooth({}, 2 h)",
]
_FORMS += [f"{name}({{}})" for name in ("abs", "sqrt", "exp", "log", "rate", "fit", "curve", "tab", "peers")]
_STATEMENTS = [
    "let k = {}", "law l#: {} = {}", "law l#: {} = {} when {} within {}",
    "rule r#: {} when {}", "rule r#: {}",
    "event e# = {}", "conserve c# {{\ninflow {}\noutflow {}\n}}",
    "conserve c# {{\ninflow {}\nstorage {}\n}}",
    "control s by {} on below {} off above {}", "var v# : x [m] range {} .. {}", "period p# = {}",
    "use u# = tank({}, {}, {}, {})", "use u# = filler({}, {}, {}, {}, {}, {})",
    "cause a -> b after {}",
    "law l#: a >= {} per series, duty", "law l#: {} <= {} within {} of {} for {}", "law l#: a = {} per {}",
    "rule r#: {} for {} priority high when {}", "event e# = {} for 2 h",
    "conserve c# {{\ninflow a, {}\nstorage {}\nper duty\nwithin 5 % of {}\n}}",
    "control s by a on below {} off above {} within 5 % of {} for 2 h",
    "table t# [m -> 1] = {}: {}, {}: {}", "var v# : x [degC] range 0 .. scale {} offset {}",
    "modes m# {{\nx# when {}\ny# when {}\nsettle {}\n}}\nlaw l#: a = b per m#",
    "use u# = vendor_pump(a, 0, {}, {})", "use u# = wind_turbine({}, {}, {}, lasting = {})",
]  # fmt: skip


def seeds() -> list[str]:
    examples = [HEADER + part for rule in RULES.values() for part in rule.explanation()[2:]]
    files = [SPECS_DIR / "occupancy.prior", *sorted(SPECS_DIR.glob("library/*.prior"))]
    return [*examples, "\n".join(EXAMPLES.values()), *(file.read_text(encoding="utf-8") for file in files)]


def damaged(texts: list[str], chance: random.Random) -> str:
    pieces, donors = (_PIECE.findall(chance.choice(texts)) for _ in range(2))
    for _ in range(chance.randint(1, 4)):
        at, start = chance.randrange(len(pieces) + 1), chance.randrange(len(donors))
        patch = chance.choice([[], [chance.choice(_ODD)], [donors[start]], donors[start : start + 30]])
        pieces[at : at + chance.choice([0, 1, 1, 3])] = patch
    return "".join(pieces)


def invented(chance: random.Random) -> str:
    """Statements that mostly parse, so that the checker and the rules are reached."""

    def fill(form: str, depth: int) -> str:
        return form.format(*(expression(depth) for _ in range(form.count("{}"))))

    def expression(depth: int) -> str:
        leaf = depth == 0 or chance.random() < 0.5
        return chance.choice(_LEAVES.split("|")) if leaf else fill(chance.choice(_FORMS), depth - 1)

    lines = [fill(chance.choice(_STATEMENTS).replace("#", str(n)), 3) for n in range(chance.randint(1, 6))]
    return HEADER + _SIGNALS + "\n".join(lines)


def exercise(text: str) -> None:
    analysis = analyse(text)
    assert all(one.message and one.hint and one.code in RULES for one in analysis.diagnostics)
    assert "\x1b" not in render(analysis.diagnostics, analysis.sources)
    formats.as_json(analysis.diagnostics)
    if any(one.fix for one in analysis.diagnostics):
        fix_text(text, "plant.prior", None, RULES)
    if not any(one.code in ("E101", "E107") for one in analysis.diagnostics):
        formatted = format_text(text)
        assert format_text(formatted) == formatted
        assert analysis.spec is None or analyse(formatted).spec == analysis.spec


def main(seconds: float = 60, seed: float = 0) -> int:
    chance, texts = random.Random(seed), seeds()
    tried, slowest, failures = 0, 0.0, set()
    deadline = time.monotonic() + seconds
    while (start := time.monotonic()) < deadline:
        text = damaged(texts, chance) if tried % 2 else invented(chance)
        try:
            exercise(text)
        except Exception:
            if (trace := traceback.format_exc(limit=-2)) not in failures:
                print(f"{text!r}\n{trace}")
            failures.add(trace)
        if (taken := time.monotonic() - start) > SLOW_SECONDS:
            print(f"{text!r}\ntook {taken:.1f} s")
        tried, slowest = tried + 1, max(slowest, taken)
    print(f"{tried:,} texts, {len(failures)} distinct failures, slowest {slowest:.2f} s")
    return int(bool(failures) or slowest > SLOW_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
