"""The well-known kinds of variable, and the units that suit each."""

from dataclasses import replace

from kiteprior.language.spec import DIMENSIONLESS, Unit
from kiteprior.language.units import combine, family_of, parse_unit

# One example of each dimension that a kind may have, the usual one first. % is a share of the span.
KINDS = {
    "flow": ("m3/h", "kg/s", "mol/s", "%"),
    "level": ("m", "m3", "%"),
    "head": ("m", "bar"),
    "pressure": ("bar", "m"),
    "temperature": ("degC",),
    "power": ("kW", "%"),
    "energy": ("kWh",),
    "torque": ("N*m", "%"),
    "voltage": ("V", "pu"),
    "current": ("A", "%"),
    "resistance": ("ohm",),
    "charge": ("Ah", "%"),
    "frequency": ("Hz",),
    "speed": ("m/s", "rpm", "%"),
    "velocity": ("m/s",),
    "acceleration": ("m/s2",),
    "vibration": ("mm/s", "gn", "um"),
    "volume": ("m3", "Nm3", "%"),
    "mass": ("kg",),
    "force": ("N",),
    "area": ("m2",),
    "length": ("m",),
    "duration": ("s",),
    "concentration": ("mg/L", "ppm", "mol/L", "mg/Nm3", "mol/kg", "1/m3"),
    "density": ("kg/m3",),
    "humidity": ("%", "g/m3"),
    "conductivity": ("uS/cm", "W/(m*K)"),
    "illuminance": ("lux",),
    "irradiance": ("W/m2", "umol/(m2*s)"),
    "turbidity": ("NTU",),
    "ratio": ("%",),
}
_FRACTIONS = ("concentration", "humidity", "ratio")  # Only these come in ppm or g/kg.
_BY_TEXT = {
    "%RH": "humidity",
    "rpm": "speed",
    "RPM": "speed",
    "Nm": "torque",
    "N*m": "torque",
    "kg/m3": "density",
}
_BY_FAMILY = {"acidity": "ph", "turbidity": "turbidity", "salinity": "salinity", "an angle": "angle"}


def suits(kind: str, unit: Unit) -> bool:
    """False only for a well-known kind with a unit that it cannot have."""
    examples = KINDS.get(kind.casefold())
    if examples is None or not unit.text:
        return True
    if unit.dimension == DIMENSIONLESS and (own := _BY_FAMILY.get(family_of(unit.text) or "")):
        return own == kind.casefold()
    if unit.dimension == DIMENSIONLESS and unit.scale < 0.01 and kind.casefold() not in _FRACTIONS:
        return False
    return any(parse_unit(example).dimension == unit.dimension for example in examples)


def suits_total(kind: str, unit: Unit) -> bool:
    """Whether a counter in this unit totals such a kind, as m3 does a flow."""
    return suits(kind, replace(unit, dimension=combine(unit.dimension, parse_unit("s").dimension, -1)))


def usual_kind(unit: Unit) -> str | None:
    if unit.text in _BY_TEXT:
        return _BY_TEXT[unit.text]
    if unit.dimension == DIMENSIONLESS:
        if unit.text.startswith(("pp", "mol%", "mmol/", "umol/")):
            return "concentration"
        return _BY_FAMILY.get(family_of(unit.text) or "", "ratio" if unit.text else None)
    matches = [
        (rank, kind)
        for kind, examples in KINDS.items()
        for rank, example in enumerate(examples)
        if parse_unit(example).dimension == unit.dimension
    ]
    return min(matches, key=lambda match: match[0])[1] if matches else None
