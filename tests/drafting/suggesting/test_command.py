import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from kiteprior import load_spec
from tests.plants import QUICK

ROOT = Path(__file__).parents[3]
SPEC = "plant p\ntime time\nstep 10 min\ncontext 8 h\nhorizon 1 h\nvar a, b : signal"


@pytest.fixture
def folder(bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a = bench.signal(10, rows=400)
    bench.table(a=a, b=2 * a + bench.noise(0.1, 400)).to_csv("data.csv", index=False)
    Path("plant.prior").write_text(SPEC)
    return tmp_path


def test_the_first_path_of_the_readme(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples" / "walkthrough", tmp_path / "tower"))
    lines = re.findall(r"^kiteprior (.*)", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    commands = [shlex.split(line, comments=True) for line in lines[:3]]
    assert [words[0] for words in commands] == ["init", "suggest", "train"]
    Path("quick.json").write_text(json.dumps(QUICK))
    commands[2] += ["--config", "quick.json", "--no-baselines"]
    outcomes = [cli(*words) for words in commands]
    assert [each.status for each in outcomes] == [0, 0, 0]
    assert "kiteprior suggest plant.prior --data export.csv" in outcomes[0].out
    assert "3 of 3" in outcomes[2].out
    assert cli("lint", "suggested.prior", "--strict").status == 0
    assert cli("check", "suggested.prior", "--data", "export.csv", "--events", "maintenance.csv").status == 0
    text = Path("suggested.prior").read_text(encoding="utf-8")
    assert "control Pump by Tank_level on below 2 m off above 4.5 m" in text
    assert "inflow Pumped\n  outflow Delivered" in text


def test_training_without_laws_points_to_it(cli, folder):
    assert "`kiteprior suggest`" in cli("train", "plant.prior", "--data", "data.csv").out


def test_the_text_is_kept_to_the_byte(cli, folder):
    own = b"\xef\xbb\xbf" + SPEC.replace("\n", "\r\n").encode() + b"   # mine"
    Path("plant.prior").write_bytes(own)
    outcome = cli("suggest", "plant.prior", "--data", "data.csv", "-o", "out.prior")
    assert "1 relation" in outcome.out and "kiteprior train out.prior --data data.csv" in outcome.out
    written = Path("out.prior").read_bytes()
    assert written.startswith(own) and written.count(b"\n") == written.count(b"\r\n")
    assert load_spec("out.prior").constraints


def test_it_says_what_it_takes_to_be_external(cli, folder):
    Path("plant.prior").write_text(SPEC.replace("a, b : signal", 'outdoor : signal from "a"\nvar b : signal'))
    outcome = cli("suggest", "plant.prior", "--data", "data.csv")
    assert "raises no alarm: outdoor." in outcome.out and "warning" not in outcome.err


def test_nothing_is_overwritten_unasked(cli, folder):
    data = Path("data.csv").read_bytes()
    suggest = ["suggest", "plant.prior", "--data", "data.csv", "-o"]
    assert "--force" in cli(*suggest, "plant.prior").err
    assert cli(*suggest, "data.csv", "--force").status == cli(*suggest, ".").status == 2
    assert (Path("plant.prior").read_text(), Path("data.csv").read_bytes()) == (SPEC, data)
    assert cli(*suggest, "plant.prior", "--force").status == 0
    assert "adds nothing" in cli(*suggest, "again.prior").out


def test_imports_must_still_be_found(cli, folder):
    Path("more.prior").write_text("law same: b = 2 * a within 1\n")
    Path("plant.prior").write_text(f'{SPEC}\nimport "more.prior"\n')
    assert "same folder" in cli("suggest", "plant.prior", "--data", "data.csv", "-o", "elsewhere/p.prior").err
    assert cli("suggest", "plant.prior", "--data", "data.csv").status == 0
    assert [law.name for law in load_spec("suggested.prior").constraints] == ["same", "a_change", "a_usual"]
