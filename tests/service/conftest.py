import pytest

from kiteprior.language import parse_spec
from kiteprior.runs.folder import save_run
from kiteprior.runs.training import train
from tests.service.rig import SPEC, Inbox, Rig, fleet, table, write_config


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service") / "run"
    save_run(train(parse_spec(SPEC), fleet(table(3000, seed=99), table(3000, "south", seed=98))), folder)
    return folder


@pytest.fixture
def serve(tmp_path, run):
    """Starts a service, in place of the one before."""
    rigs = []

    def start(monitor=(), run=run, **sections):
        while rigs:
            rigs.pop().close()
        rigs.append(Rig(write_config(tmp_path, run, monitor, **sections)))
        return rigs[0]

    yield start
    while rigs:
        rigs.pop().close()


@pytest.fixture
def inbox(monkeypatch):
    inbox = Inbox()
    monkeypatch.setenv("SHIFT_URL", inbox.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield inbox
    inbox.close()
