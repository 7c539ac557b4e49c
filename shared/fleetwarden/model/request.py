"""What people and programs may ask for on the queue."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from fleetwarden.model.base import Value, one_line
from fleetwarden.model.units import DAY, SECOND, Count, Duration, Time, Whole, duration_between

EVERY_POOL = "*"
QUEUE_NAME = r"^[A-Za-z0-9][A-Za-z0-9._/-]{0,259}$"


def _legible(name: str) -> str:
    if not (line := one_line(name)):
        raise ValueError("must not be empty")
    return line


Ttl = Annotated[Duration, duration_between(SECOND, 90 * DAY)]
Name = Annotated[str, Field(min_length=1, max_length=512), AfterValidator(_legible)]
RequestName = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_legible)]


class _Request(Value):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    pool: Name
    id: Name | None = None
    """Requests with the same id act once. Default: the message's id."""
    source: Annotated[str, Field(max_length=2000)] = ""
    """Who sent it. Ids from different sources are different."""
    time: Time | None = None
    """When it was made. Default: when it reached the queue."""
    reason: Annotated[str, Field(max_length=1000), AfterValidator(one_line)] = ""
    reply_to: Annotated[str, Field(pattern=QUEUE_NAME)] | None = None
    """A queue to send the outcome to. Default: the message's ReplyTo."""


class Named(_Request):
    name: RequestName | None = None
    """Only a request of the same name replaces or lifts it. Case is ignored."""


class Scale(Named):
    """Sets the size for a time. Give one of instances, by and at_least."""

    action: Literal["scale"]
    instances: Count | None = None
    by: Whole | None = None
    at_least: Count | None = None
    ttl: Ttl = 3600 * SECOND

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if [self.instances, self.by, self.at_least].count(None) != 2:
            raise ValueError("scale takes exactly one of instances, by and at_least")
        if self.by == 0:
            raise ValueError("by must not be 0")
        return self


class Release(Named):
    """Hands the size back to the signals."""

    action: Literal["release"]


class Protect(_Request):
    """Keeps an instance from being removed or repaired, until unprotected or for the ttl."""

    action: Literal["protect"]
    instance: Name
    ttl: Ttl | None = None


class Unprotect(_Request):
    action: Literal["unprotect"]
    instance: Name


class Hold(_Request):
    """Protects an instance for a time, such as while someone debugs it."""

    action: Literal["hold"]
    instance: Name
    ttl: Ttl = DAY


class Mend(_Request):
    """Takes one step on an instance. `repair` takes the next one of the pool's ladder."""

    action: Literal["repair", "restart", "redeploy", "reimage", "replace"]
    instance: Name
    ttl: Ttl = 3600 * SECOND


class Pause(Named):
    """Stops all changes to a pool, or to every pool, until resumed or for the ttl."""

    action: Literal["pause"]
    pool: Name = EVERY_POOL
    only: Literal["repair"] | None = None
    """Pauses repair and recycling alone."""
    ttl: Ttl | None = None


class Resume(Named):
    action: Literal["resume"]
    pool: Name = EVERY_POOL
    only: Literal["repair", "rollout"] | None = None
    """`rollout` overrules the stop of one pool's rollout, which no other request does."""

    @model_validator(mode="after")
    def _one_rollout(self) -> Self:
        if self.only == "rollout" and self.pool == EVERY_POOL:
            raise ValueError("name the pool whose rollout is to go on")
        if self.only == "rollout" and self.name:
            raise ValueError("a rollout is resumed with no name")
        return self


Request = Annotated[
    Scale | Release | Protect | Unprotect | Hold | Mend | Pause | Resume,
    Field(discriminator="action"),
]


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    SUPERSEDED = "superseded"
    EXPIRED = "expired"
    IGNORED = "ignored"
    REJECTED = "rejected"
