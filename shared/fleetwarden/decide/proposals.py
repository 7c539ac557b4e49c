"""What a planner may ask for. None of it happens unless the guard admits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from typing import ClassVar, Literal, NamedTuple

from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.scheduled_events import ActiveEvent
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Phase


class Purpose(Enum):
    """Each has a row in the guard's table."""

    SCALE_OUT = "Scale out"
    START = "Start a deallocated VM"
    STANDBY = "Set a standby count"
    EVICTION = "Drain for an eviction, or maintenance now due"
    REPAIR = "Repair"
    CLEAR_DEALLOCATED = "Delete an evicted or a warm VM"
    REQUEST = "Requested step"
    MAINTENANCE = "Early maintenance"
    RELAYED_MAINTENANCE = "Drain for maintenance that an agent says is due"
    ACKNOWLEDGE = "Acknowledge an event"
    RECYCLE = "Recycle"
    SCALE_IN = "Scale in"
    LOWER_COUNT = "Scale in by count"
    RELEASE_IDLE = "Let a service remove idle agents"


class Effect(NamedTuple):
    """What a proposal would do, in the terms that the guard checks."""

    targets: Sequence[InstanceStatus] = ()
    step: Step | None = None
    adds: int = 0
    unnamed: int = 0
    """How many the platform may take, of its own choosing."""
    standby: int = 0
    needed: int = 0
    is_planned: bool = True
    """False where a calendar has no say: Azure is about to act, or the instance is dead."""

    @property
    def takes(self) -> int:
        return len(self.targets) + self.unnamed


@dataclass(frozen=True)
class Disruption:
    """Take one instance out of service. It is drained first, where the pool has a drain."""

    purpose: Purpose
    target: InstanceStatus
    step: Step | None
    """`replace` removes it. None: Azure will act, and we only drain."""
    why: str
    deadline: datetime | None = None
    needed: int = 0
    """How much must be left serving, where demand needs more than the minimum."""

    @property
    def effect(self) -> Effect:
        return Effect(
            [self.target], self.step, needed=self.needed, is_planned=not self.out_of_order
        )

    @property
    def out_of_order(self) -> bool:
        """If so it serves no one, and is not waited for."""
        if self.purpose in (Purpose.REQUEST, Purpose.RECYCLE):
            return not self.target.in_order
        return self.purpose in (Purpose.REPAIR, Purpose.CLEAR_DEALLOCATED)

    @property
    def cannot_wait(self) -> bool:
        return self.out_of_order or self.purpose is Purpose.EVICTION

    @property
    def is_justified(self) -> bool:
        """A purpose with fewer rules cannot be borrowed for another instance."""
        if self.purpose is Purpose.REPAIR:
            return self.target.health.sick
        if self.purpose is Purpose.CLEAR_DEALLOCATED:
            return self.target.phase is Phase.DEALLOCATED
        return self.purpose in (Purpose.REQUEST, Purpose.RECYCLE, Purpose.SCALE_IN)

    @property
    def may_refuse(self) -> bool:
        """Whether another instance would do as well."""
        return self.purpose in (Purpose.RECYCLE, Purpose.SCALE_IN) and not self.out_of_order


@dataclass(frozen=True)
class Maintenance:
    """Drain all the instances of a scheduled event, or none."""

    purpose: Literal[Purpose.EVICTION, Purpose.MAINTENANCE, Purpose.RELAYED_MAINTENANCE]
    event: ActiveEvent
    targets: Sequence[InstanceStatus]
    acknowledge: bool = True
    """Then tell Azure to go ahead."""

    @property
    def effect(self) -> Effect:
        return Effect(self.targets, is_planned=self.acknowledge)


@dataclass(frozen=True)
class Add:
    purpose: ClassVar = Purpose.SCALE_OUT
    count: int

    @property
    def effect(self) -> Effect:
        return Effect(adds=self.count)


@dataclass(frozen=True)
class StartInstance:
    purpose: ClassVar = Purpose.START
    target: InstanceStatus

    @property
    def effect(self) -> Effect:
        return Effect([self.target], adds=1)


@dataclass(frozen=True)
class LowerCount:
    purpose: ClassVar = Purpose.LOWER_COUNT
    count: int

    @property
    def effect(self) -> Effect:
        return Effect(unnamed=self.count)


@dataclass(frozen=True)
class SetStandby:
    """For a pool that its own service sizes."""

    purpose: Literal[Purpose.STANDBY, Purpose.RELEASE_IDLE]
    standby: int
    linger: timedelta
    adds: int
    releases: int = 0
    """How many the service could remove, if every job ended."""

    @property
    def effect(self) -> Effect:
        return Effect(adds=self.adds, unnamed=self.releases, standby=self.standby)


Resize = Add | StartInstance | LowerCount | SetStandby
Proposal = Disruption | Maintenance | Resize
