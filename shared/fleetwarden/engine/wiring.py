"""Builds an engine from settings."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.bus import Bus
from fleetwarden.cloud.clouds import make_identity
from fleetwarden.cloud.embargoes import Embargoes
from fleetwarden.cloud.network import Network
from fleetwarden.config.fleet_file import MAX_BYTES
from fleetwarden.config.text import read_file
from fleetwarden.engine.context import Clock, Context
from fleetwarden.engine.engine import Engine
from fleetwarden.engine.fleet_source import FleetSource
from fleetwarden.engine.mail import Mail
from fleetwarden.model.base import ConfigError
from fleetwarden.model.place import is_url, without_secrets
from fleetwarden.model.settings import BUS, Settings
from fleetwarden.model.state import FleetState
from fleetwarden.store.backend import Backend, StoreError
from fleetwarden.store.blob import Container, read_blob
from fleetwarden.store.documents import Store
from fleetwarden.store.folder import Folder
from fleetwarden.store.rehearsal import Rehearsal

log = logging.getLogger(__name__)


def wall_clock() -> datetime:
    return datetime.now(UTC)


@asynccontextmanager
async def open_engine(
    settings: Settings,
    *,
    clock: Clock = wall_clock,
    acts: bool = True,
    keeps_last_good: bool = False,
) -> AsyncIterator[Engine]:
    """With `acts` off nothing is changed or sent, in Azure or in the store."""
    async with AsyncExitStack() as stack:
        identity = make_identity(settings)
        stack.push_async_callback(identity.close)
        state = settings.state
        backend: Backend = Container(state, identity) if is_url(state) else Folder(Path(state))
        stack.push_async_callback(backend.close)
        store = Store(backend if acts else Rehearsal(backend))
        azure = Azure(settings, identity, Embargoes(partial(_keep_embargo, store, clock)), clock)
        stack.push_async_callback(azure.close)
        network = Network(loopback_only=settings.endpoint is not None)
        stack.push_async_callback(network.close)
        bus = Bus(settings, identity) if acts and settings.bus_host else None
        if bus:
            stack.push_async_callback(bus.close)

        async def fetch() -> bytes:
            if is_url(settings.config):
                return await read_blob(settings.config, identity, MAX_BYTES + 1)
            return read_file(Path(settings.config), MAX_BYTES)

        last_good = store.config if keeps_last_good else None
        source = FleetSource(without_secrets(settings.config), fetch, last_good)
        yield Engine(Context(store, azure, network, clock, acts), source, Mail(bus, settings))


async def send_request(settings: Settings, body: bytes) -> None:
    if not settings.bus_host:
        raise ConfigError(
            f"no queue to send to: set {BUS}__fullyQualifiedNamespace, or use --print and hand "
            "the request to `run --once --message`"
        )
    async with AsyncExitStack() as stack:
        identity = make_identity(settings)
        stack.push_async_callback(identity.close)
        bus = Bus(settings, identity)
        stack.push_async_callback(bus.close)
        await bus.send(settings.requests_queue, body)


async def _keep_embargo(store: Store, clock: Clock, scope: str, until: datetime) -> None:
    def add(fleet: FleetState) -> FleetState:
        standing = {name: end for name, end in fleet.embargoes.items() if end > clock()}
        return fleet.but(embargoes=standing | {scope: max(until, standing.get(scope, until))})

    try:
        await store.fleet.update(add)
    except StoreError as error:
        log.error("other workers will not know to hold back %s: %s", scope, error)
