"""What is remembered about single instances. Part of the stored format: see state.py."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from fleetwarden.model.base import Value
from fleetwarden.model.event import VmEvent
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.units import MINUTE, Time

CANCEL_FOR = 30 * MINUTE


class InstanceRecord(Value):
    """An instance that is, or lately was, in trouble or on its way out."""

    symptom: str | None = None
    since: Time | None = None
    """When the symptom was first seen."""
    down: bool = False
    """Found sick, and not yet seen healthy again."""
    tried: Step | None = None
    repaired: Time | None = None
    """When the last step ended."""
    unconfirmed: bool = False
    """That step had no reply, and no read has shown it."""
    refusals: int = 0
    retry_at: Time | None = None
    busy_since: Time | None = None
    """Since when it has been booting, updating or deleting."""
    kept_until: Time | None = None
    retiring: bool = False
    """Still serving, while another is made to take its place."""
    spared_until: Time | None = None
    """It refused to drain, or was found protected."""

    @property
    def is_treated(self) -> bool:
        """Whether a step has been taken since the symptom began."""
        return bool(self.since and self.repaired and self.repaired >= self.since)


NO_RECORD = InstanceRecord()


class Breaker(Value):
    opened: Time
    members: int
    ill: int = 0
    make_up: int
    """How many of the sick may be made up for."""
    trial_at: Time | None = None
    """When one instance may be tried, if that is still to come."""
    canary: str | None = None
    trusted_since: Time | None = None
    """A trial worked, so repair goes on."""


class ZoneOutage(Value):
    since: Time
    ill: int
    well: int
    """How many were still healthy when it began."""
    back: Time | None = None


class DrainStage(StrEnum):
    ASKING = "asking"
    DONE = "done"
    CANCELLING = "cancelling"


class Drain(Value):
    stage: DrainStage = DrainStage.ASKING
    reason: str
    deadline: Time
    may_refuse: bool = False
    sick: bool = False
    asked: Time | None = None
    obstacle: str | None = None
    name: str | None = None
    """Its instance's. A hook goes by this, and a new VM may take it."""

    @classmethod
    def cancelling(cls, name: str, now: datetime) -> Self:
        reason = "it is to serve again"
        return cls(stage=DrainStage.CANCELLING, reason=reason, deadline=now + CANCEL_FOR, name=name)


class Notice(Value):
    event: VmEvent
    received: Time
    until: Time
    acknowledged: bool = False
    retry_at: Time | None = None
    """Set once Azure has refused an acknowledgement."""
    unanswered: Time | None = None
    """When an acknowledgement last had no reply, and so may have been taken."""
    replacing: bool = False
    """Its instances are being made up for."""
    listed: bool = False
    """It has been seen to name one of the pool's instances."""

    def holds(self, now: datetime) -> bool:
        return now < self.until
