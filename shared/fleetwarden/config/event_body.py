"""Reads a VM's event, relayed by the agent or in Event Grid's envelope, or an agent's heartbeat."""

import re
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from fleetwarden.config.error_text import quoted
from fleetwarden.config.request_body import BadRequest, read_json
from fleetwarden.model.base import one_line
from fleetwarden.model.event import EventStatus, EventType, VmEvent
from fleetwarden.model.heartbeat import Heartbeat
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.units import assume_utc

MAX_NAMES = 1000
LONGEST_NAME = 80
"""A VM's or a scale set's name has up to 64 characters, and an instance adds its id."""
LONGEST_RESOURCE_ID = 400

_EVENT_GRID_TYPES = (
    "microsoft.resourcenotifications.maintenanceresources.scheduledeventemitted",
    "microsoft.maintenance/scheduledevents/write",
)
_EVENT_PATH = re.compile(r"/providers/microsoft\.maintenance/.*", re.IGNORECASE)


class NotForUs(BadRequest):
    """A valid event that we ignore. Event Grid sends the events of a whole subscription."""


def looks_like_an_event(body: bytes) -> bool:
    with suppress(BadRequest):
        fields = _fields(body)
        marked = fields.keys() & {"event", "eventtype", "heartbeat"}
        return bool(marked) or _kind(fields) in _EVENT_GRID_TYPES
    return False


def parse_event(body: bytes) -> VmEvent | Heartbeat:
    fields = _fields(body)
    if "event" in fields:
        return _event(fields.get("resource"), fields["event"], None, from_event_grid=False)
    if "heartbeat" in fields:
        return _heartbeat(fields.get("resource"), _lowered(fields["heartbeat"]).get("name"))
    if not _kind(fields):
        raise BadRequest("expected the keys resource and event, or Event Grid's envelope")
    if _kind(fields) not in _EVENT_GRID_TYPES:
        raise NotForUs(f"{quoted(_kind(fields))} is not a scheduled event")
    info = _lowered(_lowered(fields.get("data")).get("resourceinfo"))
    resource = _EVENT_PATH.sub("", str(fields.get("subject") or info.get("id")))
    try:
        raised = fields.get("eventtime") or fields.get("time")
        return _event(resource, info.get("properties"), raised, from_event_grid=True)
    except BadRequest as error:  # The same type carries events of other shapes, such as AKS's.
        raise NotForUs(str(error)) from None


def _fields(body: bytes) -> dict[str, Any]:
    document = read_json(body, "the body")
    if isinstance(document, list) and len(document) == 1:  # As Event Grid sends it to a webhook.
        document = document[0]
    if not isinstance(document, dict):
        raise BadRequest("the body must be one JSON object")
    return _lowered(document)


def _lowered(fields: object) -> dict[str, Any]:
    return {key.lower(): value for key, value in fields.items()} if isinstance(fields, dict) else {}


def _kind(fields: dict[str, Any]) -> str:
    return str(fields.get("eventtype") or fields.get("type") or "").lower()


def _event(resource: object, event: object, raised: object, *, from_event_grid: bool) -> VmEvent:
    fields = _lowered(event)
    event_id, names = fields.get("eventid"), fields.get("resources")
    kind, status = (str(fields.get(key)).lower() for key in ("eventtype", "eventstatus"))
    # The id becomes part of a URL.
    if not (isinstance(event_id, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,100}", event_id)):
        raise BadRequest("the event needs an EventId, which is a GUID")
    if not (isinstance(names, list) and 0 < len(names) <= MAX_NAMES):
        raise BadRequest(f"the event's Resources must list 1 to {MAX_NAMES} VM names")
    if kind not in list(EventType):
        raise NotForUs(f"nothing is done about events of the type {quoted(kind)}")
    try:
        return VmEvent(
            resource=_resource(resource),
            id=event_id,
            type=EventType(kind),
            status=EventStatus(status.replace("cancelled", "canceled")),
            names=tuple(map(_name, names)),
            not_before=_time(fields.get("notbefore")),
            raised=_time(raised),
            from_event_grid=from_event_grid,
            by_platform=str(fields.get("eventsource")).lower() == "platform",
        )
    except ValueError as error:
        raise BadRequest(f"the event is unusable: {one_line(str(error))[:200]}") from None


def _heartbeat(resource: object, name: object) -> Heartbeat:
    if not (isinstance(name, str) and re.fullmatch(r"[\w.-]{1,100}", name)):
        raise BadRequest("a heartbeat needs the name of its VM")
    try:
        return Heartbeat(resource=_resource(resource), name=name)
    except ValueError as error:
        raise BadRequest(f"the heartbeat is unusable: {error}") from None


def _resource(text: object) -> ResourceId:
    if len(str(text)) > LONGEST_RESOURCE_ID:
        raise ValueError(f"a resource id has at most {LONGEST_RESOURCE_ID} characters")
    return ResourceId.parse(text)


def _name(given: object) -> str:
    """A VM's name, or the end of its resource id."""
    text = str(given)
    if len(text) > LONGEST_RESOURCE_ID or len(text.rpartition("/")[2]) > LONGEST_NAME:
        raise ValueError(f"{quoted(text)} is too long for a VM's name")
    return one_line(text[-200:])


def _time(text: object) -> datetime | None:
    if not text:
        return None  # NotBefore is empty once the event has started.
    for parse in parsedate_to_datetime, datetime.fromisoformat:
        with suppress(ValueError, OverflowError):
            return assume_utc(parse(str(text)))
    raise ValueError(f"NotBefore is not a time: {quoted(text)}")
