"""Text to tokens. Nothing fails here: what fits no token becomes one that the parser refuses."""

import re

from kiteprior.language.syntax.table import END, words_after
from kiteprior.language.syntax.tree import Source, Token

RESERVED = frozenset({"not", "and", "or", "pi", "last"})
# Keywords that can stand where a name can, as in `range 0 .. scale`. The token after them decides.
YIELDING = frozenset({"scale", "offset", "settle", "shared", "external", "time", "quality"})
_SYMBOLS = {"−": "-", "–": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "≠": "!=", "→": "->", "…": ".."}

_TOKEN = re.compile(
    r"""[^\S\r\n]*(?:
      (?P<NEWLINE>\r\n|\r|\n)
    | (?P<COMMENT>\#[^\r\n]*)
    | (?P<DATE>[0-9]{4}-[0-9]{2}-[0-9]{2}(?!\w|\.(?!\.)))
    | (?P<CLOCK>[0-9]{1,2}:[0-9]{2}(?![0-9]))
    | (?P<NUMBER>(?:[0-9]+(?:_[0-9]+)*(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<NAME>[^\W\d²³¹]\w*)
    | (?P<STRING>"(?:[^"\\\r\n]|\\[^\r\n])*+"|[“„”][^“”"\r\n]*+[“”"])
    | (?P<OPEN_STRING>["“„”][^\r\n]*)
    | (?P<BRACKETED_UNIT>\[(?:[^\[\]\#:=]|\#[^\r\n]*+){0,400}+\])
    | (?P<symbol>\.\.|->|[<>=!]=|[-+*/^<>=,:(){}−–×·≤≥≠→…])
    | (?P<STRAY>\S)
    | (?P<end>\Z))""",
    re.VERBOSE,
)
_FACTOR = r"(?:[^\W\d]|[%°‰℃℉])[\w%°⁻]*(?:\^-?[0-9]+(?:\.[0-9]+)?)?"
_UNIT = re.compile(rf"[^\S\r\n]*({_FACTOR}(?:[/·]{_FACTOR})*)")


def never_units() -> frozenset[str]:
    """Words that may follow a number, and so are never its unit."""
    return RESERVED | words_after("NUMBER")


def unit_texts(token: Token) -> list[str]:
    """The one unit in a token, or those on each side of a table's arrow."""
    return [text.strip() for text in re.split("->|→", token.value)]


def tokenize(source: Source) -> list[Token]:
    text, position = source.text, 0
    tokens: list[Token] = []
    not_units = never_units()
    while (found := _TOKEN.match(text, position)) and (kind := found.lastgroup) and kind != "end":
        start, position = found.span(kind)
        if kind == "NAME":
            # Vowel signs and accents are part of a word, though not of \w.
            while position < len(text) and ("_" + text[position]).isidentifier() and text[position] != "·":
                position += 1
        elif kind == "CLOCK" and not (tokens and tokens[-1].kind in ("NAME", "'..'", "DATE")):
            kind, position = "NUMBER", text.index(":", start)  # A table's point, such as 20:49.
        word = text[start:position]
        if kind == "symbol" or word in RESERVED:
            kind = f"'{_SYMBOLS.get(word, word)}'"
        if kind == "'}'":
            tokens.append(Token("NEWLINE", "", source, start, start))
        tokens.append(Token(kind, word, source, start, position))
        if kind == "NUMBER" and (unit := _UNIT.match(text, position)) and unit[1] not in not_units:
            start, position = unit.span(1)
            tokens.append(Token("UNIT", unit[1], source, start, position))
    return [*tokens, *(Token(kind, "", source, len(text), len(text)) for kind in ("NEWLINE", END))]
