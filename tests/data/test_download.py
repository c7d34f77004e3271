"""Downloads are tested against a server on the loopback interface, never against the real addresses."""

import gzip
import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from kiteprior.data import registry
from kiteprior.data.builtin import download
from kiteprior.data.loading import load_dataset
from kiteprior.data.series import Span
from kiteprior.errors import DataError

TABLES = {
    name: f"t,x\n1,{number}\n2,5\n".encode() for number, name in enumerate(["a.csv", "b.csv", "in/c.csv"])
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if (content := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:5] if self.path in self.server.cut else content)

    def log_message(self, *_):
        pass


def zipped(member, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, content)
    return buffer.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the only built-in data set, `toy`."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.cut = [], set()
    server.files = {
        "/a.csv": TABLES["a.csv"],
        "/b.csv.gz": gzip.compress(TABLES["b.csv"]),
        "/all%20files.zip": zipped("raw/c.csv", TABLES["in/c.csv"]),
    }
    files = {name: {"sha256": hashlib.sha256(content).hexdigest()} for name, content in TABLES.items()}
    files["b.csv"]["source"] = "b.csv.gz"
    files["in/c.csv"] |= {"source": "all files.zip", "member": "raw/c.csv"}
    split = {
        part: [{"files": [name]}] for part, name in zip(registry.PARTS, ["a", "a", "b", "in/*"], strict=True)
    }
    facts = {key: f"the {key}" for key in ("title", "credit", "licence", "homepage", "protocol")}
    entry = {"format_version": 1, "base_url": f"http://127.0.0.1:{server.server_port}/", **facts}
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump(entry | {"files": files, "split": split}))
    monkeypatch.setattr(registry, "_FOLDER", tmp_path)
    monkeypatch.setattr(registry.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setenv("KITEPRIOR_DATA", str(tmp_path / "own"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    registry.entry.cache_clear()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    registry.entry.cache_clear()


def cached():
    folder = registry.cache_folder("toy")
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_first_use_fetches_plain_gzipped_and_zipped_files_once(server, plant):
    dataset = load_dataset(plant(step="step 1"), "toy")
    assert [series.values[0, 0] for series in dataset.series] == [0, 1, 2]
    assert dataset.split.test == (Span(2, 0, 2),)
    assert cached() == TABLES
    assert [series.name for series in load_dataset(plant(step="step 1"), "toy:test").series] == ["in/c"]
    assert len(server.asked) == 3


def test_own_copies_come_first_and_a_changed_one_is_reported(server, plant, write, cli):
    write(gzip.compress(TABLES["a.csv"]), "own/toy/a.csv.gz")
    write("t,x\n1,99\n", "own/toy/b.csv")
    dataset = load_dataset(plant(step="step 1"), "toy")
    assert server.asked == ["/all%20files.zip"]
    assert dataset.series[1].values.item() == 99
    assert [note.code for note in dataset.notes if "b.csv" in note.message] == ["checksum"]
    refused = cli("data", "toy", "--fetch")
    assert refused.status == 2 and "b.csv" in refused.err


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda server: server.cut.add("/b.csv.gz"), "interrupted; finished files are kept"),
        (lambda server: server.files.update({"/b.csv.gz": gzip.compress(b"other")}), "SHA-256"),
        (lambda server: server.files.update({"/b.csv.gz": b"<html>"}), "not the expected archive"),
        (lambda server: server.files.pop("/b.csv.gz"), "Not Found"),
    ],
)
def test_a_failed_download_keeps_what_was_finished_and_nothing_else(server, cli, fault, cause):
    whole = dict(server.files)
    fault(server)
    failed = cli("data", "toy", "--fetch")
    assert failed.status == 2 and cause in failed.err
    assert cached() == {"a.csv": TABLES["a.csv"]}
    server.files, server.cut = whole, set()
    assert cli("data", "toy", "--fetch").status == 0
    assert cached() == TABLES and server.asked.count("/a.csv") == 1


def test_ctrl_c_says_that_nothing_is_lost(server, monkeypatch):
    def interrupt(url):
        raise KeyboardInterrupt

    monkeypatch.setattr(download, "_get", interrupt)
    said = []
    with pytest.raises(KeyboardInterrupt):
        download.fetch(registry.entry("toy"), progress=said.append)
    assert "interrupted" in said[-1] and cached() == {}


def test_offline_the_error_says_which_files_to_put_where(server, plant, write):
    write(TABLES["a.csv"], "own/toy/a.csv")
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError, match="cannot download") as raised:
        load_dataset(plant(step="step 1"), "toy")
    hint = raised.value.hint
    assert str(registry.cache_folder("toy")) in hint and "$KITEPRIOR_DATA/toy/" in hint
    assert "b.csv" in hint and "its member raw/c.csv" in hint and "a.csv" not in hint


def test_listing_and_showing_fetch_nothing(server, cli):
    assert "toy   0 of 3" in cli("data").out
    shown = cli("data", "toy").out
    assert all(text in shown for text in ("the credit", "the licence", "a.csv (not here)", "--fetch"))
    assert cli("data", "tyo").status == 2
    assert server.asked == []
