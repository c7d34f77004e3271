import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

from kiteprior.compiler.compiling import compile_spec
from kiteprior.compiler.folder import SCHEMA_PATH, load_compiled
from kiteprior.errors import FolderError
from kiteprior.language import parse_spec
from kiteprior.resources import SPECS_DIR

ROOT = Path(__file__).parents[2]
SPEC, DATA = ROOT / "examples/tank.prior", ROOT / "examples/tank.csv"
FORMAT_1 = ROOT / "tests/fixtures/compiled-1"
RESIDUALS = [[nan, 0, 0, 5, nan, nan, 0], [0, 0, 0, 0, 1, 0, 0]]
LINE = parse_spec("plant p\nstep 1 h\ncontext 4 h\nhorizon 2 h\nvar x, y : signal\nlaw line: y = fit(x)")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_tank_compiles_to_its_known_figures(cli, tmp_path):
    result = cli("compile", SPEC, "--data", DATA, "-o", tmp_path / "out")
    assert result.status == 0
    assert "4 variables, 2 residuals" in result.out
    assert "divided by 1 L/s" in result.err
    tensors = load_file(tmp_path / "out/tensors.safetensors")
    assert_allclose(tensors["residuals"].T, RESIDUALS)
    assert_array_equal(tensors["values"][4], [5.4, 20, nan, 1])
    assert_array_equal(tensors["clock"][2], [1, 0])
    assert len(tensors["clock"]) == 7
    assert_array_equal(tensors["adjacency"], [[0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0], [1, 0, 0, 0]])
    assert_array_equal(tensors["bounds"][0], [0, 6, 0.5, 5.5])


@pytest.mark.parametrize("path", sorted(SPECS_DIR.glob("*.prior")), ids=lambda path: path.stem)
def test_each_built_in_spec_compiles_to_a_valid_manifest(path):
    compiled = compile_spec(path)
    jsonschema.Draft202012Validator(json.loads(SCHEMA_PATH.read_text())).validate(compiled.manifest)
    assert set(compiled.tensors) == {"adjacency", "descriptors", "bounds"}


def test_the_bytes_depend_on_neither_the_place_nor_the_layout_of_the_spec(tmp_path):
    moved = tmp_path / "other.prior"
    moved.write_text("# A comment\n\n" + SPEC.read_text())
    compile_spec(SPEC, DATA, tmp_path / "a")
    compile_spec(moved, DATA, tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_without_data_neither_pandas_nor_torch_is_loaded(tmp_path):
    code = (
        "import sys; from kiteprior.cli.app import run; "
        "sys.exit(run(sys.argv[1:]) or 'torch' in sys.modules or 'pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, "compile", SPEC], cwd=tmp_path, check=True)
    assert load_compiled(tmp_path / "compiled/tank").manifest["plant"] == "tank"


def test_only_the_training_part_is_fitted_on():
    x = np.arange(100.0)
    compiled = compile_spec(LINE, pd.DataFrame({"x": x, "y": np.where(x < 70, 2 * x, 1000)}))
    assert_allclose(
        compiled.manifest["data"]["state"]["equations"]["line"]["coefficients"], [0, 2], atol=1e-9
    )
    assert compiled.tensors["residuals"][-1, 0] == pytest.approx(802)


def test_data_that_train_could_not_split_is_fitted_whole():
    data = compile_spec(SPEC, pd.read_csv(DATA).head(1)).manifest["data"]
    assert data["fitted_on"] == [{"series": 0, "start": 0, "stop": 1}]
    assert "unsplit" in [note["code"] for note in data["notes"]]


def test_series_lie_end_to_end_and_no_balance_crosses_them():
    table = pd.read_csv(DATA)
    spec = parse_spec(SPEC.read_text() + "series site\n")
    compiled = compile_spec(spec, pd.concat([table.assign(site="a"), table.assign(site="b")]))
    assert [series["first_row"] for series in compiled.manifest["data"]["series"]] == [0, 7]
    assert_allclose(compiled.tensors["residuals"].T, np.tile(RESIDUALS, 2))


def test_every_error_is_reported_and_nothing_is_written(cli, tmp_path):
    path = tmp_path / "bad.prior"
    path.write_text(
        SPEC.read_text().replace("inflow supply", "inflow suply").replace("-> level", "-> lvl", 1)
    )
    result = cli("compile", path, "-o", tmp_path / "out")
    assert result.status == 1
    assert "suply" in result.err
    assert "lvl" in result.err
    assert not (tmp_path / "out").exists()


def test_recompiling_replaces_an_earlier_compilation(tmp_path):
    compile_spec(SPEC, DATA, tmp_path / "out")
    compile_spec(SPEC, out=tmp_path / "out")
    assert "values" not in load_compiled(tmp_path / "out").tensors
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(("name", "text"), [("notes.txt", "mine"), ("manifest.json", '{"name": "app"}')])
def test_any_other_folder_is_left_alone(cli, tmp_path, name, text):
    folder = shutil.copytree(FORMAT_1, tmp_path / "out")
    (folder / name).write_text(text)
    before = contents(folder)
    assert cli("compile", SPEC, "-o", folder).status == 2
    assert cli("compile", SPEC, "-o", folder / name).status == 2
    assert contents(folder) == before


def test_a_folder_of_format_1_still_opens():
    compiled = load_compiled(FORMAT_1)
    assert [residual["name"] for residual in compiled.manifest["residuals"]] == ["water", "control_pump"]
    assert_allclose(compiled.tensors["residuals"].T, RESIDUALS)


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("manifest.json", lambda content: content[:40], "damaged"),
        ("manifest.json", lambda content: content.replace(b'"horizon": 4', b'"horizon": "4"'), r"\$.horizon"),
        ("manifest.json", lambda content: content.replace(b'_version": 1', b'_version": 2'), "upgrade"),
        ("manifest.json", lambda content: b"[]", "not a compiled folder"),
        ("manifest.json", None, "not a compiled folder"),
        ("tensors.safetensors", lambda content: content[:-1] + b"x", "does not match"),
        ("tensors.safetensors", None, "missing"),
    ],
)
def test_a_damaged_or_newer_folder_is_named(tmp_path, name, damage, words):
    path = shutil.copytree(FORMAT_1, tmp_path / "out") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(FolderError, match=words):
        load_compiled(path.parent)
