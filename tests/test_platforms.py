"""The program where its surroundings are not ours: other encodings, hooks, editors and installs."""

import ast
import io
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from kiteprior.cli.app import run
from kiteprior.language.lsp.server import server

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_that_the_encoding_lacks_is_escaped(encoding, tmp_path, monkeypatch):
    (tmp_path / "a.prior").write_text("var Δp : pressure [nonsense]", encoding="utf-8")
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, encoding, write_through=True))
    assert run(["lint", str(tmp_path)]) == 1
    assert rb"var \u0394p" in written.getvalue()


def test_the_hooks_pass_where_there_is_no_spec(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_bytes()):
        command = hook["entry"].split()[1:]
        assert cli(*command).status == 0
        assert cli(*command, "mistyped.prior").status == 2
    assert cli("lint").status == 2


@pytest.mark.parametrize("flags", ["--stdio --clientProcessId=12", "--clientProcessId 12"])
def test_the_server_takes_what_editors_pass(cli, flags, monkeypatch):
    started = []
    monkeypatch.setattr(server, "start_io", lambda: started.append(True))
    assert (cli("lsp", *flags.split()).status, started) == (0, [True])


def test_every_imported_package_is_declared_with_a_floor():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [one for group in project["optional-dependencies"].values() for one in group]
    declared = set(re.findall(r"([\w-]+)>=", " ".join([*project["dependencies"], *extras])))
    imported = {
        name.partition(".")[0]
        for path in (ROOT / "kiteprior").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for name in ([node.module] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names])
    }
    providers = metadata.packages_distributions()
    for name in imported - sys.stdlib_module_names - {"kiteprior"}:
        assert declared & {one.lower().replace("_", "-") for one in providers.get(name, [name])}, name
