"""From the pattern of the residuals to the sensor or part at fault."""

import re

import numpy as np
import pandas as pd
import pytest

from kiteprior import load_run, parse_spec, predict, report, train, watch

HEAD = """plant line
time time
step 10 min
context 2 h
horizon 1 h
var a, b, c, d : flow [L/s]
"""
CHAIN = "law ab: a = b\nlaw bc: b = c\nlaw cd: c = d\n"
FAULT = slice(2700, 2739)


def table(rows=3000, noise=(0.1, 0.1, 0.1, 0.1)):
    rng = np.random.default_rng(0)
    flow = 30 + 8 * np.sin(np.arange(rows) / 15)
    columns = {name: flow + rng.normal(0, own, rows) for name, own in zip("abcd", noise, strict=True)}
    return pd.DataFrame({"time": pd.date_range("2025-03-03", periods=rows, freq="10min"), **columns})


def shifted(clean, rows=FAULT, **offsets):
    faulty = clean.copy()
    for name, offset in offsets.items():
        faulty.loc[rows, name] += offset
    return faulty


def judged(laws, rows=FAULT, clean=None, **offsets):
    clean = table() if clean is None else clean
    return predict(train(parse_spec(HEAD + laws), clean), shifted(clean, rows, **offsets))


def firsts(rows):
    return set(rows["suspects"].str.split("; ").str[0])


@pytest.mark.parametrize("sensor", "abcd")
def test_an_offset_sensor_is_named_with_the_value_that_it_should_read(sensor):
    rows = judged(CHAIN, **{sensor: -2}).loc[FAULT]
    assert firsts(rows) == {sensor}
    should = [float(re.search(rf"; {sensor} reads .* about (\S+) L/s$", text)[1]) for text in rows["detail"]]
    np.testing.assert_allclose(should, table().loc[FAULT, sensor], atol=0.5)


def test_there_are_suspects_just_while_a_law_is_broken_or_drifting():
    rows = judged(CHAIN, b=2)
    assert list(rows["suspects"] != "") == list((rows["law_broken"] == 1) | (rows["drifting"] == 1))


def test_a_drift_has_suspects_too():
    rows = judged(CHAIN, slice(2500, None), c=0.12)[2800:]
    assert rows["drifting"].all()
    assert (rows["suspects"].str[0] == "c").mean() > 0.9


@pytest.mark.parametrize(("offset", "first"), [(-2, "leak"), (2, "ingress")])
def test_the_direction_tells_two_parts_apart(offset, first):
    parts = "part leak breaks bc high\npart ingress breaks bc low\n"
    rows = judged(CHAIN + parts, c=offset, d=offset).loc[FAULT]
    assert firsts(rows) == {first}
    assert not rows["detail"].str.contains("should read").any()


def test_a_use_is_a_suspect():
    component = "component pipe(x, y) {\n  law self: x = y\n}\nuse middle = pipe(b, c)\n"
    assert firsts(judged(component + "law ab: a = b\nlaw cd: c = d\n", c=2, d=2).loc[FAULT]) == {"middle"}


@pytest.mark.parametrize(("edge", "order"), [("a -> b", "a; b"), ("b -> a", "b; a")])
def test_of_two_that_look_alike_the_cause_comes_first(edge, order):
    rows = judged(f"law ab: a = b\ncause {edge}\n", b=2).loc[FAULT]
    assert set(rows["suspects"]) == {order}
    assert rows["detail"].str.contains(order.replace(";", " and") + " cannot be told apart").all()


@pytest.mark.parametrize(("early", "late", "first"), [("b", "d", "upper"), ("d", "b", "lower")])
def test_what_broke_first_comes_first(early, late, first):
    spec = parse_spec(
        HEAD + "rule x: b < 50 L/s\nrule y: d < 50 L/s\npart upper breaks x\npart lower breaks y\n"
    )
    faulty = shifted(shifted(table(), **{early: 40}), slice(2703, 2739), **{late: 40})
    assert firsts(predict(train(spec, table()), faulty).loc[FAULT]) == {first}


def test_a_sensor_out_of_range_is_the_only_suspect():
    spec = parse_spec(HEAD.replace("[L/s]", "[L/s] range 0 .. 50") + CHAIN)
    rows = predict(train(spec, table()), shifted(table(), c=40))
    assert set(rows.loc[FAULT, "suspects"]) == {"c"}


NOISY_A = (1, 0.1, 0.1, 0.1)


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    """All three laws share the noise of `a`, so each alone must allow for it."""
    folder = tmp_path_factory.mktemp("star") / "run"
    train(parse_spec(HEAD + "law ab: a = b\nlaw ac: a = c\nlaw ad: a = d\n"), table(noise=NOISY_A), folder)
    return load_run(folder)


@pytest.fixture(scope="module")
def faulty():
    return shifted(table(noise=NOISY_A), c=1.5)


def test_together_the_laws_see_what_none_does_alone(star, faulty):
    rows = predict(star, faulty)
    assert rows.loc[2703:2739, "alarm"].all()
    assert rows.loc[2703:2726, "cause"].str.contains("broken when judged with the others").mean() > 0.8
    assert firsts(rows.loc[2703:2739]) == {"c"}
    assert not rows["alarm"].drop(range(2700, 2746)).any()


def test_a_missing_reading_leaves_the_others_to_judge(star, faulty):
    rows = predict(star, faulty.assign(d=faulty["d"].mask(faulty.index % 2 == 0)))
    assert rows.loc[2712:2739, "alarm"].all()
    assert not rows["alarm"][:2700].any()


def test_watch_agrees_across_a_restart(star, faulty, tmp_path):
    part = faulty[2680:2760]
    header, *lines = part.to_csv(index=False).splitlines()
    halves = (watch(star, [header, *half], state=tmp_path / "state") for half in (lines[:40], lines[40:]))
    live = pd.DataFrame([record for half in halves for record in half])
    pd.testing.assert_frame_equal(live, predict(star, part), check_dtype=False)


def test_the_report_names_the_suspect(star, faulty):
    assert re.findall(r'<td class="suspects">(\w+)', report(star, faulty)) == ["c"]
