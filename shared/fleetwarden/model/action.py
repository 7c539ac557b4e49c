"""What a pass does to a pool."""

from typing import Annotated, Literal, Self

from pydantic import Field

from fleetwarden.model.base import Value
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.resource import Resource
from fleetwarden.model.snapshot import Instance
from fleetwarden.model.units import Duration, Time, show_duration


class Grow(Value):
    kind: Literal["grow"] = "grow"
    count: Annotated[int, Field(gt=0)]
    capacity: int
    """The capacity to write."""
    size: int
    """The pool's size once they have all arrived."""
    etag: str | None = None
    member: str | None = None
    """In a service."""

    def __str__(self) -> str:
        return f"add {self.count}" + (f" to {self.member}" if self.member else "")


class Member(Value):
    id: Annotated[str, Field(pattern=r"^[^*]+$")]  # To Azure, "*" can mean every instance.
    uid: str
    name: str

    @classmethod
    def of(cls, instance: Instance) -> Self:
        return cls(id=instance.id, uid=instance.uid, name=instance.name)


class Remove(Value):
    kind: Literal["remove"] = "remove"
    instances: Annotated[tuple[Member, ...], Field(min_length=1)]
    force: bool = False
    parks: bool = False
    """Deallocates them, to be started again later."""

    def __str__(self) -> str:
        names = [member.name for member in self.instances]
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        return f"{'deallocate' if self.parks else 'remove'} {', '.join(names[:8])}{more}"


class Repair(Value):
    kind: Literal["repair"] = "repair"
    step: Step
    instance: Member
    powered_off: bool = False

    @property
    def verb(self) -> str:
        """Azure's name for the step. One that is off cannot be restarted."""
        return "start" if self.step is Step.RESTART and self.powered_off else self.step

    def __str__(self) -> str:
        return f"{self.step} {self.instance.name}"


class Start(Value):
    kind: Literal["start"] = "start"
    instance: Member

    def __str__(self) -> str:
        return f"start {self.instance.name}"


class Lower(Value):
    """For a pool that cannot remove by name: its platform drains, and chooses which go."""

    kind: Literal["lower"] = "lower"
    count: Annotated[int, Field(gt=0)]
    capacity: Annotated[int, Field(ge=0)]
    etag: str | None = None

    def __str__(self) -> str:
        return f"lower the size by {self.count}"


class Steer(Value):
    """For a pool that its own service sizes."""

    kind: Literal["steer"] = "steer"
    standby: Annotated[int, Field(ge=0)]
    linger: Duration

    def __str__(self) -> str:
        return f"keep {self.standby} on standby, and any more for {show_duration(self.linger)}"


Action = Annotated[Grow | Remove | Repair | Start | Lower | Steer, Field(discriminator="kind")]


def members_named(action: Action) -> tuple[Member, ...]:
    if isinstance(action, Remove):
        return action.instances
    return (action.instance,) if isinstance(action, Repair | Start) else ()


class HookCall(Value):
    instance: Member
    address: str | None
    action: Literal["drain", "cancel"]
    reason: str
    deadline: Time
    may_refuse: bool = False
    """Another instance would do as well."""
    first: bool = True
    """No earlier call can have begun this drain, not even one whose answer was lost."""


class DrainAnswer(Value):
    status: int | None
    """As a drain hook's: 200 done, 409 choose another, 202 ask again. None: no answer."""
    obstacle: str | None = None


class Acknowledge(Value):
    key: str
    event_id: str
    resource: Resource
    instance_ids: tuple[str, ...] = ()
