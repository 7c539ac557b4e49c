"""What came of a pass or a request: printed, replied with and journaled."""

from typing import Annotated, Literal

from pydantic import Field

from fleetwarden.model.action import Action
from fleetwarden.model.base import Value
from fleetwarden.model.cost import Cost, FleetCost
from fleetwarden.model.event import VmEvent
from fleetwarden.model.reason import Reason
from fleetwarden.model.request import Request, Verdict
from fleetwarden.model.rollout import RolloutReport
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import Time


class MemberReport(Value):
    """One scale set of a service. Its sizes are in VMs, and None if it could not be read."""

    weight: int
    spot: bool | None = None
    size: int | None = None
    wanted: int | None = None
    counts: dict[Phase, int] = Field(default_factory=dict)
    price: float | None = None
    """Of one VM for an hour."""


class PoolReport(Value):
    kind: Literal["decision"] = "decision"
    at: Time
    pool: str
    mode: Literal["observe", "active"]
    failed: bool = False
    size: int | None = None
    """Instances that are serving or on their way. None if the pool could not be read."""
    wanted: int | None = None
    counts: dict[Phase, int] = Field(default_factory=dict)
    zones: dict[str, dict[Phase, int]] = Field(default_factory=dict)
    """The instances that are listed. Those in no zone are under the empty name."""
    actions: tuple[Action, ...] = ()
    """In observe mode, and in a plan, what would have been done."""
    reasons: tuple[Reason, ...] = ()
    events: tuple[Reason, ...] = ()
    """What was noticed on this pass alone."""
    members: dict[str, MemberReport] = Field(default_factory=dict)
    """Of a service, whose `size` and `wanted` are in weights and whose `counts` are in VMs."""
    rollout: RolloutReport | None = None
    cost: Cost | None = None
    """None until it has had a price. It is no part of the decision."""

    @property
    def alerts(self) -> list[Reason]:
        return [each for each in (*self.events, *self.reasons) if each.alert]


class RequestReport(Value):
    kind: Literal["request"] = "request"
    at: Time
    id: str
    status: Verdict
    detail: str
    request: Request | None = None
    event: VmEvent | None = None
    pool: str | None = None
    pools: tuple[PoolReport, ...] = ()
    """The passes that the request set off."""


class FleetReport(Value):
    at: Time
    pools: dict[str, PoolReport]
    message: RequestReport | None = None

    @property
    def failed(self) -> bool:
        rejected = self.message is not None and self.message.status is Verdict.REJECTED
        return rejected or any(pool.failed for pool in self.pools.values())


Entry = Annotated[PoolReport | RequestReport, Field(discriminator="kind")]


class StandingRequest(Value):
    name: str | None = None
    action: str
    """As a request has it, such as scale, pause or restart. A hold is a protect with an end."""
    what: str
    since: Time
    until: Time | None = None
    """None: until it is lifted."""
    reason: str = ""


class PoolSummary(Value):
    last: PoolReport | None = None
    notes: tuple[Reason, ...] = ()
    would_run: int | None = None
    """In observe mode, the size that the pool would have by now had it followed us."""
    demand: float | None = None
    """In instances at their target, as last measured."""
    saturated: bool = False
    """A metric is at its ceiling, so that demand is higher than it shows."""
    requests: tuple[StandingRequest, ...] = ()


class FleetStatus(Value):
    at: Time
    notes: tuple[Reason, ...]
    pools: dict[str, PoolSummary]
    journal: tuple[Entry, ...]
    cost: FleetCost | None = None
    """None where one pool was asked for."""
    last_pass: Time | None = None
    stopped: Reason | None = None
    """Set if none of these pools has had a pass lately. Each of them has a note of it too."""
    requests: tuple[StandingRequest, ...] = ()
    """Those for every pool."""
