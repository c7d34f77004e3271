"""An OPC UA server on loopback."""

import asyncio
import threading
from datetime import UTC
from types import SimpleNamespace

from asyncua import Server, ua
from asyncua.crypto.permission_rules import UserRole

from tests.servers import HOST, PASSWORD, USER, free_port


class Controller:
    """An asyncua server with a folder of tags for each site."""

    def __init__(self, sites=("Pump",), certificate=None, tags=("inlet", "outlet")):
        self._tags = tags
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
            for tag in self._tags:
                await folder.add_variable(f"ns=2;s={site}.{tag}", f"2:{tag.title()}", 0.0)

    def start(self):
        if not self._server:
            self._call(self._build())
        self._call(self._server.start())
        return self

    def watched_tags(self):
        subscriptions = list(self._server.iserver.subscription_service.subscriptions.values())
        return sum(len(each.monitored_item_srv._monitored_items) for each in subscriptions)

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
        for tag in self._tags:
            for at, row in frame.iterrows():
                status = ua.StatusCode(ua.StatusCodes.UncertainLastUsableValue if (at, tag) in bad else 0)
                when = row["stamp"].to_pydatetime().astimezone(UTC)
                reading = ua.DataValue(ua.Variant(row[tag]), status, SourceTimestamp=when)
                node = ua.NodeId.from_string(f"ns=2;s={row.get('site', 'Pump')}.{tag}")
                self._call(self._server.write_attribute_value(node, reading))
