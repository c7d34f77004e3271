import numpy as np
import pandas as pd
import pytest

from kiteprior.drafting.headers import read_header

READINGS = """
Inlet temperature (degrees Celsius) | temperature | degrees Celsius
Header pressure (bar g) | pressure | bar g
Gas pressure [mbar(g)] | pressure | mbar(g)
Header bar (g) | pressure | bar (g)
Drum pressure (kg/cm2) | pressure | kg/cm2
Air flow (kNm3/h) | flow | kNm3/h
Air flow (NM3/H) | flow | Nm3/h
Chlorine (MG/L) | concentration | MG/L
Noise [dB(A)] | signal | dB(A)
Noise dB(A) | signal | dB(A)
Oil deg C | temperature | deg C
Feed kg / h | flow | kg / h
Flow (in) | flow |
Temp (in) | temperature |
Pressure (in) | pressure |
Water (in) | signal |
CO2 (min) | signal |
Pump (A) | signal |
Voltage (L1) | voltage |
Purge (N2) | signal |
Reading (N/A) | signal |
Temperature (deg) | temperature |
Temp (%) | temperature |
Pressure (mA) | pressure |
Pressure (lbs) | pressure |
Inlet meter (second) | signal |
Steam x1000 (kg/h) | signal |
Tank level (in) | level | in
Rain (mm) | length | mm
Tank 2 (m) | level | m
Stroke (mm) | length | mm
Runtime (min) | duration | min
Motor current (A) | current | A
t (min) | duration | min
I1 (A) | current | A
Vib_g | vibration | gn
Heater (W) | power | W
Flow (m3) | volume | m3
Temp control (%) | ratio | %
Torque (nm) | torque | Nm
Wind speed (kt) | speed | kn
Shaft (kNm) | torque | kNm
Gas (MJ/m3) | signal | MJ/m3
Power factor | signal |
Tank_level_ft | level | ft
TANK_LEVEL_FT | level | ft
Depth_ft | level | ft
Clearance_ft | signal |
Sump pit 2 | signal |
Dew pt | signal |
FT-101 | flow |
10_LIT_204 | level |
PT100 | signal |
Density_kg_m3 | density | kg/m3
PM25_ug_m3 | concentration | ug/m3
Humidity_g_kg | humidity | g/kg
Dose_mg_kg | concentration | mg/kg
DOSE_MG_L | concentration | mg/L
Flow_m3_per_h | flow | m3/h
Flow_in_m3h | flow | m3/h
Flow_L_min | flow | L/min
Gas_N_m3_h | flow | N m3/h
Wind_m_s | speed | m/s
Sun_W_m2 | irradiance | W/m2
Pump_A_kW | power | kW
Temp_min_degC | temperature | degC
Header_bar_g | pressure | bar g
Oil_deg_C | temperature | deg C
Duct_pressure_Pa | pressure | Pa
Current_A | current | A
Voltage_A | voltage |
Level_in | level |
Enthalpy_kJ_kg | signal |
Energy_kWh_m3 | energy |
Price_EUR_kWh | signal |
Particles_per_m3 | signal |
Flow_x10_m3h | flow |
"""


@pytest.mark.parametrize("line", READINGS.strip().splitlines())
def test_the_right_kind_and_unit_or_none(line):
    column, kind, unit = (part.strip() for part in line.split("|"))
    header = read_header(column)
    assert (header.kind, header.unit) == (kind, unit)


@pytest.mark.parametrize(
    ("column", "other"),
    [
        ("Level (in)", "Level (out)"),
        ("Winding temp (C)", "Winding temp (B)"),
        ("Winding_Temp_C", "Winding_Temp_B"),
        ("Current_A", "Current_B"),
        ("Runtime (min)", "Runtime (max)"),
    ],
)
def test_one_of_a_set_is_no_unit(column, other):
    assert read_header(column).unit
    assert read_header(column, others=[column, other]).unit == ""


@pytest.mark.parametrize(("stated", "unit"), [("bar(g)", "bar(g)"), ("(bar)", "bar"), ("A", "A"), ("-", "")])
def test_a_stated_unit_is_taken_whole(stated, unit):
    assert read_header("X1", stated).unit == unit


def test_a_draft_looks_at_the_other_headers(drafted):
    hours = pd.date_range("2024-01-01", periods=50, freq="h")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), hours, ["Level (in)", "Level (out)"])
    assert [one.unit.text for one in drafted(table).spec.variables] == ["", ""]


def test_a_text_that_is_not_taken_is_kept_in_a_remark():
    assert read_header("Flow (in)").remark == '"in" was not read as a unit'
