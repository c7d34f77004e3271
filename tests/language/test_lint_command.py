import json
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]
ERROR = "var a : x\nrule r: b > 0"
WARNINGS = "var a : level [m] range 0 .. 1 warn 0 .. 2\nlet k = 1"
ADVICE = "period shift = 8 h"


@pytest.fixture
def write(tmp_path, monkeypatch, whole):
    monkeypatch.chdir(tmp_path)

    def save(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(whole(text), encoding="utf-8")
        return name

    return save


@pytest.fixture
def found(cli):
    return lambda *arguments: [
        one["code"] for one in json.loads(cli("lint", "--format", "json", *arguments).out)
    ]


@pytest.mark.parametrize(
    ("text", "plain", "strict"), [("", 0, 0), (ADVICE, 0, 0), (WARNINGS, 0, 1), (ERROR, 1, 1)]
)
def test_exit_status(cli, write, text, plain, strict):
    path = write("a.prior", text)
    assert (cli("lint", path).status, cli("lint", path, "--strict").status) == (plain, strict)


def test_json(cli, write):
    (finding,) = json.loads(cli("lint", write("a.prior", ERROR), "--format", "json").out)
    assert finding == {
        "code": "E201",
        "severity": "error",
        "message": "`b` is not declared",
        "path": "a.prior",
        "line": 2,
        "column": 9,
        "end_line": 2,
        "end_column": 10,
        "hint": "declare it with `var` or `let`",
        "related": [],
        "fixable": False,
    }


def test_folders_and_globs(cli, write, found):
    for name in ("a.prior", "deep/er/[b].prior", ".venv/c.prior", "d.txt"):
        write(name, ERROR)
    counts = [
        len(found(*paths))
        for paths in ((), ("deep",), ("**/*.prior", "a.prior"), ("deep/er/[b].prior", "d.txt"))
    ]
    assert counts == [2, 1, 2, 2]
    assert cli("lint", "absent.prior").status == 2


def test_a_file_that_is_not_text_does_not_hide_the_others(cli, write, found):
    write("b.prior", ERROR)
    Path("a.prior").write_bytes("plant Kläranlage".encode("utf-16"))
    assert found() == ["E101", "E201"]
    assert "a.prior is not UTF-8" in cli("lint").out


def test_a_part_is_checked_once_through_its_importers(write, found):
    write("a.prior", 'import "part.prior"\nvar q : x')
    write("b.prior", 'import "part.prior"\nvar q : x')
    Path("part.prior").write_text("rule r: q > typo")
    assert found() == ["E201"]


def test_select_and_ignore(cli, write, found):
    write("a.prior", f"{WARNINGS}\n{ADVICE}")
    assert found() == ["W101", "W401", "A101"]
    assert found("--select", "W1,A") == ["W101", "A101"]
    assert found("--select", "W", "--ignore", "unused-let") == ["W101"]
    assert [cli("lint", "--ignore", code).status for code in ("W999", "E201")] == [2, 2]
    assert found(write("b.prior", ERROR), "--select", "W1") == ["E201"]


def test_pyproject(cli, write, found):
    for name in ("specs/a.prior", "old/b.prior", "specs/drafts/c.prior"):
        write(name, f"{WARNINGS}\n{ADVICE}")
    Path("pyproject.toml").write_text(
        '[tool.kiteprior.lint]\nignore = ["A"]\nstrict = true\nexclude = ["drafts"]\n'
        'per-file-ignores = { "old/*" = ["W4"] }'
    )
    Path("specs/pyproject.toml").write_text("[tool.other]")
    assert found() == ["W101", "W101", "W401"]
    assert found("old", "--select", "A") == ["A101"]
    assert cli("lint").status == 1


@pytest.mark.parametrize(
    "setting", ['ignroe = ["A"]', 'ignore = "A"', 'ignore = ["X1"]', 'strict = "yes"', "ignore = ["]
)
def test_a_bad_setting_names_its_file(cli, write, setting):
    write("a.prior", "")
    Path("pyproject.toml").write_text(f"[tool.kiteprior.lint]\n{setting}")
    outcome = cli("lint")
    assert (outcome.status, "pyproject.toml: " in outcome.err) == (2, True)


def test_fix_keeps_everything_else(cli, write, whole):
    before = (
        "var a, b : temperature [degC]  # noqa: W101\nlet k = 1\nlet j = k  # from the data sheet\n"
        "let kept = 2  # noqa: W101, W401\nrule r: a < b + 2 degC\ncause a -> b\ncause a -> b"
    )
    after = (
        "var a, b : temperature [degC]\n# from the data sheet\n"
        "let kept = 2  # noqa: W401\nrule r: a < b + 2 K\ncause a -> b"
    )

    def saved(text):
        return whole(text).replace("\n", "\r\n").encode("utf-8-sig")

    Path("a.prior").write_bytes(saved(before))
    outcome = cli("lint", "--fix", "--strict")
    assert (outcome.status, Path("a.prior").read_bytes()) == (0, saved(after))
    assert "Fixed 6." in outcome.out


def test_fix_leaves_ignored_rules_alone(cli, write, whole):
    cli("lint", write("a.prior", WARNINGS), "--fix", "--ignore", "W401")
    assert Path("a.prior").read_text() == whole(WARNINGS)


def test_github_annotations_keep_users_text_inert(cli, write):
    write("a,b%.prior", 'time t zone "%0A::error::x\\u{a}::warning::\\u{1b}"')
    assert cli("lint", "--format", "github").out.split("%0Ahint")[0] == (
        "::error file=a%2Cb%25.prior,line=1,endLine=1,col=13,endColumn=50,title=E104 invalid-value"
        "::unknown time zone `%250A::error::x%0A::warning::\\x1b`"
    )


@pytest.fixture
def sarif(cli, write):
    write("my specs/a.prior", f"{WARNINGS}\n{ADVICE}")
    write("b.prior", "import tank\nvar q : flow [L/s]\nuse t = tank(q, (), q, 1)\nconserve c {")
    return json.loads(cli("lint", Path.cwd(), "--format", "sarif").out)


def test_sarif(sarif):
    (run,) = sarif["runs"]
    results, rules = run["results"], run["tool"]["driver"]["rules"]
    assert [one["level"] for one in results] == ["error", "error", "warning", "warning", "note"]
    assert all(rules[one["ruleIndex"]]["id"] == one["ruleId"] for one in results)
    assert results[1]["message"]["text"].startswith("this `{{` is never closed")
    assert results[3]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20specs/a.prior"},
        "region": {"startLine": 2, "startColumn": 5, "endLine": 2, "endColumn": 6},
    }


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="SARIF_SCHEMA does not name OASIS's schema file")
def test_sarif_against_the_published_schema(sarif):
    jsonschema.validate(sarif, json.loads(Path(os.environ["SARIF_SCHEMA"]).read_text(encoding="utf-8")))


def test_the_hooks_run_lint_when_a_spec_changes(cli, write):
    write("a.prior", ERROR)
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()):
        assert re.search(hook["files"], "specs/a.prior") and not re.search(hook["files"], "a.py")
        assert cli(*hook["entry"].split()[1:]).status == 1


def with_requirements(names):
    found = set()
    while names:
        name = names.pop().lower().replace("_", "-")
        if name not in found and (installed := next(iter(metadata.distributions(name=name)), None)):
            found.add(name)
            names += [re.match(r"[\w.-]+", one)[0] for one in installed.requires or () if "extra" not in one]
    return found


def test_the_workflow_needs_only_what_it_installs(write):
    *_, install, lint = yaml.safe_load((ROOT / "examples" / "lint-workflow.yml").read_text())["jobs"]["lint"][
        "steps"
    ]
    first_line = install["run"].splitlines()[0]
    assert first_line in (ROOT / "docs" / "checking.md").read_text(encoding="utf-8")
    allowed = with_requirements(first_line.split()[2:]) | {"kiteprior"}
    hidden = [
        module
        for module, owners in metadata.packages_distributions().items()
        if not allowed & {owner.lower().replace("_", "-") for owner in owners}
        and module not in sys.stdlib_module_names
    ]
    assert {"torch", "numpy", "lark", "pint"} <= set(hidden)
    write("a.prior", 'time t zone "Europe/Berlin"\nvar a, b : flow [L/s]\ncause a -> b -> a')
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({hidden})); from kiteprior.cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, *lint["run"].split()[1:]]
    outcome = subprocess.run(command, capture_output=True, text=True)
    assert (outcome.returncode, "E404 causal-loop" in outcome.stdout) == (1, True), outcome.stderr


def test_fix_does_not_guess_at_a_mean(cli, write, whole):
    text = "var a, b : temperature [degC]\nrule r: a < (b + 20 degC) / 2"
    assert cli("lint", write("a.prior", text), "--fix").status == 1
    assert Path("a.prior").read_text() == whole(text)
