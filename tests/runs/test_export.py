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
WITHOUT_TORCH = """
import runpy, sys
sys.modules["torch"] = None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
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


def test_a_file_of_format_one_gives_the_forecasts_that_its_run_gave():
    fixtures = Path(__file__).parents[1] / "fixtures"
    expected = pd.read_csv(fixtures / "run-v2" / "forecasts.csv", parse_dates=["time"], keep_default_na=False)
    found = ExportedModel(fixtures / "model-v1.onnx").predict(fixtures / "run-v1" / "rows.csv")
    pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False, atol=1e-4)


def test_another_file_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    with pytest.raises(FolderError, match="damaged"):
        ExportedModel(tmp_path / "model.onnx")
