import asyncio

import pytest
from aiohttp import web


class Hook:
    """A drain hook or health endpoint on loopback. `statuses` is by instance id, or address."""

    def __init__(self):
        self.status, self.statuses, self.calls = 200, {}, []
        self.runner = web.ServerRunner(web.Server(self._answer), shutdown_timeout=0.1)

    async def listen(self, host="127.0.0.1", port=0):
        await web.TCPSite(self.runner, host, port).start()
        return self.runner.addresses[0][1]

    async def listen_on_each(self, vms):
        for vm in vms:
            await self.listen(vm.ip, self.port)

    def told(self, action):
        return [call["instance"] for call in self.calls if call["action"] == action]

    async def _answer(self, request):
        body = await request.json() if request.method == "POST" else {}
        self.calls += [body] if body else []
        status = self.statuses.get(body.get("instance") or request.url.host, self.status)
        if body.get("action") == "cancel":
            status = self.statuses.get("cancel", 200)
        if status == "hang":
            await asyncio.Event().wait()
        return web.Response(status=status, headers={"Location": "/elsewhere"})


@pytest.fixture
async def hook():
    server = Hook()
    await server.runner.setup()
    server.port = await server.listen()
    server.url = f"http://127.0.0.1:{server.port}/drain/{{name}}"
    yield server
    await server.runner.cleanup()
