import numpy as np
import pytest

from kiteprior import KitepriorError, format_text, parse_spec, predict, suggest, train

PAIR = "var a, b, y : signal\n"


def related(bench, noise=0.05):
    a, b = bench.signal(10, 2), bench.signal(20, 2)
    return {"a": a, "b": b, "y": 2 * a + 3 * b + bench.noise(noise)}


def test_garbage_cells_and_gaps_hide_no_law(bench):
    table = bench.table(**related(bench)).astype(dict.fromkeys("aby", object))
    for name in "aby":
        for cell in ("Bad", None, -9999, 3.4e38, 0, 40):
            table.loc[bench.rng.choice(2000, 6), name] = cell
        table.loc[bench.rng.random(2000) < 0.1, name] = None
    assert "law y_by_b: y = fit(b, a)" in bench.suggest(PAIR, table.drop(range(700, 900)))


def test_a_fault_that_nobody_labelled_hides_no_law(bench):
    columns = related(bench)
    columns["y"][300:400] += 8
    found = suggest(parse_spec(bench.head + PAIR), bench.table(**columns))
    (law,) = [each for each in found.proposals if each.statement == "law y_by_b: y = fit(b, a)"]
    assert law.within < 8 / 3 and "Taken for faults: 10" in law.evidence and "2024-01-03" in law.evidence
    assert [each.code for each in found.notes].count("unlogged-faults") == 1


def test_every_sensor_that_has_readings_is_watched(bench):
    rare = np.where(np.arange(2000) % 200 == 0, bench.signal(50), np.nan)
    statements = "var still, rare, dead : signal\nvar spare, fan : status\nvar tariff : price known\n"
    found = bench.suggest(
        statements.replace(", dead", ""),
        still=np.full(2000, 7.5),
        rare=rare,
        spare=np.zeros(2000),
        fan=bench.status(),
        tariff=bench.signal(),
    )
    assert bench.found.unwatched == ()
    assert {
        "law still_usual: still = fit()",
        "law rare_usual: rare = fit()",
        "rule spare_stays_off: not spare",
    } < set(found)
    assert "tariff" not in " ".join(found)
    assert suggest(parse_spec(bench.head + statements), bench.data.assign(dead=np.nan)).unwatched == ("dead",)


def test_an_exact_law_survives_rounding_and_still_sees_a_fault(bench):
    bench.suggest(PAIR, **related(bench, noise=1e-10))
    run = train(bench.found.spec, bench.data)
    later = bench.data.round({"a": 2, "b": 2, "y": 2})
    assert predict(run, later)["alarm"].mean() < 0.01
    later.loc[1000:, "y"] += 0.5  # A fiftieth of its working span.
    assert predict(run, later)["alarm"].mean() < 0.01
    later.loc[1000:, "y"] += 3.5
    assert predict(run, later)["alarm"][1000:].mean() > 0.95


def test_neither_test_rows_nor_events_have_a_say(bench):
    table = bench.table(**related(bench), fault=(np.arange(2000) % 400 >= 380).astype(int))
    spec = parse_spec(f"{bench.head}{PAIR}label fault\nevent faulty = fault == 1\n")
    spoiled = table.copy()
    spoiled.loc[1600:, ["a", "b", "y"]] = bench.rng.normal(0, 100, (400, 3))
    before = suggest(spec, table, split="60/20/20").text
    assert suggest(spec, spoiled, split="60/20/20").text == before
    spoiled.loc[table["fault"] == 1, "y"] += 5
    assert "y = fit(b, a) within" in suggest(spec, spoiled, split="60/20/20").text


def test_awkward_names_and_units_give_a_spec_in_the_standard_style(bench):
    columns = related(bench)
    statements = (
        'var fit : capacity [kJ/(kg*K)] from "a # \\"1\\""\nvar when : pressure [barg] from "b"\n'
        'var Température : temperature [°F] from "y"\nvar fit_usual : rate [1/h] from "c"\n'
    )
    bench.suggest(statements, **{'a # "1"': columns.pop("a")}, **columns, c=bench.noise())
    assert bench.read_together() == [{"fit", "when", "Température"}] and bench.found.unwatched == ()
    added = bench.found.text.removeprefix(bench.head + statements)
    assert format_text(bench.found.text).endswith(added)


def test_counted_cycles_with_no_time_column(bench):
    a = bench.noise()
    spec = parse_spec("plant p\nstep 1\ncontext 20\nhorizon 5\nvar a, y : signal\n")
    assert "y = fit(lag(a, 3))" in suggest(spec, bench.table(a=a, y=np.roll(a, 3)).drop(columns="time")).text


def test_too_few_rows_are_refused(bench):
    with pytest.raises(KitepriorError, match="takes 50 to suggest"):
        suggest(parse_spec(bench.head + PAIR), bench.table(**related(bench))[:60])


@pytest.mark.parametrize("declaration", ["status", "signal", "volume [m3] counter"])
def test_a_plant_of_one_sensor_that_never_moves(bench, declaration):
    assert len(bench.suggest(f"var a : {declaration}\n", a=np.ones(200))) == 1
    assert bench.found.unwatched == ()


def test_a_pump_that_seldom_runs_still_explains_its_flow(bench):
    pump = (np.arange(2000) % 250 < 3).astype(float)
    flow = pump * bench.signal(36, 0.5)
    found = bench.suggest("var pump : status\nvar flow : flow [L/s]\n", pump=pump, flow=flow)
    assert "law flow_by_pump: flow = fit(pump)" in found


def test_a_level_that_wanders_is_given_room_until_it_is_seen_to_be_external(bench):
    table = bench.table(walk=500 + bench.noise().cumsum(), steady=20 + bench.noise())
    bench.suggest("var walk, steady : signal\n", table[:1000])
    within = {each.name: each.within for each in bench.found.proposals}
    assert within["walk_usual"] > 2 * table["walk"][:600].std() and within["steady_usual"] < 1
    assert bench.suggest("var walk, steady : signal\n", table) == ["law steady_usual: steady = fit()"]
    assert bench.found.external == ("walk",)
