"""Each kind of law is planted in simulated data, and must come back."""

import numpy as np
import pandas as pd
import pytest

from kiteprior import parse_spec, suggest


def says(statements, *pieces):
    return any(all(piece in statement for piece in pieces) for statement in statements)


def test_a_sparse_linear_law_among_bystanders(bench):
    others = {name: bench.signal() for name in "abcde"}
    y = 2 * others["a"] - 1.5 * others["c"] + bench.noise(0.05)
    found = bench.suggest("var a, b, c, d, e, y : signal\n", y=y, **others)
    assert "law y_by_a: y = fit(a, c)" in found
    assert bench.read_together() == [{"y", "a", "c"}]
    assert "Factors: 2, -1.5." in bench.found.text
    assert bench.found.unwatched == ()


def test_a_delay(bench):
    inlet = bench.signal(60, 3, memory=0.5)
    outlet = np.roll(inlet, 7) - 2 + bench.noise(0.1)
    found = bench.suggest("var inlet, outlet : temperature [degC]\n", inlet=inlet, outlet=outlet)
    assert says(found, "outlet = fit(lag(inlet, 70 min))")


def test_a_slow_response_gets_a_law_of_its_level_and_one_of_its_change(bench):
    load, oil = bench.signal(50, 10, memory=0.7), np.full(2000, 65.0)
    for row in range(1, 2000):
        oil[row] = 0.85 * oil[row - 1] + 0.15 * (40 + load[row] / 2)
    statements = "var load : power [kW]\nvar oil : temperature [degC]\ncause load -> oil\n"
    found = bench.suggest(statements, load=load, oil=oil + bench.noise(0.02))
    assert says(found, "oil = fit(lag(oil, 10 min), load)")
    assert says(found, "oil_by_load", "mean(load")


def test_flows_that_add_up_in_different_units(bench):
    east, west = bench.signal(20, 3), bench.signal(30, 4)
    main = 3.6 * (east + west + bench.noise(0.1))
    found = bench.suggest(
        "var main : flow [m3/h]\nvar east, west : flow [L/s]\n", main=main, east=east, west=west
    )
    assert says(found, "conserve main_balance { inflow main outflow west, east, fit() }")


def test_a_tank_with_its_balance_control_and_pump_rules(bench):
    draw, level, pump = bench.signal(10, 1.5), np.full(2000, 3.0), np.zeros(2000)
    for row in range(1, 2000):
        pump[row] = level[row - 1] < 1.55 or (pump[row - 1] and level[row - 1] < 3.95)
        level[row] = (
            level[row - 1] + (25 * (pump[row] + pump[row - 1]) - draw[row] - draw[row - 1]) / 2 * 0.6 / 50
        )
    statements = "var level : level [m]\nvar supply, draw : flow [L/s]\nvar pump : status\n"
    supply = pump * (25 + bench.noise(0.1))
    found = bench.suggest(statements, level=level + bench.noise(0.001), supply=supply, draw=draw, pump=pump)
    assert says(found, "inflow supply outflow draw, fit() storage fit(level)")
    assert "area comes out as 50 m2" in " ".join(bench.found.text.replace("# ", "").split())
    assert says(found, "control pump by level on below 1.4", "off above 4.1")
    assert says(found, "supply > 10 L/s when pump") and says(found, "supply < 10 L/s when not pump")


def test_power_is_flow_times_a_temperature_difference(bench):
    flow, cold = bench.signal(10, 2.5), bench.signal(40, 3)
    hot = cold + bench.signal(20, 5)
    statements = "var heat : power [kW]\nvar flow : flow [L/s]\nvar hot, cold : temperature [degC]\n"
    heat = 4.18 * flow * (hot - cold) + bench.noise(3)
    assert says(
        bench.suggest(statements, heat=heat, flow=flow, hot=hot, cold=cold), "heat = fit(flow * (hot - cold))"
    )


def test_a_ratio_whose_units_agree(bench):
    power, speed = bench.signal(50, 8), bench.signal(1000, 180)
    statements = "var torque : torque [Nm]\nvar power : power [kW]\nvar speed : speed [rpm]\n"
    statements += "cause power, speed -> torque\n"
    torque = 9549 * power / speed + bench.noise(2)
    assert says(
        bench.suggest(statements, torque=torque, power=power, speed=speed), "torque = fit(power / speed)"
    )


def test_a_product_whose_units_disagree_is_not_proposed(bench):
    volts, depth = bench.signal(10, 2), bench.signal(10, 2)
    statements = "var heat : power [kW]\nvar volts : voltage [V]\nvar depth : level [m]\n"
    found = bench.suggest(statements, heat=volts * depth + bench.noise(0.1), volts=volts, depth=depth)
    assert not says(found, " * ") and not says(found, " / ")


def test_a_curve(bench):
    wind = bench.signal(9, 3).clip(0)
    power = 2000 / (1 + np.exp(9 - wind)) + bench.noise(15)
    found = bench.suggest("var wind : speed [m/s]\nvar power : power [kW]\n", wind=wind, power=power)
    assert says(found, "power = curve(wind)")


def test_a_slope_that_turns_with_the_mode(bench):
    heating, valve = bench.status(), bench.signal(0, 10, memory=0.5)
    rise = np.where(heating, 0.5, -0.5) * valve + bench.noise(0.1)
    statements = "var rise, valve : signal\nvar heating : status\ncause valve -> rise\n"
    found = bench.suggest(statements, rise=rise, valve=valve, heating=heating)
    assert says(found, "rise = fit(valve) per heating_mode")
    assert says(found, "modes heating_mode { heating_off when not heating heating_on otherwise }")


def test_modes_from_the_levels_of_a_sensor(bench):
    stage = np.digitize(bench.signal(memory=0.95), [-0.5, 0.5])
    speed, load = 500.0 * (1 + stage) + bench.noise(3), bench.signal(5, 1)
    heat = np.array([3.0, -2.0, 6.0])[stage] * load + bench.noise(0.1)
    statements = "var speed : speed [rpm]\nvar heat, load : signal\ncause load -> heat\n"
    found = bench.suggest(statements, speed=speed, heat=heat, load=load)
    assert says(found, "heat = fit(load) per speed_mode")
    assert says(found, "speed_low when speed < 700 rpm") or says(found, "speed_low when speed < 800 rpm")


@pytest.mark.parametrize(
    ("rows", "statement"), [(144, "period daily = 24 h"), (53, "period cycle = 530 min")]
)
def test_a_period(bench, rows, statement):
    found = bench.suggest(
        "var draw : flow [L/s]\n", draw=20 + 5 * np.sin(np.arange(2000) * 2 * np.pi / rows) + bench.noise()
    )
    assert says(found, statement) and says(found, f"draw = fit({statement.split()[1]})")


def test_a_fleet_gets_a_fit_for_each_machine(bench):
    tables = []
    for machine, gain in enumerate([1.0, 1.3, 0.8]):
        load = bench.signal(50, 10, rows=700)
        tables.append(
            bench.table(load=load, amps=gain * load + bench.noise(0.3, 700)).assign(machine=f"m{machine}")
        )
    bench.suggest("series machine\nvar load, amps : signal\ncause load -> amps\n", pd.concat(tables))
    assert "amps = fit(load) per series" in bench.found.text


def test_machines_under_one_sky_are_held_to_their_peers(bench):
    sun = bench.signal(50, 10, rows=500)
    tables = [
        bench.table(ac=sun + bench.noise(0.3, 500)).assign(machine=f"m{machine}") for machine in range(5)
    ]
    assert says(
        bench.suggest("series machine\nvar ac : power [kW]\n", pd.concat(tables)), "ac = fit(peers(ac))"
    )


@pytest.mark.parametrize("kind", ["noise", "walks", "noisy walks", "smooth walks", "steps"])
def test_independent_signals_yield_no_relations(bench, kind):
    make = {
        "noise": bench.noise,
        "walks": lambda: bench.noise().cumsum(),
        "noisy walks": lambda: bench.noise().cumsum() + bench.noise(3),
        "smooth walks": lambda: bench.noise().cumsum().cumsum(),
        "steps": lambda: (bench.noise() * (bench.rng.random(2000) < 0.005)).cumsum() + bench.noise(0.02),
    }[kind]
    columns = {f"s{number}": make() for number in range(12)}
    spec = parse_spec(f"{bench.head}var {', '.join(columns)} : signal\n")
    bench.found = suggest(spec, bench.table(**columns))
    assert bench.read_together() == [] and bench.found.spec.periods == () and bench.found.unwatched == ()


def test_it_says_when_two_terms_cannot_be_told_apart(bench):
    first, other = bench.signal(), bench.signal()
    y = first + other + bench.noise(0.1)
    bench.suggest("var first, copy, other, y : signal\n", first=first, copy=first, other=other, y=y)
    assert len(bench.read_together()) == 2
    comments = " ".join(each.evidence for each in bench.found.proposals)
    assert "cannot tell first from copy" in comments or "cannot tell copy from first" in comments


@pytest.mark.parametrize(("cause", "effect"), ["ab", "ba"])
def test_a_declared_cause_decides_which_sensor_is_explained(bench, cause, effect):
    a = bench.signal()
    found = bench.suggest(f"var a, b : signal\ncause {cause} -> {effect}\n", a=a, b=a + bench.noise(0.1))
    assert says(found, f"{effect} = fit({cause})") and says(found, f"{cause} = fit()")


def test_what_is_written_is_not_proposed_again(bench):
    a, b, pump = bench.signal(10), bench.signal(10), bench.status()
    statements = (
        "var a, b, total, flow : flow [L/s]\nvar pump : status\nlaw mine: total = a + b within 0.3 L/s\n"
        "rule runs: flow > 1 L/s when pump\n"
    )
    found = bench.suggest(
        statements, a=a, b=b, total=a + b + bench.noise(0.05), pump=pump, flow=pump * bench.signal(9)
    )
    assert not says(found, "total") and not says(found, "rule")
    assert suggest(bench.found.spec, bench.data).text == bench.found.text
