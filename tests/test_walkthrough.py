"""Runs the commands of docs/walkthrough.md as they are printed."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd

from kiteprior import load_spec, watch

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "walkthrough"
PAGE = (ROOT / "docs" / "walkthrough.md").read_text(encoding="utf-8")
LAW_BEHIND = {
    "Leak at the tower": "water",
    "Pump impeller clogged": "pump_curve",
    "Pump failed to start": "control_Pump",
}


def test_from_the_export_to_alarms_that_name_their_cause(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "tower"))
    commands = [shlex.split(line) for line in re.findall(r"^kiteprior (.*)", PAGE, re.MULTILINE)]
    assert [words[0] for words in commands] == [
        "init",
        "lint",
        "check",
        "train",
        "predict",
        "report",
        "watch",
    ]
    for words in commands[:-1]:
        outcome = cli(*words)
        assert outcome.status == 0, outcome.err
        if "--events" in words:
            assert "label is unknown" not in outcome.out + outcome.err

    drafted, finished = (
        [v.name for v in load_spec(name).variables] for name in ("plant.prior", "tower.prior")
    )
    assert drafted == finished
    alarms = json.loads(Path("run/metrics.json").read_bytes())["test"]["alarms"]
    assert (alarms["events_caught"], alarms["events"], alarms["false_alarms"]) == (3, 3, 0)

    rows = pd.read_csv("forecasts.csv", keep_default_na=False)
    local = pd.to_datetime(rows["time"].str[:19])
    for fault in pd.read_csv("maintenance.csv", parse_dates=["start", "end"]).itertuples():
        causes = rows["cause"][local.between(fault.start, fault.end) & (rows["alarm"] == 1)]
        assert causes.str.split().str[0].mode()[0] == LAW_BEHIND[fault.note]

    live = pd.DataFrame(watch("run", Path("export.csv").read_bytes().splitlines(keepends=True)[:480]))
    assert live["alarm"].sum() > 0
    assert live["cause"].tolist() == rows["cause"][: len(live)].tolist()
    assert "pump_curve" in Path("report.html").read_text(encoding="utf-8")


def test_the_example_files_come_from_their_script(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["simulate.py", str(tmp_path)])
    runpy.run_path(str(EXAMPLE / "simulate.py"), run_name="__main__")
    for name in ("export.csv", "maintenance.csv"):
        assert (tmp_path / name).read_bytes().splitlines() == (EXAMPLE / name).read_bytes().splitlines()
