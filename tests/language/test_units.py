import re
from pathlib import Path

import pint
import pytest

from kiteprior.language import unit_table
from kiteprior.language.kinds import KINDS
from kiteprior.language.units import UNIT_NAMES, UnitError, kind_for, parse_unit

# Our spelling and Pint's, where Pint lacks ours or reads it as something else.
IN_PINT = {
    "gpm": "gallon/minute", "MGD": "1e6*gallon/day", "cfs": "foot**3/second", "cfm": "foot**3/minute",
    "bbl": "oil_barrel", "mil": "thou", "rpm": "1/minute", "rps": "1/second", "lbm": "pound", "psia": "psi",
    "kvar": "kW", "Nm": "N*m", "kNm": "kN*m", "TR": "12000*Btu_it/hour", "Btu": "Btu_it", "BTU": "Btu_it",
    "therm": "1e5*Btu_it", "gn": "standard_gravity", "impgal": "imperial_gallon", "kgal": "1000*gallon",
    "acre": "43560*foot**2", "AFD": "43560*foot**3/day", "pH": "1", "cf": "foot**3", "Mgal": "1e6*gallon",
    "mH2O": "meter_H2O", "mmH2O": "millimeter_H2O", "inH2O": "0.0254*meter_H2O",
    "cms": "m**3/s", "pps": "pound/second", "tph": "tonne/hour", "pph": "pound/hour", "fps": "foot/second",
    "kt": "1000*tonne", "dB": "1", "dBm": "1", "dBA": "1", "MG": "1e6*gallon", "ips": "inch/second",
    "fpm": "foot/minute", "lpm": "L/minute", "gph": "gallon/hour", "kBtu": "1000*Btu_it",
    "amps": "ampere", "pct": "percent", "pu": "1",
}  # fmt: skip
PINT_DIMENSIONS = ("length", "mass", "time", "temperature", "current", "substance", "luminosity")


def test_the_table_agrees_with_pint():
    registry, compared = pint.UnitRegistry(), 0
    for name in UNIT_NAMES:
        if name == "slpm":  # To Pint it is a pressure times a volume, per time.
            continue
        if name not in IN_PINT and not (name.replace("_", "").isalpha() and name in registry):
            continue
        theirs = registry(IN_PINT[name]) * registry("m/m") if name in IN_PINT else registry.Quantity(1, name)
        theirs, ours = theirs.to_base_units(), parse_unit(name)
        assert ours.scale + ours.offset == pytest.approx(theirs.magnitude, rel=1e-9), name
        assert ours.dimension == tuple(theirs.dimensionality.get(f"[{one}]", 0) for one in PINT_DIMENSIONS), (
            name
        )
        compared += 1
    assert compared > 200


@pytest.mark.parametrize(
    ("text", "amount", "plain"),
    [
        ("m³/h", 1 / 3.6, "L/s"),
        ("m^3/h", 1, "m3/h"),
        ("m3 h-1", 1, "m3/h"),
        ("m³·h⁻¹", 1, "m3/h"),
        ("µg/m³", 1e-9, "kg/m3"),
        ("μS/cm", 0.1, "mS/m"),
        ("kΩ", 1000, "V/A"),
        ("°C/h", 1, "K/h"),
        ("°F/min", 1, "degR/min"),
        ("rpm", 1 / 60, "Hz"),
        ("mmol/mol", 0.1, "%"),
        ("mol %", 1, "%"),
        ("kJ/(kg*K)", 1, "kJ/kg/K"),
        ("Nm^3/h", 44.615033, "mol/h"),
        ("kscmh", 42292.54, "mol/h"),
        ("scfm", 1.1952869, "mol/min"),
        ("lbm/s", 0.45359237, "kg/s"),
        ("W/m**2", 1, "kg/s3"),
        ("N.m", 1, "J"),
    ],
)
def test_conversions(text, amount, plain):
    unit, other = parse_unit(text), parse_unit(plain)
    assert (unit.dimension, unit.offset) == (other.dimension, 0)
    assert unit.scale / other.scale == pytest.approx(amount)


@pytest.mark.parametrize(
    ("text", "zero"),
    [("°C", 273.15), ("℃", 273.15), ("deg C", 273.15), ("bar(g)", 101325), ("psig", 101325), ("psia", 0)],
)
def test_offsets(text, zero):
    assert parse_unit(text).offset == zero


@pytest.mark.parametrize(
    "text", ["C", "F", "ton", "kJ/kg*K", "W/m2 K", "m/", "(m", "m)", "m^999", "km^100", "2 m", "m" * 200]
)
def test_refusals_come_with_a_hint(text):
    with pytest.raises(UnitError) as raised:
        parse_unit(text)
    assert raised.value.hint


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("gpm", "flow"),
        ("kg/h", "flow"),
        ("psig", "pressure"),
        ("ft", "level"),
        ("degF", "temperature"),
        ("ppm", "concentration"),
        ("NTU", "turbidity"),
        ("rpm", "speed"),
        ("kWh", "energy"),
        ("", None),
    ],
)
def test_kind_for(text, kind):
    assert kind_for(parse_unit(text)) == kind


def test_the_manual_lists_every_unit_and_kind():
    manual = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"[\w%‰]+", manual))
    for spellings in (*unit_table.DEFINITIONS, *unit_table.OFFSETS, *KINDS):
        assert listed & set(spellings.split()), spellings
