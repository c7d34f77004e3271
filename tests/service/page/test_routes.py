"""What the page is told, and what its buttons do to the journal."""

from dataclasses import replace

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from kiteprior.runs.prediction import predict
from kiteprior.service.alarms import Trace
from kiteprior.service.page import evidence
from kiteprior.service.page.trends import timeline


def listed(site, **query):
    return site.http.get("api/overview", params=query).json()


def test_the_worst_comes_first_and_a_search_hides_no_count(site):
    found = listed(site)
    assert [(asset["name"], asset["symbol"]) for asset in found["assets"]] == [
        ("Hilltop", "high"),
        ("Riverside", "partial"),
        ("Harbour", "ok"),
    ]
    first = found["alarms"][0]
    assert (first["name"], first["title"], first["suspect"]) == ("Hilltop", "water broken", "tank_leak")
    searched = listed(site, find="  RIVER")
    assert {each["name"] for each in searched["alarms"] + searched["assets"]} == {"Riverside"}
    assert searched["counts"] == found["counts"]
    cut = listed(site, alarms=1, assets=1)
    assert (len(cut["alarms"]), cut["more_alarms"], len(cut["assets"]), cut["assets_found"]) == (
        1,
        True,
        1,
        3,
    )


def test_an_alarm_shows_the_numbers_of_predict(site, stations_run, rows):
    alarm = site.alarm("law")
    shown = site.http.get(f"api/alarms/{alarm.id}").json()
    table = predict(stations_run, rows, details=True).query("series == 'Hilltop'")
    assert [trend["name"] for trend in shown["trends"][:1]] == ["water"]
    assert {trend["name"] for trend in shown["trends"][1:]} == {"inflow", "outflow", "level"}
    for side in ("measured", "expected", "limit"):
        drawn = pd.Series(shown["trends"][0][side], dtype=float).to_numpy()
        assert drawn == pytest.approx(table[f"water_{side}"].to_numpy(), nan_ok=True, rel=1e-5)
    first, last = shown["timeline"]["alarm"]
    assert (shown["timeline"]["labels"][first], last) == (alarm.raised_time[11:], len(table) - 1)
    assert shown["suspects"][0] == {"name": "tank_leak", "description": "A leak in the tank or its pipes"}
    assert {each["event"]: each["verdict"] for each in shown["forecasts"]} == stations_run.metrics["verdicts"]
    whole = site.http.get(f"api/alarms/{alarm.id}?everything=true").json()
    assert (shown["others"], shown["other_trends"]) == (4, [])
    assert [each["name"] for each in whole["other_trends"]] == ["inlet", "pump_curve", "valve", "pressure"]


def test_a_dead_sensor_leads_its_own_alarm(site):
    trends = site.http.get(f"api/alarms/{site.alarm('sensor').id}").json()["trends"]
    assert [trend["name"] for trend in trends] == ["pressure", "pump_curve"]
    assert trends[0]["values"][0] > 0 and trends[0]["values"][-1] is None


def test_no_chance_is_shown_for_rows_with_no_reading(open_site, rows):
    own = rows[rows["station"] == "Harbour"].head(12)
    site = open_site().feed(own.drop(own.index[4:8]))
    risk = site.http.get("api/asset?monitor=boosters&series=Harbour").json()["forecasts"][0]["risk"]
    assert [row for row, chance in enumerate(risk) if chance is None] == [4, 5, 6, 7]


def test_an_alarm_outlives_its_run_and_a_run_may_have_no_verdicts(site, stations_run, monkeypatch):
    alarm = site.alarm("law").id
    monkeypatch.setattr(type(site.service), "runs", {"boosters": replace(stations_run, metrics={})})
    assert {each["verdict"] for each in evidence.of_alarm(site.service, alarm, False)["forecasts"]} == {
        "unproven"
    }
    monkeypatch.setattr(type(site.service), "runs", {})
    assert evidence.of_alarm(site.service, alarm, False)["trends"][0]["name"] == "water"


def test_a_shelved_alarm_moves_to_its_own_list(site):
    alarm = site.alarm("law").id
    site.post(
        f"alarms/{alarm}/shelve", seconds=900, by="day shift", reason="fitter called"
    ).raise_for_status()
    assert alarm not in [each["id"] for each in listed(site)["alarms"]]
    shelved = listed(site, view="shelved")
    assert shelved["alarms"][0]["shelved_until"] == pytest.approx(shelved["now"] + 900, abs=120)
    assert shelved["assets"][0]["state"] == "In alarm"
    site.post(f"alarms/{alarm}/unshelve").raise_for_status()
    assert listed(site)["alarms"][0]["id"] == alarm


def test_bad_requests_are_explained_and_change_nothing(site):
    alarm, before = site.alarm("law").id, site.journal.history()
    refused = [
        (site.post("acknowledge", alarms=[alarm, 999]), 404, "there is no alarm 999"),
        (site.post(f"alarms/{10**30}/note", text="x"), 404, "there is no alarm"),
        (site.post(f"alarms/{alarm}/note", text=" "), 400, "empty"),
        (site.post(f"alarms/{alarm}/note", text="x" * 5000), 400, "4,000 is the most"),
        (site.post(f"alarms/{alarm}/note", text="x" * 100_000), 413, "at most"),
        (site.post(f"alarms/{alarm}/note", text=["x"]), 422, "text"),
        (site.post(f"alarms/{alarm}/shelve", seconds="nan"), 400, "in the future"),
        (site.post(f"alarms/{alarm}/shelve", seconds=1e9), 400, "within 31 d"),
        (site.post(f"alarms/{alarm}/unshelve"), 400, "not shelved"),
        (site.post(f"alarms/{alarm}/mark", mark="maybe"), 422, "mark"),
        (site.post(f"alarms/{alarm}/mark", mark="real", event="flood"), 400, "leak, clog"),
        (
            site.http.post("api/acknowledge", content=b"{", headers={"Content-Type": "application/json"}),
            422,
            "JSON",
        ),
        (site.http.get("api/overview?assets=-1"), 422, "assets"),
        (site.http.get("api/asset?monitor=boosters&series=Nowhere"), 400, "no asset Nowhere"),
        (site.http.get("api/events.csv?monitor=other"), 400, "no monitor"),
    ]
    for answer, status, words in refused:
        assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text
    assert site.journal.history() == before


def test_health_and_metrics(open_site, rows):
    site = open_site()
    assert site.http.get("health").status_code == 503
    healthy = site.feed(rows.head(9)).http.get("health")
    assert (healthy.status_code, healthy.json()) == (200, {"ok": True, "problems": []})
    metrics = site.http.get("metrics")
    assert metrics.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert any(each.name.startswith("kiteprior_") for each in text_string_to_metric_families(metrics.text))


@pytest.mark.parametrize(
    ("times", "labels", "breaks"),
    [
        (["7", "8", "9", "1"], ["7", "8", "9", "1"], [3]),
        (["2024-05-06 00:00:00", "2024-05-07 00:00:00"], ["2024-05-06", "2024-05-07"], []),
        (["2024-05-06 23:00:00", "2024-05-07 00:00:00"], ["2024-05-06 23:00", "2024-05-07 00:00"], []),
        (["2024-05-06 10:00:00", "2024-05-06 10:00:00.500000"], ["10:00:00", "10:00:00.50"], []),
        (
            [
                f"2024-10-27 {each}"
                for each in ("01:00:00+02:00", "02:00:00+02:00", "02:00:00+01:00", "09:00:00+01:00")
            ],
            ["01:00", "02:00", "02:00", "09:00"],
            [3],
        ),
        ([], [], []),
    ],
)
def test_the_axis_of_time_marks_jumps(times, labels, breaks):
    axis = timeline(Trace(times))
    assert (axis["labels"], axis["breaks"]) == (labels, breaks)
