import numpy as np
import pandas as pd
import pytest

from kiteprior import check, parse_spec, predict, train

PLANT = """\
plant p
time time
step 1 h
context 6 h
horizon 2 h
var inlet, outlet : temperature [degF]
var flow : flow [gpm]
var sun : irradiance [W/m2]
var level : level [ft]
var lift : pressure [psig]
var heat : power [kW]
"""


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    inlet, flow, sun = random.uniform(50, 90, (3, 300))
    outlet = 10 + 0.5 * inlet + random.normal(0, 0.001, 300)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=300, freq="h"),
            "inlet": inlet,
            "outlet": outlet,
            "flow": flow,
            "sun": sun,
            "level": np.cumsum(flow) / 1000,
            "lift": 80 - 0.002 * flow**2,
            "heat": 0.15 * flow * (inlet - outlet),
        }
    )


@pytest.mark.parametrize(
    ("law", "unit", "expected"),
    [
        ("outlet = fit(inlet)", "degF", [(10, "degF"), (0.5, "")]),
        ("inlet - outlet = fit(inlet)", "degF", [(-10, "degF"), (0.5, "")]),
        ("heat = fit(flow * (inlet - outlet))", "kW", [(0, "kW"), (0.15, "kW/(gpm*degF)")]),
        ("lift = fit(flow * flow)", "psi", [(80, "psig"), (-0.002, "psi/(gpm2)")]),
        ("rate(level) = fit(flow)", "ft/h", [(0, "ft/h"), (0.001, "(ft/h)/gpm")]),
    ],
)
def test_residuals_and_coefficients(table, law, unit, expected):
    (result,) = check(parse_spec(f"{PLANT}law one: {law}"), table).constraints
    assert result.unit == unit
    assert [one.unit for one in result.coefficients] == [text for _, text in expected]
    values = [one.value for one in result.coefficients]
    assert values == pytest.approx([value for value, _ in expected], rel=1e-3, abs=1e-6)


def test_the_details_of_a_prediction_share_one_unit(table, tmp_path):
    rows = table.assign(flow=table["flow"] + np.random.default_rng(1).normal(0, 1, len(table)))
    run = train(parse_spec(f"{PLANT}law one: rate(level) = fit(flow)"), rows, tmp_path / "run")
    details = predict(run, rows, details=True)[1:]
    assert details["one_measured"].to_numpy() == pytest.approx(table["flow"][1:] / 1000)
    assert details["one_residual"].to_numpy() == pytest.approx(
        details["one_measured"] - details["one_expected"], abs=1e-9
    )
    assert 0.001 < details["one_limit"].median() < 0.02


def test_a_tolerance_keeps_its_size(table):
    spec = parse_spec(f"{PLANT}law one: rate(level) = fit(flow) within 6 in/h")
    assert check(spec, table).constraints[0].tolerance == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("statement", "unit", "coefficient"),
    [
        ("law one: heat = fit(sun * (inlet - outlet))", "kW", "kW/(W*degF/m2)"),
        ("law one: heat = fit(sun * inlet)", "kW", "kW/(W*degR/m2)"),
        ("law one: flow * (inlet - outlet) * 4 [kJ/(L*K)] = heat + fit(sun)", "kW", "kW/(W/m2)"),
        ("law one: lift / 9.81 [kN/m3] = fit(flow)", "m", "m/gpm"),
        ("conserve one {\n inflow flow\n storage fit(level)\n}", "gpm", "ft2"),
    ],
)
def test_products(table, statement, unit, coefficient):
    (result,) = check(parse_spec(PLANT + statement), table).constraints
    assert (result.unit, result.coefficients[-1].unit) == (unit, coefficient)
