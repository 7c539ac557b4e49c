"""A refusal or failure from Azure, sorted by what to do about it."""

from enum import StrEnum

from fleetwarden.model.base import Value
from fleetwarden.model.units import Time


class Cause(StrEnum):
    THROTTLED = "throttled"
    QUOTA = "quota"
    ALLOCATION = "allocation"
    CHANGED = "changed"
    """The resource changed between our read and our write."""
    CONFLICT = "conflict"
    PREEMPTED = "preempted"
    DENIED = "denied"
    NOT_FOUND = "not_found"
    REFUSED = "refused"
    UNKNOWN = "unknown"
    """No usable reply: a write may or may not have taken effect."""


class Failure(Value):
    cause: Cause
    code: str
    message: str
    retry_at: Time | None = None
    cores_free: int | None = None
    cores_asked: int | None = None

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
