import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kiteprior import ExportedModel, export, predict, train
from kiteprior.errors import FolderError
from kiteprior.language import parse_spec
from tests import plants

EXAMPLE = Path(__file__).parents[2] / "examples" / "serve_onnx.py"
FIXTURES = Path(__file__).parents[1] / "fixtures"
WITHOUT_TORCH = """
import runpy, sys
sys.modules["torch"] = None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
EXPORT_AND_SERVE = """
import sys
from kiteprior import ExportedModel
from kiteprior.cli.app import run
folder, model, rows = sys.argv[1:]
assert run(["export", folder, "-o", model]) == 0
ExportedModel(model).predict(rows)
assert "torch" not in sys.modules
"""


def holed_table():
    table = plants.table(200, seed=3)
    table.loc[50:55, "level"] = None
    return table.drop(index=range(100, 140))


def test_the_export_serves_the_table_of_predict_without_torch(cli, run, plant, tmp_path):
    model = tmp_path / "model.onnx"
    assert cli("export", run.path, "-o", model).status == 0
    assert cli("export", run.path, "-o", model).status == 2
    pd.testing.assert_frame_equal(
        ExportedModel(model).predict(holed_table(), details=True),
        predict(run, holed_table(), details=True),
        atol=1e-4,
        rtol=0,
    )
    # A spread this small is within reach of the floor under the variance.
    still = plants.table(60).assign(
        level=5 + 2e-4 * (np.arange(60) % 2), draw=30 + 2e-3 * (np.arange(60) % 2)
    )
    pd.testing.assert_frame_equal(ExportedModel(model).predict(still), predict(run, still), atol=1e-6, rtol=0)
    served = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, EXAMPLE, model, plant / "plant.csv"],
        capture_output=True,
        check=True,
    )
    assert b"onnxruntime" not in served.stderr
    assert json.loads(served.stdout)["p_6"] == pytest.approx(
        predict(run, plant / "plant.csv")["p_6"].iloc[-1], abs=1e-4
    )


def test_a_run_with_no_future_input_exports_too(tmp_path):
    run = train(
        parse_spec(plants.SPEC), plants.table(), config=plants.QUICK, without=["all"], baselines=False
    )
    export(run, tmp_path / "bare.onnx")
    served = ExportedModel(tmp_path / "bare.onnx").predict(holed_table())
    pd.testing.assert_frame_equal(served, predict(run, holed_table()), atol=1e-4, rtol=0)


def test_a_run_with_only_laws_is_exported_and_served_without_importing_torch(tmp_path):
    rows, model = tmp_path / "rows.csv", tmp_path / "laws.onnx"
    healthy = plants.table().assign(supply=lambda rows: rows["supply"] - 3 * rows["leak"], leak=0)
    run = train(parse_spec(plants.SPEC), healthy, tmp_path / "run")
    holed_table().to_csv(rows, index=False)
    subprocess.run([sys.executable, "-c", EXPORT_AND_SERVE, run.path, model, rows], check=True)
    served = ExportedModel(model).predict(rows, details=True)
    pd.testing.assert_frame_equal(served, predict(run, rows, details=True))
    assert "p_1" not in served
    assert served["alarm"][48:50].all()


def test_laws_of_an_earlier_release_are_exported_with_the_alarms_that_they_gave(tmp_path):
    folder = FIXTURES / "run-v2-laws"
    export(folder / "run", tmp_path / "laws.onnx")
    served = ExportedModel(tmp_path / "laws.onnx").predict(folder / "rows.csv")
    assert served["alarm"].tolist() == pd.read_csv(folder / "forecasts.csv")["alarm"].tolist()


@pytest.mark.parametrize(("file", "run"), [("model-v1.onnx", "run-v2"), ("model-v2.onnx", "run-v3")])
def test_a_file_of_each_format_gives_the_forecasts_that_its_run_gave(file, run):
    expected = pd.read_csv(FIXTURES / run / "forecasts.csv", parse_dates=["time"], keep_default_na=False)
    found = ExportedModel(FIXTURES / file).predict(FIXTURES / "run-v1" / "rows.csv")
    pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False, atol=1e-4)


def test_another_file_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    with pytest.raises(FolderError, match="damaged"):
        ExportedModel(tmp_path / "model.onnx")
