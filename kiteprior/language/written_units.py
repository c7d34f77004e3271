"""Units for showing a result: those that the user wrote, multiplied out, in place of SI."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from kiteprior.language.spec import DIMENSIONLESS, Unit
from kiteprior.language.units import (
    UnitError,
    absolute_unit,
    combine,
    difference_unit,
    parse_unit,
    quotient_text,
    si_unit,
    symbols_of,
)


def shown(unit: Unit) -> Unit:
    """The unit in which to show a value that is computed in `unit`."""
    try:
        written = parse_unit(unit.written)
    except UnitError:
        return unit
    return replace(written, offset=0.0) if unit.written and written.dimension == unit.dimension else unit


def spelling(unit: Unit) -> str:
    """As a factor. There a temperature or a pressure counts from absolute zero, so degC is K."""
    return unit.written or absolute_unit(unit).text


def written_as(unit: Unit, *factors: tuple[Unit, float]) -> Unit:
    """`unit`, to be shown as a product of powers of others."""
    if unit.dimension == DIMENSIONLESS:
        return unit
    return replace(unit, written=_product(tuple((spelling(one), power) for one, power in factors)))


def rate_unit(unit: Unit, time: Unit) -> Unit:
    rate = si_unit(combine(unit.dimension, time.dimension, -1))
    return written_as(rate, (difference_unit(unit), 1), (time, -1))


def written_like(unit: Unit, alike: Sequence[Unit]) -> Unit:
    """`unit`, to be shown as the first of these that was written out, or else as the first product."""
    named = [one for one in alike if one.text and one.dimension == unit.dimension]
    chosen = min(named, key=lambda one: bool(one.written) and not _is_degree(one), default=unit)
    # A head of water reads better in m than in psi*m3/kN.
    unwieldy = chosen.written and _length(chosen.written) > max(2, _length(unit.text))
    return unit if unwieldy else replace(unit, written=chosen.written or chosen.text)


def enclosed(text: str) -> str:
    return text if text.isalpha() or text == "%" else f"({text})"


def _length(text: str) -> int:
    return 1 + text.count("*") + text.count("/")


def _is_degree(unit: Unit) -> bool:
    return unit.written in ("degC", "degF")


@lru_cache(maxsize=4096)
def _product(factors: tuple[tuple[str, float], ...]) -> str:
    powers: dict[str, float] = {}
    try:
        for text, power in factors:
            for symbol, own in symbols_of(text):
                symbol = _cancelled_by(symbol, own * power, powers)
                powers[symbol] = round(powers.get(symbol, 0) + own * power, 9)
    except UnitError:  # It has grown beyond what a unit may be, and is shown in SI.
        return ""
    powers = {symbol: power for symbol, power in powers.items() if power}
    common, *others = {abs(power) for power in powers.values()} or {1}
    if common == 1 or others or len(powers) == 1:
        return quotient_text(list(powers.items()))
    return f"({quotient_text([(symbol, power / common) for symbol, power in powers.items()])})^{common:g}"


def _cancelled_by(symbol: str, power: float, powers: dict[str, float]) -> str:
    """An earlier symbol that this one cancels, as L does 1/m3; otherwise itself."""
    dimension = parse_unit(symbol).dimension
    opposite = (one for one, own in powers.items() if own * power < 0 and dimension != DIMENSIONLESS)
    return next((one for one in opposite if parse_unit(one).dimension == dimension), symbol)
