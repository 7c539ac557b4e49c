"""One scheduled event, and how each channel writes it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import format_datetime
from typing import Literal
from uuid import UUID, uuid5

from fleetwarden.sim.identifiers import ResourceId
from fleetwarden.sim.messages import Document
from fleetwarden.sim.quirks import Quirks

EventType = Literal["Freeze", "Reboot", "Redeploy", "Preempt", "Terminate"]
Status = Literal["Scheduled", "Started", "Completed", "Canceled"]
Source = Literal["Platform", "User"]

EVENTS_TYPE = "microsoft.maintenance/scheduledevents"
FREEZE_SECONDS = 5
UNKNOWN_DURATION = -1


@dataclass(eq=False, kw_only=True)
class Event:
    id: str
    type: EventType
    source: Source
    names: list[str]
    not_before: datetime
    changed: datetime
    status: Status = "Scheduled"
    acknowledged: bool = False
    resource: ResourceId = field(repr=False)
    quirks: Quirks = field(repr=False)
    on_acknowledged: Callable[[], None] = field(repr=False)
    on_canceled: Callable[["Event"], None] = field(repr=False)

    def acknowledge(self) -> None:
        """Approval, from inside a VM or through Resource Manager. It releases all of `names`."""
        self.acknowledged = True
        self.on_acknowledged()

    def cancel(self) -> None:
        if self.source != "Platform" or self.status != "Scheduled":
            raise ValueError("only a platform event that has not started can be canceled")
        self.on_canceled(self)

    def relayed(self) -> Document:
        """As an agent in the VM passes it on."""
        return {"resource": self.resource.text, "event": self._fields()}

    def envelope(self) -> Document:
        # Azure's samples vary in letter case, so the set's id is not repeated as it was given.
        subject = f"{self.resource.key}/providers/{EVENTS_TYPE}/{self.id}"
        own_id = str(uuid5(UUID(self.id), self.status))
        info = {"id": subject, "name": self.id, "type": EVENTS_TYPE, "properties": self._fields()}
        return {
            "id": self.id if self.quirks.envelope_id_is_event_id else own_id,
            "topic": f"/subscriptions/{self.resource.subscription}",
            "subject": subject,
            "eventType": self.quirks.envelope_type,
            "eventTime": self.changed.isoformat(),
            "dataVersion": "1",
            "metadataVersion": "1",
            "data": {"resourceInfo": info},
        }

    def _fields(self) -> Document:
        is_waiting = self.status == "Scheduled"
        return {
            "EventId": self.id,
            "EventType": self.type,
            "ResourceType": "VirtualMachine",
            "Resources": list(self.names),
            "EventStatus": self.status,
            "NotBefore": format_datetime(self.not_before, usegmt=True) if is_waiting else "",
            "Description": f"A simulated {self.type} event.",
            "EventSource": self.source,
            "DurationInSeconds": FREEZE_SECONDS if self.type == "Freeze" else UNKNOWN_DURATION,
        }
