"""One fleet's spec with all the physics of the language, through every command."""

import json

import jsonschema
import numpy as np
import pandas as pd
import pytest

from kiteprior import ExportedModel, ablate, compile_spec, export, predict, report, train, watch
from tests import plants
from tests.compiler.test_compile import SCHEMA_PATH

SPEC = """\
plant fans
time time
series unit
step 10 min
context 2 h
horizon 30 min

label fault
event failed = fault == 1 for 20 min priority high

var speed : ratio [%]
var flow : flow [L/s] scale 0.1 offset -4
var power : power [kW]
var bearing : temperature [degC]

table vendor [% -> L/s] = 0: 0, 50: 100, 110: 220
modes duty {
  fast when speed > 60 %
  slow otherwise
  settle 10 min
}

law delivered: flow = vendor(speed) within 5 % of vendor(speed)
law drawn: power <= 1.05 * curve(speed rising) per series priority low
law warming: bearing = fit(smooth(power, 30 min)) per series, duty for 20 min
law fleet: speed = fit(peers(speed))
rule rests: since(slow) < 2 d and highest(bearing, 1 h) < 90 degC for 30 min
"""
ROWS = 600


def fan(name, seed):
    rng, row = np.random.default_rng(seed), np.arange(ROWS)
    speed = 60 + 30 * np.sin(row / 11) + rng.normal(0, 0.3, ROWS)
    power, fault = (1 + seed / 10) * (speed / 50) ** 3, (row + 25 * seed) % 100 >= 92
    columns = {
        "speed": speed,
        "flow": 10 * (2 * speed * np.where(fault, 0.7, 1) + 4) + rng.normal(0, 3, ROWS),
        "power": power + rng.normal(0, 0.02, ROWS),
        "bearing": 30 + 4 * pd.Series(power).ewm(alpha=0.283, adjust=False).mean() + rng.normal(0, 0.1, ROWS),
        "fault": fault.astype(int),
    }
    return pd.DataFrame(
        {"time": pd.date_range("2025-01-01", periods=ROWS, freq="10min"), "unit": name, **columns}
    )


@pytest.fixture(scope="module")
def fans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fans")
    (folder / "fans.prior").write_text(SPEC)
    table = pd.concat([fan(name, seed) for seed, name in enumerate("abc")]).sort_index(kind="stable")
    table.to_csv(folder / "fans.csv", index=False)
    return folder / "fans.prior", folder / "fans.csv"


@pytest.fixture(scope="module")
def trained(fans):
    return train(*fans, fans[0].parent / "run", config=plants.QUICK, baselines=False).path


def test_the_manifest_describes_it_and_follows_the_schema(fans, tmp_path):
    manifest = compile_spec(*fans, tmp_path / "compiled").manifest
    jsonschema.validate(manifest, json.loads(SCHEMA_PATH.read_text()))
    delivered, drawn, warming, _, rests = manifest["residuals"]
    assert (delivered["relative_tolerance"], warming["per_modes"], rests["lasts"]) == (True, "duty", 3)
    assert (drawn["relation"], drawn["margin"], drawn["curves"][0]["inputs"]) == ("<=", 1.05, ["speed"])


def test_predict_watch_and_the_export_agree(fans, trained, tmp_path):
    expected = predict(trained, fans[1], details=True)
    assert expected["cause"][92].startswith("delivered broken")
    assert not expected["law_broken"][:92].any()
    export(trained, tmp_path / "fans.onnx")
    served = ExportedModel(tmp_path / "fans.onnx").predict(fans[1], details=True)
    pd.testing.assert_frame_equal(served, expected, atol=1e-4, rtol=0)
    lines = fans[1].read_text().splitlines()[: 1 + 3 * 110]
    live = pd.DataFrame(watch(trained, lines, details=True)).sort_values(
        ["series", "time"], ignore_index=True
    )
    first = expected.groupby("series").head(110).reset_index(drop=True)
    pd.testing.assert_frame_equal(live, first, atol=1e-4, rtol=0, check_dtype=False)


def test_the_report_draws_its_curve(fans, trained):
    assert "drawn, curve(speed rising)" in report(trained, fans[1])


def test_ablate_weighs_its_laws(fans, tmp_path):
    study = ablate(*fans, tmp_path / "study", seeds=2, priors=["delivered"], config=plants.QUICK)
    assert list(study.priors["name"]) == ["delivered"]
    assert study.priors["difference"].notna().all()
