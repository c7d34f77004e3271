"""Text, names and durations as a spec spells them. Outside text stays text."""

import re
import unicodedata

from kiteprior.language.syntax.lexer import RESERVED

_TIME_UNITS = (("d", 86400.0), ("h", 3600.0), ("min", 60.0), ("s", 1.0), ("ms", 1e-3))


def quote(text: str) -> str:
    """A string literal that reads back as exactly `text`."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    hidden = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return '"' + re.sub(hidden, lambda found: f"\\u{{{ord(found[0]):x}}}", escaped) + '"'


def identifier(text: str) -> str:
    """A valid name close to `text`. Different texts can give the same name."""
    letters = (
        one if ("_" + one).isidentifier() and one != "·" else " "
        for one in unicodedata.normalize("NFKC", text)
    )
    name = "_".join("".join(letters).split())
    if not (name[:1].isalpha() or name[:1] == "_"):
        name = f"v_{name}".rstrip("_")
    return f"{name}_" if name in RESERVED else name


def duration(length: float, counted: bool = False) -> str:
    """Seconds in the largest unit that divides them, or a bare count. One day stays `24 h`."""
    if counted or not length:
        return f"{length:.12g}"
    for unit, seconds in _TIME_UNITS:
        count = length / seconds
        if count >= (1.5 if unit == "d" else 1) and abs(count - round(count)) < 1e-9:
            return f"{round(count)} {unit}"
    return f"{length:.12g} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
