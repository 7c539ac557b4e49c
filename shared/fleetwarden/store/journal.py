"""What was decided and why, with what it was decided from and the figures in between."""

import asyncio
import logging
from collections.abc import AsyncIterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from pydantic import TypeAdapter

from fleetwarden.model.report import Entry, PoolReport
from fleetwarden.model.resource import ResourceId
from fleetwarden.store.backend import Backend
from fleetwarden.store.days import DailyFiles
from fleetwarden.store.format import encode
from fleetwarden.store.inputs import Inputs
from fleetwarden.store.series import Series

DAY_LIMIT = 16 * 1024 * 1024
"""Bytes. Actions have as much again, so that a flood of requests cannot crowd them out."""

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)

log = logging.getLogger(__name__)


class Day(NamedTuple):
    key: str
    entries: list[Entry]
    """Oldest first."""
    is_damaged: bool


class Journal:
    """The resource None holds the entries that belong to no single pool."""

    def __init__(self, backend: Backend) -> None:
        self._days = DailyFiles(backend, "journal", _ENTRY)
        self.inputs, self.series = Inputs(backend), Series(backend)

    async def add(self, resource: ResourceId | None, entry: Entry) -> bool:
        """False if its day is full."""
        key = self._days.key(resource, entry.at)
        limit = DAY_LIMIT * (2 if isinstance(entry, PoolReport) and entry.actions else 1)
        line = encode(entry)
        if not (added := await self._days.append(key, line, limit)):
            log.warning("%s is full, so this entry is only logged: %s", key, line.decode().strip())
        return added

    async def recent(
        self,
        resource: ResourceId | None,
        count: int,
        until: datetime | None = None,
        since: datetime | None = None,
    ) -> list[Entry]:
        """The last entries, oldest first."""
        entries: list[Entry] = []
        for key in await self._days.newest_first(resource, until):
            if len(entries) == count or (since and key < self._days.key(resource, since)):
                break
            day = await self._days.backwards(key)
            wanted = (entry for entry in day if until is None or entry.at <= until)
            wanted = (entry for entry in wanted if since is None or entry.at >= since)
            entries += islice(wanted, count - len(entries))
        return entries[::-1]

    async def days_back(self, resource: ResourceId, until: datetime) -> AsyncIterator[Day]:
        """The newest first."""
        for key in await self._days.newest_first(resource, until):
            # In a thread, since a pass may share this event loop.
            lines = await asyncio.to_thread(list, await self._days.every_line(key))
            entries = [each for each in reversed(lines) if each and each.at <= until]
            yield Day(key, entries, is_damaged=any(each is None for each in lines))

    async def last_decision(
        self, resource: ResourceId, until: datetime | None
    ) -> tuple[PoolReport | None, list[str]]:
        """Also gives the file of each unreadable line that may hold a later one."""
        unread: list[str] = []
        for key in await self._days.newest_first(resource, until):
            for entry in await self._days.every_line(key):
                if entry is None:
                    unread.append(key)
                elif until and entry.at > until:
                    unread.clear()
                elif isinstance(entry, PoolReport):
                    return entry, unread
        return None, unread

    async def prune(self, before: datetime) -> None:
        for days in self._days, self.inputs.days, self.series.days:
            await days.prune(before)
