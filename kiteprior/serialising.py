"""Typed values to and from the lists, tables and numbers of JSON. The annotations say what to expect."""

from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")


def to_plain(value: object) -> Any:
    return msgspec.to_builtins(value, str_keys=True, enc_hook=lambda numbers: numbers.tolist())


def from_plain(kind: type[Value], plain: object) -> Value:
    """Raises a ValueError that names the place of whatever does not fit. Unknown keys are passed over."""
    return msgspec.convert(plain, kind, str_keys=True)
