"""The components that use curves, tables and modes."""

import re

import pytest

from kiteprior.language.files import LIBRARY_DIR

FILES = ("wind_turbine", "pv_inverter", "air_handler", "compressor", "pump_curves", "heat_exchanger_curves")
SIGNALS = """\
series machine
var wind : speed [m/s]
var sun : irradiance [W/m2]
var dc, ac : power [kW]
var a, b, c, d : temperature [degC]
var p, r : pressure [barg]
var q, w : flow [m3/h]
var x, y, z, n : ratio [%]
table _power [m/s -> kW] = 3: 0, 12: 2000
table _heads [m3/h -> bar] = 0: 5, 90: 2
table _surge [1 -> m3/h] = 1: 20, 4: 60
"""
USES = {
    "wind_turbine(wind, ac)": "law u: ac = curve(wind rising) per series",
    "wind_turbine(wind, ac, ac > 0, 5 kW, 2 h)": (
        "law u: ac = curve(wind rising) per series when ac > 0 within 5 kW for 2 h"
    ),
    "seasonal_turbine(wind, ac, a)": "law u: ac = curve(wind * (288.15 K / a)^(1/3) rising) per series",
    "turbine_warranty(wind, ac, _power)": "law u: ac >= _power(wind) within 10 % of _power(wind)",
    "turbine_availability(wind, ac)": "rule u: ac > 0 when wind > 5 m/s and wind < 20 m/s",
    "turbine_temperature(a, b, ac)": "law u: a - b <= curve(smooth(ac, 1 h) rising) per series",
    "turbine_anemometer(wind)": "law u: wind = fit(peers(wind)) per series",
    "pv_inverter(sun, a, dc, ac)": (
        "law u_array: dc >= 0.9 * fit(sun, sun * (a - 25 degC)) when sun > 100 W/m2 per series\n"
        "law u_conversion: ac = curve(dc rising) when dc > 0 per series"
    ),
    "pv_modules(sun, a, b, also = wind)": "law u: a - b = fit(smooth(sun, 10 min), wind)",
    "pv_peers(ac)": "law u: ac >= 0.9 * fit(peers(ac)) when peers(ac) > 0 per series",
    "air_handler(a, b, c, d, x, y, z, n)": (
        "modes u_duty {\nu_heating when n > 0 and y > 1 %\nu_cooling when n > 0 and z > 1 %\n"
        "u_ventilating when n > 0\nsettle 1 h\n}\n"
        "law u_mixing: c - b = (a - b) * curve(x rising) when n > 0 within 0.5 K\n"
        "law u_coils: d - c = fit(n, curve(y rising), curve(z falling)) per u_duty within 0.5 K\n"
        "rule u_one_coil: y <= 1 % or z <= 1 % when n > 0"
    ),
    "mixing_box(a, b, c, x)": "law u: c - b = (a - b) * curve(x rising) within 0.5 K",
    "supply_control(a, b, lasting = 2 h)": "rule u: abs(a - b) <= 2 K for 2 h",
    "fan_power(n, ac)": "law u: ac = curve(n rising) when n > 0",
    "compressor(p, r, a, b, q, ac)": (
        "let rise = b - a\nlaw u_heating: rise = a * curve(r / p rising) when q > 0\n"
        "law u_work: ac = fit(q * curve(r / p rising)) when q > 0"
    ),
    "compressor_map(p, r, q, n)": "law u: r / p = curve(q falling, n rising) when q > 0",
    "surge_margin(p, r, q, _surge)": "rule u: q >= (100 % + 10 %) * _surge(r / p) when q > 0 priority high",
    "learned_pump(q, p, r)": "law u: r - p = curve(q falling) when q > 0",
    "variable_speed_pump(q, p, r, n)": "law u: (r - p) = n^2 * curve(q / n falling) when q > 0 and n > 0",
    "vendor_pump(q, p, r, _heads)": "law u: r - p = _heads(q) when q > 0 within 5 % of _heads(q)",
    "pump_power(q, ac)": "law u: ac = curve(q) when q > 0",
    "exchanger_effectiveness(q, a, b, w, c)": (
        "law u: a - b = (a - c) * curve(q falling, w rising) when q > 0 and w > 0"
    ),
    "exchanger_pressure_drop(q, p, r)": "law u: p - r <= curve(q rising) when q > 0",
}


@pytest.mark.parametrize("use", USES)
def test_a_component_states_what_one_would_write_by_hand(spec_of, codes, use):
    text = SIGNALS + "".join(f"import {name}\n" for name in FILES) + f"use u = {use}"
    assert codes(text) == ""
    assert spec_of(text).constraints == spec_of(SIGNALS + USES[use]).constraints


def test_every_component_is_tried():
    sources = "".join((LIBRARY_DIR / f"{name}.prior").read_text(encoding="utf-8") for name in FILES)
    assert set(re.findall(r"^component (\w+)", sources, re.MULTILINE)) == {use.split("(")[0] for use in USES}
