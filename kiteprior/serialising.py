"""Typed values to and from the lists, tables and numbers of JSON. The annotations say what to expect."""

from typing import Any, TypeVar, get_args

import msgspec

Value = TypeVar("Value")


def to_plain(value: object) -> Any:
    return msgspec.to_builtins(value, str_keys=True, enc_hook=lambda numbers: numbers.tolist())


def from_plain(kind: type[Value], plain: object) -> Value:
    """Raises a ValueError that names the place of whatever does not fit. Unknown keys are passed over."""
    return msgspec.convert(plain, kind, str_keys=True, dec_hook=_array)


def _array(kind: Any, plain: object) -> object:
    """Of the type of element that its annotation, such as `NDArray[np.float64]`, names."""
    if not get_args(kind):  # Such as `object`. Whether it fits is still checked.
        return plain
    import numpy as np

    return np.array(plain, get_args(get_args(kind)[-1])[0])
