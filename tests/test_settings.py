"""What holds for every file of settings: those of training, of a source and of a service."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pytest

from kiteprior.errors import ConfigError
from kiteprior.learning.config import load_config
from kiteprior.service.config import load_service_config
from kiteprior.streaming.sources.settings import read_source


class Reader(NamedTuple):
    start: str  # Two lines, after which the setting comes.
    indent: str
    setting: str  # It takes a number above zero.
    read: Callable


@pytest.fixture(
    params=[
        Reader("\nfinetune:\n", "  ", "finetune.rate", lambda path: load_config(path).finetune.rate),
        Reader(
            "\nurl: sqlite:///a.db\n", "", "poll_seconds", lambda path: read_source(str(path)).poll_seconds
        ),
        Reader(
            "monitors: {pumps: {run: run, source: rows.csv}}\njournal:\n",
            "  ",
            "journal.keep",
            lambda path: load_service_config(path).journal.keep,
        ),
    ],
    ids=["training", "source", "service"],
)
def reader(request):
    return request.param


@pytest.fixture
def read(reader, tmp_path):
    def read(*lines, encoding="utf-8", newline="\n"):
        text = reader.start + "".join(f"{reader.indent}{line}\n" for line in lines)
        path = tmp_path / "my.yaml"
        path.write_text(text.replace("NAME", reader.setting.split(".")[-1]), encoding, newline=newline)
        return reader.read(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_notepad_is_read_and_an_exponent_is_a_number(read, encoding):
    assert read("NAME: 1e-3  # µ", encoding=encoding, newline="\r\n") == 0.001


def test_a_file_in_a_code_page_is_refused(read):
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        read("NAME: 1  # µ", encoding="cp1252")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["NAME: 1", "NAME: 2"], "my.yaml:4: SETTING is given twice"),
        (["NAMEs: 1"], "my.yaml:3: SETTINGs is not a setting; did you mean "),
        (["NAME: -1"], "my.yaml:3: SETTING must be above 0"),
        *(([f"NAME: {value}"], "my.yaml:3: SETTING must be a") for value in ("no", "1:30", "0,5", "[1]", "")),
        *(([f"NAME: {value}"], "my.yaml:3: SETTING must be a") for value in (".nan", ".inf", "9" * 400)),
        (["NAME: !!python/name:os.system"], "my.yaml:3: not valid YAML"),
        (["<<: 5"], "my.yaml:3: not valid YAML"),
        (["<<: &own {<<: *own}"], "holds itself"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, reader, lines, message):
    with pytest.raises(ConfigError, match=re.escape(message.replace("SETTING", reader.setting))):
        read(*lines)


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"NAME: {value}"
            for value in ("hunter2", "*hunter2", "!hunter2", "!hunter2!x", "'hunter2", "[hunter2]")
        ),
        "password: hunter2",
        "<<: {password:hunter2}",
    ],
)
def test_a_value_is_never_repeated(read, line):
    with pytest.raises(ConfigError, match=r"my\.yaml:\d") as caught:
        read(line)
    assert "hunter2" not in str(caught.value)


def test_own_settings_win_over_merged_ones_and_the_first_merged_over_later_ones(read):
    assert read("<<: [{NAME: 1}, {NAME: 2}]") == 1
    assert read("NAME: 3", "<<: {NAME: 1}") == 3


def test_aliases_of_aliases_are_not_expanded(read, reader):
    merges = ", ".join(f"&a{n + 1} {{<<: [*a{n}, *a{n}]}}" for n in range(60))
    assert read(f"<<: [&a0 {{NAME: 5}}, {merges}]") == 5
    lists = ", ".join(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(60))
    with pytest.raises(ConfigError, match=f"{reader.setting} must be a"):
        read(f"NAME: [&a0 [1], {lists}]")


def test_a_source_reads_names_as_they_are_typed_and_options_override_its_file(tmp_path):
    path = tmp_path / "source.yaml"
    path.write_text("url: sqlite:///a.db\nusername: 007\nposition: no\nquery: select 1\n")
    settings = read_source(str(path), query="select 2", position=None)
    assert (settings.username, settings.position, settings.query) == ("007", "no", "select 2")
    assert settings.base == tmp_path
