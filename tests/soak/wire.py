"""Carries a worker's HTTP calls in-process. The timing of a socket or a thread would vary."""

import asyncio
import json as jsonlib
from contextlib import contextmanager
from functools import lru_cache
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlencode

import aiohttp
from azure.core.exceptions import ServiceResponseError
from multidict import CIMultiDict
from pydantic_core import to_json

from fleetwarden.cloud.gate import Gate
from fleetwarden.engine.journal import JournalWriter
from fleetwarden.sim import Request
from fleetwarden.store import documents
from tests.soak.workers import CURRENT


class Exchange:
    """As much of aiohttp's request and reply as the SDK and our own clients use."""

    reason = ""

    def __init__(self, method, url, params=None, headers=None, data=None, json=None, **_):
        body = jsonlib.dumps(json) if json is not None else data or b""
        query = f"?{urlencode(params)}" if params else ""
        self._request = Request(method, f"{url}{query}", headers, body)

    def __await__(self):
        return self.__aenter__().__await__()

    async def __aenter__(self):
        worker = CURRENT.get()
        writes = self._request.method != "GET" and "metrics" not in self._request.path
        await worker.travel(writes)
        try:
            reply = worker.run.answer(self._request)
        except ConnectionResetError:
            raise aiohttp.ServerDisconnectedError from None
        if reply is None:
            await asyncio.Future()  # Until the caller's timeout.
        await worker.travel(writes)
        self.status, self.headers = reply.status, CIMultiDict(reply.headers)
        self.content = to_json(reply.body) if isinstance(reply.body, dict) else reply.content
        return self

    async def __aexit__(self, *_):
        """Nothing stays open."""

    async def read(self):
        return self.content

    def close(self):
        """Nothing stays open."""


class PlainClient:
    """Stands in for the SDK's client for plain JSON calls, which took a sixth of the time.

    Each call still passes the gate. The SDK's Compute client is the real one.
    """

    def __init__(self, _url, policies, transport):
        self._gate = next(each for each in policies if isinstance(each, Gate))
        self._gate.next = self

    async def send_request(self, request):
        return (await self._gate.send(SimpleNamespace(http_request=request))).http_response

    async def send(self, admitted):
        request = admitted.http_request
        headers = {**request.headers, "authorization": "Bearer simulated"}
        try:
            reply = await Exchange(request.method, request.url, None, headers, request.content)
        except aiohttp.ClientError as error:
            raise ServiceResponseError(str(error)) from error
        reply.status_code, reply.is_stream_consumed = reply.status, True
        return SimpleNamespace(http_response=reply)


async def _keep_no_input(*_):
    """Only `replay` reads a decision's stored input, and packing it is slow."""


@contextmanager
def wired_to(memory):
    with (
        patch.object(aiohttp.ClientSession, "request", Exchange),
        patch("fleetwarden.cloud.access.AsyncPipelineClient", PlainClient),
        patch("fleetwarden.engine.wiring._backend", lambda *_: memory),
        patch.object(JournalWriter, "store_input", _keep_no_input),
        patch.object(documents, "decode_dated", lru_cache(maxsize=8)(documents.decode_dated)),
    ):
        yield
