"""`encoding`: how the text files spell their characters."""

from kiteprior.language.checker.draft import Draft, Setting
from kiteprior.language.faults import Fault
from kiteprior.language.rules.structure import InvalidValue
from kiteprior.language.syntax.tree import Token, token

ENCODING_HINT = 'use a name such as "cp1252", "utf-16", "cp1251" or "shift_jis"'


class EncodingStatement(Setting):
    kind = "encoding"
    example = 'encoding "cp1252"'

    string = token("STRING")

    def check(self, draft: Draft) -> None:
        draft.settings["encoding"] = encoding_name(self.string)


def is_encoding(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return True


def encoding_name(string: Token) -> str:
    if not is_encoding(string.value):
        raise Fault(InvalidValue, string, f"unknown encoding `{string.value}`", ENCODING_HINT)
    return string.value
