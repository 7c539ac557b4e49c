"""The inputs of journaled decisions, compressed, for `replay` and for lists of instances."""

import asyncio
import base64
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, TypeAdapter

from fleetwarden.model.base import Value
from fleetwarden.model.decision_input import DecisionInput
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.snapshot import Instance
from fleetwarden.model.units import Time, show_time
from fleetwarden.store.backend import Backend, StoreError
from fleetwarden.store.days import DailyFiles
from fleetwarden.store.format import encode

DAY_LIMIT = 8 * 1024 * 1024
"""Bytes, for each pool. Decisions with actions have as much again."""
MAX_UNPACKED = 64 * 1024 * 1024

M = TypeVar("M", bound=BaseModel)


class Packed(Value):
    at: Time
    data: str
    """A DecisionInput as JSON, through zlib and base64."""


class Listing(NamedTuple):
    """Some of the instances that Azure listed for one decision."""

    at: datetime
    members: dict[str, tuple[Instance, ...] | None]
    """A service's members, or a pool under the empty name. None for one that was not read."""
    size: int
    """Bytes, as stored."""


class _Read(BaseModel):
    instances: tuple[Instance, ...] | None = None
    members: dict[str, "_Read"] = {}


class _OnlyInstances(BaseModel):
    """A `DecisionInput` without the parts that take long to parse."""

    snapshot: _Read


class Inputs:
    def __init__(self, backend: Backend) -> None:
        self.days = DailyFiles(backend, "inputs", TypeAdapter(Packed))

    async def add(self, given: DecisionInput) -> bool:
        """False if its day is full."""
        # Not `encode`, which drops None: in a snapshot that means "not inspected".
        data = zlib.compress(given.redacted().model_dump_json().encode())
        line = encode(Packed(at=given.decided.at, data=base64.b64encode(data).decode()))
        key = self.days.key(given.policy.resource, given.decided.at)
        return await self.days.append(key, line, DAY_LIMIT * (2 if given.decided.actions else 1))

    async def at(self, resource: ResourceId, time: datetime) -> list[DecisionInput]:
        """Oldest first. A pass that tries again can decide twice at one time."""
        day = await self.days.backwards(self.days.key(resource, time))
        return [_unpack(each, resource) for each in day if each.at == time][::-1]

    async def last(self, resource: ResourceId, until: datetime) -> DecisionInput | None:
        """Of that day."""
        day = await self.days.backwards(self.days.key(resource, until))
        return next((_unpack(each, resource) for each in day if each.at <= until), None)

    async def listings(
        self, resource: ResourceId, until: datetime, keep: Callable[[Instance], bool]
    ) -> list[Listing]:
        """Of that day, oldest first. A damaged one is passed over."""
        day = await self.days.backwards(self.days.key(resource, until))
        # In a thread, since a pass may share this event loop.
        return (await asyncio.to_thread(list, _listings(day, until, keep)))[::-1]


def _listings(
    day: Iterable[Packed], until: datetime, keep: Callable[[Instance], bool]
) -> Iterator[Listing]:
    for packed in (each for each in day if each.at <= until):
        with suppress(StoreError):
            read = _parse(packed, _OnlyInstances).snapshot
            members = {
                name: each.instances and tuple(filter(keep, each.instances))
                for name, each in (read.members or {"": read}).items()
            }
            yield Listing(packed.at, members, len(packed.data))


def _unpack(packed: Packed, resource: ResourceId) -> DecisionInput:
    given = _parse(packed, DecisionInput)
    return given.but(policy=given.policy.but(resource=resource))  # A list of VMs has a name again.


def _parse(packed: Packed, shape: type[M]) -> M:
    what, unpacker = f"the input stored at {show_time(packed.at)}", zlib.decompressobj()
    try:
        data = unpacker.decompress(base64.b64decode(packed.data), MAX_UNPACKED + 1)
        if len(data) > MAX_UNPACKED:
            raise StoreError(f"{what} is over the limit of {MAX_UNPACKED // 1024**2} MB")
        if not unpacker.eof:
            raise ValueError("cut short")
        return shape.model_validate_json(data)
    except (ValueError, zlib.error):
        raise StoreError(f"{what} is damaged") from None
