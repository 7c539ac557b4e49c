"""One pool, or one of its instances, over a span of time."""

from datetime import datetime
from typing import Literal

from fleetwarden.model.action import Action, Member, members_named
from fleetwarden.model.base import Value
from fleetwarden.model.explanation import Explanation
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import Entry, StandingRequest
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import Duration, Time


class Timeline(Value):
    """A value for each minute from `start`, in instances. None is unknown."""

    start: datetime
    demand: list[float | None]
    forecast: list[float | None]
    size: list[float | None]
    would_run: list[float | None]


class Usage(Value):
    vm_hours: float
    above_target: float | None
    """The share of demand that the serving instances could not carry at the target."""


class Comparison(Value):
    """Both over the same minutes: those observed with a usable signal."""

    minutes: int
    ran: Usage
    would_run: Usage
    no_signal_minutes: int
    no_pass_minutes: int
    """Both are left out. A pass that could not read the pool counts as none."""
    enough: bool
    """Whether a verdict may be drawn from it."""


class PoolChange(Value):
    """What we did on one pass, what went wrong with it, or what others did to the size."""

    at: Time
    size: int | None
    actions: tuple[Action, ...]
    reasons: tuple[Reason, ...]

    @property
    def instances(self) -> list[Member]:
        return [each for action in self.actions for each in members_named(action)]


class Changes(Value):
    since: datetime
    """From when the list is whole. It may be cut short of the span."""
    entries: tuple[PoolChange, ...]


class ListedInstance(Value):
    name: str
    id: str
    uid: str
    phase: Phase
    symptom: str | None = None
    protected: bool = False


class InstanceList(Value):
    at: Time
    """That of the last decision whose input is stored."""
    instances: tuple[ListedInstance, ...]


class PoolHistory(Value):
    pool: str
    at: Time
    span: Duration
    notes: tuple[Reason, ...]
    explanation: Explanation
    timeline: Timeline
    comparison: Comparison | None
    caveats: tuple[Reason, ...]
    """Why the comparison is missing, or less sure than usual."""
    journal: tuple[Entry, ...]
    requests: tuple[StandingRequest, ...]
    """The fleet's and the pool's. Empty for a past time, whose decision gives them as reasons."""
    changes: Changes
    listed: InstanceList | None


class InstanceEvent(Value):
    at: Time
    kind: Literal["state", "action", "request", "notice", "reason"]
    text: str
    why: tuple[str, ...] = ()
    code: str | None = None
    """A reason's code, or an action's kind."""


class InstanceHistory(Value):
    pool: str
    at: Time
    name: str
    id: str | None = None
    uid: str | None = None
    """Both None if it is known only by name. Unlike the id and the name, `uid` is never reused."""
    member: str | None = None
    zone: str | None = None
    created: Time | None = None
    state: str | None = None
    """As Azure last listed it."""
    last_listed: Time | None = None
    gone: Time | None = None
    """The first time at which a stored list no longer had it."""
    notes: tuple[Reason, ...] = ()
    """What the journal cannot tell, and other VMs that have had its name."""
    events: tuple[InstanceEvent, ...] = ()
