"""A scale set's open scheduled events, and when each may start."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from fleetwarden.sim.events import Event, EventType, Source, Status
from fleetwarden.sim.identifiers import ResourceId, new_guid
from fleetwarden.sim.surroundings import Surroundings
from fleetwarden.sim.vm import VM


class _Waiting(NamedTuple):
    proceed: Callable[[Event], None]
    abandon: Callable[[], None]


class Notices:
    def __init__(self, resource: ResourceId, surroundings: Surroundings, publishes: bool) -> None:
        self.open: list[Event] = []
        self._resource, self._surroundings, self._publishes = resource, surroundings, publishes
        self._clock = surroundings.clock
        self._waiting: dict[Event, _Waiting] = {}

    def announce(
        self,
        event_type: EventType,
        source: Source,
        vms: list[VM],
        notice: timedelta,
        proceed: Callable[[Event], None],
        abandon: Callable[[], None] = lambda: None,
    ) -> Event:
        """Calls `proceed` when the event starts, or `abandon` if it is canceled first."""
        event = Event(
            id=new_guid(self._surroundings.random).upper(),
            type=event_type,
            source=source,
            names=[vm.name for vm in vms],
            not_before=self._clock.now + notice,
            changed=self._clock.now,
            resource=self._resource,
            quirks=self._surroundings.quirks,
            on_acknowledged=self._start_due,
            on_canceled=self._cancel,
        )
        self.open.append(event)
        self._waiting[event] = _Waiting(proceed, abandon)
        self._change(event, "Scheduled")
        self._clock.after(notice, self._start_due)
        return event

    def complete(self, event: Event) -> None:
        self.open.remove(event)
        self._change(event, "Completed")

    def cancel_orphans(self, remaining: list[VM]) -> None:
        """Cancels events whose VMs are all gone. A Terminate stays: its delete waits for it."""
        for event in list(self._waiting):
            if event.type != "Terminate" and not any(vm.name in event.names for vm in remaining):
                self._cancel(event)

    def _start_due(self) -> None:
        # One at a time, because starting an event can cancel others.
        while event := self._next_due():
            self._change(event, "Started")
            self._waiting.pop(event).proceed(event)

    def _next_due(self) -> Event | None:
        now = self._clock.now
        # One Terminate that is neither approved nor timed out holds back all the approved ones.
        deletes_blocked = any(
            event.type == "Terminate" and not event.acknowledged and now < event.not_before
            for event in self._waiting
        )
        for event in self._waiting:
            is_blocked = deletes_blocked and event.type == "Terminate"
            if event.not_before <= now or (event.acknowledged and not is_blocked):
                return event
        return None

    def _cancel(self, event: Event) -> None:
        self.open.remove(event)
        self._change(event, "Canceled")
        self._waiting.pop(event).abandon()

    def _change(self, event: Event, status: Status) -> None:
        event.status, event.changed = status, self._clock.now
        if self._publishes:
            self._surroundings.publish(event.envelope())
