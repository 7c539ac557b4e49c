"""What was decided and why: one file of JSON lines for each pool and day."""

import logging
from datetime import datetime

from pydantic import TypeAdapter

from fleetwarden.model.report import Entry, PoolReport
from fleetwarden.model.resource import ResourceId
from fleetwarden.store.backend import Backend, StoreError
from fleetwarden.store.format import decode, encode, pool_key

DAY_LIMIT = 16 * 1024 * 1024
"""Bytes. Actions have as much again, so that a flood of requests cannot crowd them out."""

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)

log = logging.getLogger(__name__)


class Journal:
    """Entries about no one pool are kept under the resource None."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def add(self, resource: ResourceId | None, entry: Entry) -> None:
        key = f"{_folder(resource)}{entry.at:%Y-%m-%d}.jsonl"
        limit = DAY_LIMIT * (2 if isinstance(entry, PoolReport) and entry.actions else 1)
        line = encode(entry)
        if not await self._backend.append(key, line, limit):
            log.warning("%s is full, so this entry is only logged: %s", key, line.decode().strip())

    async def recent(self, resource: ResourceId | None, count: int) -> list[Entry]:
        """The last entries, oldest first."""
        entries: list[Entry] = []
        for key in reversed(await self._backend.keys(_folder(resource))):
            stored = await self._backend.read(key)
            for line in reversed(stored.data.splitlines() if stored else []):
                if len(entries) == count:
                    return entries[::-1]
                try:
                    entries.append(decode(line, _ENTRY, f"a line of {key}"))
                except StoreError as error:
                    log.warning("%s", error)
        return entries[::-1]

    async def prune(self, before: datetime) -> None:
        for key in await self._backend.keys("journal/"):
            if key.endswith(".jsonl") and key.rpartition("/")[2] < f"{before:%Y-%m-%d}":
                await self._backend.delete(key)


def _folder(resource: ResourceId | None) -> str:
    return f"journal/{pool_key(resource) if resource else 'fleet'}/"
