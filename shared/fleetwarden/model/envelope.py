"""A message as its queue delivered it, before anything is known of its body."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from fleetwarden.model.units import assume_utc

_FIRST_ID = "fleetwarden-first-id"
_FIRST_ENQUEUED = "fleetwarden-first-enqueued"


@dataclass(frozen=True)
class Envelope:
    body: bytes
    id: str | None = None
    enqueued: datetime | None = None
    reply_to: str | None = None

    @classmethod
    def delivered(
        cls,
        body: bytes,
        message_id: str | None,
        enqueued: datetime | None,
        reply_to: str | None,
        properties: Mapping[Any, Any] | None,
    ) -> Self:
        """A message that we put back for later keeps the id and time of its first delivery."""
        texts = {_text(key): _text(value) for key, value in (properties or {}).items()}
        enqueued = assume_utc(enqueued) if enqueued else None
        first = texts.get(_FIRST_ENQUEUED, "")
        if first.isdecimal() and len(first) <= 13:
            claimed = datetime.fromtimestamp(int(first) / 1000, UTC)
            enqueued = min(claimed, enqueued or claimed)  # Any sender can set the property.
        message_id = texts.get(_FIRST_ID) or (_text(message_id) if message_id else None)
        return cls(body, message_id, enqueued, _text(reply_to) if reply_to else None)

    def origin(self) -> dict[str, str]:
        """The properties that `delivered` reads back."""
        milliseconds = str(round(self.enqueued.timestamp() * 1000)) if self.enqueued else ""
        return {_FIRST_ID: self.id or "", _FIRST_ENQUEUED: milliseconds}


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
