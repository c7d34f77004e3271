"""Whether a unit suits a well-known kind of variable."""

from dataclasses import replace

from kiteprior.language.spec import DIMENSIONLESS, Unit
from kiteprior.language.unit_table import KIND_BY_FAMILY, KINDS
from kiteprior.language.units import combine, family_of, parse_unit

_FRACTIONS = ("concentration", "humidity", "ratio")  # Only these come in ppm or g/kg.


def suits(kind: str, unit: Unit) -> bool:
    """False only for a well-known kind with a unit that it cannot have."""
    examples = KINDS.get(kind.casefold())
    if examples is None or not unit.text:
        return True
    if unit.dimension == DIMENSIONLESS and (own := KIND_BY_FAMILY.get(family_of(unit.text) or "")):
        return own == kind.casefold()
    if unit.dimension == DIMENSIONLESS and unit.scale < 0.01 and kind.casefold() not in _FRACTIONS:
        return False
    return any(parse_unit(example).dimension == unit.dimension for example in examples)


def suits_total(kind: str, unit: Unit) -> bool:
    """Whether a counter in this unit totals such a kind, as m3 does a flow."""
    return suits(kind, replace(unit, dimension=combine(unit.dimension, parse_unit("s").dimension, -1)))
