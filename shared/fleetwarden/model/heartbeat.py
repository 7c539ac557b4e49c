"""An agent's message that it is running. A silence alerts, and sways no decision."""

from datetime import datetime
from typing import Self

from pydantic import Field

from fleetwarden.model.base import Value
from fleetwarden.model.resource import Resource
from fleetwarden.model.units import DAY, MINUTE, Time

MOST_NAMES = 2000
"""Twice the largest pool."""
KEPT_FOR = 7 * DAY
REWRITE_AFTER = 10 * MINUTE


class Heartbeat(Value):
    resource: Resource
    name: str


class Heartbeats(Value):
    heard: dict[str, Time] = Field(default_factory=dict)
    """When each VM was last heard, by its name in lower case."""

    def with_heartbeat(self, name: str, at: datetime) -> Self:
        """A repeat changes nothing, and so costs no write."""
        last = self.heard.get(name.lower())
        if last and at - last < REWRITE_AFTER:
            return self
        by_age = sorted((self.heard | {name.lower(): at}).items(), key=lambda each: each[1])
        return self.but(heard={vm: t for vm, t in by_age[-MOST_NAMES:] if at - t < KEPT_FOR})
