"""Reading units, and the arithmetic of dimensions."""

import math
import re
import unicodedata
from functools import cache, lru_cache

from kiteprior.errors import KitepriorError
from kiteprior.language import limits
from kiteprior.language import unit_table as table
from kiteprior.language.diagnostics import did_you_mean
from kiteprior.language.spec import DIMENSIONLESS, Dimension, Unit

_PIECE = re.compile(
    r"\s*(?:((?:[^\W\d]|[%‰])[\w%]*(?:-\d+)?|1\b)|\^\s*(-?\d+(?:\.\d+)?|\(-?\d+(?:\.\d+)?\))|(\S))"
)
_SPELLINGS = (
    (r"\*\*", "^"),
    ("[·⋅×]|(?<=[A-Za-z0-9])\\.(?=[A-Za-z])", "*"),
    ("−", "-"),
    ("μ", "u"),
    ("Ω", "ohm"),
    (r"(?:°|\bdeg|\bDeg)[ _]?([CFKR])\b", r"deg\1"),
    ("°", "deg"),
    (r"\b([NS]m)\^3", r"\g<1>3"),
    (r"\b(mol|vol|wt) %", r"\1%"),
    (r"% ?[rR][hH]\b", "%RH"),
    (r"\b(bar|psi|kPa|MPa) ?\(([ag])\)", r"\1\2"),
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
_FAMILIES = {name: family for names, family in table.FAMILIES.items() for name in names.split()}
UNIT_NAMES = (*table.BASE_UNITS, *_DEFINITIONS, *_OFFSETS)


class UnitError(KitepriorError):
    """Text that is not a known unit."""


@lru_cache(maxsize=4096)
def parse_unit(text: str) -> Unit:
    """An offset counts only when its unit stands alone: `degC/h` is a rate of change."""
    text = text.strip()
    if text in ("", "1", "-"):
        return NO_UNIT
    if len(text) > _LONGEST:
        raise UnitError(f"a unit has at most {_LONGEST} characters", "write it as, for example, kJ/(kg*K)")
    plain = _normalise(text)
    try:
        scale, dimension = _read(plain)
    except (OverflowError, ZeroDivisionError):
        scale = math.inf
    if not 1e-150 < scale < 1e150:
        raise UnitError(f"`{text}` is too large or too small to compute with", "use smaller exponents")
    return Unit(text, scale, _OFFSETS[plain][1] if plain in _OFFSETS else 0.0, dimension)


def kind_for(unit: Unit | str) -> str | None:
    """The kind of variable that a unit suggests, if it suggests one."""
    unit = parse_unit(unit) if isinstance(unit, str) else unit
    if unit.text in table.KIND_BY_TEXT:
        return table.KIND_BY_TEXT[unit.text]
    if unit.dimension == DIMENSIONLESS:
        if unit.text.startswith(("pp", "mol%", "mmol/", "umol/")):
            return "concentration"
        return table.KIND_BY_FAMILY.get(family_of(unit.text) or "", "ratio" if unit.text else None)
    matches = [
        (rank, kind)
        for kind, examples in table.KINDS.items()
        for rank, example in enumerate(examples)
        if parse_unit(example).dimension == unit.dimension
    ]
    return min(matches, key=lambda match: match[0])[1] if matches else None


def difference_unit(unit: Unit) -> Unit:
    """The unit of a difference of two readings: K for degC, bar for barg."""
    return parse_unit(_OFFSETS[_normalise(unit.text)][0]) if unit.offset else unit


@lru_cache(maxsize=4096)
def family_of(text: str) -> str | None:
    return _FAMILIES.get(_normalise(text))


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
    powers = list(zip(table.BASE_UNITS, dimension, strict=True))
    above = [_power_text(name, power) for name, power in powers if power > 0]
    below = [_power_text(name, -power) for name, power in powers if power < 0]
    divisor = f"/({'*'.join(below)})" if len(below) > 1 else "".join(f"/{one}" for one in below)
    return Unit(("*".join(above) or "1") + divisor, dimension=dimension)


def _power_text(name: str, power: float) -> str:
    return name if power == 1 else f"{name}{power:g}" if power == int(power) else f"{name}^{power:g}"


def _normalise(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.replace("º", "°"))
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def _read(text: str) -> tuple[float, Dimension]:
    pieces = _PIECE.findall(text)[::-1]
    result = _read_product(pieces, text)
    if pieces:
        raise _malformed(text)
    return result


def _read_product(pieces: list[tuple[str, str, str]], text: str) -> tuple[float, Dimension]:
    """Consume factors from the end of `pieces`, up to a closing parenthesis."""
    scale, dimension, sign = 1.0, DIMENSIONLESS, 1
    while True:
        symbol, _, mark = pieces.pop() if pieces else ("", "", "")
        if not symbol and mark != "(":
            raise _malformed(text)
        factor, factor_dimension = _symbol(symbol) if symbol else _read_product(pieces, text)
        if not symbol and (not pieces or pieces.pop()[2] != ")"):
            raise _malformed(text)
        power = _exponent(pieces.pop()[1].strip("()")) if pieces and pieces[-1][1] else 1
        scale = scale * factor**power if sign > 0 else scale / factor**power
        dimension = combine(dimension, factor_dimension, sign * power)
        if not pieces or pieces[-1][2] == ")":
            return scale, dimension
        operator = pieces.pop()[2] if pieces[-1][2] in ("*", "/") else "*"
        if sign < 0 and operator == "*":
            raise UnitError(
                f"`{text}` can be read in two ways", "put the whole divisor in parentheses: kJ/(kg*K)"
            )
        sign = -1 if operator == "/" else 1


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
        return _symbol(_OFFSETS[name][0])
    if name in _DEFINITIONS:
        factor, definition = _DEFINITIONS[name]
        scale, dimension = _read(definition)
        return float(f"{factor * scale:.15g}"), dimension
    if (powered := re.fullmatch(r"(.*[^\d-])(-?[0-9]+)", name)) and powered[1] in UNIT_NAMES:
        scale, dimension = _symbol(powered[1])
        return scale ** _exponent(powered[2]), combine(DIMENSIONLESS, dimension, float(powered[2]))
    if name in table.AMBIGUOUS:
        raise UnitError(f"the unit `{name}` is ambiguous", table.AMBIGUOUS[name])
    hint = did_you_mean(name, UNIT_NAMES) or "docs/language.md lists the units"
    raise UnitError(f"unknown unit `{name}`", hint)
