import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kiteprior import coverage, parse_spec, report, train
from kiteprior.runs.coverage.results import load_coverage

SPEC = """plant line
time time
step 10 min
context 2 h
horizon 1 h
var a, b, c : flow [L/s]
var oil : temperature [degC]
law ab: a = b
law bc: b = c
"""


def structure(text):
    return coverage(parse_spec(SPEC + text))


def alike(text):
    return [group.names for group in structure(text).lookalikes]


def test_a_sensor_that_no_law_tests_is_unwatched():
    sensors = "var fan : status\nvar tariff : price known\nvar deep : level [m] range 0 .. 6\n"
    result = structure(sensors + "law ac: a = c when fan\n")
    assert result.unwatched == ["oil", "fan", "deep"]
    remarks = {each.name: each.remark for each in result.watches}
    assert (remarks["fan"], remarks["deep"]) == ("it only says when a law applies", "it has a `range`")


def test_suspects_that_break_the_same_laws_look_alike():
    assert alike("") == []
    (group,) = structure(
        "var air : temperature [degC]\nlaw warm: oil = fit(air)\ncause a -> oil\n"
    ).lookalikes
    assert (group.names, group.laws) == (("oil", "air"), ("warm",))
    assert group.remedy.startswith("a law between oil and a")


def test_opposite_directions_tell_parts_apart_but_not_from_a_sensor():
    assert alike("part leak breaks ab high\npart ingress breaks ab low\n") == [
        ("leak", "a"),
        ("ingress", "a"),
    ]


@pytest.mark.parametrize(
    ("more", "flags", "status"),
    [
        ("", [], 0),
        ("", ["--strict"], 1),
        ("law warm: oil = fit(a)\n", ["--strict", "--distinct"], 0),
        ("part leak breaks ab\n", ["--distinct"], 1),
    ],
)
def test_it_can_gate_ci(cli, tmp_path, more, flags, status):
    (tmp_path / "plant.prior").write_text(SPEC + more)
    outcome = cli("coverage", tmp_path / "plant.prior", *flags, "--format", "json")
    assert (outcome.status, json.loads(outcome.out)["passed"]) == (status, not status)


def test_a_spec_is_surveyed_without_torch(tmp_path):
    (tmp_path / "plant.prior").write_text(SPEC)
    program = "import kiteprior, sys; kiteprior.coverage('plant.prior'); sys.exit('torch' in sys.modules)"
    assert (
        subprocess.run(
            [sys.executable, "-c", program.replace("plant.prior", (tmp_path / "plant.prior").as_posix())]
        ).returncode
        == 0
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each meter has noise of 0.1 L/s."""
    folder, rng = tmp_path_factory.mktemp("line"), np.random.default_rng(0)
    flow = 30 + 8 * np.sin(np.arange(2500) / 15)
    columns = {name: flow + rng.normal(0, 0.1, 2500) for name in "abc"}
    table = pd.DataFrame({"time": pd.date_range("2025-03-03", periods=2500, freq="10min"), **columns})
    table.assign(oil=rng.normal(60, 1, 2500)).to_csv(folder / "line.csv", index=False)
    (folder / "line.prior").write_text(SPEC)
    train(folder / "line.prior", folder / "line.csv", folder / "run")
    return folder


@pytest.fixture(scope="module")
def injected(folder):
    return coverage(folder / "run", folder / "line.csv", folder / "coverage.json")


def test_the_smallest_faults_follow_from_the_noise(injected):
    rows = injected.table().set_index(["sensor", "fault"])
    for sensor in "abc":
        assert 0.15 < rows.loc[(sensor, "offset"), "size"] < 0.5
        assert 0.5 < rows.loc[(sensor, "gain"), "size"] < 2
        assert rows.loc[(sensor, "drift"), "delay"] > rows.loc[(sensor, "offset"), "delay"]
        assert rows.loc[(sensor, "freeze"), "named_first"] == 1
    assert rows.loc["oil", "size"].isna().to_dict() == {
        "offset": True,
        "drift": True,
        "gain": True,
        "freeze": False,
    }
    assert injected.unwatched == ["oil"]


def test_a_status_is_flipped_and_a_range_finds_nothing():
    spec = SPEC.partition("var a")[0] + "var on : status\nvar flow : flow [L/s] range 0 .. 50\n"
    running = np.arange(2500) % 10 < 5
    table = pd.DataFrame({"time": pd.date_range("2025-03-03", periods=2500, freq="10min"), "on": running})
    table["flow"] = running * np.random.default_rng(0).normal(30, 1, 2500)
    run = train(parse_spec(spec + "rule delivers: flow > 20 L/s when on\n"), table)
    rows = coverage(run, table).table().set_index(["sensor", "fault"])
    assert rows.loc[("on", "flip"), "detected"] == 1
    assert not rows.loc[("flow", "offset"), "size"] < 5


def test_the_report_draws_the_stored_result(cli, folder, injected, tmp_path):
    assert load_coverage(folder / "coverage.json") == injected
    assert (
        cli(
            "report", folder / "run", "--coverage", folder / "coverage.json", "-o", tmp_path / "r.html"
        ).status
        == 0
    )
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (page.count('class="named offset"'), page.count('class="unseen offset"')) == (3, 1)
    assert "Unwatched: oil." in report(folder / "run")


def test_mistakes_are_named(cli, folder, tmp_path):
    short, other = tmp_path / "short.csv", tmp_path / "other.json"
    short.write_text("".join((folder / "line.csv").read_text().splitlines(True)[:40]))
    other.write_text("[]")
    for arguments, message in [
        (("coverage", folder / "line.prior", "--data", short), "this is a spec"),
        (("coverage", folder / "run", "--data", short), "no 48 rows on end"),
        (("coverage", folder / "line.prior", "-o", short), "is not a JSON file"),
        (
            ("report", folder / "run", "--coverage", other, "-o", tmp_path / "r.html"),
            "no result of `coverage`",
        ),
    ]:
        outcome = cli(*arguments)
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_a_result_of_format_one_opens_whole():
    path = Path(__file__).parents[1] / "fixtures" / "coverage-v1.json"
    assert json.loads(json.dumps(load_coverage(path).to_json())) == json.loads(path.read_bytes())
