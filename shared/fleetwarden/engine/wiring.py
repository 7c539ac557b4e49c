"""Builds an engine from settings. The SDKs are slow to import, so each waits until needed."""

import gc
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.clouds import Identity, make_identity
from fleetwarden.cloud.network import Network
from fleetwarden.cloud.prices import retail_prices
from fleetwarden.cloud.throttling.retry_after import RetryDeadlines
from fleetwarden.config.fleet_file import MAX_BYTES
from fleetwarden.config.text import read_file
from fleetwarden.engine.agents import AgentWatch
from fleetwarden.engine.context import Clock, Context
from fleetwarden.engine.engine import Engine
from fleetwarden.engine.fleet_source import FleetSource
from fleetwarden.engine.messages.outbox import Queues
from fleetwarden.engine.prices import Prices
from fleetwarden.engine.telemetry import Telemetry
from fleetwarden.model.base import ConfigError
from fleetwarden.model.settings import BUS, Settings
from fleetwarden.model.state import FleetState
from fleetwarden.model.units import wall_clock
from fleetwarden.model.urls import is_url, shown
from fleetwarden.store.backend import Backend, DryRunBackend, StoreError
from fleetwarden.store.documents import Store
from fleetwarden.store.folder import Folder

if TYPE_CHECKING:
    from fleetwarden.cloud.bus import Bus

COLLECT_EVERY = 10_000, 1, 100
"""By default each list of VMs sets off several garbage collections, which find nothing."""

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_engine(
    settings: Settings,
    *,
    clock: Clock = wall_clock,
    acts: bool = True,
    keeps_last_good: bool = False,
) -> AsyncIterator[Engine]:
    """With `acts` off nothing is changed or sent, in Azure or in the store."""
    gc.set_threshold(*COLLECT_EVERY)
    async with AsyncExitStack() as stack:
        identity = make_identity(settings)
        stack.push_async_callback(identity.close)
        backend = _backend(settings.state, identity)
        stack.push_async_callback(backend.close)
        store = Store(backend if acts else DryRunBackend(backend), clock)
        azure = Azure(
            settings, identity, RetryDeadlines(partial(_keep_embargo, store, clock)), clock
        )
        azure.pacer.waits_without_limit = not acts
        stack.push_async_callback(azure.close)
        network = Network(loopback_only=settings.endpoint is not None)
        stack.push_async_callback(network.close)
        bus = _bus(settings, identity, stack) if acts and settings.bus_host else None

        async def fetch() -> bytes:
            if is_url(settings.config):
                from fleetwarden.store.blob import read_blob

                return await read_blob(settings.config, identity, MAX_BYTES + 1)
            return read_file(Path(settings.config), MAX_BYTES)

        last_good = store.config if keeps_last_good else None
        source = FleetSource(shown(settings.config), fetch, last_good)
        prices = Prices(retail_prices(settings), store.prices, clock)
        context = Context(
            store,
            azure,
            network,
            clock,
            AgentWatch(store),
            prices,
            acts,
            keeps_keys=keeps_last_good,
        )
        yield Engine(context, source, Queues(bus, settings), Telemetry(settings, context, stack))


async def send_request(settings: Settings, body: bytes) -> None:
    if not settings.bus_host:
        raise ConfigError(
            f"no queue to send to: set {BUS}__fullyQualifiedNamespace; or, to try it on the "
            "simulator, add --endpoint"
        )
    async with AsyncExitStack() as stack:
        identity = make_identity(settings)
        stack.push_async_callback(identity.close)
        await _bus(settings, identity, stack).send(settings.requests_queue, body)


def _backend(state: str, identity: Identity) -> Backend:
    if not is_url(state):
        return Folder(Path(state))
    from fleetwarden.store.blob import Container

    return Container(state, identity)


def _bus(settings: Settings, identity: Identity, closing: AsyncExitStack) -> "Bus":
    from fleetwarden.cloud.bus import Bus

    bus = Bus(settings, identity)
    closing.push_async_callback(bus.close)
    return bus


async def _keep_embargo(store: Store, clock: Clock, scope: str, until: datetime) -> None:
    def add(fleet: FleetState) -> FleetState:
        now = clock()
        active = {name: end for name, end in fleet.retry_after.items() if end > now}
        since = {name: at for name, at in fleet.retry_after_since.items() if name in active}
        return fleet.but(
            retry_after=active | {scope: max(until, active.get(scope, until))},
            retry_after_since=since | {scope: now},
        )

    try:
        await store.fleet.update(add)
    except StoreError as error:
        log.error("other workers will not know to hold back %s: %s", scope, error)
