"""Numbers as an engineer would write them."""

import math
import re
from dataclasses import replace

from kiteprior.drafting.text import number
from kiteprior.language.spec import Unit
from kiteprior.language.units import difference_unit, parse_unit


def quantity(value: float, unit: Unit, digits: int = 10) -> str:
    """As the language reads it."""
    text = f"[{unit.text}]" if re.search(r"[\s*·⋅×().]|^\d|^-", unit.text) else unit.text
    return f"{figure(value, digits)} {text}".strip()


def figure(value: float, digits: int) -> str:
    return number(value, digits) if not value or 1e-7 < abs(value) < 1e12 else f"{value:.{digits}g}"


def rounded_up(size: float) -> float:
    """To one digit; to two where that would add over a quarter."""
    power = 10.0 ** math.floor(math.log10(size) + 1e-9)
    coarse, fine = (math.ceil(size / step - 1e-6) * step for step in (power, power / 10))
    return float(f"{coarse if coarse <= 1.25 * size else fine:.2g}")


def plainest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`, and of those the nearest to the middle."""
    middle = float(low + high) / 2
    start = -math.ceil(math.log10(max(abs(low), abs(high)) or 1.0)) - 1
    candidates = (round(middle, digits) + 0.0 for digits in range(start, start + 15))
    return next((each for each in candidates if low <= each <= high), middle)


def percentage(share: float) -> str:
    """Never rounded up to all."""
    digits = 0 if share < 0.99 else 1 if share < 0.999 else 2
    return f"{min(math.floor(share * 10 ** (digits + 2)) / 10**digits, 99.99):.{digits}f}%"


def unit_of_departures(unit: Unit) -> Unit:
    """Temperatures stay in the sensor's own degrees, which `within` reads as a difference."""
    plain = difference_unit(unit)
    return replace(plain, text=unit.text) if plain.dimension == parse_unit("K").dimension else plain
