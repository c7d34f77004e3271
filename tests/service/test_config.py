"""The service's file, as people write it."""

import json
import re
from pathlib import Path

import pytest

from kiteprior.errors import ConfigError
from kiteprior.service.config import load_service_config, service_schema

DOCS = Path(__file__).parents[2] / "docs"
LEAST = "monitors:\n  pumps:\n    run: run\n    source: rows.csv\n"


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "serve.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_service_config(tmp_path / "serve.yaml")

    return load


def test_paths_are_relative_to_the_file(load, tmp_path):
    config = load(LEAST)
    (monitor,) = config.monitors
    assert (monitor.run, monitor.source.file) == (tmp_path / "run", tmp_path / "rows.csv")
    assert (config.folder, config.page.host) == (tmp_path / "serve.state", "127.0.0.1")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_notepad_is_read(load, encoding):
    assert load(LEAST.replace("\n", "\r\n").encode(encoding)) == load(LEAST)


def test_a_name_is_never_a_number_or_a_truth(load):
    config = load(LEAST + "    assets: {only: [007, no, 1.10, 2025-01-01]}\n    silence: 10 min\n")
    assert config.monitors[0].assets.only == ("007", "no", "1.10", "2025-01-01")
    assert config.monitors[0].silence == 600


def test_monitors_can_share_settings(load):
    text = "monitors:\n  a: &usual {run: run, source: a.csv, silence: 90}\n  b: {<<: *usual, source: b.csv}\n"
    assert [(each.source.label, each.silence) for each in load(text).monitors] == [
        ("a.csv", 90),
        ("b.csv", 90),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "serve.yaml:1: the file needs `monitors`"),
        ("pumps", "serve.yaml:1: the file must be settings"),
        ("monitors:\n", "serve.yaml:1: monitors is empty"),
        ("monitors:\n\tpumps:", "serve.yaml:2: not valid YAML"),
        ("monitors:\n  pumps:\n    run: run\n", "serve.yaml:2: monitors.pumps needs `source`"),
        (LEAST.replace("pumps", "../up"), "must be a name of letters"),
        (
            LEAST + "    silense: 3\n",
            "serve.yaml:5: monitors.pumps.silense is not a setting; did you mean silence?",
        ),
        (LEAST + "    run: other\n", "serve.yaml:5: monitors.pumps.run is given twice"),
        (LEAST + "    silence: 1:30\n", "silence must be a length of time"),
        (LEAST + "    silence: 10 m\n", "silence must be a length of time"),
        (LEAST + "    silence: .nan\n", "silence must be a length of time"),
        (LEAST + "    assets: {share: 4 of 3}\n", "share must be from 1 to 3 of 3"),
        (LEAST + "    assets: {only: north}\n", "only must be a list"),
        (LEAST + "    alarms: {blind_priority: urgent}\n", "must be one of low, medium, high"),
        (LEAST + "page: {port: 87650}\n", "serve.yaml:5: page.port must be at most 65,535"),
        (LEAST + "notify: {shift: {priority: high}}\n", "needs either `url` or `url_env`"),
        (
            LEAST + "notify: {shift: {url_env: A, monitors: [fans]}}\n",
            "names fans, and the monitors are pumps",
        ),
        (LEAST + "mqtt: {residuals: true}\n", "serve.yaml:5: mqtt needs either `url` or `url_env`"),
        (LEAST.replace("rows.csv", "{url: 'mqtt://127.0.0.1/a', query: q}"), "source.query cannot be set"),
        (
            LEAST.replace("rows.csv", "{url_env: NOT_THERE}"),
            "serve.yaml:4: monitors.pumps.source.url_env: the",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(text)


def test_all_mistakes_are_told_at_once(load):
    with pytest.raises(ConfigError, match=r"(?s)has 2 mistakes.*:5: pagee.*:6: journal.traces"):
        load(LEAST + "pagee: {}\njournal: {traces: many}\n")


@pytest.mark.parametrize(
    "text",
    [
        LEAST.replace("rows.csv", "{url: 'mqtt://127.0.0.1/a', password: hunter2}"),
        LEAST.replace("rows.csv", "{url_env: 'mqtt://me:hunter2@127.0.0.1/a'}"),
        LEAST + "notify: {shift: {url_env: 'json://me:hunter2@127.0.0.1'}}\n",
        LEAST + "notify: {shift: {url: 'nonsense://me:hunter2@127.0.0.1'}}\n",
        LEAST + "notify: {shift: {url: json://me:hunter2@127.0.0.1: [}}\n",
    ],
)
def test_a_secret_in_the_wrong_place_is_not_repeated(cli, tmp_path, text):
    (tmp_path / "serve.yaml").write_text(text)
    outcome = cli("serve", tmp_path / "serve.yaml", "--check")
    assert outcome.status == 2
    assert re.search("source|notify|YAML", outcome.err)
    assert "hunter2" not in outcome.err + outcome.out


def test_check_opens_the_runs_and_writes_nothing(cli, tmp_path, run):
    path = tmp_path / "serve.yaml"
    path.write_text(LEAST)
    assert cli("serve", path, "--check").status == 2
    path.write_text(LEAST.replace("run: run", f"run: {run}"))
    assert "pumps: the plant station, from rows.csv" in cli("serve", path, "--check").out
    assert list(tmp_path.iterdir()) == [path]


def test_check_holds_the_settings_to_the_run(cli, tmp_path):
    run = Path(__file__).parents[1] / "fixtures" / "run-v3" / "run"
    (tmp_path / "serve.yaml").write_text(LEAST.replace("run: run", f"run: {run}") + "    assets: {only: [a]}")
    assert "pumps: `assets` chooses among series" in cli("serve", tmp_path / "serve.yaml", "--check").err


def test_the_published_schema_is_current():
    assert json.loads((DOCS / "serve.schema.json").read_text("utf-8")) == service_schema()


def test_the_manuals_examples_are_sound(load, monkeypatch):
    examples = re.findall(r"```yaml\n(.*?)```", (DOCS / "serving.md").read_text("utf-8"), re.DOTALL)
    monkeypatch.setenv("KITEPRIOR_SOURCE_PASSWORD", "secret")
    assert examples
    for text in examples:
        assert load(text if re.search("^monitors:", text, re.MULTILINE) else LEAST + text).monitors
