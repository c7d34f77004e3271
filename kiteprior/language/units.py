"""Reading units, and the arithmetic of dimensions."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from kiteprior.errors import KitepriorError
from kiteprior.language import limits
from kiteprior.language import unit_table as table
from kiteprior.language.diagnostics import did_you_mean
from kiteprior.language.spec import DIMENSIONLESS, EDITION, Dimension, Unit
from kiteprior.language.unit_spellings import doubt_about, respelled, transliterated

_PIECE = re.compile(
    r"\s*(?:((?:[^\W\d]|[%‰])[\w%]*(?:-\d+)?|1\b)|\^\s*(-?\d+(?:\.\d+)?|\(-?\d+(?:\.\d+)?\))|(\S))"
)
NO_UNIT = Unit()
_LONGEST = 100
_DEFINITIONS = {name: meaning for names, meaning in table.DEFINITIONS.items() for name in names.split()}
_DEFINITIONS |= {
    prefix + name: (table.PREFIXES[prefix], name)
    for name, prefixes in table.PREFIXED.items()
    for prefix in prefixes
}
_OFFSETS = {name: meaning for names, meaning in table.OFFSETS.items() for name in names.split()}
_OFFSETS |= {f"{name}g": (meaning, table.ATMOSPHERE) for name, meaning in table.GAUGED.items()}
_FAMILIES = {name: family for names, family in table.FAMILIES.items() for name in names.split()}
UNIT_NAMES = (*table.BASE_UNITS, *_DEFINITIONS, *_OFFSETS)


class UnitError(KitepriorError):
    """Text that is not a known unit."""


class _Reading(NamedTuple):
    scale: float
    dimension: Dimension
    symbols: tuple[tuple[str, float], ...]  # Each with its power.


@lru_cache(maxsize=4096)
def parse_unit(text: str, edition: int = EDITION) -> Unit:
    """An offset counts only when its unit stands alone: `degC/h` is a rate of change."""
    text = text.strip()
    if text in ("", "1", "-"):
        return NO_UNIT
    if len(text) > _LONGEST:
        raise UnitError(f"a unit has at most {_LONGEST} characters", "write it as, for example, kJ/(kg*K)")
    wary = edition > 1
    plain = respelled(text) if wary else transliterated(text)
    if wary and (hint := doubt_about(plain)):
        raise UnitError(f"`{text}` can be read in two ways", hint)
    try:
        scale, dimension, _ = _read(plain, wary)
    except (OverflowError, ZeroDivisionError):
        scale = math.inf
    if not 1e-150 < scale < 1e150:
        raise UnitError(f"`{text}` is too large or too small to compute with", "use smaller exponents")
    return Unit(text, scale, _OFFSETS[plain][1] if plain in _OFFSETS else 0.0, dimension)


def kind_for(unit: Unit | str) -> str | None:
    """The kind of variable that a unit suggests, if it suggests one."""
    unit = parse_unit(unit) if isinstance(unit, str) else unit
    for pattern, kind in table.KIND_BY_SPELLING.items():
        if re.fullmatch(pattern, respelled(unit.text)):
            return kind
    if unit.dimension == DIMENSIONLESS:
        return table.KIND_BY_FAMILY.get(family_of(unit.text) or "", "ratio" if unit.text else None)
    matches = [
        (rank, kind)
        for kind, examples in table.KINDS.items()
        for rank, example in enumerate(examples)
        if parse_unit(example).dimension == unit.dimension
    ]
    return min(matches, key=lambda match: match[0])[1] if matches else None


def absolute_unit(unit: Unit) -> Unit:
    """The unit of the same size that counts from absolute zero: K for degC, bar for barg."""
    return parse_unit(_OFFSETS[respelled(unit.text)][0]) if unit.offset else unit


def difference_unit(unit: Unit) -> Unit:
    """The unit of a difference of two readings. That of two temperatures is shown in their own degrees."""
    plain = absolute_unit(unit)
    return replace(plain, written=table.DEGREES.get(plain.text, "")) if unit.offset else unit


def symbols_of(text: str) -> tuple[tuple[str, float], ...]:
    """Those of kJ/(kg*K) are kJ, kg and K, with the powers 1, -1 and -1."""
    if not parse_unit(text).text:
        return ()
    return tuple(one for one in _read(respelled(text)).symbols if one[0] != "1")


@lru_cache(maxsize=4096)
def family_of(text: str) -> str | None:
    return _FAMILIES.get(respelled(text))


def combine(left: Dimension, right: Dimension, power: float = 1) -> Dimension:
    """The dimension of left · right^power."""
    return tuple(_snap(one + power * other) for one, other in zip(left, right, strict=True))


def _snap(exponent: float) -> float:
    # So that (m3)^(1/3) is m, and m^0.1 · m^0.2 is m^0.3.
    return float(round(exponent)) if abs(exponent - round(exponent)) < 1e-7 else round(exponent, 9)


@lru_cache(maxsize=4096)
def si_unit(dimension: Dimension) -> Unit:
    for text in ("", "Pa", "W", "J", "N", "V", "ohm", "W/m2", "W/K", "J/K", "J/kg", "Pa/s", "W/s"):
        if parse_unit(text).dimension == dimension:
            return parse_unit(text)
    return Unit(quotient_text(list(zip(table.BASE_UNITS, dimension, strict=True))), dimension=dimension)


def quotient_text(powers: Sequence[tuple[str, float]]) -> str:
    above = [_power_text(name, power) for name, power in powers if power > 0]
    below = [_power_text(name, -power) for name, power in powers if power < 0]
    divisor = f"/({'*'.join(below)})" if len(below) > 1 else "".join(f"/{one}" for one in below)
    return ("*".join(above) or "1") + divisor


def _power_text(name: str, power: float) -> str:
    if power == 1:
        return name
    if name[-1].isdigit():
        return f"({name})^{power:g}"
    return f"{name}{power:g}" if power == int(power) else f"{name}^{power:g}"


def _read(text: str, wary: bool = False) -> _Reading:
    pieces = _PIECE.findall(text)[::-1]
    result = _read_product(pieces, text, wary)
    if pieces:
        raise _malformed(text)
    return result


def _read_product(pieces: list[tuple[str, str, str]], text: str, wary: bool) -> _Reading:
    """Consume factors from the end of `pieces`, up to a closing parenthesis.

    If `wary`, two that stand side by side must be a well-known product. In a divisor they always are.
    """
    scale, dimension, symbols, operator = 1.0, DIMENSIONLESS, list[tuple[str, float]](), "*"
    while True:
        symbol, _, mark = pieces.pop() if pieces else ("", "", "")
        if not symbol and mark != "(":
            raise _malformed(text)
        sign = -1 if operator == "/" else 1
        factor = _factor(symbol) if symbol else _read_product(pieces, text, wary and sign > 0)
        if not symbol and (not pieces or pieces.pop()[2] != ")"):
            raise _malformed(text)
        power = _exponent(pieces.pop()[1].strip("()")) if pieces and pieces[-1][1] else 1
        own = [(name, sign * power * each) for name, each in factor.symbols]
        # Negative and broken powers mark the style of a textbook, as in `kg m-3`.
        if wary and not operator and all(each > 0 and each == int(each) for _, each in symbols + own):
            _require_product(dimension, combine(DIMENSIONLESS, factor.dimension, power), symbol, text)
        scale = scale * factor.scale**power if sign > 0 else scale / factor.scale**power
        dimension = combine(dimension, factor.dimension, sign * power)
        symbols += own
        if not pieces or pieces[-1][2] == ")":
            return _Reading(scale, dimension, tuple(symbols))
        operator = pieces.pop()[2] if pieces[-1][2] in ("*", "/") else ""
        if sign < 0 and operator != "/":
            raise UnitError(
                f"`{text}` can be read in two ways", "put the whole divisor in parentheses: kJ/(kg*K)"
            )


def _factor(symbol: str) -> _Reading:
    name, minus, power = symbol.partition("-")
    return _Reading(*_symbol(symbol), ((name, -float(power) if minus else 1.0),))


def _require_product(left: Dimension, right: Dimension, symbol: str, text: str) -> None:
    """What follows a unit is as often a remark, such as the `(A)` of a phase or the `t` of `MW t`."""
    if not symbol or (left, right) not in _products():
        hint = "write one unit; for a product, put `*` between the two, and for a quotient `/`"
        raise UnitError(f"`{text}` can be read in two ways", hint)


@cache
def _products() -> set[tuple[Dimension, Dimension]]:
    return {
        (_read(left).dimension, _read(right).dimension)
        for left, rights in table.PRODUCTS.items()
        for right in rights.split()
    }


def _malformed(text: str) -> UnitError:
    return UnitError(f"`{text}` is not a unit", "join units with *, / and ^, as in kJ/(kg*K) or m/s^2")


def _exponent(text: str) -> float:
    if abs(float(text)) > limits.EXPONENT:
        raise UnitError(f"the exponent {text} is beyond ±{limits.EXPONENT}", "use a smaller exponent")
    return float(text)


@cache
def _symbol(name: str) -> tuple[float, Dimension]:
    if name == "1":
        return 1.0, DIMENSIONLESS
    if name in table.BASE_UNITS:
        return 1.0, tuple(float(name == base) for base in table.BASE_UNITS)
    if name in _OFFSETS:
        return _read(_OFFSETS[name][0])[:2]
    if name in _DEFINITIONS:
        factor, definition = _DEFINITIONS[name]
        scale, dimension, _ = _read(definition)
        return float(f"{factor * scale:.15g}"), dimension
    if (powered := re.fullmatch(r"(.*[^\d-])(-?[0-9]+)", name)) and powered[1] in UNIT_NAMES:
        scale, dimension = _symbol(powered[1])
        return scale ** _exponent(powered[2]), combine(DIMENSIONLESS, dimension, float(powered[2]))
    if name in table.AMBIGUOUS:
        raise UnitError(f"the unit `{name}` is ambiguous", table.AMBIGUOUS[name])
    hint = did_you_mean(name, UNIT_NAMES) or "docs/language.md lists the units"
    raise UnitError(f"unknown unit `{name}`", hint)
