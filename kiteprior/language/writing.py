"""Putting outside text into a generated spec, where it must stay text."""

import re
import unicodedata

from kiteprior.language.syntax.lexer import RESERVED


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
