import asyncio
import threading
from datetime import UTC
from types import SimpleNamespace

import pytest
from asyncua import Server, ua
from asyncua.crypto.permission_rules import UserRole
from asyncua.server.internal_session import InternalSession

from tests.servers import HOST, PASSWORD, USER, free_port, make_certificate


class Controller:
    """An asyncua server with a folder of tags for each site."""

    def __init__(self, sites=("Pump",), certificate=None):
        self.url, self._sites, self._certificate = f"opc.tcp://{HOST}:{free_port()}/plant", sites, certificate
        self._loop, self._server = asyncio.new_event_loop(), None
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def get_user(self, _server, username=None, password=None, certificate=None):
        return SimpleNamespace(role=UserRole.User) if (username, password) == (USER, PASSWORD) else None

    async def _build(self):
        server = self._server = Server(user_manager=self if self._certificate else None)
        await server.init()
        server.set_endpoint(self.url)
        policies = ua.SecurityPolicyType
        server.set_security_policy(
            [policies.Basic256Sha256_SignAndEncrypt if self._certificate else policies.NoSecurity]
        )
        if self._certificate:
            await server.set_application_uri("urn:test:server")
            await server.load_certificate(self._certificate[0])
            await server.load_private_key(self._certificate[1].read_bytes(), format="pem")
        await server.register_namespace("urn:plant")
        for site in self._sites:
            folder = await server.nodes.objects.add_object(2, site)
            for tag in ("inlet", "outlet"):
                await folder.add_variable(f"ns=2;s={site}.{tag}", f"2:{tag.title()}", 0.0)

    def start(self):
        if not self._server:
            self._call(self._build())
        self._call(self._server.start())
        return self

    def cut_off(self):
        self._call(self._server.stop())

    async def _end_tasks(self):
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)

    def stop(self):
        self.cut_off()
        self._call(self._end_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def write(self, frame, bad=()):
        """A tag at a time, so that the changes come out of order."""
        for tag in ("inlet", "outlet"):
            for at, row in frame.iterrows():
                status = ua.StatusCode(ua.StatusCodes.UncertainLastUsableValue if (at, tag) in bad else 0)
                when = row["stamp"].to_pydatetime().astimezone(UTC)
                reading = ua.DataValue(ua.Variant(row[tag]), status, SourceTimestamp=when)
                node = ua.NodeId.from_string(f"ns=2;s={row.get('site', 'Pump')}.{tag}")
                self._call(self._server.write_attribute_value(node, reading))


@pytest.fixture(scope="module")
def controller():
    server = Controller(("north", "south")).start()
    yield server
    server.stop()


def listening(watch, tags):
    watch.wait(lambda: watch.feed.counts["received"] >= tags)
    return watch


def test_source_times_and_status_codes_give_the_rows_of_predict_across_an_outage(watching, pipes, controller):
    frame = pipes.frame(30)
    controller.write(frame[:2])
    watch = listening(watching(pipes, {"url": controller.url, "wait_seconds": 1.5}), 4)
    controller.write(frame[2:44], bad=[(9, "outlet")])
    watch.wait_for(42)
    controller.cut_off()
    watch.wait_for_outage()
    controller.start()
    watch.wait_to_hear("is connected again")
    controller.write(frame[44:])
    watch.wait_for(60)
    frame.loc[9, "outlet"] = None
    pipes.assert_predicted(watch.records, frame)
    (other,) = (text for text in watch.said if "is down" not in text and "is connected again" not in text)
    assert "'UncertainLastUsableValue'" in other


def test_stated_nodes_odd_values_and_no_write(watching, pipes, controller, monkeypatch):
    asked = []

    def spied(service):
        async def spy(session, *arguments):
            asked.extend([service.__name__] * (session.name != "Internal"))
            return await service(session, *arguments)

        return spy

    for name in ("write", "call", "read"):
        monkeypatch.setattr(InternalSession, name, spied(getattr(InternalSession, name)))
    frame = pipes.frame(6)
    controller.write(frame[:2])
    nodes = {"A": {"inlet": "ns=2;s=north.inlet", "outlet": "ns=2;s=north.outlet"}}
    nodes["B"] = {"inlet": "ns=2;s=south.inlet", "outlet": "i=2255"}  # The list of namespaces.
    watch = listening(watching(pipes, {"url": controller.url, "nodes": nodes}), 4)
    controller.write(frame[2:])
    watch.wait_for(8)
    assert {(one["series"], one["health"]) for one in watch.records[-4:]} == {("A", "ok"), ("B", "blind")}
    assert watch.feed.counts["malformed"] == 1
    assert set(asked) == {"read"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "'inlet' could be north/Inlet (ns=2;s=north.inlet), south/Inlet"),
        ({"under": "i=2253"}, "it has no variable 'inlet', 'outlet'"),
        ({"under": "ns=2;i=999"}, "BadNodeIdUnknown"),
        (
            {"nodes": {"inlet": "ns=2;s=north.inlet", "outlet": "ns=2;s=nope"}},
            "ns=2;s=nope (BadNodeIdUnknown)",
        ),
        ({"nodes": {"inlet": "nsu=urn:other;s=x"}}, "it has no namespace 'urn:other'"),
    ],
)
def test_nodes_that_are_not_there_are_named(watching, pipe, controller, settings, message):
    assert message in str(watching(pipe, {"url": controller.url, **settings}).finish().error)


def test_encryption_and_a_login(start, watching, pipe, certificate, stranger, tmp_path, monkeypatch):
    controller, own = start(Controller, certificate=certificate).start(), make_certificate(tmp_path, "own")
    monkeypatch.setenv("KITEPRIOR_SOURCE_PASSWORD", PASSWORD)
    monkeypatch.setenv("WRONG", "n0t-this")
    plain = {"url": controller.url, "username": USER, "nodes": {"inlet": "nsu=urn:plant;s=Pump.inlet"}}
    files = {"certificate": own[0], "key": own[1], "server_certificate": certificate[0]}
    source = plain | {key: str(path) for key, path in files.items()}
    watch = listening(watching(pipe, source), 2)
    controller.write(pipe.frame(10))
    watch.wait_for(9)
    pipe.assert_predicted(watch.records[:9], pipe.frame(10)[:9])
    for wrong, message in (
        (source | {"password_env": "WRONG"}, "BadUserAccessDenied"),
        (source | {"server_certificate": str(stranger[0])}, "is not the one in `server_certificate`"),
        (plain, "it takes only encrypted connections"),
    ):
        refused = watching(pipe, wrong).finish()
        assert message in str(refused.error)
        assert "n0t-this" not in str(refused.said)
