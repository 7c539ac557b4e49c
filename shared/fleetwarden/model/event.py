"""A scheduled event: Azure's notice that it is about to stop or remove VMs."""

from enum import StrEnum

from fleetwarden.model.base import Value
from fleetwarden.model.resource import Resource
from fleetwarden.model.units import Time


class EventType(StrEnum):
    TERMINATE = "terminate"
    PREEMPT = "preempt"
    REBOOT = "reboot"
    REDEPLOY = "redeploy"
    FREEZE = "freeze"

    @property
    def is_final(self) -> bool:
        return self in (EventType.TERMINATE, EventType.PREEMPT)


class EventStatus(StrEnum):
    """In the order that an event passes through them."""

    SCHEDULED = "scheduled"
    STARTED = "started"
    COMPLETED = "completed"
    CANCELED = "canceled"

    @property
    def rank(self) -> int:
        return list(EventStatus).index(self)


class VmEvent(Value):
    resource: Resource
    id: str
    type: EventType
    status: EventStatus
    names: tuple[str, ...]
    not_before: Time | None = None
    raised: Time | None = None
    from_event_grid: bool = False
    """Otherwise an agent in the VM relayed it, and approves it there."""
