"""Diagnostics as text, with each source line underlined."""

import unicodedata
from collections.abc import Mapping, Sequence

from kiteprior.errors import KitepriorError
from kiteprior.language.diagnostics import Diagnostic
from kiteprior.language.spec import Location
from kiteprior.language.syntax.tree import LINE_BREAK
from kiteprior.language.writing import counted

_WIDTH = 160  # Of the stretch of a very long line that is shown.


class SpecError(KitepriorError):
    """The spec has errors."""

    exit_status = 1

    def __init__(self, diagnostics: Sequence[Diagnostic], sources: Mapping[str, str]) -> None:
        super().__init__(render(diagnostics, sources))
        self.args = (diagnostics, sources)
        self.diagnostics = list(diagnostics)


def render(diagnostics: Sequence[Diagnostic], sources: Mapping[str, str]) -> str:
    lines = {path: LINE_BREAK.split(text) for path, text in sources.items()} if diagnostics else {}
    return "\n\n".join(_render_one(diagnostic, lines) for diagnostic in diagnostics)


def summary(diagnostics: Sequence[Diagnostic], files: int, fixed: int) -> str:
    errors = sum(one.severity == "error" for one in diagnostics)
    advice = sum(one.is_advice for one in diagnostics)
    counts = [_count(errors, "error"), _count(len(diagnostics) - errors - advice, "warning")]
    counts += [f"{_count(advice, 'piece')} of advice"] * bool(advice)
    text = f"Checked {_count(files, 'file')}: {', '.join(counts)}."
    text += f" Fixed {fixed}." * bool(fixed)
    if fixable := sum(one.fix is not None for one in diagnostics):
        text += f" `--fix` can mend {fixable}."
    return text + (f" For more, run `kiteprior explain {diagnostics[0].code}`." if diagnostics else "")


def _count(number: int, noun: str) -> str:
    return counted(number, noun) if number else f"no {noun}s"


def _render_one(diagnostic: Diagnostic, lines: Mapping[str, list[str]]) -> str:
    level = "advice" if diagnostic.is_advice else diagnostic.severity
    places = [
        (diagnostic.location, "^", ""),
        *((one.location, "-", one.message) for one in diagnostic.related),
    ]
    margin = " " * max(len(str(location.line)) for location, _, _ in places)
    out = [f"{level}[{diagnostic.code}]: {_visible(diagnostic.message)}"]
    shown = None
    for location, mark, note in places:
        if shown is None or shown.path != location.path:
            out.append(f"{margin}--> {_visible(location.path)}:{location.line}:{location.column}")
        if location.line <= len(source := lines.get(location.path, [])):
            text, underline = _excerpt(source[location.line - 1], location, mark)
            if shown is None or (shown.path, shown.line) != (location.path, location.line) or text[:1] == "…":
                out.append(f"{location.line:>{len(margin)}} | {text}".rstrip())
            out.append(f"{margin} | {underline} {_visible(note)}".rstrip())
        shown = location
    if diagnostic.hint:
        out.append(f"{margin} = hint: {_visible(diagnostic.hint)}")
    return "\n".join(out)


def _excerpt(line: str, location: Location, mark: str) -> tuple[str, str]:
    start = location.column - 1
    end = location.end_column - 1 if location.end_line == location.line else len(line)
    left = max(0, start - _WIDTH // 4) if end > _WIDTH else 0
    right = left + _WIDTH
    lead = "…" * (left > 0)
    text = lead + _visible(line[left:right]) + "…" * (right < len(line))
    indent = _columns(lead + _visible(line[left:start]))
    return text, " " * indent + mark * max(1, _columns(_visible(line[start : min(end, right)])))


def _visible(text: str) -> str:
    """Control and invisible characters are spelled out, so that none can act on a terminal."""
    return "".join(
        one if one.isprintable() else "    " if one == "\t" else " " if one == "\xa0" else ascii(one)[1:-1]
        for one in text
    )


def _columns(text: str) -> int:
    return sum(
        0 if unicodedata.combining(one) else 2 if unicodedata.east_asian_width(one) in "WF" else 1
        for one in text
    )
