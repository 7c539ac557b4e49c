"""State documents, changed only by conditional writes."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from fleetwarden.model.base import Value
from fleetwarden.model.cost import PriceList
from fleetwarden.model.heartbeat import Heartbeats
from fleetwarden.model.notification import NotifierState
from fleetwarden.model.open_drains import OpenDrains
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.state import ConfigState, FleetState, LostState, Overrides, PoolState
from fleetwarden.model.units import is_ahead, show_time, wall_clock
from fleetwarden.store import expired
from fleetwarden.store.backend import Backend, Conflict, Damaged, Stored, StoreError
from fleetwarden.store.format import decode_dated, encode, pool_key
from fleetwarden.store.journal import Journal
from fleetwarden.store.rewind import guess_saved_at, rewind

MAX_CONFLICTS = 25

V = TypeVar("V", bound=Value)
R = TypeVar("R")

log = logging.getLogger(__name__)

DAMAGED_FOLDER = "damaged/"


@cache
def _adapter(shape: type[Value]) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


class Document(Generic[V]):
    def __init__(
        self, backend: Backend, key: str, shape: type[V], clock: Callable[[], datetime]
    ) -> None:
        self._backend, self._key, self._shape, self._clock = backend, key, shape, clock
        self._loaded_at: datetime | None = None
        self.rewound_from: datetime | None = None
        """Set once a load has found it saved at this time, which is yet to come."""

    async def load(self) -> tuple[V, str | None]:
        """The value and its version, for a writer.

        First a damaged one is set aside, and one that was saved in the future is rewound.
        """
        for _ in range(MAX_CONFLICTS):
            stored = await self._backend.read(self._key)
            now = self._loaded_at = self._clock()
            if stored is None:
                return self._shape(), None
            try:
                value, saved_at = self._decode(stored)
            except Damaged:
                with suppress(Conflict):
                    await self._reset(stored)
                continue
            if not (saved_at and is_ahead(saved_at, now)):
                return value, stored.version
            with suppress(Conflict):
                await self._save_rewound(rewind(value, saved_at, now), stored.version, now)
                self.rewound_from = saved_at
                log.warning("%s: %s", self._key, describe_rewind(saved_at))
        raise Conflict(f"{self._key} kept changing")

    async def read(self) -> V:
        """Changes nothing, so it raises Damaged. An empty value if there is none yet."""
        stored = await self._backend.read(self._key)
        return self._decode(stored)[0] if stored else self._shape()

    async def save(self, value: V, version: str | None) -> None:
        now = self._clock()
        saved_at = max(now, self._loaded_at or now)  # The clock may have gone back since the load.
        await self._backend.write(self._key, encode(value, saved_at), version)

    async def apply(self, change: Callable[[V], tuple[V, R]]) -> tuple[V, R]:
        """Changes the newest value, again if another writer gets in between.

        `change` also gives a result; the one returned is that of the change that was stored.
        """
        for _ in range(MAX_CONFLICTS):
            value, version = await self.load()
            changed, result = change(value)
            try:
                if changed != value:
                    await self.save(changed, version)
            except Conflict:
                continue
            return changed, result
        raise Conflict(f"{self._key} kept changing")

    async def update(self, change: Callable[[V], V]) -> V:
        changed, _ = await self.apply(lambda value: (change(value), None))
        return changed

    async def delete(self) -> None:
        await self._backend.delete(self._key)

    def _decode(self, stored: Stored) -> tuple[V, datetime | None]:
        value, saved_at = decode_dated(stored.data, _adapter(self._shape), self._key)
        return value, saved_at or guess_saved_at(value)

    async def _save_rewound(self, value: V, version: str, _now: datetime) -> None:
        await self.save(value, version)

    async def _reset(self, damaged: Stored) -> None:
        """Replaced and never deleted, since a missing document would pass for a new pool's."""
        kept_as = await _keep_copy(self._backend, self._key, damaged.data)
        fresh = self._shape()
        if issubclass(self._shape, PoolState | FleetState):
            lost = LostState(at=self._clock(), kept_as=kept_as)
            fresh = fresh.but(overrides=Overrides(lost=lost))
        await self.save(fresh, damaged.version)
        log.error("%s is damaged; its copy goes to %s, and it starts afresh", self._key, kept_as)


class PoolDocument(Document[PoolState]):
    """When it is rewound, it gets back the requests that the wrong clock ended."""

    def __init__(self, backend: Backend, key: str, clock: Callable[[], datetime]) -> None:
        super().__init__(backend, f"pools/{key}.json", PoolState, clock)
        self._expired = Document(backend, f"expired/{key}.json", Overrides, clock)

    async def keep_expired(self, before: PoolState, after: PoolState, now: datetime) -> None:
        if ended := expired.expired(before.overrides, after.overrides, now):
            await self._expired.update(lambda kept: expired.keep(kept, ended))

    async def _save_rewound(self, value: PoolState, version: str, now: datetime) -> None:
        with suppress(Damaged):
            kept = await self._expired.read()
            value = value.but(overrides=expired.restore(value.overrides, kept, now))
        await self.save(value, version)
        await self._expired.delete()


class PoolPart:
    """The state of a pool, or that of a member inside its service's document."""

    def __init__(self, document: PoolDocument, resource: ResourceId) -> None:
        self._document, self._resource = document, resource

    async def read(self) -> PoolState:
        return (await self._document.read()).of(self._resource)

    async def apply(
        self, change: Callable[[PoolState], tuple[PoolState, R]]
    ) -> tuple[PoolState, R]:
        def change_part(whole: PoolState) -> tuple[PoolState, R]:
            part, result = change(whole.of(self._resource))
            return whole.with_state_of(self._resource, part), result

        whole, result = await self._document.apply(change_part)
        return whole.of(self._resource), result

    async def update(self, change: Callable[[PoolState], PoolState]) -> PoolState:
        changed, _ = await self.apply(lambda state: (change(state), None))
        return changed


def describe_rewind(saved_at: datetime) -> str:
    return (
        f"the clock has gone back from {show_time(saved_at)}, so stored times were moved back "
        "with it; if this recurs, check the clock of each machine that runs fleetwarden"
    )


class Store:
    def __init__(self, backend: Backend, clock: Callable[[], datetime] = wall_clock) -> None:
        self._backend, self._clock = backend, clock
        self.fleet = Document(backend, "fleet.json", FleetState, clock)
        self.config = Document(backend, "config.json", ConfigState, clock)
        self.notifications = Document(backend, "notifications.json", NotifierState, clock)
        self.prices = Document(backend, "prices.json", PriceList, clock)
        self.journal = Journal(backend)

    async def has_pools(self) -> bool:
        return bool(await self._backend.keys("pools/"))

    def heartbeats(self, resource: ResourceId) -> Document[Heartbeats]:
        """Apart from the pool's state, so that a heartbeat never makes a pass start again."""
        key = f"heartbeats/{pool_key(resource)}.json"
        return Document(self._backend, key, Heartbeats, self._clock)

    def pool(self, resource: ResourceId) -> PoolDocument:
        return PoolDocument(self._backend, pool_key(resource), self._clock)

    def part(self, resource: ResourceId) -> PoolPart:
        return PoolPart(self.pool(resource.service or resource), resource)

    def open_drains(self, key: str) -> Document[OpenDrains]:
        """By the pool's key, since fleet.yaml may no longer have the pool."""
        return Document(self._backend, f"drains/{key}.json", OpenDrains, self._clock)

    async def draining_pools(self) -> list[str]:
        return await self._pools_in("drains/")

    async def pools_with_heartbeats(self) -> list[str]:
        return await self._pools_in("heartbeats/")

    async def _pools_in(self, folder: str) -> list[str]:
        keys = await self._backend.keys(folder)
        return [key.removeprefix(folder).removesuffix(".json") for key in keys]

    async def set_aside(self) -> list[str]:
        """The keys of the copies of damaged documents."""
        return await self._backend.keys(DAMAGED_FOLDER)


async def _keep_copy(backend: Backend, key: str, data: bytes) -> str:
    """Copies a damaged document. The copy's key is from its content, so workers agree on it."""
    kept_as = f"{DAMAGED_FOLDER}{key}.{hashlib.sha256(data).hexdigest()[:16]}"
    try:
        await backend.write(kept_as, data, None)
    except Conflict:
        there = await backend.read(kept_as)
        if there is None or there.data != data:
            raise StoreError(f"{key} is damaged, and {kept_as} is in the way of its copy") from None
    return kept_as
