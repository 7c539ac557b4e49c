"""What people are told, and what is remembered so that they are told once."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from fleetwarden.model.base import Value
from fleetwarden.model.units import Time


class Alert(StrEnum):
    BREAKER_OPEN = "breaker_open"
    STUCK_OPERATION = "stuck_operation"
    QUOTA = "quota"
    PINNED_AT_MAXIMUM = "pinned_at_maximum"
    REPAIR_GIVEN_UP = "repair_given_up"
    STATE_LOST = "state_lost"
    SHORT_OF_CAPACITY = "short_of_capacity"
    ZONE_OUTAGE = "zone_outage"
    MISMATCH = "mismatch"
    LAUNCH_FAILING = "launch_failing"
    UNREADABLE = "unreadable"
    AGENT_QUIET = "agent_quiet"
    DRAIN_TIMED_OUT = "drain_timed_out"
    DRAIN_LEFT = "drain_left"
    FALLBACK = "fallback"
    ROLLOUT_STOPPED = "rollout_stopped"
    ROLLOUT_STALLED = "rollout_stalled"


class Notification(Value):
    """Also the body that a plain webhook gets."""

    id: str
    """The same for a start and its end."""
    status: Literal["started", "ended", "test"]
    alert: Alert | None = None
    pool: str | None = None
    resource: str | None = None
    mode: Literal["observe", "active"] | None = None
    since: Time
    at: Time
    detail: str
    """For a start: the cause, then what to do."""
    code: str | None = None
    """Of the reason that started it."""

    @property
    def title(self) -> str:
        if self.alert is None:
            return "fleetwarden: test notification"
        ended = " has ended" if self.status == "ended" else ""
        observing = " (observe mode)" if self.mode == "observe" else ""
        return f"{self.pool}: {self.alert.replace('_', ' ')}{ended}{observing}"


class AlertRecord(Value):
    """One alert of one pool, from its start until a while after its end."""

    start: Notification
    relapse: bool = False
    """It began soon after the last one ended."""
    clear_since: Time | None = None
    ended: Time | None = None


class NotifierState(Value):
    episodes: dict[str, dict[Alert, AlertRecord]] = Field(default_factory=dict)
    waiting: dict[str, dict[Alert, Time]] = Field(default_factory=dict)
    """Since when each alert has shown that must last before it is sent. Both by resource key."""
    outbox: tuple[Notification, ...] = ()
    held_until: Time | None = None
    """While one worker sends, and after a failure."""
    failures: int = 0
