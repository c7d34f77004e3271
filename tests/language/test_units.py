import re
from dataclasses import replace
from pathlib import Path

import pint
import pytest

from kiteprior.language import parse_spec, unit_table
from kiteprior.language.analysis import spec_from_stored, stored_form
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
        ("N m", 1, "J"),
        ("kW h", 1, "kWh"),
        ("mPa s", 1, "cP"),
        ("W/(m2 K)", 1, "kg/(s3*K)"),
        ("kg m/s2", 1, "N"),
        ("nm3/h", 1, "Nm3/h"),
        ("N m³/h", 1, "Nm3/h"),
        ("m3(n)/h", 1, "Nm3/h"),
        ("kNm3/h", 1000, "Nm3/h"),
        ("kNm³/h", 1000, "Nm3/h"),
        ("MG/L", 1, "g/m3"),
        ("MG/d", 1, "MGD"),
        ("kg/cm2", 0.980665, "bar"),
        ("kg/cm² (a)", 0.980665, "bar"),
        ("lb/in2", 1, "psi"),
        ("psi d", 1, "psi"),
        ("bar A", 1, "bar"),
        ("mm Hg", 1, "mmHg"),
        ("in w.g.", 1, "inH2O"),
        ("lb ft", 1.3558179, "J"),
        ("dB(A)", 1, "dBA"),
        ("us/cm", 0.1, "mS/m"),
        ("ms/cm", 100, "mS/m"),
        ("V AC", 1, "V"),
        ("degrees Kelvin", 1, "K"),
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
    ("text", "meaning"),
    [
        *((text, "degC") for text in ("degrees Celsius", "degree C", "Deg. C", "DEGC", "° C", "(degC)")),
        *((text, "degF") for text in ("degrees Fahrenheit", "deg f")),
        *((text, "barg") for text in ("bar g", "bar (G)", "barG", "bar-g", "bar.g", "bar gauge")),
        ("mbar(g)", "mbarg"),
        ("psi g", "psig"),
        ("kPa G", "kPag"),
    ],
)
def test_spellings_of_a_scale(text, meaning):
    assert replace(parse_unit(text), text=meaning) == parse_unit(meaning)


def test_any_pressure_may_be_a_gauge_pressure():
    for text, pascals in {"kg/cm2 g": 98066.5, "Pa(g)": 1, "mmH2O g": 9.80665}.items():
        unit = parse_unit(text)
        assert (unit.scale, unit.offset) == pytest.approx((pascals, 101325))


DOUBTFUL = "MW t|m A|h Pa|m3 h|% V|degC (min)|kW(h)|degree days|ms-1|m s|Nm-2|km3/h|ML/min|ms/m|1 min|degC^1"


@pytest.mark.parametrize("text", DOUBTFUL.split("|"))
def test_what_has_two_readings_is_refused(text):
    with pytest.raises(UnitError, match="can be read in two ways"):
        parse_unit(text)


def test_a_stored_spec_is_read_as_it_was_in_training(whole):
    text = whole("var p : signal [bar g]")
    old = spec_from_stored({"path": "a.prior", "sources": {"a.prior": text + "var heat : signal [MW t]"}})
    assert old.variables[0].unit == replace(parse_unit("bar*g"), text="bar g")
    assert spec_from_stored(stored_form(old)) == old
    assert spec_from_stored(stored_form(parse_spec(text))).variables[0].unit.offset == 101325


@pytest.mark.parametrize("count", [70, 1000])
def test_a_long_run_of_signs_nests_too_deep(codes, count):
    assert codes(f"var a, b : flow [L/s]\nlaw l: a = {'-' * count}b") == "E107"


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
