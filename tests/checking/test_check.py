import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kiteprior.checking.agreement import check
from kiteprior.data.loading import load_dataset
from kiteprior.language import load_spec, parse_spec
from kiteprior.resources import SPECS_DIR

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = 600
SPEC = """plant works
time stamp
step 1 h
context 8 h
horizon 2 h
var supply : flow [L/s] range 0 .. 100
var draw : flow [L/s]
var level : level [m]
var head : head [m]
var air : temperature [degC]
period daily = 24 h
conserve water {
  inflow supply
  outflow draw
  storage 36 m2 * level
}
law curve: head = fit(supply^2)
cause supply -> head
"""


@pytest.fixture
def table():
    random = np.random.default_rng(1)
    draw = 20 + 8 * np.sin(2 * np.pi * np.arange(ROWS) / 24) + random.normal(size=ROWS)
    supply = 20 + random.normal(0, 4, ROWS)
    net = supply - draw
    return pd.DataFrame(
        {
            "stamp": pd.date_range("2024-01-01", periods=ROWS, freq="h"),
            "supply": supply,
            "draw": draw,
            "level": 50 + np.r_[0, np.cumsum(net[1:] + net[:-1]) / 20] + random.normal(0, 0.002, ROWS),
            "head": 60 - 0.03 * supply**2 + random.normal(0, 0.05, ROWS),
            "air": 15 + np.cumsum(random.normal(0, 0.5, ROWS)),
        }
    )


def checked(table, old="", new="", **options):
    assert old in SPEC
    return check(parse_spec(SPEC.replace(old, new, 1)), table, **options)


def only_finding(report):
    assert len(report.findings) == 1, report.findings
    return report.findings[0]


def test_a_right_spec_has_no_findings_and_shows_its_coefficients(table):
    report = checked(table)
    assert report.findings == ()
    assert set(report.table()["verdict"]) == {"agrees"}
    water, curve = report.constraints
    assert (water.checked, water.broken) == (ROWS - 1, 0)
    assert water.closure > 0.999
    assert [each.value for each in curve.coefficients] == pytest.approx([60, -0.03], rel=0.01)
    assert curve.coefficients[0].unit == "m"
    assert "L/s" in curve.coefficients[1].unit


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("outflow draw", "inflow draw", "wrong-sign", "`draw`"),
        ("36 m2 * level", "-36 m2 * level", "wrong-sign", "level"),
        ("draw : flow [L/s]", "draw : flow [m3/h]", "wrong-factor", "L/s against m3/h"),
        ("draw : flow [L/s]", "draw : flow [m3/s]", "wrong-factor", "1000"),
        ("level [m]", "level [ft]", "wrong-factor", "feet"),
        ("36 m2", "45 m2", "wrong-factor", "0.8"),
        ("outflow draw", "outflow draw + 3 L/s", "wrong-offset", "constant -3"),
        ("outflow draw", "outflow 20 L/s", "missing-term", "`draw`"),
        ("fit(supply^2)", "fit(air)", "does-not-close", "curve"),
        ("fit(supply^2)", "level", "does-not-close", "curve"),
        ("fit(supply^2)", "47.5 m", "missing-term", "supply"),
    ],
)
def test_a_wrong_law_fails_even_without_within(table, old, new, code, words):
    report = checked(table, old, new)
    finding = only_finding(report)
    assert (finding.code, finding.severity) == (code, "error")
    assert words in finding.message + finding.hint
    assert not report.passed()


def test_within_is_the_tolerance_of_a_law_without_a_fit(table):
    table.loc[100, "draw"] += 1
    assert checked(table).passed()
    report = checked(table, "* level", "* level\nwithin 0.12 L/s")
    finding = only_finding(report)
    assert (finding.code, finding.severity, finding.count) == ("broken", "error", 2)
    assert {place.row for place in finding.rows} == {100, 101}
    assert checked(table, "* level", "* level\nwithin 0.12 L/s", allow=0.5).passed()


def test_a_leak_is_blamed_on_its_rows_unless_it_is_labelled(table):
    table["leak"] = table.index.isin(range(200, 240)).astype(int)
    table["level"] -= table["leak"].cumsum() * 0.4
    finding = only_finding(checked(table))
    assert (finding.code, finding.severity, finding.count) == ("broken", "error", 40)
    assert finding.rows[0].value == pytest.approx(4, abs=0.1)

    report = checked(table, "period", "label leak\nevent leaking = leak == 1\nperiod")
    assert report.findings == ()
    assert (report.constraints[0].event_broken, report.constraints[0].event_checked) == (40, 40)


def test_a_broken_rule_lists_its_rows(table):
    finding = only_finding(checked(table, "period", "rule modest: supply < 30 L/s\nperiod"))
    assert [place.row for place in finding.rows] == list(np.flatnonzero(table["supply"] >= 30))
    assert (finding.severity, finding.line) == ("error", 11)


def test_blank_and_impossible_readings_are_reported_with_their_rows():
    spec = parse_spec(SPEC.split("var")[0] + "var x : level [m] range 0 .. 7")
    stamps = ["2024-01-01 00:00", "2024-01-01 01:00", "2024-01-01 02:00"]
    impossible, blank = check(spec, pd.DataFrame({"stamp": stamps, "x": [1, None, 99]})).findings
    assert (impossible.code, impossible.severity) == ("out-of-range", "error")
    assert [(place.time, place.value) for place in impossible.rows] == [("2024-01-01 02:00:00", 99)]
    assert (blank.code, [place.row for place in blank.rows]) == ("blank", [1])


def test_a_blank_term_is_unchecked_and_not_a_pass(table):
    table.loc[50, "draw"] = np.nan
    assert checked(table).constraints[0].checked == ROWS - 3


def test_an_absent_column_is_a_finding_and_the_rest_is_still_checked(table):
    report = checked(table.drop(columns="draw"), "period daily = 24 h")
    assert [(each.code, each.subject) for each in report.findings] == [
        ("absent", "draw"),
        ("unchecked", "water"),
    ]
    assert [each.verdict for each in report.constraints] == ["untested", "agrees"]


def test_a_renamed_column_is_offered(table):
    report = checked(table.rename(columns={"draw": "draw_total"}))
    assert any("no column 'draw'" in note and "nearest: 'draw_total'" in note for note in report.notes)


def test_a_stuck_sensor_is_found_but_a_habit_of_resting_is_not(table):
    resting = table.assign(air=table["air"].where(table.index % 100 < 60, 0))
    assert checked(resting).findings == ()
    table.loc[300:339, "air"] = table.loc[300, "air"]
    finding = only_finding(checked(table))
    assert (finding.code, finding.subject, finding.count, finding.rows[0].row) == ("stuck", "air", 40, 300)


@pytest.mark.parametrize("length", ["22 h", "17 h", "48 h"])
def test_a_wrong_period_is_doubted_and_the_right_one_suggested(table, length):
    report = checked(table, "24 h", length)
    finding = only_finding(report)
    assert finding.code == "unsupported-period"
    assert "every 24 h" in finding.hint
    assert report.passed()
    assert not report.passed(strict=True)


@pytest.mark.parametrize(
    ("edge", "verdict"),
    [("draw -> level", "agrees"), ("air -> level", "doubtful"), ("supply -> head after 6 h", "doubtful")],
)
def test_an_edge_needs_its_ends_to_move_together(table, edge, verdict):
    assert checked(table, "supply -> head", edge).supports[-1].verdict == verdict


def test_too_little_data_leaves_periods_and_edges_untested(table):
    report = checked(table.head(20), "supply -> head", "air -> draw")
    assert [each.verdict for each in report.supports] == ["untested", "untested"]
    assert report.passed()


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_few_rows_do_not_fail_a_right_spec(table, rows):
    assert checked(table.head(rows)).passed()


def test_a_huge_sentinel_gives_findings_that_json_can_hold(table):
    table.loc[5, "supply"] = 1e150
    document = json.loads(json.dumps(checked(table).to_json(), allow_nan=False))
    assert "missing 1e+150" in document["findings"][0]["hint"]


def test_the_command_gives_ci_a_status_in_both_formats(cli, table, tmp_path):
    spec, data = tmp_path / "plant.prior", tmp_path / "data.csv"
    table.to_csv(data, index=False)
    spec.write_text(SPEC)
    assert cli("check", spec, "--data", data).out.endswith("check passed: 0 errors, 0 warnings\n")
    assert cli("check", spec, "--data", data).status == 0
    assert cli("check", spec, "--data", tmp_path / "none.csv").status == 2

    spec.write_text(SPEC.replace("outflow draw", "inflow draw"))
    text, result = cli("check", spec, "--data", data), cli("check", spec, "--data", data, "--format", "json")
    assert (text.status, result.status) == (1, 1)
    assert "plant.prior:12: error[wrong-sign]" in text.out
    document = json.loads(result.out)
    assert (document["passed"], document["findings"][0]["subject"]) == (False, "water")


@pytest.mark.real_data
def test_batadals_normal_year_passes_and_a_reversed_flow_does_not():
    text = (SPECS_DIR / "batadal.prior").read_text()
    year = load_dataset(parse_spec(text), "batadal:fit")
    assert check(parse_spec(text), year).passed()
    wrong = replace(parse_spec(text.replace("inflow Q4", "outflow Q4")), edges=())
    errors = [each for each in check(wrong, year).findings if each.severity == "error"]
    assert [(each.code, each.subject) for each in errors] == [("wrong-sign", "zone4")]


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["cmapss", "ettm1", "gecco", "weather", "beijing", "skab", "tep"])
def test_the_built_in_laws_hold_on_the_rows_they_are_fitted_on(name):
    spec = replace(load_spec(SPECS_DIR / f"{name}.prior"), edges=())
    for each in check(spec, f"{name}:fit", allow=1).constraints:
        assert each.verdict in ("agrees", "doubtful"), each.name
