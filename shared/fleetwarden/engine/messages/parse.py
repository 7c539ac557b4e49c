"""Parses the body of a message from any of the queues."""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from fleetwarden.config.event_body import parse_event
from fleetwarden.config.request_body import BadRequest, parse_request, read_fields
from fleetwarden.engine.messages.flood import FloodLimits
from fleetwarden.model.base import one_line
from fleetwarden.model.batch import MAX_BYTES, Batch
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.event import VmEvent
from fleetwarden.model.heartbeat import Heartbeat
from fleetwarden.model.request import Request


@dataclass(frozen=True)
class Message:
    """One that cannot be parsed has a BadRequest as its content."""

    id: str
    sent: datetime
    reply_to: str | None
    content: Request | VmEvent | Heartbeat | BadRequest
    limits: FloodLimits | None = None
    """For one from the queue that VMs can send to."""


def decode_batch(envelope: Envelope, now: datetime) -> Batch | Message:
    """Anything but a batch comes back as a Message, to be rejected."""
    try:
        return Batch.model_validate_json(envelope.body[:MAX_BYTES])
    except ValidationError:
        problem = BadRequest("the batches queue takes only the timer's batches")
        return _unreadable(envelope, now, problem)


def decode_event(envelope: Envelope, now: datetime) -> Message:
    """An event gets no reply: a VM must not be able to have us write to other queues."""
    try:
        event = parse_event(envelope.body)
    except BadRequest as error:
        return _unreadable(envelope, now, error)
    known_as = event.id if isinstance(event, VmEvent) else _id_or_hash(envelope.id, envelope)
    return Message(known_as, envelope.enqueued or now, None, event)


def decode_event_grid(envelope: Envelope, now: datetime) -> Message:
    """For the queue that only Event Grid can send to, which is why its events are trusted."""
    message = decode_event(envelope, now)
    content = message.content
    if isinstance(content, BadRequest):
        return message
    if isinstance(content, VmEvent) and content.from_event_grid:
        return replace(message, content=content.but(trusted=True))
    problem = BadRequest("this queue takes only Event Grid's events; agents use the events queue")
    return replace(message, content=problem)


def decode_request(envelope: Envelope, now: datetime) -> Message:
    fields: dict[str, Any] = {}
    sent = envelope.enqueued or now
    request: Request | BadRequest
    try:
        fields = read_fields(envelope.body)
        request = parse_request(fields)
        # A sender's fast clock must not put its request above every later one.
        sent = min(sent, request.time or sent)
    except BadRequest as error:
        request = error
    given_id = fields.get("id") if isinstance(fields.get("id"), str | int) else envelope.id
    reply_to = fields.get("reply_to")
    return Message(
        id=_id_or_hash(given_id, envelope),
        sent=sent,
        reply_to=reply_to.strip() if isinstance(reply_to, str) else envelope.reply_to,
        content=request,
    )


def _unreadable(envelope: Envelope, now: datetime, problem: BadRequest) -> Message:
    return Message(_id_or_hash(envelope.id, envelope), envelope.enqueued or now, None, problem)


def _id_or_hash(given: object, envelope: Envelope) -> str:
    text = one_line(str(given)[:512]) if given is not None else ""
    return text or hashlib.sha256(envelope.body).hexdigest()[:32]
