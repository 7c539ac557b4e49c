"""One cluster's API server, and how to sign in. As with Azure, a call is sent at most once."""

import asyncio
import json
import ssl
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self, TypeVar

import aiohttp
import yaml

from fleetwarden.cloud.access import MAX_PAGES, Azure, Json, as_json
from fleetwarden.cloud.errors import CloudError, from_reply, make_failure, reading_reply
from fleetwarden.model.failure import Cause
from fleetwarden.model.units import HOUR, MINUTE, is_ahead, show_time
from fleetwarden.model.urls import is_loopback

TIMEOUT_SECONDS = 10
AT_ONCE = 16
PAGE_SIZE = 500
AKS_API = {"api-version": "2026-09-01"}
SERVER_APPLICATION = "6dae42f8-4368-4678-94ff-3960e28e3630"

T = TypeVar("T")


class KubeconfigDenied(CloudError):
    """We lack permission to read a kubeconfig. That is the user's choice, not an outage."""


@dataclass(frozen=True)
class Credentials:
    server: str
    trust: ssl.SSLContext | bool
    token: str = field(repr=False)
    until: datetime


class Kubernetes:
    def __init__(self, azure: Azure, cluster: str) -> None:
        self._azure, self._cluster = azure, cluster
        self._scope = f"kubernetes{cluster.lower()}"
        self._credentials: Credentials | None = None
        self._signing_in, self._slots = asyncio.Lock(), asyncio.Semaphore(AT_ONCE)
        self._session = aiohttp.ClientSession(trust_env=not azure.is_local)
        self.choosing = asyncio.Lock()
        """Held from checking the cluster's free room until the node is cordoned."""

    @classmethod
    def of(cls, azure: Azure, cluster: str) -> Self:
        """One for each cluster, kept between passes."""
        return azure.client(f"kubernetes{cluster.lower()}", lambda: cls(azure, cluster))

    async def get_all(self, kind: str, parse: Callable[[Json], T], **query: str) -> list[T]:
        """Every page or an error, never a part. Only one page at a time is held as JSON."""
        items: list[T] = []
        query["limit"] = str(PAGE_SIZE)
        with reading_reply():
            for _ in range(MAX_PAGES):
                page = await self.call("GET", kind, query=query)
                items += map(parse, page["items"])
                query["continue"] = page["metadata"].get("continue")
                if not query["continue"]:
                    return items
            raise ValueError(f"the list has over {MAX_PAGES} pages")

    async def call(
        self, method: str, path: str, body: Json | None = None, query: Mapping[str, str] = {}
    ) -> Json:
        now = self._azure.clock()
        if until := self._azure.retry_after.until((self._scope,), now):
            message = f"the Kubernetes API asked for no calls until {show_time(until)}"
            raise CloudError(make_failure(Cause.THROTTLED, "Throttled", message))
        reply, content = await self._exchange(await self._sign_in(now), method, path, body, query)
        if reply.status < 300:
            with reading_reply():
                return dict(json.loads(content))
        if reply.status == 401:
            self._credentials = None
        failure = from_reply(reply.status, reply.headers, content, now)
        # A budget or an admission webhook refuses one pod with a 429. Throttling names a wait.
        of_one_pod = b"disruption budget" in content or "retry-after" not in reply.headers
        if reply.status == 429 and path.endswith("/eviction") and of_one_pod:
            failure = failure.but(cause=Cause.REFUSED, code="DisruptionBudget", retry_at=None)
        if failure.retry_at:
            await self._azure.retry_after.impose(self._scope, failure.retry_at)
        raise CloudError(failure)

    async def close(self) -> None:
        await self._session.close()

    async def _sign_in(self, now: datetime) -> Credentials:
        async with self._signing_in:
            held = self._credentials
            # None is kept for over an hour, unless the clock has gone back.
            if not held or now >= held.until or is_ahead(held.until - HOUR, now):
                held = self._credentials = await fetch_credentials(self._azure, self._cluster, now)
            return held

    async def _exchange(
        self,
        credentials: Credentials,
        method: str,
        path: str,
        body: Json | None,
        query: Mapping[str, str],
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {credentials.token}", "Content-Type": kind}
        try:
            async with (
                self._slots,
                asyncio.timeout(TIMEOUT_SECONDS),
                self._session.request(
                    method,
                    f"{credentials.server}/api/v1/{path}",
                    params=query,
                    json=body,
                    headers=headers | {"User-Agent": "fleetwarden"},
                    ssl=credentials.trust,
                    allow_redirects=False,
                ) as reply,
            ):
                return reply, await reply.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(error, aiohttp.ClientSSLError):
                self._credentials = None  # Its certificates may have been rotated.
            message = str(error) or f"none within {TIMEOUT_SECONDS} seconds"
            raise CloudError(make_failure(Cause.UNKNOWN, "NoReply", message)) from None


async def fetch_credentials(azure: Azure, cluster: str, now: datetime) -> Credentials:
    """A kubeconfig is only read: the program that it may name for signing in is never run."""
    try:
        reply = as_json(await azure.write("POST", f"{cluster}/listClusterUserCredential", AKS_API))
    except CloudError as error:
        if error.failure.code == "AuthorizationFailed":
            raise KubeconfigDenied(error.failure) from None
        raise
    try:
        kubeconfig = yaml.safe_load(b64decode(reply["kubeconfigs"][0]["value"]))
        place, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
        server, token = place["server"].rstrip("/"), user.get("token")
        secure = server.startswith("https://")
        trust = not secure or _trusting(b64decode(place["certificate-authority-data"]).decode())
    except (AttributeError, LookupError, TypeError, ValueError, ssl.SSLError, yaml.YAMLError):
        # The error's own text could quote a secret.
        raise _unusable("it lacks a server, a user or a certificate authority") from None
    if azure.is_local and not is_loopback(server):
        raise _unusable("with an endpoint, only loopback addresses are called")
    if not (secure or azure.is_local):
        raise _unusable("its server does not use TLS")
    if token:  # A cluster with local accounts, which takes no Entra token.
        return Credentials(server, trust, str(token), now + HOUR)
    token, expires = await azure.token(SERVER_APPLICATION)
    return Credentials(server, trust, token, min(now + HOUR, expires - 2 * MINUTE))


def _trusting(authority: str) -> ssl.SSLContext:
    """Checks the chain and the host name, against this authority alone.

    From Python 3.13 the default context also demands extensions that older clusters' certificates
    lack, and that kubectl does without.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    return context


def _unusable(why: str) -> CloudError:
    message = f"the cluster's kubeconfig cannot be used: {why}"
    return CloudError(make_failure(Cause.REFUSED, "BadKubeconfig", message))
