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
    """It has Event Grid's shape, so we acknowledge it. Otherwise an agent approves it in the VM."""
    trusted: bool = False
    """It came by a route that no VM can send to. Nothing in a message's body sets this."""
    by_platform: bool = False
    """Its EventSource is Platform, not User."""
